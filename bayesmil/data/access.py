"""Read the values of bags: all at once, or a block at a time."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from bayesmil.bags import Bags
from bayesmil.bags.container import Whole, fields_of
from bayesmil.bags.fields import take
from bayesmil.bags.matrices import Matrix
from bayesmil.bags.stored import StoredBag
from bayesmil.data.segments import WORTH_A_CALL

LARGE = 20_000_000
"""From this many values on, dense data are read in place, and not from a standardised copy."""
BLOCK_VALUES = 2**22
"""A block is read twice in a row, and at this size the second read finds it in cache. With smaller
ones, threads wait for the interpreter's lock."""
_BLOCKS_HELD = 4
"""A stored bag larger than this many blocks is read again when needed, and not held."""
_LIKE_A_SLIDE = 1_000
"""In instances. Such bags take most of their time in products, which float32 halves."""
_LONG, _FILLED = 100, 0.01
"""Shorter bags cannot be cut down, and emptier ones are far quicker to read as they are."""


def stack(bags: Bags) -> Matrix:
    """All instances in one matrix, bag after bag."""
    return (
        sparse.vstack(list(bags), format="csr") if is_sparse(bags) else np.concatenate(list(bags))
    )


def dense(matrix: Matrix) -> np.ndarray:
    """A sparse or dense matrix as an array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def instances(bags: Bags, owners: np.ndarray, within: np.ndarray) -> Bags:
    """Single instances, each given by its bag and its position there, as bags of one."""
    rows = (bags._items[i][j : j + 1] for i, j in zip(owners, within, strict=True))
    return Bags(rows, covariates=take(bags.covariates, owners), padded=False)


def first_rows(bags: Bags, n_bags: int, n_rows: int) -> np.ndarray:
    """The first instances of a few evenly spaced bags: a sample that is cheap to read from disk."""
    chosen = np.unique(np.linspace(0, len(bags) - 1, n_bags).astype(int))
    return np.concatenate([dense(bags._items[i][:n_rows]) for i in chosen], dtype=np.float64)


def is_sparse(bags: Bags) -> bool:
    """If one bag is sparse, all are."""
    return sparse.issparse(bags._items[0])


def is_large(bags: Bags, share: float = 1, *, width: int | None = None) -> bool:
    """Whether dense bags hold at least `share` of `LARGE` values; or any would, at this `width`."""
    if width is None:
        width = 0 if is_sparse(bags) else bags.n_features
    return int(bags.sizes.sum()) * width >= share * LARGE


def precision_for(bags: Bags) -> type[np.floating]:
    """That of a non-linear predictor's products. Bags like slides take float32, for speed."""
    return np.float32 if bags.sizes.mean() >= _LIKE_A_SLIDE else np.float64


def is_stored(bags: Bags) -> bool:
    """Whether any is on disk."""
    return any(isinstance(item, StoredBag) for item in bags._items)


@dataclass(frozen=True, eq=False)
class _FilledIn(StoredBag):
    """A sparse bag, of which each run of instances is made dense when it is read."""

    matrix: sparse.csr_array
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.matrix[rows].toarray()


def for_streaming(bags: Bags) -> Bags:
    """Long sparse bags with many values, as of single cells, are fitted as slides on disk are.

    That needs no copy, and lets most steps read a few instances of each. Others stay as they are.
    """
    if (
        not is_sparse(bags)
        or bags.sizes.mean() < _LONG
        or not is_large(bags, width=bags.n_features)
    ):
        return bags
    if sum(bag.nnz for bag in bags) < _FILLED * int(bags.sizes.sum()) * bags.n_features:
        return bags
    streamed = bags[:]
    streamed._items = [_FilledIn(bag, bag.shape) for bag in bags]
    return streamed


def loaded(bags: Bags) -> Bags:
    """The same bags, with any that are stored read into memory."""
    if not is_stored(bags):
        return bags
    in_memory = bags[:]
    in_memory._items = list(bags)
    return in_memory


def check_finite(bags: Bags) -> None:
    """Name the first NaN or infinity, if there is one."""
    for label, bag in zip(bags.ids.tolist(), bags, strict=True):
        if np.isfinite(bag.data if sparse.issparse(bag) else bag).all():
            continue
        entries = sparse.coo_array(bag)
        first = np.isfinite(entries.data).argmin()
        row, column = int(entries.row[first]), int(entries.col[first])
        kind = "NaN" if np.isnan(entries.data[first]) else "infinity"
        name = column if bags.feature_names is None else bags.feature_names[column]
        raise ValueError(
            f"Bag {label!r} has {kind} in column {name!r} (instance {row}). "
            "Fill in or remove such values first."
        )


def block_spans(sizes: np.ndarray, most: int) -> Iterator[slice]:
    """Consecutive bags with at most `most` instances, or one bag if it is larger."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        stop = int(np.searchsorted(ends, ends[start] - sizes[start] + most, side="right"))
        yield slice(start, stop := max(stop, start + 1))
        start = stop


def spans_of(bags: Bags, width: int = 1) -> Iterator[slice]:
    """The bags of each block. If instances become `width` wide, those are divided further."""
    for span in block_spans(bags.sizes, _rows_in_a_block(bags.n_features)):
        for part in block_spans(bags.sizes[span], _rows_in_a_block(width)):
            yield slice(span.start + part.start, span.start + part.stop)


def _rows_in_a_block(width: int) -> int:
    return max(BLOCK_VALUES // width, 1)


def pieces(bags: Bags, width: int = 1) -> Iterator[np.ndarray]:
    """All instances in order, as dense arrays of at most half a block at this `width`."""
    most = _rows_in_a_block(2 * max(bags.n_features, width))
    for span in block_spans(bags.sizes, most):
        if span.stop == span.start + 1:
            yield from map(dense, _Cut(bags._items[span.start], most))
        else:
            yield dense(stack(bags[span]))


def cut(bag: Bags, most: int) -> Iterator[Bags]:
    """One bag as blocks of at most `most` instances, which remember the whole."""
    found: dict[Hashable, Any] = {}
    for k, rows in enumerate(_Cut(bag._items[0], most)):
        block = Bags([rows], **fields_of(bag) | {"boxes": None, "slides": None}, padded=False)
        block.feature_names, block._cut_from = bag.feature_names, Whole(bag, found, k * most)
        yield block


def raw_blocks(bags: Bags) -> Iterator[tuple[slice, Sequence[np.ndarray]]]:
    """The positions of each block's dense bags, and their values. Stored bags are read as reached.

    The values are a view of each bag, or one array that joins small bags, or one large bag cut up.
    """
    most = _rows_in_a_block(bags.n_features)
    for span in spans_of(bags):
        items, sizes = bags._items[span], bags.sizes[span]
        if sizes[0] > most:
            rows = _Cut(items[0], most)
            yield span, list(rows) if len(rows) <= _BLOCKS_HELD else rows
            continue
        arrays = [item[:] for item in items]
        small = sizes.sum() * bags.n_features < WORTH_A_CALL * len(sizes)
        if small or len({array.dtype for array in arrays}) > 1:
            arrays = [np.concatenate(arrays)]
        yield span, arrays


@dataclass(frozen=True)
class _Cut(Sequence[Any]):
    """One bag's instances, `most` at a time, read when they are asked for."""

    bag: Matrix
    most: int

    def __len__(self) -> int:
        return -(-self.bag.shape[0] // self.most)

    def __getitem__(self, k: Any) -> Any:
        start = range(0, self.bag.shape[0], self.most)[k]
        return self.bag[start : start + self.most]
