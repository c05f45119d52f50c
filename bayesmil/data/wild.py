"""Find the few values that lie so far from all others that they would decide a fit by themselves.

Up to three distinct values at either end are wild if the gap to the others is five times the
others' whole range, and if at most one bag in twenty has them. But what is mostly at one value,
as a rare word is, has no range to go by. A number such as 999 or -9999 is a code for a missing
value as soon as the gap exceeds the range, however many bags have it.
"""

from itertools import product

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.covariates import as_numbers, has_levels
from bayesmil.bags.matrices import listing
from bayesmil.data.access import first_rows, is_sparse, is_stored
from bayesmil.runtime import warn

_CODES = [-99, *(sign * (10**digits - 1) for digits in range(3, 10) for sign in (1, -1))]
_MOST_VALUES, _GAP, _OTHERS, _RARE, _AT_ONE_VALUE = 3, 5, 10, 0.05, 0.3
"""See above. Fewer than ten other values show no range, except beside a code."""
_RUNS = 200
"""Many bags are judged by the extremes of so many runs of them."""


def wild(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the bags' values are wild, and which of those are codes."""
    column = values[:, None].astype(float)
    low, high = _ordinary(column, column, column[:0])
    beyond = (values < low) | (values > high)
    return beyond, beyond & np.isin(values, _CODES)


def tamed(bags: Bags) -> Bags:
    """For training. A wild value becomes the nearest ordinary one, and a code is refused.

    Features on disk or in sparse matrices, which programs write, are not searched.
    """
    bags = bags[:]
    if bags.covariates is not None:
        bags.covariates = frame = bags.covariates.copy()
        for name in [name for name, values in frame.items() if not has_levels(values)]:
            values = as_numbers(frame[name]).to_numpy()
            if (beyond := wild(values)[0]).any():
                _say(f"covariate {name!r}", bags.ids[beyond], values[beyond], "Make it NaN")
                frame[name] = values.clip(np.nanmin(values[~beyond]), np.nanmax(values[~beyond]))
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
    if (coded := np.isin(values, _CODES)).any():
        owners = [k for k, own in zip(owners, found, strict=True) if np.isin(own, _CODES).any()]
        features, values = np.unique(columns[coded]).astype(int), values[coded]
    names = features if bags.feature_names is None else bags.feature_names[features]
    _say(f"feature {listing(names)}", bags.ids[owners], values, "Fill it in or remove it")
    return bags


def _say(what: str, ids: np.ndarray, values: np.ndarray, remedy: str) -> None:
    shown = listing([f"{value:g}" for value in np.unique(values)], 3).replace("'", "")
    found = f"Bag {listing(ids)} has {shown} in the {what}, far from all other values"
    if np.isin(values, _CODES).any():
        raise ValueError(f"{found}. That is a code for a missing value. {remedy} first.")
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
        rare = (bags <= max(_RARE * len(least), 1)) & (last - first + 1 >= _OTHERS) & is_spread
        apart = np.where(np.isin(nearest, _CODES), gap > 1, rare & (gap > _GAP))
        found = (apart | ~is_cut).all(axis=0) & (last > first)
        limits = np.where(found, np.where(is_cut, edges, [[-np.inf], [np.inf]]), limits)
    return limits
