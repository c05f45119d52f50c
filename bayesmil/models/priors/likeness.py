"""How alike the tasks are: each has a loading on parameters that are common to all.

::

    theta_t = mean + rho_t common + sqrt(1 - rho_t^2) own_t
    rho_t   = 0.9985 tanh(likeness_t),          likeness_t ~ Normal(1.5, 1.5^2)

Both parts have the prior that one task alone would have, so tasks t and s correlate by
``rho_t rho_s``. A priori a loading is above 0.95 with probability 0.41, and below zero with 0.16.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmil.models.parts import Normal

LIKENESS = Normal(1.5, 1.5)
GRID = np.linspace(-5, 8, 131)
"""Of the likeness, for sums over it."""
_MOST = 0.9985
"""No two sites are quite the same: their intercepts still differ by an sd of 0.4."""


def loadings(likeness: Any) -> Any:
    """``rho``, of an array or a tensor."""
    return _MOST * np.tanh(likeness)


def loading_slopes(likeness: np.ndarray) -> np.ndarray:
    return _MOST * (1 - np.tanh(likeness) ** 2)


def correlations(rho: Any, count: int) -> Any:
    """The matrix (..., tasks, tasks), from `count` loadings along the last axis."""
    return rho[..., :, None] * rho[..., None, :] * (1 - np.eye(count)) + np.eye(count)


def explained(rho: np.ndarray) -> np.ndarray:
    """Each task's multiple correlation with all the others."""
    told = rho**2 / (1 - rho**2)
    others = told.sum(axis=-1, keepdims=True) - told
    return np.abs(rho) * np.sqrt(others / (1 + others))


def prior_slopes(likeness: np.ndarray) -> np.ndarray:
    """Of the log prior."""
    return (LIKENESS.mean - likeness) / LIKENESS.sd**2


def log_prior(likeness: np.ndarray) -> np.ndarray:
    """Summed over the last axis, but for a constant."""
    return -(((likeness - LIKENESS.mean) / LIKENESS.sd) ** 2).sum(axis=-1) / 2


@dataclass(frozen=True)
class Independent:
    """Takes arrays (draws, tasks, columns) between independent rows and the tasks' own.

    `sd` (draws, tasks) is that of the independent rows. Here the two are the same.
    """

    sd: np.ndarray

    def mixed(self, x: np.ndarray) -> np.ndarray:
        return x

    unmixed = unmixed_slope = mixed

    def whitened(self, x: np.ndarray, columns: np.ndarray, transposed: bool = False) -> np.ndarray:
        return x

    def log_density(self, columns: np.ndarray) -> Any:
        return 0


@dataclass(frozen=True)
class Root(Independent):
    """The Cholesky factor ``K = mixing diag(sd)`` of the correlations, in an order of the tasks."""

    likeness: np.ndarray
    root: np.ndarray
    inverse: np.ndarray
    lower: np.ndarray
    """One below the diagonal in that order, and a half on it."""

    @classmethod
    def of(cls, likeness: np.ndarray, order: np.ndarray) -> Self:
        rank, rho = order.argsort(), loadings(np.nan_to_num(likeness[:, order]))
        root = np.linalg.cholesky(correlations(rho, len(order)))[:, rank[:, None], rank]
        lower = np.heaviside(rank[:, None] - rank, 0.5)
        return cls(root.diagonal(0, 1, 2), likeness, root, np.linalg.inv(root), lower)

    def mixed(self, x: np.ndarray) -> np.ndarray:
        return self.root / self.sd[:, None] @ x

    def unmixed(self, x: np.ndarray) -> np.ndarray:
        return self.inverse * self.sd[..., None] @ x

    def unmixed_slope(self, x: np.ndarray) -> np.ndarray:
        """From a gradient in the tasks' rows to that in the independent ones."""
        return (self.root / self.sd[:, None]).mT @ x

    def whitened(self, x: np.ndarray, columns: np.ndarray, transposed: bool = False) -> np.ndarray:
        """With ``K^-1`` applied to some `columns`."""
        x = x.copy()
        x[..., columns] = (self.inverse.mT if transposed else self.inverse) @ x[..., columns]
        return x

    def log_density(self, columns: np.ndarray) -> np.ndarray:
        """That of the likeness, and what the whitening of these `columns` adds."""
        return log_prior(self.likeness) - len(columns) * np.log(self.sd).sum(axis=1)

    def slopes(self, by_mixing: np.ndarray, by_sd: np.ndarray, by_root: np.ndarray) -> np.ndarray:
        """In the likeness, with its prior's: from those in `mixing`, ``log sd`` and ``K``.

        Through the factorisation it follows Murray (2016).
        """
        eye, by_mixing = np.eye(len(self.lower)), by_mixing / self.sd[:, None]
        on_diagonal = (by_sd - (by_mixing * self.root).sum(axis=1)) / self.sd
        inner = self.root.mT @ (by_root + by_mixing + eye * on_diagonal[..., None]) * self.lower
        by_entry = self.inverse.mT @ inner @ self.inverse * (1 - eye)
        by_rho = ((by_entry + by_entry.mT) @ loadings(self.likeness)[..., None])[..., 0]
        return by_rho * loading_slopes(self.likeness) + prior_slopes(self.likeness)
