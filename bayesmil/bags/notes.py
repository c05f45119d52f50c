"""What else a table says of each instance, such as a cell's barcode and its type."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesmil.bags.matrices import listing
from bayesmil.bags.words import normalise

MOST_KINDS = 500
"""A column with more values measures the instances, or names them."""


class Notes(NamedTuple):
    """One bag's `rows` of a `table` that all bags share. If `named`, its index names them."""

    table: pd.DataFrame
    rows: np.ndarray
    named: bool = False


def notes_of(table: pd.DataFrame, rows: np.ndarray, sizes: Any, named: bool = False) -> list[Notes]:
    """For bags of these `sizes`, whose instances are these `rows` of the table."""
    return [Notes(table, own, named) for own in np.split(rows, np.cumsum(sizes)[:-1])]


def kinds_in(columns: dict[str, pd.Series]) -> dict[str, pd.Categorical]:
    """Those that may sort the instances into kinds, in little memory."""
    found = {}
    for name, own in columns.items():
        with suppress(TypeError):  # Lists and the like are no kinds.
            if own.iloc[: 2 * MOST_KINDS].nunique() <= MOST_KINDS:
                found[name] = pd.Categorical(own)
    return found


def instance_names(notes: Sequence[Notes] | None) -> np.ndarray | None:
    """Of all instances, if they have names."""
    if not notes or not all(own.named for own in notes):
        return None
    return np.concatenate([own.table.index[own.rows].to_numpy(object) for own in notes])


def noted(notes: Sequence[Notes] | None, wanted: str) -> list[Any]:
    """Each bag's part of the column with this name, in any letter case."""
    tables, columns = {id(own.table): own.table for own in notes or ()}, {}
    for key, table in (tables or {0: pd.DataFrame()}).items():
        alike = [name for name in table if normalise(str(name)) == normalise(wanted)]
        if not alike:
            raise ValueError(
                f"The instances have no column {wanted!r} of kinds, only "
                f"{listing([*table], 20) or 'features'}. "
                "Read a table's column with ignore=, or give an array for each bag."
            )
        columns[key] = table[wanted if wanted in alike else alike[0]].array
    return [columns[id(own.table)][own.rows] for own in notes or ()]
