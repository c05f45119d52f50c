"""Know a bag by its values, whatever its id, its precision and the order of its instances.

A bag's sketch is a dozen random Fourier features of its ``K`` instances::

    t_k = sum_j cos(omega_k' (gain * x_j) + phase_k) / sqrt(K)

Rounding moves it a little, while other instances move it by about one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.spatial import KDTree

from bayesmil.bags import Bags
from bayesmil.bags.stored import StoredBag
from bayesmil.data.access import block_spans, first_rows, is_large, is_sparse, pieces, stack
from bayesmil.data.segments import Segments
from bayesmil.data.workers import DaskWorkers, Workers
from bayesmil.runtime import allowed_threads

_LENGTH = 12
"""Random projections: so many that different bags do not agree in all."""
_SAMPLE_BAGS, _SAMPLE_ROWS, _SAMPLE_VALUES = 64, 4, 2_000_000
"""Enough to show each feature's scale, without a pass."""
_OF_THE_MEAN = 0.05
"""The least sd, as a share of the mean, which keeps float16's rounding small beside it."""
_NEIGHBOUR, _JUDGED = 8, 100
"""A bag's distance to this neighbour is not that to a copy. So many bags measure it."""
_NEAR, _BY_CHANCE = 1 / 40, 1e-6
"""Of that distance. A bag of few values needs less: it must come so near only by this chance."""
_LEAST_TOLERANCE = 1e-4
"""Above the error of float32's sums."""
_BLOCK_ROWS = 100_000
"""Their projections take about 10 MB."""


@dataclass(frozen=True)
class Sketches:
    """`values` has shape (bags, 12). They are `informative` unless bags may be equal by chance."""

    gain: np.ndarray
    values: np.ndarray
    sizes: np.ndarray
    informative: bool = True

    @classmethod
    def of(cls, bags: Bags, gain: np.ndarray | None = None, client: Any = None) -> Self:
        """In one pass. By default the `gain` suits these bags."""
        gain, informative = _gain(bags) if gain is None else (gain, True)
        stored = client is not None and isinstance(bags._items[0], StoredBag)
        threads = allowed_threads() * is_large(bags)
        workers = DaskWorkers(bags, client) if stored else Workers(bags, threads)
        return cls(gain, np.vstack(workers.map(_sketched, gain)), bags.sizes, informative)

    @cached_property
    def tolerance(self) -> float:
        """Within this a sketch is a copy's. It follows the most crowded tenth of the bags."""
        distinct = np.unique(self.values.round(4), axis=0)
        some, k = distinct[:: len(distinct) // _JUDGED + 1], min(_NEIGHBOUR + 1, len(distinct))
        apart = np.quantile(KDTree(distinct).query(some, [k], p=np.inf)[0], 0.1)
        near = min(_NEAR, _BY_CHANCE ** (1 / (np.median(self.sizes) * len(self.gain))))
        return max(float(near * min(apart, 2)), _LEAST_TOLERANCE)

    def copies(self) -> np.ndarray:
        """Pairs of positions, shape (pairs, 2), that connect each bag to its copies."""
        if not self.informative:
            return np.empty((0, 2), int)
        points = np.column_stack([self.values, self.sizes])
        cells = np.floor(points / self.tolerance)
        _, first, cell = np.unique(cells, axis=0, return_index=True, return_inverse=True)
        near = KDTree(points[first]).query_pairs(self.tolerance, np.inf, output_type="ndarray")
        return np.vstack([np.column_stack([np.arange(len(cell)), first[cell]]), first[near]])


def _frequencies(n_features: int) -> np.ndarray:
    """The last row gives the phases. Model files rely on this stream, which NumPy has frozen."""
    return np.random.RandomState(0).standard_normal((n_features + 1, _LENGTH))


@np.errstate(all="ignore")
def _gain(bags: Bags) -> tuple[np.ndarray, bool]:
    """Features of less than the usual sd count for less, as a few decimals may be all they have."""
    n_bags = int(np.clip(_SAMPLE_VALUES // (_SAMPLE_ROWS * bags.n_features), 8, _SAMPLE_BAGS))
    rows = np.nan_to_num(first_rows(bags, n_bags, _SAMPLE_ROWS), posinf=0, neginf=0)
    sd, varies = rows.std(axis=0), np.ptp(rows, axis=0) > 0
    if not varies.any():
        return np.ones(bags.n_features), False
    gain = 1 / np.maximum(sd, np.median(sd[varies])).clip(_OF_THE_MEAN * abs(rows.mean(axis=0)))
    few = np.median(bags.sizes) * varies.sum() < _LENGTH
    return gain / np.linalg.norm(gain * sd), not few or bool((rows % 1).any())


@np.errstate(all="ignore")
def _sketched(bags: Bags, gain: np.ndarray) -> np.ndarray:
    """Values that are not finite are named by whatever uses them."""
    omega = _frequencies(len(gain))
    omega, phase, sums = omega[:-1] * gain[:, None], omega[-1], []
    for span in block_spans(bags.sizes, _BLOCK_ROWS):
        parts = [stack(bags[span])] if is_sparse(bags) else pieces(bags[span])
        waves = (np.cos(rows @ omega.astype(rows.dtype) + phase) for rows in parts)
        if len(sizes := bags.sizes[span]) == 1:
            sums.append(sum(piece.sum(axis=0) for piece in waves))
        else:
            sums.append(Segments(sizes).sum(np.vstack([*waves]).T).T)
    return np.nan_to_num(np.vstack(sums)) / np.sqrt(bags.sizes)[:, None]
