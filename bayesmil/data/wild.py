"""Find the few values that lie so far from all others that they would decide a fit by themselves.

Up to three distinct values at either end are wild if the gap to the others is five times the
others' whole range, and if at most one bag in twenty has them. What has few values, or is often at
one, as a rare word is, shows its range badly, and needs a far wider gap. A number such as 999 or
-9999 is a code for a missing value as soon as the gap exceeds the range, however many bags have it.
"""

from itertools import product

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.covariates import as_numbers, has_levels
from bayesmil.bags.matrices import listing
from bayesmil.bags.vocabulary import CODES, LIKELY_CODES
from bayesmil.data.access import first_rows, is_sparse, is_stored, stack
from bayesmil.runtime import quietly, warn

_MOST_VALUES, _RARE, _GAPS = 3, 0.05, (5, 1000)
_OTHERS, _AT_ONE_VALUE = 10, 0.3
"""See above."""
_NAME = "name it with --missing, or read_bags(..., missing=...)"
_LEAVE = f"leave the bag out, or {_NAME}"
_RUNS = 200
"""Many bags are judged by the extremes of so many runs of them."""


def tamed_values(
    values: np.ndarray, ids: np.ndarray, what: str = "label", remedy: str = _LEAVE
) -> np.ndarray:
    """One value for each bag. A wild one becomes the nearest other, and a code is refused."""
    if (beyond := abs(values - (kept := _within(values))) > 0).any():
        _say(what, ids[beyond], values[beyond], remedy)
    _doubt_codes(kept, what)
    return kept


def refuse_codes(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """For labels that may well be far from the others."""
    if (coded := (labels != _within(labels)) & np.isin(labels, CODES)).any():
        _say("label", ids[coded], labels[coded], _LEAVE)
    _doubt_codes(labels, "label")
    return labels


def refuse_far_codes(values: np.ndarray, ids: np.ndarray, covariate: str) -> None:
    """For new bags' values that lie far from the training bags'."""
    if (coded := np.isin(values, CODES)).any():
        _say(f"covariate {covariate!r}", ids[coded], values[coded], f"make it NaN, or {_NAME}")
    if len(likely := np.intersect1d(values, LIKELY_CODES)):
        warn(f"If {likely[0]:g} in {covariate!r} is a code for a missing value, {_NAME}.")


def _doubt_codes(values: np.ndarray, what: str) -> None:
    """Warn of a least or largest value, such as -1 or 99, that is more likely a code than not."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])):
        if len(rest) > 1 and (code := distinct[end]) in LIKELY_CODES:
            gap = abs(code - rest[end]) / np.ptp(rest)
            alone = code < 0 <= rest[0] and rest[-1] > 1
            if gap > 1 or alone or (abs(code) > 9 and gap > 0.2 and counts[end] > 2):
                warn(
                    f"The {what} is {code:g} in {counts[end]} bags, and otherwise from {rest[0]:g} "
                    f"to {rest[-1]:g}. If that is a code for a missing value, {_NAME}."
                )


def _within(values: np.ndarray) -> np.ndarray:
    column = values[:, None].astype(float)
    return values.clip(*_ordinary(column, column, column[:0]))


def tamed(bags: Bags) -> Bags:
    """The same for training bags' features and covariates.

    Features on disk, which programs write, are not searched; and sparse ones only for codes.
    """
    bags = bags[:]
    if bags.covariates is not None:
        bags.covariates = frame = bags.covariates.copy()
        for name in [name for name, values in frame.items() if not has_levels(values)]:
            frame[name] = tamed_values(
                as_numbers(frame[name]).to_numpy(),
                bags.ids,
                f"covariate {name!r}",
                f"make it NaN, or {_NAME}",
            )
    if is_sparse(bags):
        rows = stack(bags)
        if (some := np.unique(rows.indices[np.isin(rows.data, CODES)])).size:
            names = some if bags.feature_names is None else bags.feature_names[some]
            arrays = (bag[:, some].toarray() for bag in bags)
            with quietly():
                tamed(Bags(arrays, ids=bags.ids, feature_names=names, padded=False))
    if is_sparse(bags) or is_stored(bags):
        return bags
    runs = np.array_split(np.arange(len(bags)), min(len(bags), _RUNS))
    least, most = (
        np.array([end([end(bags._items[k], axis=0) for k in run], axis=0) for run in runs])
        for end in (np.min, np.max)
    )
    low, high = _ordinary(least, most, first_rows(bags, 32, 8))
    beyond = (least < low) | (most > high)
    if not beyond.any() or not np.isfinite([least, most]).all():  # The fit names a NaN.
        return bags
    features, owners, found = np.flatnonzero(beyond.any(axis=0)), [], []
    for k in np.concatenate([runs[k] for k in np.flatnonzero(beyond.any(axis=1))]):
        rows = bags._items[k]
        if (own := (rows < low) | (rows > high)).any():
            owners.append(k)
            found.append(np.c_[rows[own], own.nonzero()[1]])
            bags._items[k] = rows.clip(low, high).astype(rows.dtype)
    values, columns = np.vstack(found).T
    if (coded := np.isin(values, CODES)).any():
        owners = [k for k, own in zip(owners, found, strict=True) if np.isin(own, CODES).any()]
        features, values = np.unique(columns[coded]).astype(int), values[coded]
    names = features if bags.feature_names is None else bags.feature_names[features]
    _say(f"feature {listing(names)}", bags.ids[owners], values, "fill it in")
    return bags


def _say(what: str, ids: np.ndarray, values: np.ndarray, remedy: str) -> None:
    shown = listing([f"{value:g}" for value in np.unique(values)], 3).replace("'", "")
    found = f"Bag {listing(ids)} has {shown} in the {what}, far from all other values"
    if np.isin(values, CODES).any():
        raise ValueError(f"{found}. That is a code for a missing value: {remedy}.")
    warn(f"{found}. It is fitted as the nearest of them.")


@np.errstate(all="ignore")
def _ordinary(least: np.ndarray, most: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each column's limits, from its bags' extremes and some `others`; infinite if none is wild."""
    ordered = np.sort(np.vstack([least, most, others]), axis=0)
    is_spread = (ordered == ordered[len(ordered) // 2]).mean(axis=0) < _AT_ONE_VALUE
    ordered[1:][ordered[1:] == ordered[:-1]] = np.nan
    ordered.sort(axis=0)
    count, limits = (~np.isnan(ordered)).sum(axis=0), np.c_[[-np.inf, np.inf]]
    for cut in sorted(product(range(_MOST_VALUES + 1), repeat=2), key=sum)[1:]:
        first, last = np.full_like(count, cut[0]), count - 1 - cut[1]
        places = np.clip([first, last, first - 1, last + 1], 0, len(ordered) - 1)
        edges, nearest = np.split(np.take_along_axis(ordered, places, 0), 2)
        gap, is_cut = abs(nearest - edges) / (edges[1] - edges[0]), np.c_[list(cut)] > 0
        bags = np.array([(least < edges[0]).sum(axis=0), (most > edges[1]).sum(axis=0)])
        least_gap = np.where(is_spread & (last - first + 1 >= _OTHERS), *_GAPS)
        is_wild = (bags <= max(_RARE * len(least), 1)) & (gap > least_gap)
        apart = np.where(np.isin(nearest, CODES), gap > 1, is_wild)
        found = (apart | ~is_cut).all(axis=0) & (last > first)
        limits = np.where(found, np.where(is_cut, edges, [[-np.inf], [np.inf]]), limits)
    return limits
