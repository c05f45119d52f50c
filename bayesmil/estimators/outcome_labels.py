"""Check shares, counts, measurements, times and columns of 0 and 1. Errors name the bags."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import normalise, side
from bayesmil.estimators.validation import check_order, has_columns, one_per_bag
from bayesmil.runtime import warn

_EVENTS = dict.fromkeys(["dead", "died", "death", "deceased", "event", "1deceased"], 1) | (
    dict.fromkeys(["alive", "living", "censored", "noevent", "0living"], -1)
)
_WHOLE = 1e-6
"""A count that was computed as a share times a size may be this far from a whole number."""


def amounts(y: Any, bags: Bags, outcome: str) -> np.ndarray:
    """A "share", "count" or "continuous" measurement for each bag."""
    values = _numbers(y, bags, "y")
    if outcome == "share":
        _refuse(values < 0, bags, values, "A share cannot be negative")
        _refuse(values > 1, bags, values, "A share is at most 1 (divide percentages by 100)")
    elif outcome == "count":
        _refuse(values < 0, bags, values, "A count cannot be negative")
        _refuse(abs(values - values.round()) > _WHOLE, bags, values, "A count is a whole number")
        return values.round()
    return values


def times(y: Any, bags: Bags) -> np.ndarray:
    """The columns time and event, which is 1 or 0."""
    time, event = _time_and_event(y, bags)
    time = _numbers(time, bags, "time")
    _refuse(time < 0, bags, time, "A time cannot be negative")
    return np.column_stack([time, flags(event, bags, "event")])


def check_events(y: np.ndarray, bags: Bags) -> np.ndarray:
    """`times` for a fit. A time of zero has no logarithm, and moves to half the shortest other."""
    if not y[:, 1].any():
        raise ValueError(
            f"There are no events: every time is censored, as for bag {listing(bags.ids, 3)}. "
            "event must be 1 where it was observed."
        )
    if len(np.unique(y[y[:, 0] > 0, 0])) < 2:
        raise ValueError(f"Times must differ, but all {len(y)} samples above zero have the same.")
    if (zero := y[:, 0] == 0).any():
        y[zero, 0] = y[~zero, 0].min() / 2
        warn(f"Bag {listing(bags.ids[zero])} has a time of 0, taken as {y[zero, 0][0]:g}.")
    return y


def flags(column: Any, bags: Bags, name: str) -> np.ndarray:
    """1 and 0, from those numbers or from words such as yes and no."""
    values = one_per_bag(column, bags, name)
    numbers = pd.to_numeric(values.astype(object), errors="coerce").astype(float)
    signs = np.array([_EVENTS.get(normalise(str(value))) or side(value) for value in values])
    unknown = np.where(np.isnan(numbers), signs == 0, ~np.isin(numbers, (0, 1)))
    _refuse(unknown, bags, values, f"{name} must be 1 or 0")
    return (signs > 0).astype(int)


def _time_and_event(y: Any, bags: Bags) -> tuple[Any, Any]:
    """By name; or of two columns, as in scikit-survival, the one of booleans is the event."""
    y = pd.DataFrame(y) if isinstance(y, Mapping) else y
    if not has_columns(y):
        time = one_per_bag(y, bags)
        warn("y has no event column, so no time counts as censored.")
        return time, np.ones(len(time))
    table = y if isinstance(y, pd.DataFrame) else pd.DataFrame(np.asarray(y))
    check_order(table, bags)
    names = [normalise(str(name)) for name in table]
    if names.count("time") == names.count("event") == 1:
        return table.iloc[:, names.index("time")], table.iloc[:, names.index("event")]
    if len(names) == 2:
        is_event = [pd.api.types.is_bool_dtype(kind) for kind in table.dtypes]
        if sum(is_event) != 1:
            is_event = [own.dropna().nunique() <= 2 for _, own in table.items()]
        if sum(is_event) == 1:
            return table.iloc[:, is_event.index(False)], table.iloc[:, is_event.index(True)]
    raise ValueError(f"y needs the columns time and event, but it has {listing(list(table))}.")


def _numbers(y: Any, bags: Bags, name: str) -> np.ndarray:
    given = one_per_bag(y, bags, name)
    if given.dtype.kind in "biuf":
        values = given.astype(np.float64)
    else:
        text = pd.Series(given.astype(str)).str.strip()
        percent = text.str.endswith("%")
        text = text.mask(percent, text.str.rstrip("% ").str.replace(",", "."))
        values = pd.to_numeric(text, errors="coerce").to_numpy(float) / np.where(percent, 100, 1)
    _refuse(~np.isfinite(values), bags, given, f"{name} must be a finite number")
    return values


def _refuse(wrong: np.ndarray, bags: Bags, values: np.ndarray, rule: str) -> None:
    if wrong.any():
        raise ValueError(
            f"{rule}, but bag {listing(bags.ids[wrong])} has {listing(values[wrong])}."
        )
