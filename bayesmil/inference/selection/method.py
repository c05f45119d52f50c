"""From a reference's draws to a submodel's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.fit import Result, is_affordable
from bayesmil.inference.left_out import as_density
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.inference.selection.projection import Exact, Projected, project_draws
from bayesmil.inference.selection.reference import Reference, ordering
from bayesmil.inference.selection.submodels import along, stand_ins
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.runtime import progress_bar


@dataclass(frozen=True)
class Projection:
    """`proba` has the reference's draws of each bag's probability, unless the data are large.

    Large data are projected on the tangent plane, where that is one product.
    """

    model: Model[Shrinkage]
    data: Training
    reference: Draws
    proba: np.ndarray | None
    tasks: list[Reference]
    progress: bool

    @classmethod
    def of(cls, model: Model[Shrinkage], data: Training, reference: Draws, progress: bool) -> Self:
        proba = None
        if is_affordable(data.bags, data.bags.n_features, len(data.tasks)):
            proba = expit(training_logits(reference, data.bags)).reshape(-1, len(data.y))
        tasks = [
            Reference.of(
                model,
                source,
                task,
                reference.of_task(task),
                None if proba is None else proba[:, data.members[task]].mean(axis=0),
            )
            for task, source in enumerate(data.sources)
        ]
        return cls(model, data, reference, proba, tasks, progress)

    def onto(self, features: list[int], left_out: np.ndarray | None) -> tuple[Result, np.ndarray]:
        """Every draw of the reference projected onto `features`; and their `stand_ins`."""
        data, shape, layout = self.data, self.reference.shape, self.model.layout
        theta = np.empty((shape[0] * shape[1], len(self.tasks), layout.size))
        logits, centers = np.empty((len(theta), len(data.kept))), []
        with progress_bar(self.progress, "Projecting", theta[..., 0].size, "draw") as bar:
            for t, (task, index) in enumerate(zip(self.tasks, data.members, strict=True)):
                centers.append(along(task, features, surface := task.exact(features))[-1])
                kept = np.isin(index, data.kept)
                if self.proba is None:
                    own, values = self._on_plane(t, features, surface, centers[-1], kept)
                else:
                    target = replace(task.target.on(features), proba=self.proba[:, index])
                    own, values = project_draws(target, surface, centers[-1], bar.update)
                    values = values[:, kept]
                theta[:, t] = task.widened(features, own)
                # No training bag has a new level, so its effect is the reference's own.
                unused = ordering(layout)[
                    np.flatnonzero(~surface.rows[: surface.always].any(axis=1))
                ]
                theta[:, t, unused] = self.reference.of_task(t)[:, unused]
                logits[:, np.isin(data.kept, index)] = values
        fit = Result(
            posterior=Draws(
                self.model.function, data.tasks, theta.reshape(*shape, *theta.shape[1:])
            ),
            logits=logits.reshape(*shape, -1),
            best=theta.mean(axis=0),
            n_iter=len(features),
            attrs={"inference": "projection", "linearised_log_likelihood": int(self.proba is None)},
            left_out=None if left_out is None else as_density(left_out, data.y)[data.kept],
        )
        return fit, stand_ins(self.tasks, features, centers)

    def _on_plane(
        self, t: int, features: list[int], surface: Exact, center: Projected, kept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each draw's change in the reference's logits, regressed on the submodel's Jacobian."""
        task, jacobian = self.tasks[t], surface.at(center.theta)[1]()
        proba = task.target.proba
        cross = (jacobian.T * (proba * (1 - proba))) @ task.jacobian
        pull = np.linalg.solve(task.target.on(features).curvature(center.values, jacobian), cross)
        steps = (self.reference.of_task(t) - task.center) @ pull.T
        return center.theta + steps, center.values[kept] + steps @ jacobian[kept].T
