"""Smooth each instance towards its neighbours on the same image::

    x_j  ->  (1 - amount) x_j + amount * mean of x over j and its neighbours

A linear logit, and each of SCC-MIL's sub-category logits, is then smoothed in just the same way.
Neighbours are the nearest ring of boxes: on a grid, eight.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from bayesmil.bags import Bags
from bayesmil.bags.matrices import Matrix

_RING, _PROBES, _AT_ONE_PLACE = 1.5, 200, 8
"""Times the usual distance to the nearest box, as so many show it. So many may share a centre."""
_STRIP, _UNIT = 2, np.array([0, 0, 1, 1])
"""So an instance has five neighbours, all within three places of it."""
_RUN = 1_024
"""Instances that are read together, of a bag that may be on disk."""


def smoother(bags: Bags, amount: float) -> sparse.csr_array | None:
    """The matrix (instances, instances) of whole bags, or None if it would change nothing."""
    if not amount or bags.boxes is None:
        return None
    starts, count = bags.sizes.cumsum() - bags.sizes, int(bags.sizes.sum())
    if not (found := [start + own for k, start in enumerate(starts) for own in _pairs(bags, k)]):
        return None
    pairs, own = np.concatenate(found), np.arange(count)
    rows, columns = np.r_[own, pairs.T.ravel()], np.r_[own, pairs.T[::-1].ravel()]
    weights = (amount / np.bincount(rows))[rows]
    weights[:count] += 1 - amount
    return sparse.csr_array((weights, (rows, columns)), shape=(count, count))


def smoothed(bags: Bags, amount: float) -> Bags:
    """A copy in memory. A piece of a bag has its neighbours in the whole."""
    if not amount or (bags if (whole := bags._cut_from) is None else whole.bag).boxes is None:
        return bags
    other = copy(bags)
    if whole is None:
        other._items = [_mixed(smoother(bags[[k]], amount), x) for k, x in enumerate(bags._items)]
        return other
    if (key := ("smoother", amount)) not in whole.found:
        whole.found[key] = smoother(whole.bag, amount)
    if (matrix := whole.found[key]) is not None:
        own = matrix[whole.start : whole.start + bags.sizes[0]]
        needed, item = np.unique(own.indices), whole.bag._items[0]
        runs = np.unique(needed // _RUN)
        parts = [item[k * _RUN : (k + 1) * _RUN][needed[needed // _RUN == k] % _RUN] for k in runs]
        joined = sparse.vstack(parts) if sparse.issparse(item) else np.vstack(parts)
        other._items = [_mixed(own[:, needed], joined)]
    return other


def _mixed(matrix: sparse.csr_array | None, item: Any) -> Matrix:
    rows = item[:]
    return rows if matrix is None else (matrix @ rows).astype(rows.dtype, copy=False)


def _pairs(bags: Bags, k: int) -> Iterator[np.ndarray]:
    """The neighbours on each slide of one bag, shape (pairs, 2)."""
    assert bags.boxes is not None
    slides = np.zeros(bags.sizes[k]) if bags.slides is None else bags.slides[k].codes
    for slide in np.unique(slides):
        boxes = bags.boxes[k][own := np.flatnonzero(slides == slide)]
        sides = np.median(boxes[:, 2:] - boxes[:, :2], axis=0).clip(min=1)
        places = (boxes[:, :2] + boxes[:, 2:]) / sides
        tree = KDTree(places, balanced_tree=False, compact_nodes=False)
        probes = places[np.lexsort(places.T)[:: 1 + len(places) // _PROBES]]
        apart = tree.query(probes, _AT_ONE_PLACE + 1, p=np.inf)[0]
        if (nearest := np.median(apart.min(axis=1, where=apart > 0, initial=np.inf))) < np.inf:
            yield own[tree.query_pairs(_RING * nearest, p=np.inf, output_type="ndarray")]


def in_their_order(bags: Bags) -> Bags:
    """With boxes in a narrow strip, for bags that have none. Patches mostly come row by row."""
    other = copy(bags)
    other.boxes = [np.tile(np.c_[*np.divmod(np.arange(k), _STRIP)], 2) + _UNIT for k in bags.sizes]
    return other
