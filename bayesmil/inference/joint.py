"""The Gaussian posterior over all tasks, at a cost linear in their number.

Rows follow `Shrinkage`: the shared offset ``u_0``, then each task's own ``u_t``.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesmil.inference.gaussian import Curvature, ParameterSpace

_LARGEST_FACTOR = 4_000_000
"""The most entries of an exact covariance factor; beyond that the draws stand in for it."""


class JointCovariance:
    """The covariance of ``u``. Tasks are coupled only through the free entries of ``u_0``.

    Given ``u_0``, task t has covariance ``Sigma_t`` and a mean that moves by ``-Sigma_t H_t u_0``.
    Integrating it out leaves ``u_0`` the curvature ``H_t - H_t Sigma_t H_t`` (a Schur complement).
    """

    def __init__(self, curvatures: Sequence[Curvature], variance: np.ndarray) -> None:
        self._curvatures, self._variance = curvatures, variance
        self._common = common = np.flatnonzero(variance[0])
        self._tasks = [c.covariance(v) for c, v in zip(curvatures, variance[1:], strict=True)]
        self._pulls, remaining = [], np.zeros((len(common), len(common)))
        for curvature, task in zip(curvatures, self._tasks, strict=True):
            rows = curvature.rows(common)
            self._pulls.append(task.times(rows))
            remaining += rows[:, common] - self._pulls[-1] @ rows.T
        self._shared = ParameterSpace(remaining, variance[0, common])
        self.log_det = self._shared.log_det + sum(task.log_det for task in self._tasks)

    @cached_property
    def determined(self) -> np.ndarray:
        """``1 - Sigma_kk / variance_k`` for every entry of ``u``."""
        rows = [self._widen(self._shared.determined)]
        for task, pull in zip(self._tasks, self._pulls, strict=True):
            added = ((self._shared.factor @ pull) ** 2).sum(axis=0)
            rows.append(task.determined - added / np.where(task.variance > 0, task.variance, 1))
        return np.array(rows).clip(0, 1)

    def times(self, u: np.ndarray) -> np.ndarray:
        """``Sigma @ u``."""
        parts = list(zip(self._tasks, self._pulls, u[1:], strict=True))
        shared = self._shared.times(u[0, self._common] - sum(pull @ row for _, pull, row in parts))
        rows = (task.times(row) - shared @ pull for task, pull, row in parts)
        return np.array([self._widen(shared), *rows])

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Zero-mean draws of the tasks' parameters, shape (count, tasks, parameters)."""
        shared = self._shared.sample(rng, count)
        draws = np.stack([task.sample(rng, count) for task in self._tasks], axis=1)
        for t in range(len(self._tasks)) if shared.size else ():
            draws[:, t] += self._passed_on(shared, t)
        return draws

    def factor(self, task: int) -> np.ndarray | None:
        """``F`` with ``F'F`` the covariance of one task's parameters, unless it is too large."""
        variance = self._variance[1 + task]
        if np.count_nonzero(variance) * len(variance) > _LARGEST_FACTOR:
            return None
        own = self._curvatures[task].in_parameter_space(variance).factor
        return np.vstack([own, self._passed_on(self._shared.factor, task)])

    def _passed_on(self, shared: np.ndarray, task: int) -> np.ndarray:
        """How far a task's parameters move with ``u_0``, once its own offset has given way."""
        return self._widen(shared) - shared @ self._pulls[task]

    def _widen(self, shared: np.ndarray) -> np.ndarray:
        full = np.zeros((*shared.shape[:-1], self._variance.shape[1]))
        full[..., self._common] = shared
        return full
