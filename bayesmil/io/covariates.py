"""Read columns as covariates, which ride in a table of rows under marked names."""

import numpy as np
import pandas as pd

from bayesmil.bags.covariates import level_keys
from bayesmil.bags.names import SITE
from bayesmil.bags.words import is_missing, normalise
from bayesmil.io.columns import Request
from bayesmil.io.table import Table, option

MARK = "covariate "


def read_covariates(table: Table, request: Request) -> pd.DataFrame:
    """Numbers or text, missing where a cell is empty or says so."""
    found = {}
    for wanted, column in zip(request.covariates, request.covariate_columns(table), strict=True):
        name, text = table.name(column) or f"column {column + 1}", table.text(column)
        numbers, known = table.numbers(column), ~is_missing(text)
        given = known & ~text.str.fullmatch(r"[-.]+").to_numpy(dtype=bool)
        bad = given & ~np.isfinite(numbers)
        levelled = column in table.levels or normalise(name) in SITE
        if levelled or wanted in request.categorical or 2 * bad.sum() > given.sum():
            values = text.groupby(level_keys(text)).transform("first").where(known)
        elif bad.any():
            raise ValueError(
                f"{table.cell(text.index[bad.argmax()], column)}, among numbers; mend it, or name "
                f"the column as {option('categorical')}"
            )
        else:
            values = pd.Series(numbers, text.index).where(given)
        found[MARK + (wanted if request.n_features and isinstance(wanted, str) else name)] = values
    return pd.DataFrame(found, index=table.cells.index)


def covariates_in(rows: pd.DataFrame) -> pd.DataFrame | None:
    """The marked columns, under their own names."""
    own = rows.filter(regex=f"^{MARK}").reset_index(drop=True)
    return own.rename(columns=lambda name: name.removeprefix(MARK)) if own.columns.size else None
