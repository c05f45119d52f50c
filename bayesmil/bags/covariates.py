"""A table of what else is known of each bag, such as its patient's age and site."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.matrices import listing
from bayesmil.bags.vocabulary import BOUND, SCANS, SIDES
from bayesmil.bags.words import is_missing
from bayesmil.runtime import warn

_WHOLE = re.compile(r"^0*(\d+)(\.0+)?$")
_ALLELES = re.compile(r"(?:([a-z])[/|]?\1\W?)+")
_FILE = re.compile(rf"(?i)\.({'|'.join(end[1:] for end in SCANS)}|h5|pt|npy|png|jpe?g)$")
MEASURED = 5
"""So many different numbers beside a bound, such as ``>89``, are no levels."""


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
        elif own.dtype != "category" and _is_bounded(own):
            frame[column] = as_numbers(own.mask(is_missing(own)))
    return frame


def _is_bounded(values: pd.Series) -> bool:
    """Whether they would be numbers, but for bounds."""
    text = values.dropna().astype(str).str.strip().drop_duplicates()
    if not (bounds := text.str.contains(BOUND)).any():
        return False
    numbers = pd.to_numeric(text.str.replace(BOUND, "", regex=True), errors="coerce")
    return (numbers.notna() | is_missing(text)).all() and numbers[~bounds].nunique() >= MEASURED


def in_order_of(ids: Any, values: Any) -> Any:
    """A table whose index holds the bags' names is put in their order. Others go by position.

    An unnamed index of whole numbers may be left from sorting or filtering, and so name nothing.
    """
    if ids is None or not isinstance(values, pd.DataFrame | pd.Series):
        return values
    index, names = values.index, np.asarray(ids)
    if isinstance(ids, pd.Series) and ids.index.equals(index):
        return values
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    levels += [
        own.str.replace(_FILE, "", regex=True) for own in levels if own.inferred_type == "string"
    ]
    index = max(levels, key=lambda own: np.isin(level_keys(names), level_keys(own)).sum())
    keys, wanted = (spelled_keys(own, among=index) for own in (index, names))
    if np.array_equal(keys, wanted) or not (known := np.isin(wanted, keys)).any():
        return values
    if index.name is None and pd.api.types.is_integer_dtype(index):
        shuffled = np.array_equal(np.sort(index), np.arange(len(index)))
        if shuffled and known.all() and not index.is_monotonic_increasing:
            raise ValueError(
                "The index of covariates may be the bags' ids, or be left from sorting. To match "
                "by it, name it with rename_axis('id'); to go by position, reset_index(drop=True)."
            )
        if not index.is_unique or (
            not known.all() and (index.max() < 5 * len(index) or known.mean() < 0.5)
        ):
            return values
        if isinstance(index, pd.RangeIndex) and shuffled and len(index) == len(names):
            return values
    if not known.all():
        raise ValueError(
            f"The index of covariates has no row for the bag {listing(names[~known])}. To go by "
            "position, reset_index(drop=True)."
        )
    first = ~pd.Index(keys).duplicated()
    if (
        not first.all()
        and len(pd.DataFrame(values).set_axis(keys).reset_index().drop_duplicates()) > first.sum()
    ):
        raise ValueError(f"The index of covariates repeats {listing(index[~first].unique())}.")
    return values[first].iloc[pd.Index(keys[first]).get_indexer(wanted)]


def has_levels(values: pd.Series) -> bool:
    """Whether a column is text or categorical, and not numbers or truth values."""
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    return pd.api.types.infer_dtype(values, skipna=True) not in kinds


def as_numbers(values: pd.Series) -> pd.Series:
    """NaN where a value is missing. A bound is its number, and any other text is an error."""
    given = values.astype(object).where(values.notna())
    if has_levels(values) and (bounds := given.astype(str).str.strip().str.contains(BOUND)).any():
        warn(bounds_taken(f"The covariate {values.name!r}", given[bounds]))
        given = given.mask(bounds, given.astype(str).str.strip().str.replace(BOUND, "", regex=True))
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    if (bad := ~np.isfinite(numbers) & given.notna() & (given != "")).any():
        raise ValueError(
            f"The covariate {values.name!r} needs numbers, but has {listing(given[bad].unique())}."
        )
    return numbers


def bounds_taken(whose: str, bounds: pd.Series) -> str:
    return f"{whose} has bounds, each of which is read as its number: {listing(bounds.unique())}"


def level_keys(values: Any) -> np.ndarray:
    """Equal for all spellings of a level, such as 2 and "2.0", or "A" and "a". Empty if missing."""
    codes, levels = pd.factorize(np.asarray(values, dtype=object))
    keys = (_WHOLE.sub(r"\1", str(level).strip().casefold()) for level in levels)
    return np.array([*keys, ""], dtype=str)[codes]


def spelled_keys(values: Any, among: Any = None) -> np.ndarray:
    """`level_keys`, but for the spellings that are levels of their own, which stay as they are.

    Those are all of `among`, if it is given; else a categorical's, and such as ``Aa`` and ``aa``.
    """
    known = pd.Series(np.asarray(values if among is None else among, dtype=object)).dropna()
    spellings = known.drop_duplicates().astype(str).str.strip().drop_duplicates()
    if among is None and getattr(values, "dtype", None) == "category":
        among = spellings
    keys, folded = level_keys(values), pd.Series(level_keys(spellings), spellings.index)
    twins = [
        key
        for key, own in spellings[folded.duplicated(keep=False)].groupby(folded)
        if among is not None or _case_tells(key, own.tolist(), alone=len(own) == len(spellings))
    ]
    if not twins:
        return keys
    return np.where(np.isin(keys, twins), np.strings.strip(np.asarray(values, dtype=str)), keys)


def _case_tells(key: str, spellings: list[str], *, alone: bool) -> bool:
    """Whether they are genotypes or the like, and not one word that was typed in several ways."""
    mixed = [own for own in spellings if not own.islower() and not own.isupper()]
    if _ALLELES.fullmatch(key):
        return bool(mixed) or alone
    odd = any(own != own.capitalize() for own in mixed)
    return (
        key.isalpha() and key not in SIDES and (odd if len(key) == 2 else alone and len(key) == 1)
    )
