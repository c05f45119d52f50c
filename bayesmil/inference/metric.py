"""The sampler's mass matrix: the prior's precision plus the likelihood's strongest curvature.

Arrays over ``u`` have shape (chains, 1 + tasks, parameters), with rows as in `Shrinkage`. Every
chain may have its own prior variances, and all share the curvature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_RANK = 32
"""Weaker directions are kept only as a diagonal, which makes each sweep's factorisation cheap."""


@dataclass(frozen=True)
class LowRank:
    """Each task's curvature as ``root' root + diag(rest)``; `root` is (tasks, rank, parameters)."""

    root: np.ndarray
    rest: np.ndarray

    @classmethod
    def of(cls, roots: Sequence[np.ndarray], variance: np.ndarray) -> Self:
        """From full roots, keeping the directions that are strongest under a typical `variance`."""
        rank = min(_RANK, max(min(root.shape) for root in roots))
        kept = np.zeros((len(roots), rank, variance.shape[-1]))
        for task, root in enumerate(roots):
            scaled = root * np.sqrt(variance[0] + variance[1 + task])
            if len(root) <= root.shape[1]:
                mixing = np.linalg.eigh(scaled @ scaled.T)[1][:, -rank:]
            else:
                mixing = np.linalg.qr(scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, -rank:])[0]
            kept[task, : mixing.shape[1]] = mixing.T @ root
        rest = np.array([(root**2).sum(axis=0) for root in roots]) - (kept**2).sum(axis=1)
        return cls(kept, rest.clip(min=0))


class Metric:
    """``Sigma = (V^-1 + H)^-1``, by Woodbury within tasks and a Schur complement across them."""

    def __init__(self, curvature: LowRank, variance: np.ndarray) -> None:
        root = self._root = curvature.root
        self._variance = variance.copy()
        self._variance[:, 1:] /= 1 + variance[:, 1:] * curvature.rest
        gram = (root * self._variance[:, 1:, None]) @ root.mT
        self._inner = np.linalg.inv(gram + np.eye(root.shape[1]))
        self._common = common = np.flatnonzero(variance[0, 0])
        if common.size:
            self._pull = self._inner @ root[..., common]
            precision = np.eye(common.size) / variance[:, 0, common, None]
            self._shared = np.linalg.inv(
                precision + (root[..., common].mT @ self._pull).sum(axis=1)
            )

    def times(self, force: np.ndarray) -> np.ndarray:
        """``Sigma @ force``."""
        moved = self._variance * force
        seen = _by_task(moved[:, 1:], self._root.mT)
        explained = np.matvec(self._inner, seen)
        if self._common.size:
            left = force[:, 0, self._common] - np.vecmat(seen, self._pull).sum(axis=1)
            moved[:, 0, self._common] = shared = np.matvec(self._shared, left)
            explained += np.matvec(self._pull, shared[:, None])
        moved[:, 1:] -= self._variance[:, 1:] * _by_task(explained, self._root)
        return moved

    def momentum(self, rng: np.random.Generator, chains: int) -> np.ndarray:
        """Draws with the covariance ``Sigma^-1``, over the entries that are free."""
        sd = np.sqrt(np.where(self._variance > 0, self._variance, np.inf))
        momentum = rng.standard_normal((chains, *sd.shape[1:])) / sd
        by_task = _by_task(rng.standard_normal((chains, *self._root.shape[:2])), self._root)
        momentum[:, 1:] += by_task
        momentum[:, 0] += by_task.sum(axis=1)
        return momentum


def _by_task(vectors: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """``vectors[c, t] @ matrices[t]``, which reads each matrix once for all chains."""
    return (vectors.swapaxes(0, 1) @ matrices).swapaxes(0, 1)
