"""Standardisation, which makes every result independent of the features' units."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.bags.segments import stack


@dataclass(frozen=True)
class Scaling:
    """``z = (x - center) * gain``, where `gain` is 1 / sd, or 0 for a constant feature.

    `log_size` is the mean of ``log K`` over the training bags' sizes ``K``.
    """

    center: np.ndarray
    gain: np.ndarray
    log_size: float

    @classmethod
    def learn(cls, bags: Bags) -> Self:
        """Measure each feature over all instances."""
        rows = stack(bags)
        # Differences from one instance are exactly zero in a constant column.
        shifted = np.subtract(rows, rows[0], dtype=np.float64)
        center, sd = rows[0] + shifted.mean(axis=0), shifted.std(axis=0)
        varies = sd > 4 * np.finfo(np.float64).eps * np.abs(center)
        gain = np.divide(1, sd, out=np.zeros_like(sd), where=varies)
        return cls(center, gain, float(np.log(bags.sizes).mean()))

    def evened(self) -> Self:
        """One gain for all features, for a basis whose functions' sizes carry meaning."""
        variances = self.gain[self.varies] ** -2.0
        gain = 1 / np.sqrt(variances.mean()) if variances.size else 0
        return replace(self, gain=gain * self.varies.astype(float))

    @property
    def varies(self) -> np.ndarray:
        """Which features the model can learn from."""
        return self.gain > 0

    def transform(self, rows: Matrix) -> np.ndarray:
        """Standardise instances of shape (instances, features)."""
        scaled = rows - self.center
        scaled *= self.gain
        return scaled

    def to_user_units(
        self, weights: np.ndarray, intercept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weights (..., features) and intercept (...) that give the same logit from raw x."""
        coef = weights * self.gain
        return coef, intercept - coef @ self.center
