"""Checks of settings and labels, with messages that say what would be accepted."""

import warnings
from collections.abc import Mapping, Sequence
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import is_missing, positive_index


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
    if not isinstance(value, Real) or not (
        low < float(value) < high or (closed and value in (low, high))
    ):
        bounds = f"[{low}, {high}]" if closed else f"({low}, {high})"
        raise ValueError(f"{name} must be a number in {bounds}; got {value!r}.")


def warn_of_idle(estimator: Any, idle: Mapping[str, str]) -> None:
    """Name each `idle` setting that is not at its default."""
    for name, parameter in signature(type(estimator)).parameters.items():
        if name in idle and not np.array_equal(getattr(estimator, name), parameter.default):
            warnings.warn(f"{name} has no effect {idle[name]}.", UserWarning, stacklevel=4)


def check_order(y: Any, bags: Bags, name: str = "y") -> None:
    """Labels pair with bags by position. An index of the same names in another order is a slip."""
    if not isinstance(y, pd.Series | pd.DataFrame):
        return
    index, ids = y.index, bags.ids.tolist()
    named = bags.ids.dtype.kind == "U" or (index.name is not None and ids != sorted(ids))
    if named and index.is_unique and set(index) == set(ids) and index.tolist() != ids:
        raise ValueError(
            f"{name} is indexed by the bags' ids, in another order: pass {name}.loc[bags.ids]."
        )


def weighted(bags: Bags, y: Any, sample_weight: Any) -> tuple[Bags, Any]:
    """The bags with their weights, and their labels, without those whose weight is zero."""
    weights = np.array(sample_weight, dtype=float)
    weights = np.full(len(bags), weights) if weights.ndim == 0 else weights
    if weights.shape != (len(bags),):
        raise ValueError(f"sample_weight needs one number for each of {len(bags)} bags.")
    check_order(sample_weight, bags, "sample_weight")
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but bag {listing(bags.ids[bad])} "
            f"has {listing(weights[bad])}."
        )
    if not (kept := weights > 0).any():
        raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
    if not kept.all():
        check_consistent_length(weights, y := pd.DataFrame(y) if isinstance(y, Mapping) else y)
        check_order(y, bags)
        y = _safe_indexing(y, np.flatnonzero(kept))
    bags = bags[kept]
    bags._weights = None if (weights[kept] == 1).all() else weights[kept]
    return bags, y


def one_per_bag(y: Any, bags: Bags, name: str = "y") -> np.ndarray:
    """A label for each bag, none of them missing."""
    if y is None:
        raise ValueError("Fitting requires y to be passed, but the target y is None.")
    given, y = y, column_or_1d(y, warn=True)
    if len(y) != len(bags):
        hint = " Give one label per bag, not per instance." if len(y) == bags.sizes.sum() else ""
        raise ValueError(f"y has {len(y)} labels, but there are {len(bags)} bags.{hint}")
    items = np.asarray(given, dtype=object).ravel()
    if (missing := is_missing(items)).any():
        mark = "NaN" if pd.isna(items[missing][0]) else listing(items[missing][:1])
        raise ValueError(f"{name} contains {mark}: bag {listing(bags.ids[missing])} has no label.")
    check_order(given, bags)
    if not isinstance(items[0], str) and len(set(map(type, items))) == 1:
        y = np.array(items.tolist()) if y.dtype == object or isinstance(given, pd.Series) else y
    return y


def encode_classes(y: Any, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """Two or more classes in sorted order, and the position of each bag's among them."""
    check_classification_targets(y := one_per_bag(y, bags))
    classes, encoded = np.unique(y, return_inverse=True)
    if len(classes) == 1:
        raise ValueError(
            f"y has only one class, {listing(classes)}: both positive and negative bags are needed."
        )
    return classes, encoded


def has_columns(y: Any) -> bool:
    """Whether `y` has several labels for each bag."""
    if getattr(getattr(y, "dtype", None), "names", None):
        return True
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return len(shape) == 2 and shape[1] > 1


def encode_labels(y: Any, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """The two classes in sorted order, and each bag's label as 0 or 1."""
    if has_columns(y):
        raise ValueError(
            "y should be a 1d array, but it has several columns. For several labels on the same "
            "bags use MultiClassMIL; for tasks with bags of their own, Bags.from_tasks."
        )
    classes, encoded = encode_classes(y, bags)
    if len(classes) > 2:
        raise ValueError(
            f"Only binary classification is supported, but y has the classes {listing(classes)}. "
            "Wrap the estimator in MultiClassMIL; or for amounts, use MILRegressor."
        )
    return classes, encoded


def positive_class(classes: np.ndarray, positive: Any) -> int:
    """Which of the two sorted `classes` a single instance can cause."""
    names = classes.tolist()
    if positive is not None:
        if np.ndim(positive) or positive not in names:
            raise ValueError(
                f"positive must be one of the labels {listing(names)}; got {positive!r}."
            )
        return names.index(positive)
    if (known := positive_index(names)) is not None:
        return known
    warnings.warn(
        f"Took {names[1]!r} as the positive class, the one that a single instance can cause. "
        f"If that is {names[0]!r}, pass positive={names[0]!r}.",
        UserWarning,
        stacklevel=6,
    )
    return 1
