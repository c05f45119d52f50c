"""Blocks that are the user's own dense arrays, and so cost no copy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from bayesmil.bags import Bags
from bayesmil.data.access import raw_blocks
from bayesmil.data.blocks import Block
from bayesmil.data.neighbours import smoothed, smoother
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments

_FAR_FROM_ZERO = 30
"""Beyond this many standard deviations, a feature's mean would swamp its products."""
LEAST_SLOPE = 1e-25
"""Smaller weights make subnormal numbers in float32, on which BLAS is many times slower."""


@dataclass(frozen=True)
class InPlace(Block):
    """The user's own dense arrays. The weights go to their units, and the sums come back.

    Products run in the arrays' precision, and all that adds arrays up is float64. They use
    `numpy.dot`, because ``@`` keeps the interpreter's lock when its result is short.
    """

    arrays: Sequence[np.ndarray]
    scaling: Scaling
    in_float64: bool
    smoother: sparse.csr_array | None = None
    """It is applied to the products, which costs far less than to the arrays."""

    @classmethod
    def over(cls, bags: Bags, scaling: Scaling, *, in_float64: bool = False) -> Iterator[Self]:
        """Walk over any amount of data."""
        log_size, design = np.log(bags.sizes) - scaling.log_size, scaling.design(bags)
        bags = bags if bags._cut_from is None else smoothed(bags, scaling.smoothing)
        for span, arrays in raw_blocks(bags):
            own = Segments(bags.sizes[span]), log_size[span], design[span], arrays
            matrix = smoother(bags[span], scaling.smoothing) if scaling.smoothing else None
            yield cls(*own, scaling, in_float64, matrix)

    @cached_property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64) if self.in_float64 else self.arrays[0].dtype

    @property
    def n_features(self) -> int:
        return len(self.scaling.gain)

    @cached_property
    def _taken(self) -> np.ndarray | None:
        """What is subtracted from each array before a product, if anything."""
        center, gain = self.scaling.center, self.scaling.gain
        if self.in_float64 or (np.abs(center) * gain > _FAR_FROM_ZERO).any():
            return center.astype(self.dtype)
        return None

    @property
    def _center(self) -> np.ndarray:
        return self.scaling.center - (0 if self._taken is None else self._taken)

    def _arrays(self) -> Iterator[np.ndarray]:
        return (x if self._taken is None else x - self._taken for x in self.arrays)

    def _smoothed(self, values: np.ndarray) -> np.ndarray:
        return values if self.smoother is None else self.smoother @ values

    def _handed_on(self, slopes: np.ndarray) -> np.ndarray:
        """From slopes in the smoothed instances to those in the arrays."""
        return slopes if self.smoother is None else slopes @ self.smoother

    def times(self, weights: np.ndarray) -> np.ndarray:
        coef = weights * self.scaling.gain
        if not coef.any():  # A search may start from zero weights.
            return np.zeros((*coef.shape[:-1], self.segments.offsets[-1]))
        rounded = coef.T.astype(self.dtype)
        products = np.concatenate([np.dot(x, rounded) for x in self._arrays()], dtype=np.float64)
        return self._smoothed(products - coef @ self._center).T

    def sums(self, slopes: np.ndarray) -> np.ndarray:
        weights = (self._handed_on(slopes) + LEAST_SLOPE).astype(self.dtype)
        if len(self.arrays) < len(self.log_size):
            sums = self.segments.weighted_rows(weights, next(self._arrays()))
        else:
            end = 0
            parts = [np.dot(weights[end : (end := end + len(x))], x) for x in self._arrays()]
            sums = np.reshape(parts, (len(self.log_size), -1, len(parts[0]))).sum(1, np.float64)
        return (sums - np.outer(self.segments.sum(weights), self._center)) * self.scaling.gain

    def columns(self, index: np.ndarray) -> np.ndarray:
        raw = np.concatenate([x[:, index] for x in self.arrays])
        return self._smoothed((raw - self.scaling.center[index]) * self.scaling.gain[index])

    def take(self, positions: np.ndarray) -> np.ndarray:
        if self.smoother is not None:
            needed = np.unique((own := self.smoother[positions]).indices)
            rows = InPlace.take(replace(self, smoother=None), needed)
            return own[:, needed].astype(self.dtype) @ rows
        parts, end, first = [], 0, 0
        for x in self.arrays:
            last = int(positions.searchsorted(end + len(x)))
            parts.append(x.take(positions[first:last] - end, axis=0))
            end, first = end + len(x), last
        return self.scaling.transform(np.concatenate(parts), self.dtype)


@dataclass(frozen=True)
class WithOnes(InPlace):
    """The same with a last column of ones, for a predictor with several rows of weights."""

    @property
    def n_features(self) -> int:
        return len(self.scaling.gain) + 1

    @property
    def lengths(self) -> np.ndarray:
        scaled = (self.scaling.transform(x, self.dtype) for x in self.arrays)
        return np.concatenate([np.vecdot(z, z) for z in scaled]) + 1

    def times(self, weights: np.ndarray) -> np.ndarray:
        return (super().times(weights[..., :-1]) + weights[..., -1:]).astype(self.dtype, order="C")

    def total(self, slopes: np.ndarray) -> np.ndarray:
        mass, end = slopes.sum(axis=-1, keepdims=True, dtype=np.float64), 0
        weights = self._handed_on(slopes).astype(self.dtype, copy=False)
        sums = sum(np.dot(weights[..., end : (end := end + len(x))], x) for x in self._arrays())
        return np.concatenate([(sums - mass * self._center) * self.scaling.gain, mass], axis=-1)

    def take(self, positions: np.ndarray) -> np.ndarray:
        return np.pad(super().take(positions), ((0, 0), (0, 1)), constant_values=1)
