"""Sums over the instances of each bag, for instances stacked bag after bag."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesmil.bags.centred import Centred
from bayesmil.bags.container import Bags
from bayesmil.bags.matrices import Matrix
from bayesmil.bags.stored import StoredBag

LARGE = 20_000_000
"""From this many values on, dense data take the tuned path."""


class Segments:
    """The boundaries of the bags in a stack of instances."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes
        self.offsets = np.concatenate([[0], np.cumsum(sizes)])

    @cached_property
    def _instances(self) -> np.ndarray:
        return np.arange(self.offsets[-1])

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Sum the last axis within each bag: (..., instances) to (..., bags)."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1)

    def max(self, values: np.ndarray) -> np.ndarray:
        """Each bag's largest value along the last axis."""
        return np.maximum.reduceat(values, self.offsets[:-1], axis=-1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Repeat each bag's value for its instances: (..., bags) to (..., instances)."""
        return np.repeat(values, self.sizes, axis=-1)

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
        shape = (len(self.sizes), len(weights))
        mixing = sparse.csr_array((weights, self._instances, self.offsets), shape=shape)
        return rows.combined(mixing) if isinstance(rows, Centred) else mixing @ rows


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
    return Bags(bags._items[i][j : j + 1] for i, j in zip(owners, within, strict=True))


def is_sparse(bags: Bags) -> bool:
    """If one bag is sparse, all are."""
    return sparse.issparse(bags._items[0])


def is_large(bags: Bags, share: float = 1) -> bool:
    """Whether dense bags hold at least `share` of `LARGE` values."""
    return not is_sparse(bags) and int(bags.sizes.sum()) * bags.n_features >= share * LARGE


def loaded(bags: Bags) -> Bags:
    """The same bags, with any that are stored read into memory."""
    if not any(isinstance(item, StoredBag) for item in bags._items):
        return bags
    in_memory = bags[:]
    in_memory._items = list(bags)
    return in_memory


def runs(bags: Bags, most: int) -> Iterator[Bags]:
    """Cut one bag into runs of at most `most` instances, which remember the bag's size."""
    for start in range(0, bags.sizes[0], most):
        run = Bags(
            [bags._items[0][start : start + most]],
            ids=bags.ids,
            tasks=bags.tasks,
            feature_names=bags.feature_names,
        )
        run._cut_from = bags.sizes[0]
        yield run


def batches(sizes: np.ndarray, most: int) -> Iterator[slice]:
    """Runs of consecutive bags with at most `most` instances, or one bag if it is larger."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        stop = int(np.searchsorted(ends, ends[start] - sizes[start] + most, side="right"))
        yield slice(start, stop := max(stop, start + 1))
        start = stop
