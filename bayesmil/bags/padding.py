"""Rows of zeros or NaN that only fill bags up to one size, or each batch of them to its own."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bayesmil.bags.matrices import Matrix, listing
from bayesmil.bags.stored import StoredBag
from bayesmil.runtime import warn

_BY_CHANCE = 1e-3
"""Zero rows are padding if real instances would look like them, or lie so, less often than this."""
_STRAY = 0.1
"""Zero rows elsewhere, per one at the end, beyond which they are ordinary instances."""
_SPARSE = 0.75
"""With a larger share of zeros, as in word counts, an empty instance is no surprise."""
_BATCH = 4
"""Bags may be padded in batches, each to a size of its own: of at least so many on average."""
_VALUES_AT_ONCE = 2**22
_KEEP = "If they are instances, pass Bags(..., padded=False)."


def unpadded(items: list[Matrix], ids: np.ndarray, boxes: Any, *, stated: bool) -> list[Matrix]:
    """The bags without the blank rows at their ends, if those are `stated` or evident padding."""
    size = np.array([item.shape[0] for item in items])
    if size.max() == 1 or not (stated or len(set(size.tolist())) <= max(len(items) / _BATCH, 1)):
        return items
    if (
        boxes
        and not stated
        and isinstance(items[0], StoredBag)
        and all(len(b) == n and (n == 1 or _placed(b)) for b, n in zip(boxes, size, strict=True))
    ):
        return items  # Slides are not read to learn what their coordinates show.
    if not any(map(_has_blank_end, items)):
        return items
    counts = np.concatenate([_counts(item) for item in items])
    masked = (counts < 0).any()  # Beside rows of NaN, those of zeros are instances.
    blank, kind = (counts < 0, "NaN") if masked else (counts == 0, "zeros")
    # A bag that is blank throughout counts as neither.
    by_bag = np.split(blank, size.cumsum()[:-1])
    before, after, total = np.array([(b.argmin(), b[::-1].argmin(), b.sum()) for b in by_bag]).T
    total *= (used := total < size)
    if not stated:
        if not total.any():
            return items
        unlike = masked or _unlike_zero(items[used.argmax()], counts[counts > 0], len(items))
        last = _log_chance(size, total, after) < np.log(_BY_CHANCE)
        if (total - after).sum() > _STRAY * after.sum():
            # Blank rows at both ends can be split between them in several ways.
            outer = _log_chance(size, total, total) + np.log1p(total).sum() < np.log(_BY_CHANCE)
            first = not after.any() and _log_chance(size, total, before) < np.log(_BY_CHANCE)
            if (before + after == total).all() and (unlike or outer or first):
                raise ValueError(
                    f"Bag {listing(ids[before > 0], 3)} begins with rows of {kind}, which look "
                    f"like padding. Remove them, or put them after the instances. {_KEEP}"
                )
            if last and after.sum() > 3 * before.sum() + len(items):
                warn(
                    f"Rows of {kind} occur among the instances, and so are kept, but those that "
                    "end the bags look like padding. If so, remove them, or pass "
                    "Bags(..., padded=True)."
                )
            return items
        if not (unlike or last):
            return items
    if not used.all():
        raise ValueError(
            f"Bag {listing(ids[~used], 3)} holds only rows of {kind}, which are padding: a bag "
            f"needs at least one instance, so leave it out. {_KEEP}"
        )
    if not stated:
        warn(
            f"Rows of {kind} fill {np.count_nonzero(after):,} of the bags up to {size.max():,} "
            f"rows. These {after.sum():,} rows are padding, and are left out. {_KEEP}"
        )
    return [
        _Head(item, (n, item.shape[1])) if isinstance(item, StoredBag) else item[:n]
        for item, n in zip(items, (size - after).tolist(), strict=True)
    ]


def trimmed(values: list[Any] | None, full: np.ndarray, sizes: np.ndarray) -> list[Any] | None:
    """What is known of each instance, less that of the rows that made its bag `full`."""
    return values and [
        v[:n] if len(v) == k else v for v, k, n in zip(values, full, sizes, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class _Head(StoredBag):
    """The first rows of a bag on disk."""

    whole: StoredBag
    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.whole[slice(*rows.indices(self.shape[0]))]


def _placed(boxes: np.ndarray) -> bool:
    """Whether the rows at both ends have places. Padding repeats one, or ends at the origin."""
    steps = np.diff(boxes[[0, 1, -2, -1]], axis=0)[::2]
    return bool(steps.any(axis=1).all() and (boxes[-1, :2] > 0).any())


def _has_blank_end(item: Matrix) -> bool:
    if sparse.issparse(item):
        return _counts(item)[[0, -1]].min() <= 0
    if isinstance(item, np.ndarray) and abs(item[0, 0]) > 0 and abs(item[-1, 0]) > 0:
        return False
    with suppress(ValueError):  # A damaged file is reported when its bag is used.
        return min(_counts(item[:1]), _counts(item[item.shape[0] - 1 :])).item() <= 0
    return False


def _counts(item: Matrix) -> np.ndarray:
    """How many values of each row are not zero; -1 if all are NaN."""
    if sparse.issparse(item):
        return np.diff(np.append(0, np.cumsum(item.data != 0))[item.indptr])
    step = _VALUES_AT_ONCE // item.shape[1] + 1
    runs = (item[start : start + step] for start in range(0, item.shape[0], step))
    return np.concatenate([np.where(np.isnan(x).all(1), -1, np.count_nonzero(x, 1)) for x in runs])


def _unlike_zero(bag: Matrix, counts: np.ndarray, n_bags: int) -> bool:
    """Whether instances with these `counts` of values are too full for one to be zero by chance."""
    values, width = bag.data if sparse.issparse(bag) else bag[:64], bag.shape[1]
    # Whole numbers may be zero though none was seen.
    zeros = 1 - counts.sum() / (len(counts) * width + np.array_equal(values, values.round()))
    return width > 1 and zeros < _SPARSE and n_bags * zeros**width < _BY_CHANCE


def _log_chance(size: np.ndarray, blank: np.ndarray, run: np.ndarray) -> float:
    """That in shuffled bags, with so many `blank` rows, a given `run` of rows is all blank."""
    ways = gammaln(blank + 1) - gammaln(blank - run + 1)
    return (ways - gammaln(size + 1) + gammaln(size - run + 1)).sum()
