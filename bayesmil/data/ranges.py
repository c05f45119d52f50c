"""Notice bags far outside the training range: much larger, say, or with a feature in other units.

A bag's level in a feature, or in a numeric covariate, is the log of its root mean square, so that
another unit shifts it by the log of the factor. Zeros have no level. The limits lie beyond the
training bags' levels, by more where those vary more. A single bag is held against the extremes, and
the median of many against the usual range, which is closer. A feature that no training bag lacked
is amiss too if it is zero in most.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.data.access import first_rows
from bayesmil.data.coding import NUMBER
from bayesmil.data.memory import VALUES_AT_ONCE
from bayesmil.data.novelty import some_rows
from bayesmil.data.scaling import Scaling
from bayesmil.data.tasks import Tasks

_TRAINING_BAGS, _QUICK_BAGS, _LEAST_BAGS = 500, 32, 10
"""Bags read to learn the ranges, and for a prediction's warning; and
the fewest for a task's sizes."""
_MARKS, _GRID = (0, 0.03, 0.97, 1), 8
"""The quantiles of the levels that are kept. They are rounded outwards, to be no one bag's."""
_FACTOR, _WIDTHS, _ALONE = 1.3, 1.5, 2.0
"""The margin is this factor, and so many usual ranges over the bags judged; and for one, more."""
_SIZE_FACTOR, _AT_ONE_VALUE = 2, 0.3
"""Sizes are judged by ratios. A feature with more bags at one value has no spread to go by."""
_FAR, _FAR_IN_ONE_BAG, _ROWS = 6, 60, 8
"""In training sds, for a feature's median instance, which finds a shift that is small beside the
level. At most 3% of the training instances lie beyond the first. Few bags are allowed more."""


@dataclass(frozen=True)
class Ranges:
    """By task: the limits of `sizes`; the `levels` at the marks, or NaN where too few bags have
    one; and the features that are `filled`, as all bags have a level."""

    sizes: np.ndarray
    levels: np.ndarray
    filled: np.ndarray

    @classmethod
    def learn(cls, bags: Bags, scaling: Scaling, tasks: Tasks) -> Self:
        sizes, levels, filled = [], [], []
        for index in tasks.members(bags):
            own = bags.sizes[index if len(index) >= _LEAST_BAGS else slice(None)]
            # One large bag does not vouch for those that are larger still.
            largest = np.clip(
                np.quantile(own, 0.95) * _SIZE_FACTOR**2, own.max(), own.max() * _SIZE_FACTOR
            )
            ends = 2 * np.log2([own.min() / _SIZE_FACTOR**2, largest])
            sizes.append(2 ** (np.array([np.floor(ends[0]), np.ceil(ends[1])]) / 2))
            most = int(np.clip(VALUES_AT_ONCE // bags.n_features, _QUICK_BAGS, _TRAINING_BAGS))
            found = _levels(bags[index[_some(len(index), most)]], scaling)
            marks = _GRID * _quantiles(found, _MARKS)
            # A feature that is mostly at one value, and now and then far from it, has no extremes.
            spiked = (abs(found - _quantiles(found, (0.5,))) < 1e-9).mean(axis=0) > _AT_ONE_VALUE
            marks[0, spiked], marks[-1, spiked] = -np.inf, np.inf
            levels.append(np.vstack([np.floor(marks[:2]), np.ceil(marks[2:])]) / _GRID)
            filled.append(np.isfinite(found).all(axis=0) & (len(found) >= _QUICK_BAGS))
        each = len(scaling.gain) // len(tasks)  # Tasks with one scaling are judged as one.
        return cls(
            np.array(sizes * each), np.array(levels * each), np.array(filled * each, np.int8)
        )

    def outside(self, bags: Bags, scaling: Scaling, task: int) -> np.ndarray:
        """Shape (bags, features and covariates)."""
        (lowest, low, high, highest), found = self.levels[task], _levels(bags, scaling)
        margin = np.log(_FACTOR * _ALONE) + _WIDTHS * (high - low)
        alone = (found < lowest - margin) | (found > highest + margin)
        count = np.isfinite(found).sum(axis=0).clip(min=1)
        margin = np.log(_FACTOR) + (np.log(_ALONE) + _WIDTHS * (high - low)) / count
        middle = _quantiles(found, (0.5,))[0]
        together = ((middle < low - margin) | (middle > high + margin)) & np.isfinite(found)
        spared = (low <= found) & (found <= high) & (abs(found - middle) > 2 * (high - low))
        blank = np.isnan(found) & (self.filled[task] > 0)
        return alone | together & ~spared | blank & (blank.sum(axis=0) > max(len(found) / 2, 2))


def unlike_training(
    ranges: Ranges | None, bags: Bags, scaling: Scaling, tasks: Tasks, *, quick: bool = False
) -> np.ndarray:
    """For each bag, what is amiss, or an empty text. If `quick`, the values of only some count."""
    reasons, names = np.full(len(bags), "", dtype=object), _names(bags, scaling)
    for task, index in enumerate(tasks.members(bags)):
        if not len(index):
            continue
        judged = index[_some(len(index), _QUICK_BAGS)] if quick else index
        shifted = _shifted(bags[index], scaling[task])
        for part in np.array_split(judged, len(judged) * len(names) // VALUES_AT_ONCE + 1):
            far = np.tile(shifted, (len(part), 1))
            if ranges is not None and len(part):
                far |= ranges.outside(bags[part], scaling, task)
            for k, own in zip(part[far.any(axis=1)], far[far.any(axis=1)], strict=True):
                kind = "feature" if own[: bags.n_features].any() else "covariate"
                reasons[k] = (
                    f"the {kind}{'s' * int(own.sum() > 1)} {listing(names[own], 3)} far outside "
                    "the training range, as if in other units"
                )
        if ranges is not None:
            least, most = ranges.sizes[task]
            reasons[index[bags.sizes[index] < least]] = "far fewer instances than any training bag"
            reasons[index[bags.sizes[index] > most]] = "far more instances than the training bags"
    return reasons


def _some(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _names(bags: Bags, scaling: Scaling) -> np.ndarray:
    features = range(bags.n_features) if bags.feature_names is None else bags.feature_names.tolist()
    coding = scaling.coding
    numbers = [] if coding is None else coding.covariate[coding.kind == NUMBER].tolist()
    return np.array([*features, *numbers], dtype=object)


def _covariates(bags: Bags, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """The numeric ones, standardised and in their own units. A missing one is the mean."""
    if (coding := scaling.coding) is None:
        return np.empty((len(bags), 0)), np.empty((len(bags), 0))
    z = coding.design(bags)[:, own := coding.kind == NUMBER]
    return z, coding.center[own] + z / np.where(coding.gain[own] > 0, coding.gain[own], np.inf)


@np.errstate(all="ignore")
def _levels(bags: Bags, scaling: Scaling) -> np.ndarray:
    squares = np.array([_mean_squares(some_rows(bag)) for bag in bags._items])
    levels = np.log(np.hstack([squares, _covariates(bags, scaling)[1] ** 2])) / 2
    return np.where(np.isfinite(levels), levels, np.nan)


def _mean_squares(rows: Any) -> np.ndarray:
    rows = rows.astype(np.float64)
    return np.ravel((rows.power(2) if sparse.issparse(rows) else rows**2).mean(axis=0))


def _quantiles(levels: np.ndarray, marks: tuple[float, ...]) -> np.ndarray:
    """Of each column that has enough levels."""
    count = np.isfinite(levels).sum(axis=0)
    places = np.outer(marks, (count - 1).clip(min=0)).round().astype(int)
    found = np.take_along_axis(np.sort(levels, axis=0), places, 0)
    return np.where(count >= _LEAST_BAGS, found, np.nan)


@np.errstate(all="ignore")
def _shifted(bags: Bags, scaling: Scaling) -> np.ndarray:
    """Values that are not finite are an error, which prediction names."""
    n_rows = int(np.clip(VALUES_AT_ONCE // (4 * _QUICK_BAGS * bags.n_features), 1, _ROWS))
    z = np.median(np.abs(scaling.transform(first_rows(bags, _QUICK_BAGS, n_rows))), axis=0)
    z = np.append(z, np.median(np.abs(_covariates(bags, scaling)[0]), axis=0))
    return np.isfinite(z) & (z > _FAR + _FAR_IN_ONE_BAG / len(bags))
