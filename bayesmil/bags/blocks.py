"""Walk over any amount of dense data in blocks that fit the processor's cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bayesmil.bags.container import Bags
from bayesmil.bags.segments import Segments, batches

BLOCK_VALUES = 2**21
_WORTH_A_CALL = 8_000
"""Bags with fewer values than this are joined, since a BLAS call for each would cost more."""


@dataclass(frozen=True)
class Block:
    """Consecutive whole bags, or part of one large bag.

    `bags` are their positions. `arrays` are views of them, or one array that joins them all.
    Products use `numpy.dot`, because ``@`` keeps the interpreter's lock when its result is short.
    """

    bags: slice
    segments: Segments
    arrays: list[np.ndarray]

    @property
    def dtype(self) -> np.dtype:
        return self.arrays[0].dtype

    def minus(self, center: np.ndarray) -> "Block":
        """A copy with `center` taken from every instance."""
        return Block(self.bags, self.segments, [array - center for array in self.arrays])

    def times(self, vector: np.ndarray) -> np.ndarray:
        """``instances @ vector``, as float64."""
        vector = vector.astype(self.dtype)
        return np.concatenate([np.dot(array, vector) for array in self.arrays], dtype=np.float64)

    def weighted_rows(self, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of each bag's instances, shape (bags, features)."""
        weights = weights.astype(self.dtype)
        if len(self.arrays) < len(self.segments.sizes):
            return self.segments.weighted_rows(weights, self.arrays[0])
        spans = pairwise(self.segments.offsets.tolist())
        return np.array(
            [np.dot(weights[a:b], x) for (a, b), x in zip(spans, self.arrays, strict=True)]
        )


def blocks(bags: Bags) -> Iterator[Block]:
    """Stored bags are read as they are reached."""
    most = max(BLOCK_VALUES // bags.n_features, 1)
    for batch in batches(bags.sizes, most):
        items, sizes = bags._items[batch], bags.sizes[batch]
        if sizes[0] > most:
            for start in range(0, sizes[0], most):
                rows = items[0][start : start + most]
                yield Block(batch, Segments(np.array([len(rows)])), [rows])
            continue
        arrays = [item[:] for item in items]
        small = sizes.sum() * bags.n_features < _WORTH_A_CALL * len(sizes)
        if small or len({array.dtype for array in arrays}) > 1:
            arrays = [np.concatenate(arrays)]
        yield Block(batch, Segments(sizes), arrays)
