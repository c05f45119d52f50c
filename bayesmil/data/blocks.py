"""A block: the standardised instances of some whole bags. It is all that a predictor sees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.access import stack
from bayesmil.data.centred import columns
from bayesmil.data.neighbours import smoothed
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments


@dataclass(frozen=True)
class Block(ABC):
    """A matrix ``X`` (instances, features), known by its products.

    `log_size` is each bag's ``log K``, less its mean in training, and `design` has its coded
    covariates.
    """

    segments: Segments
    log_size: np.ndarray
    design: np.ndarray

    @property
    @abstractmethod
    def dtype(self) -> np.dtype:
        """The precision of products with ``X``."""

    @property
    @abstractmethod
    def n_features(self) -> int:
        """The number of columns of ``X``."""

    @abstractmethod
    def times(self, weights: np.ndarray) -> np.ndarray:
        """``weights @ X.T``: (..., features) to (..., instances)."""

    @abstractmethod
    def sums(self, slopes: np.ndarray) -> Matrix:
        """``sum_j slopes[j] * X[j]`` within each bag, shape (bags, features)."""

    @abstractmethod
    def columns(self, index: np.ndarray) -> np.ndarray:
        """``X[:, index]``, as a dense array."""

    def take(self, positions: np.ndarray) -> np.ndarray:
        """``X[positions]`` as a dense array, for sorted positions."""
        return self.columns(np.arange(self.n_features))[positions]

    @property
    def by_bag(self) -> np.ndarray:
        """What a linear logit reads of each bag: one, `log_size` and `design`, as rows."""
        return np.vstack([np.ones_like(self.log_size), self.log_size, self.design.T])

    def total(self, slopes: np.ndarray) -> np.ndarray:
        """``slopes @ X``."""
        return self.sums(slopes).sum(axis=0)


@dataclass(frozen=True)
class Copied(Block):
    """A standardised copy, dense or sparse."""

    rows: Matrix

    @classmethod
    def of(cls, bags: Bags, scaling: Scaling) -> Self:
        rows = stack(smoothed(bags, scaling.smoothing))
        return cls._around(bags, scaling, scaling.standardised(rows))

    @classmethod
    def filled(cls, bags: Bags, scaling: Scaling, parts: Iterator[np.ndarray]) -> Self:
        """From consecutive `parts` of the rows, which are never all held beside the result."""
        rows = first = next(parts)
        if (end := len(first)) < (total := bags.sizes.sum()):
            rows = np.empty_like(first, shape=(total, first.shape[1]))
            rows[:end] = first
            for part in parts:
                rows[end : (end := end + len(part))] = part
        return cls._around(bags, scaling, rows)

    @classmethod
    def _around(cls, bags: Bags, scaling: Scaling, rows: Matrix) -> Self:
        sizes = bags.sizes if bags._cut_from is None else bags._cut_from.bag.sizes
        return cls(
            Segments(bags.sizes), np.log(sizes) - scaling.log_size, scaling.design(bags), rows
        )

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        """One block from several weighted subsets."""
        fields = zip(*((b.log_size, b.design, b.rows) for b in blocks), strict=True)
        return cls(Segments.joined([b.segments for b in blocks]), *map(np.concatenate, fields))

    def __getitem__(self, bags: np.ndarray) -> Self:
        """The bags at these sorted positions."""
        segments, own = self.segments.only(bags)
        return type(self)(segments, self.log_size[bags], self.design[bags], self.rows[own])

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    @property
    def lengths(self) -> np.ndarray:
        """Each instance's squared length."""
        return np.vecdot(self.rows, self.rows)

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self.rows[positions]

    @property
    def n_features(self) -> int:
        return self.rows.shape[1]

    def times(self, weights: np.ndarray) -> np.ndarray:
        return weights.astype(self.dtype, copy=False) @ self.rows.T

    def sums(self, slopes: np.ndarray) -> Matrix:
        return self.segments.weighted_rows(slopes, self.rows)

    def columns(self, index: np.ndarray) -> np.ndarray:
        return columns(self.rows, index)

    def total(self, slopes: np.ndarray) -> np.ndarray:
        return slopes.astype(self.dtype, copy=False) @ self.rows


@dataclass(frozen=True)
class Mixed(Block):
    """``inner @ mixing``, which is not formed: for a block that is made for one pass."""

    inner: Copied
    mixing: np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return self.inner.dtype

    @property
    def n_features(self) -> int:
        return self.mixing.shape[1]

    def times(self, weights: np.ndarray) -> np.ndarray:
        return self.inner.times(weights @ self.mixing.T)

    def sums(self, slopes: np.ndarray) -> np.ndarray:
        return self.inner.sums(slopes) @ self.mixing

    def columns(self, index: np.ndarray) -> np.ndarray:
        return self.inner.rows @ self.mixing[:, index].astype(self.dtype)

    def take(self, positions: np.ndarray) -> np.ndarray:
        return self.inner.take(positions) @ self.mixing
