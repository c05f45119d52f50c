"""A block: the standardised instances of some whole bags. It is all that a predictor sees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.data.access import stack
from bayesmil.data.centred import columns
from bayesmil.data.scaling import Scaling
from bayesmil.data.segments import Segments

_TILE = 64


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
        return cls._around(bags, scaling, scaling.standardised(stack(bags)))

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
        sizes = bags.sizes if bags._cut_from is None else np.array([bags._cut_from])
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


@dataclass(frozen=True)
class Tiled(Block):
    """A dense float32 copy of the columns that are `used`, for many products with a few vectors.

    BLAS repacks a large matrix for every such product, which takes several times as long as the
    product. It multiplies `tiles` (tile, instance, column) as they are.
    """

    tiles: np.ndarray
    used: np.ndarray

    @classmethod
    def of(cls, block: Copied) -> Self:
        rows: Any = block.rows
        rows = rows if isinstance(rows, np.ndarray) else block.columns(np.arange(block.n_features))
        used = rows.any(axis=0)
        tiles = np.zeros((-(-len(rows) // _TILE), _TILE, used.sum()), np.float32)
        tiles.reshape(len(tiles) * _TILE, -1)[: len(rows)] = rows if used.all() else rows[:, used]
        return cls(block.segments, block.log_size, block.design, tiles, used)

    @property
    def dtype(self) -> np.dtype:
        return self.tiles.dtype

    @property
    def n_features(self) -> int:
        return len(self.used)

    def times(self, weights: np.ndarray) -> np.ndarray:
        few = np.atleast_2d(weights).compress(self.used, axis=1).astype(np.float32)
        products = (few @ self.tiles.mT).swapaxes(0, 1).reshape(*weights.shape[:-1], -1)
        return products[..., : self.segments.offsets[-1]]

    def total(self, slopes: np.ndarray) -> np.ndarray:
        padded = np.zeros((slopes.size // slopes.shape[-1], len(self.tiles) * _TILE), np.float32)
        padded[:, : slopes.shape[-1]] = slopes
        sums = padded.reshape(len(padded), -1, _TILE).swapaxes(0, 1) @ self.tiles
        return self._widened(sums.sum(axis=0)).reshape(*slopes.shape[:-1], -1)

    def sums(self, slopes: np.ndarray) -> np.ndarray:
        return self._widened(self.segments.weighted_rows(slopes, self._rows))

    def columns(self, index: np.ndarray) -> np.ndarray:
        return self._widened(self._rows)[:, index]

    @property
    def _rows(self) -> np.ndarray:
        return self.tiles.reshape(len(self.tiles) * _TILE, -1)[: self.segments.offsets[-1]]

    def _widened(self, rows: np.ndarray) -> np.ndarray:
        full = np.zeros((len(rows), len(self.used)))
        full[:, self.used] = rows
        return full
