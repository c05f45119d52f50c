"""A MIRVM fit's data and prior, arranged task by task."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.segments import dense
from bayesmil.estimators.task_data import TaskData
from bayesmil.inference.idata import coords_of
from bayesmil.inference.laplace import Task
from bayesmil.inference.predictive import ByTask, Predictive
from bayesmil.models.noisy_or import Design
from bayesmil.models.priors import Prior
from bayesmil.models.scaling import Scaling

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class Problem:
    """Bags and 0/1 labels; for each task the positions of its bags and their data; the prior.

    `task_names` is None for the single-task model, whose results have no task dimension.
    """

    bags: Bags
    y: np.ndarray
    task_names: np.ndarray | None
    members: list[np.ndarray]
    data: list[TaskData]
    prior: Prior

    @property
    def tasks(self) -> list[Task]:
        return [Task(d.sums, self.y[i]) for d, i in zip(self.data, self.members, strict=True)]

    @property
    def scalings(self) -> list[Scaling]:
        return [data.scaling for data in self.data]

    @cached_property
    def coords(self) -> dict[str, Any]:
        tasks = {} if self.task_names is None else {"task": self.task_names}
        return coords_of(self.bags) | tasks

    def joined(self, posteriors: list[Predictive]) -> Predictive:
        """One posterior for all tasks."""
        return posteriors[0] if self.task_names is None else ByTask(self.task_names, posteriors)

    def parameters(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The graph's `w`, `b` and `c` as one array of shape (chain, draw, task, parameter)."""
        shape = (*draws["b"].shape[:2], len(self.members), -1)
        parts = draws["w"], draws["b"], draws.get("c", np.zeros_like(draws["b"]))
        theta = np.concatenate([part.reshape(shape) for part in parts], axis=-1)
        theta[..., :-2] *= self.prior.varies
        return theta

    def in_user_units(self, theta: np.ndarray) -> list[np.ndarray]:
        """Weights, intercept and bag-size coefficient from shape (..., task, parameter)."""
        parts = [
            (*scaling.to_user_units(theta[..., t, :-2], theta[..., t, -2]), theta[..., t, -1])
            for t, scaling in enumerate(self.scalings)
        ]
        if self.task_names is None:
            return list(parts[0])
        return [np.stack(part, axis=theta.ndim - 2) for part in zip(*parts, strict=True)]

    def variables(self, draws: np.ndarray) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """Draws under the names and dims that users see."""
        by_task = () if self.task_names is None else ("task",)
        coef, intercept, size_coef = self.in_user_units(draws)
        variables = {"coef": ((*by_task, "feature"), coef), "intercept": (by_task, intercept)}
        if self.prior.learn_size:
            variables["bag_size_coef"] = (by_task, size_coef)
        return variables

    def graph_data(self) -> dict[str, np.ndarray]:
        from bayesmil.models.noisy_or_graph import noisy_or_data

        designs = [Design(Bags(map(dense, data.bags)), data.scaling) for data in self.data]
        return noisy_or_data(designs, self.members, self.y, self.prior)

    def graph(self) -> "pm.Model":
        from bayesmil.models.noisy_or_graph import build_noisy_or

        return build_noisy_or(self.graph_data(), self.prior, self.coords)
