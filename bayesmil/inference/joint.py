"""The Gaussian posterior over all tasks, at a cost linear in their number.

Rows follow `Shrinkage`: the shared offset ``u_0``, then each task's own ``u_t``.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayesmil.inference.gaussian import BagSpace, Curvature, ParameterSpace
from bayesmil.models.priors.shrinkage import Shrinkage, ratio

_LARGEST_FACTOR = 4_000_000
"""The most entries of an exact covariance factor; beyond that the draws stand in for it."""


class JointCovariance:
    """The covariance of ``u``. Tasks are coupled only through the free entries of ``u_0``.

    A task's curvature is ``R'R``, and ``u_0`` moves its parameters by ``L u_0``. Integrating out
    its own offset, of variance ``V``, leaves ``u_0`` the curvature ``B'B``, where
    ``B = (I + R V R')^(-1/2) R L``. Either is solved in the smaller of its two spaces.
    """

    def __init__(self, curvatures: Sequence[Curvature], prior: Shrinkage) -> None:
        self._curvatures, self._prior, variance = curvatures, prior, prior.variance
        self._common = common = np.flatnonzero(variance[0])
        pairs = list(zip(curvatures, variance[1:], strict=True))
        if not len(common):
            self._tasks, self._coupled = [c.covariance(v) for c, v in pairs], []
            self.log_det = sum(task.log_det for task in self._tasks)
            return
        self._coupled = [c.compact.in_bag_space(v) for c, v in pairs]
        self._tasks, self._loadings = [*self._coupled], prior.loadings[:, common]
        self._reach = [
            task.whitened(prior.in_shared(c.compact.root, common))
            for task, c in zip(self._coupled, curvatures, strict=True)
        ]
        root = np.vstack([*map(np.multiply, self._reach, self._loadings)])
        self._roots = np.split(root, np.cumsum([*map(len, self._reach)])[:-1])
        self._shared = Curvature(root).covariance(variance[0, common])
        self.log_det = self._shared.log_det + sum(task.log_det for task in self._tasks)

    @cached_property
    def determined(self) -> np.ndarray:
        """``1 - Sigma_kk / variance_k`` for every entry of ``u``."""
        found = np.array([0 * self._prior.variance[0], *(task.determined for task in self._tasks)])
        for t, task in enumerate(self._coupled):
            moves = task.pulled(self._seen(t))
            found[1 + t] -= ratio(np.einsum("ij,ij->j", moves, moves), task.variance)
        if self._coupled:
            found[0, self._common] = self._shared.determined
        return found.clip(0, 1)

    def times(self, u: np.ndarray) -> np.ndarray:
        """``Sigma @ u``."""
        found = np.array([0 * u[0], *map(lambda task, row: task.times(row), self._tasks, u[1:])])
        if self._coupled:
            parts = zip(self._coupled, self._roots, u[1:], strict=True)
            pull = sum(task.pushed(row) @ root for task, root, row in parts)
            found[0, self._common] = shared = self._shared.times(u[0, self._common] - pull)
            for t, task in enumerate(self._coupled):
                found[1 + t] -= task.pulled(self._roots[t] @ shared)
        return found

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Zero-mean draws of the tasks' parameters, shape (count, tasks, parameters)."""
        draws = np.stack([task.sample(rng, count) for task in self._tasks], axis=1)
        shared = self._shared.sample(rng, count) if self._coupled else np.empty(0)
        for t in range(len(self._coupled)):
            draws[:, t] += self._passed_on(shared, t)
        return draws

    def factor(self, task: int) -> np.ndarray | None:
        """``F`` with ``F'F`` the covariance of one task's parameters, unless it is too large."""
        variance = self._prior.variance[1 + task]
        if np.count_nonzero(variance) * len(variance) > _LARGEST_FACTOR:
            return None
        own = self._curvatures[task].in_parameter_space(variance).factor
        if not self._coupled:
            return own
        return np.vstack([own, self._passed_on(self._shared_factor, task)])

    def by_loading(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each task's loading on the prior's `linked` entries, at the mode `u`.

        The slope of half the log determinant, at fixed variances; and the information that the
        task has on it through ``u_0`` and that one's uncertainty.
        """
        linked, found = self._prior.linked[self._common], []
        for reach, loadings, spread in zip(self._reach, self._loadings, self._spreads, strict=True):
            volume, moved = (
                np.einsum("ij,ij->j", reach, spread),
                reach @ (linked * u[0, self._common]),
            )
            found.append(
                (
                    volume @ linked,
                    moved @ moved + abs(ratio(volume, loadings**2) * loadings @ linked),
                )
            )
        return tuple(np.transpose(found))

    @cached_property
    def _spreads(self) -> list[np.ndarray]:
        """Each task's ``B Sigma_0``."""
        return [self._shared.times(root) for root in self._roots]

    def _seen(self, task: int) -> np.ndarray:
        """``E``, with few rows, such that ``E'E = B Sigma_0 B'``."""
        root = self._roots[task]
        if isinstance(self._shared, ParameterSpace) and len(root) > root.shape[1]:
            return self._shared.factor @ root.T
        inner = self._spreads[task] @ root.T
        return np.linalg.cholesky(inner + 1e-9 * (1 + inner.trace()) * np.eye(len(root))).T

    @cached_property
    def _shared_factor(self) -> np.ndarray:
        if not isinstance(self._shared, BagSpace):
            return self._shared.factor
        return Curvature(np.vstack(self._roots)).in_parameter_space(self._shared.variance).factor

    def _passed_on(self, shared: np.ndarray, task: int) -> np.ndarray:
        """How far a task's parameters move with ``u_0``, once its own offset has given way."""
        full = np.zeros((len(shared), self._prior.layout.size))
        full[:, self._common] = shared * self._loadings[task]
        return self._prior.from_shared(full) - self._coupled[task].pulled(
            shared @ self._roots[task].T
        )
