"""Read labels as users give them. Errors name the bags."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.events import bare, state
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import is_missing, side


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


def positions_among(classes: np.ndarray, y: Any, bags: Bags) -> np.ndarray:
    """Of each bag's class, however it is spelled."""
    given = one_per_bag(y, bags)
    exact = np.equal.outer(given.astype(object), classes.astype(object))
    alike = level_keys(given)[:, None] == level_keys(classes)
    if (other := ~(exact | alike).any(axis=1)).any():
        raise ValueError(
            f"Bag {listing(bags.ids[other])} has the class {listing(pd.unique(given[other]))}, "
            f"but the model knows {listing(classes)}."
        )
    return (2 * exact + alike).argmax(axis=1)


def flags(column: Any, bags: Bags, name: str) -> np.ndarray:
    """1 and 0, from those numbers or from words such as yes and no."""
    values = one_per_bag(column, bags, name)
    numbers = pd.to_numeric(np.array([*map(bare, values)], object), errors="coerce").astype(float)
    signs = np.array([state(value) or side(bare(value)) for value in values])
    unknown = np.where(np.isnan(numbers), signs == 0, ~np.isin(numbers, (0, 1)))
    refuse(unknown, bags, values, f"{name} must be 1 or 0")
    return (signs > 0).astype(int)


def numbers(y: Any, bags: Bags, name: str = "y") -> np.ndarray:
    given = one_per_bag(y, bags, name)
    if given.dtype.kind in "biuf":
        values = given.astype(np.float64)
    else:
        text = pd.Series(given.astype(str)).str.strip()
        percent = text.str.endswith("%")
        text = text.mask(percent, text.str.rstrip("% ").str.replace(",", "."))
        values = pd.to_numeric(text, errors="coerce").to_numpy(float) / np.where(percent, 100, 1)
    refuse(~np.isfinite(values), bags, given, f"{name} must be a finite number")
    return values


def refuse(wrong: np.ndarray, bags: Bags, values: np.ndarray, rule: str) -> None:
    if wrong.any():
        raise ValueError(
            f"{rule}, but bag {listing(bags.ids[wrong])} has {listing(values[wrong])}."
        )
