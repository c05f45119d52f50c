"""The sampler's mass matrix: a scale for each coordinate, and a few directions that are stiffer."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.utils.extmath import randomized_svd

_RANK, _DRAWS_PER_DIRECTION = 32, 16
"""Weaker directions are left to the scales, and fewer draws would show only their own noise."""
_TOLERATED, _BOLDER = 1.5, 1.5
"""Scales within the first factor of the usual one are left alike: a weight's draws show where it
has been, and narrowing it there keeps it from its other modes. The other coordinates are few and
mix slowest, so their steps are longer by the second."""


@dataclass(frozen=True)
class Metric:
    """The inverse mass matrix is ``R R'``, for ``R = diag(sd) (I + V' diag(factors - 1) V)``.

    The `directions` ``V`` (rank, coordinates) are orthonormal. Momenta are standard normal.
    """

    sd: np.ndarray
    directions: np.ndarray
    factors: np.ndarray

    @classmethod
    def diagonal(cls, sd: np.ndarray) -> Self:
        return cls(sd, np.empty((0, len(sd))), np.empty(0))

    @classmethod
    def of_draws(cls, u: np.ndarray, gradients: np.ndarray, alike: slice) -> Self:
        """From draws (draw, coordinate), whose gradients' covariance is the mean curvature.

        A scale lies midway between the draws' own and that which the curvature implies, as in
        nutpie. The whole is scaled so that a trajectory's length is in the draws' sds.
        """
        steps = u - u.mean(axis=0)
        own = ((steps**2).mean(axis=0) / (gradients**2).mean(axis=0).clip(min=1e-12)) ** 0.25
        sd = _BOLDER * own
        if (own := own[alike]).size:
            sd[alike] = np.median(own).clip(own / _TOLERATED, own * _TOLERATED)
        rank = min(_RANK, len(u) // _DRAWS_PER_DIRECTION)
        lengths, directions = _strongest(gradients * sd, rank + 1)
        stiff = (factors := _TOLERATED * lengths[-1] / lengths) < 1
        metric = cls(sd, directions[stiff], factors[stiff])
        whitened = replace(metric, factors=1 / metric.factors)._turned(steps / sd)
        return replace(metric, sd=sd * np.sqrt((whitened**2).mean()))

    def velocity(self, momentum: np.ndarray) -> np.ndarray:
        """``R @ momentum``, along the last axis."""
        return self._turned(momentum) * self.sd

    def force(self, gradient: np.ndarray) -> np.ndarray:
        """``R' @ gradient``."""
        return self._turned(gradient * self.sd)

    def acceleration(self, gradient: np.ndarray) -> np.ndarray:
        """``R @ R' @ gradient``."""
        variance, into, out_of = self._inverse
        return variance * gradient + gradient @ into @ out_of

    @cached_property
    def _inverse(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        scaled = self.directions * self.sd
        return self.sd**2, scaled.T.copy(), scaled * (self.factors**2 - 1)[:, None]

    def _turned(self, vectors: np.ndarray) -> np.ndarray:
        return vectors + (vectors @ self.directions.T * (self.factors - 1)) @ self.directions


def _strongest(rows: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest singular values, and their right vectors."""
    return randomized_svd(rows, min(rank, *rows.shape), n_iter=2, random_state=0)[1:]
