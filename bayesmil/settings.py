"""Checks of settings, with messages that say what would be accepted."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesmil.bags.matrices import listing


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    """`value` must be one of `choices`."""
    if not any(np.ndim(value) == 0 and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {listing(choices)}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> None:
    """`value` must be a whole number."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")


def check_range(name: str, value: Any, low: float, high: float, *, closed: bool = False) -> None:
    """`value` must lie between `low` and `high`, which count only if `closed`."""
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not number or not (low < float(value) < high or (closed and value in (low, high))):
        bounds = f"[{low}, {high}]" if closed else f"({low}, {high})"
        raise ValueError(f"{name} must be a number in {bounds}; got {value!r}.")


def interval_tails(prob: float) -> tuple[float, float]:
    """The quantiles that bound an equal-tailed interval."""
    check_range("prob", prob, 0, 1)
    return (1 - prob) / 2, (1 + prob) / 2
