"""Sums over the instances of each bag, for instances stacked bag after bag."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from bayesmil.bags.matrices import Matrix
from bayesmil.data.centred import Centred

WORTH_A_CALL = 8_000
"""With fewer values in a bag, a BLAS call for each would cost more than it saves."""


class Segments:
    """The boundaries of the bags in a stack of instances.

    In a weighted subset each instance stands for `counts` of them, in bags of `full_sizes`, and
    `corrections` are added to the bags' values. A row that stands for none is its bag's true mean.
    """

    def __init__(
        self,
        sizes: np.ndarray,
        counts: np.ndarray | None = None,
        full_sizes: np.ndarray | None = None,
        corrections: np.ndarray | None = None,
    ) -> None:
        self.sizes, self.counts = sizes, counts
        self.full_sizes = sizes if full_sizes is None else full_sizes
        self.corrections = np.zeros(len(sizes)) if corrections is None else corrections
        self.offsets = np.concatenate([[0], np.cumsum(sizes)])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Of several weighted subsets, or of several sets of whole bags."""
        if parts[0].counts is None:
            return cls(np.concatenate([part.sizes for part in parts]))
        fields = ((p.sizes, p.counts, p.full_sizes, p.corrections) for p in parts)
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def only(self, bags: np.ndarray) -> tuple[Self, np.ndarray]:
        """Of the bags at these sorted positions; and a mask of their instances."""
        own = self.spread(np.isin(np.arange(len(self.sizes)), bags))
        counts = None if self.counts is None else self.counts[own]
        return type(self)(
            self.sizes[bags], counts, self.full_sizes[bags], self.corrections[bags]
        ), own

    @cached_property
    def _instances(self) -> np.ndarray:
        return np.arange(self.offsets[-1])

    @cached_property
    def shares(self) -> np.ndarray:
        """Each instance's weight in the mean over its bag."""
        return self.counted(self.spread(1 / self.full_sizes))

    @cached_property
    def _is_mean(self) -> np.ndarray | None:
        return None if self.counts is None or self.counts.all() else self.counts == 0

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Over each whole bag, of values that are linear in the rows: shape (..., bags)."""
        if self._is_mean is None:
            return self.sum(self.counted(values)) / self.full_sizes
        return values[..., self._is_mean]

    def of_means(self, slopes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """From slopes in each bag's `mean`, to slopes in the values."""
        if self._is_mean is None:
            return self.counted(self.spread((slopes / self.full_sizes).astype(dtype)))
        return self.spread(slopes.astype(dtype)) * self._is_mean

    def counted(self, values: np.ndarray) -> np.ndarray:
        """Each instance's value, times the number of instances that it stands for."""
        return values if self.counts is None else values * self.counts

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sum the last axis within each bag: (..., instances) to (..., bags), as float64."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1, dtype=np.float64)

    def max(self, values: np.ndarray) -> np.ndarray:
        """Each bag's largest value along the last axis."""
        return np.maximum.reduceat(values, self.offsets[:-1], axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat each bag's value for its instances: (..., bags) to (..., instances)."""
        return values.repeat(self.sizes, axis=-1)

    def split(self, values: np.ndarray) -> list[np.ndarray]:
        """One array per bag."""
        return np.split(values, self.offsets[1:-1])

    def sample(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """The sorted positions of at most `most` instances, with each bag counting the same."""
        if len(self._instances) <= most:
            return self._instances
        chances = self.spread(1 / (self.sizes * len(self.sizes)))
        return np.sort(rng.choice(self._instances, most, replace=False, p=chances))

    def locate(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bag of each of these instances, and its position within that bag."""
        owners = np.searchsorted(self.offsets, positions, side="right") - 1
        return owners, positions - self.offsets[owners]

    def weighted_rows(self, weights: np.ndarray, rows: Matrix) -> Matrix:
        """``sum_j weights[j] * rows[j]`` within each bag, without a scaled copy of `rows`."""
        if isinstance(rows, np.ndarray) and rows.size >= WORTH_A_CALL * len(self.sizes):
            weights, spans = weights.astype(rows.dtype), pairwise(self.offsets.tolist())
            return np.array([np.dot(weights[a:b], rows[a:b]) for a, b in spans], np.float64)
        shape = (len(self.sizes), len(weights))
        mixing = sparse.csr_array((weights, self._instances, self.offsets), shape=shape)
        return rows.combined(mixing) if isinstance(rows, Centred) else mixing @ rows
