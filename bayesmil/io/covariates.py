"""Read columns as covariates, which ride in a table of rows under marked names."""

import numpy as np
import pandas as pd

from bayesmil.bags.covariates import MEASURED, bounds_taken, spelled_keys
from bayesmil.bags.vocabulary import BOUND, SITE
from bayesmil.bags.words import is_missing, normalise
from bayesmil.io.columns import Request
from bayesmil.io.table import Table, option
from bayesmil.runtime import warn

MARK = "covariate "


def respelled(text: pd.Series) -> pd.Series:
    """Each level as it was first spelled."""
    return text.groupby(spelled_keys(text.str.normalize("NFKC").str.rstrip("."))).transform("first")


def bounded_numbers(table: Table, column: int, text: pd.Series) -> tuple[pd.Series, list[str]]:
    """This `text` of a column as numbers, with ``>89`` as 89; and a warning of any such bounds."""
    bare = text.str.replace(BOUND, "", regex=True)
    numbers = pd.Series(table.numbers(column, bare), text.index)
    bounds = text[(bare != text) & numbers.notna()]
    return numbers, [bounds_taken(table.describe(column), bounds)] * (len(bounds) > 0)


def read_covariates(table: Table, request: Request) -> pd.DataFrame:
    """Numbers or text, missing where a cell is empty or says so."""
    found = {}
    for wanted, column in zip(request.covariates, request.covariate_columns(table), strict=True):
        name = table.name(column) or f"column {column + 1}"
        text = table.text(column).mask(table.is_coded(column), "")
        known, values = ~is_missing(text), None
        if not (column in table.levels or normalise(name) in SITE or wanted in request.categorical):
            values = _numbers(table, column, text[known], expected=bool(request.n_features))
        if values is None:
            values = respelled(text).where(known | (text == "Null"))
            if text.str.contains(BOUND).any():  # Bags would take mere text for numbers.
                values = values.astype("category")
        found[MARK + (wanted if request.n_features and isinstance(wanted, str) else name)] = values
    return pd.DataFrame(found, index=table.cells.index)


def _numbers(table: Table, column: int, text: pd.Series, *, expected: bool) -> pd.Series | None:
    """None if the column has levels, unless a model has `expected` numbers there."""
    text = text[~text.str.fullmatch(r"[-.]+").to_numpy(dtype=bool)]
    numbers, bounds = bounded_numbers(table, column, text)
    bad, plain = ~np.isfinite(numbers), numbers[~text.str.contains(BOUND)].nunique()
    if len(text) and not expected and (2 * bad.sum() > len(text) or not plain):
        return None
    if bounds and not expected and plain < MEASURED:
        bad |= text.str.contains(BOUND)
    if bad.any():
        raise ValueError(
            f"{table.cell(bad.idxmax(), column)}, among numbers; mend it, name it with "
            f"{option('missing')}, or name the column as {option('categorical')}"
        )
    for message in bounds:
        warn(message)
    return numbers


def covariates_in(rows: pd.DataFrame) -> pd.DataFrame | None:
    """The marked columns, under their own names."""
    own = rows.filter(regex=f"^{MARK}").reset_index(drop=True)
    return own.rename(columns=lambda name: name.removeprefix(MARK)) if own.columns.size else None
