"""The Gaussian posterior over all tasks, at a cost linear in their number.

Rows follow `bayesmil.models.priors`: the shared offset ``u_0``, then each task's own ``u_t``.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesmil.inference.gaussian import Curvature, ParameterSpace

_LARGEST_FACTOR = 4_000_000
"""The most entries of an exact covariance factor; beyond that the draws stand in for it."""


class SeparateTasks:
    """Tasks that share only their prior variances are independent given them."""

    def __init__(self, curvatures: Sequence[Curvature], variance: np.ndarray) -> None:
        self._curvatures, self._variance = curvatures, variance
        self._tasks = [c.covariance(v) for c, v in zip(curvatures, variance[1:], strict=True)]
        self.log_det = sum(task.log_det for task in self._tasks)

    @cached_property
    def determined(self) -> np.ndarray:
        """``1 - Sigma_kk / variance_k`` for every entry of ``u``."""
        return np.array([self._variance[0], *(task.determined for task in self._tasks)])

    def times(self, u: np.ndarray) -> np.ndarray:
        """``Sigma @ u``."""
        rows = (task.times(row) for task, row in zip(self._tasks, u[1:], strict=True))
        return np.array([self._variance[0], *rows])

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Zero-mean draws of the tasks' parameters, shape (count, tasks, parameters)."""
        return np.stack([task.sample(rng, count) for task in self._tasks], axis=1)

    def factor(self, task: int) -> np.ndarray | None:
        """``F`` with ``F'F`` the covariance of one task's parameters, unless it is too large."""
        variance = self._variance[1 + task]
        if np.count_nonzero(variance) * len(variance) > _LARGEST_FACTOR:
            return None
        return ParameterSpace(self._curvatures[task].matrix, variance).factor


class PooledTasks:
    """Tasks coupled through ``u_0``, which is solved for first by its Schur complement.

    Given ``u_0``, task t has covariance ``Sigma_t`` and a mean that moves by ``-B_t u_0``, where
    ``B_t = Sigma_t H_t``. Integrating it out leaves ``u_0`` the curvature ``H_t - H_t B_t``.
    """

    def __init__(self, curvatures: Sequence[Curvature], variance: np.ndarray) -> None:
        self._tasks, self._pulls = [], []
        remaining = np.zeros((variance.shape[1],) * 2)
        for curvature, own in zip(curvatures, variance[1:], strict=True):
            task = ParameterSpace(curvature.matrix, own)
            whitened = task.factor @ curvature.matrix
            remaining += curvature.matrix - whitened.T @ whitened
            self._tasks.append(task)
            self._pulls.append(task.factor.T @ whitened)
        self.shared = ParameterSpace(remaining, variance[0])
        self.log_det = self.shared.log_det + sum(task.log_det for task in self._tasks)

    @cached_property
    def determined(self) -> np.ndarray:
        rows = [self.shared.determined]
        for task, pull in zip(self._tasks, self._pulls, strict=True):
            added = ((self.shared.factor @ pull.T) ** 2).sum(axis=0)
            rows.append(task.determined - added / np.where(task.variance > 0, task.variance, 1))
        return np.array(rows).clip(0, 1)

    def times(self, u: np.ndarray) -> np.ndarray:
        parts = list(zip(self._tasks, self._pulls, u[1:], strict=True))
        shared = self.shared.times(u[0] - sum(row @ pull for _, pull, row in parts))
        return np.array([shared, *(task.times(row) - pull @ shared for task, pull, row in parts)])

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shared = self.shared.sample(rng, count)
        pairs = zip(self._tasks, self._pulls, strict=True)
        draws = [task.sample(rng, count) + shared - shared @ pull.T for task, pull in pairs]
        return np.stack(draws, axis=1)

    def factor(self, task: int) -> np.ndarray:
        shared = self.shared.factor
        return np.vstack([self._tasks[task].factor, shared - shared @ self._pulls[task].T])


type JointCovariance = SeparateTasks | PooledTasks


def joint_covariance(curvatures: Sequence[Curvature], variance: np.ndarray) -> JointCovariance:
    """The posterior covariance of ``u`` under the prior variances `variance`."""
    return (PooledTasks if variance[0].any() else SeparateTasks)(curvatures, variance)
