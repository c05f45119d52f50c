"""A table of what else is known of each bag, such as its patient's age and site."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.matrices import listing

_WHOLE = re.compile(r"^0*(\d+)(\.0+)?$")


def as_covariates(name: str, values: Any, n_bags: int) -> pd.DataFrame | None:
    """A row for each bag, and columns with text for names. None if there are no columns."""
    frame = pd.DataFrame(values).infer_objects()
    if not frame.columns.size:
        return None
    if len(frame) != n_bags:
        raise ValueError(f"{name} needs a row for each of {n_bags} bags; got {len(frame)}.")
    frame = frame.rename(columns=lambda column: str(column).strip()).reset_index(drop=True)
    if (again := frame.columns.str.casefold().duplicated()).any():
        raise ValueError(f"{name} has the column {listing(frame.columns[again])} twice.")
    for column, own in frame.items():
        if own.dtype.kind in "mMc":
            raise ValueError(f"The covariate {column!r} is neither numbers nor text: convert it.")
        if not has_levels(own):
            as_numbers(own)
    return frame


def in_order_of(ids: Any, values: Any) -> Any:
    """A table whose index holds the bags' names is put in their order. Others go by position."""
    if ids is None or not isinstance(values, pd.DataFrame | pd.Series):
        return values
    names = pd.Index(np.asarray(ids))
    by_name = values.index.is_unique and not isinstance(values.index, pd.RangeIndex)
    if by_name and (known := names.isin(values.index)).all():
        return values.loc[names]
    if by_name and known.any() and not pd.api.types.is_integer_dtype(values.index):
        raise ValueError(f"covariates has no row for the bag {listing(names[~known])}.")
    return values


def has_levels(values: pd.Series) -> bool:
    """Whether a column is text or categorical, and not numbers or truth values."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(values, skipna=True) not in kinds


def as_numbers(values: pd.Series) -> pd.Series:
    """NaN where a value is missing. Any other that is no finite number is an error."""
    given = values.astype(object).where(values.notna())
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    if (bad := ~np.isfinite(numbers) & given.notna() & (given != "")).any():
        raise ValueError(
            f"The covariate {values.name!r} needs numbers, but has {listing(given[bad].unique())}."
        )
    return numbers


def level_keys(values: Any) -> np.ndarray:
    """Equal for all spellings of a level, such as 2 and "2.0", or "A" and "a". Empty if missing."""
    codes, levels = pd.factorize(np.asarray(values, dtype=object))
    keys = (_WHOLE.sub(r"\1", str(level).strip().casefold()) for level in levels)
    return np.array([*keys, ""], dtype=str)[codes]
