"""What an inference method is, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import xarray as xr

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import OnSubsets, training_logits
from bayesmil.inference.left_out import by_reweighting
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.model import Model

_AFFORDABLE = 10_000_000
"""In `pass_cost`: about a millisecond."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """A posterior on standardised features, and what its method learned on the way.

    Attributes
    ----------
    logits : ndarray of shape (chain, draw, kept bag)
        The values of the training bags that `idata_` keeps.
    best : ndarray of shape (task, parameter)
        The mode, or the draw of greatest density.
    attrs, groups
        For the root of `idata_`, and to add to its groups.
    by_task
        What the checks need to know of each task.
    hyperparameters
        Draws that lead with (chain, draw), or with (1, 1) where all are the same.
    moments : the mean and sd, each of shape (task, parameter), if the draws' are not exact
    given_focus : the same at one focus, which scales the weights and so says nothing of their signs
    borrowed : ndarray of shape (chain, draw, task)
        How far each task's weights are those that others taught, from 0 to 1.
    left_out : ndarray of shape (kept bag,)
        What the fit would have said of each bag without it: see `bayesmil.inference.left_out`.
    regions : some instances' positions, and their logits by (chain, draw), if they are at hand
    """

    posterior: Draws
    logits: np.ndarray
    best: np.ndarray
    n_iter: int
    attrs: Mapping[str, Any]
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)
    log_prior: Named = field(default_factory=dict)
    by_task: Named = field(default_factory=dict)
    hyperparameters: Labelled = field(default_factory=dict)
    moments: tuple[np.ndarray, np.ndarray] | None = None
    given_focus: tuple[np.ndarray, np.ndarray] | None = None
    borrowed: np.ndarray | None = None
    log_evidence: float | None = None
    left_out: np.ndarray | None = None
    regions: tuple[np.ndarray, np.ndarray] | None = None

    @cached_property
    def mean_and_sd(self) -> tuple[np.ndarray, np.ndarray]:
        """Each of shape (task, parameter)."""
        theta = self.posterior.theta
        return self.moments or (theta.mean((0, 1), float), theta.std((0, 1), float))

    @classmethod
    def of_draws(
        cls,
        model: Model[Any],
        data: Training,
        theta: np.ndarray,
        draws: Named,
        *,
        density: np.ndarray | None = None,
        logits: np.ndarray | None = None,
        on_subsets: OnSubsets | None = None,
        **others: Any,
    ) -> Self:
        """From `theta` and the graph's other `draws`. By default the likelihood is `density`.

        The bags' values are those `on_subsets`, or the given `logits`, or else take a pass.
        """
        posterior = Draws(model.function, data.tasks, model.predictor.rounded(theta, model.layout))
        theta = posterior.theta
        if on_subsets is not None:
            logits, checked = on_subsets.checked(posterior, model.likelihood, data)
            others["attrs"] = {**others["attrs"], **checked}
        elif logits is None:
            logits = training_logits(posterior, data.bags[data.kept])
        likelihood = model.likelihood_at(theta[:, :, 0])
        pointwise = likelihood.log_density(logits, y := data.y[data.kept])
        powers = likelihood.powers(data.y, data.weights)[data.kept]
        density = pointwise @ powers if density is None else density
        of_labels = (
            likelihood.of_labels.log_density(logits, y) if likelihood.generalised else pointwise
        )
        left_out = by_reweighting(of_labels, powers * pointwise)
        return cls(
            posterior=posterior,
            logits=logits,
            best=theta[np.unravel_index(np.argmax(density), posterior.shape)],
            hyperparameters=model.prior.hyperparameters(draws),
            borrowed=model.prior.borrowed(draws["likeness"]) if "likeness" in draws else None,
            left_out=np.where(data.alone, left_out, np.nan),
            **others,
        )


def pass_cost(n_instances: int, n_columns: int, n_tasks: int = 1) -> int:
    """The work of one sampling step, in multiplications.

    Pooling an instance costs about 64 of them, a weight's algebra 1,000, a task's calls 200,000.
    """
    return int(n_instances) * (n_columns + 64) + n_tasks * (1_000 * n_columns + 200_000)


def is_affordable(bags: Bags, n_columns: int, n_tasks: int = 1) -> bool:
    """Whether a few thousand such steps take seconds, and not minutes."""
    return pass_cost(bags.sizes.sum(), n_columns, n_tasks) <= _AFFORDABLE


class Effort(ABC):
    """Turns a model and data into a posterior, through the parts' interfaces alone.

    It is a dataclass, whose fields are named after the estimator's settings that it uses.
    """

    streams: ClassVar[bool] = False
    """Whether it reads its data only through `Source.map`, so that they may be anywhere."""
    point_estimate: ClassVar[bool] = False

    @abstractmethod
    def fit(self, model: Model[Any], data: Training, rng: np.random.Generator) -> Result: ...

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        """About how many numbers a fit holds, if the predictor reads this many columns."""
        return 3 * int(bags.sizes.sum()) * n_columns
