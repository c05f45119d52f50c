"""Tables whose columns are declared with types, as in ARFF, KEEL and C4.5."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags import vocabulary
from bayesmil.bags.matrices import stays_sparse
from bayesmil.bags.words import normalise
from bayesmil.io.headerless import is_label_like
from bayesmil.io.limits import check_shape
from bayesmil.io.table import Table

type Row = list[str | None]
type SparseRow = dict[int, str | None]


@dataclass
class Attribute:
    """A declared column. Nominal ones have `levels`, and relational ones `children`."""

    name: str
    kind: Literal["number", "nominal", "text", "ignored", "relational"]
    levels: list[str] = field(default_factory=list)
    children: list["Attribute"] = field(default_factory=list)

    @property
    def blank(self) -> str | None:
        """Its value where a sparse row leaves it out."""
        return "0" if self.kind == "number" else next(iter(self.levels), None)


def typed_table(attributes: list[Attribute], rows: Mapping[int, Row | SparseRow]) -> Table:
    """A table of rows that are keyed by their numbers, with None for a missing value."""
    if not rows:
        raise ValueError("there are no rows of data")
    index, (written, rest) = pd.Index(list(rows)), _columns(attributes, list(rows.values()))
    columns = dict(written)
    for c, cells in written.items():
        if attributes[c].kind == "number":
            with suppress(ValueError):  # The column stays text, and its bad cell is reported.
                columns[c] = cells.astype(np.float64)
    return Table(
        pd.DataFrame(columns, index=index),
        [attribute.name for attribute in attributes],
        verbatim=lambda column: pd.Series(written[column], index),
        levels={c: a.levels for c, a in enumerate(attributes) if a.kind == "nominal"},
        skipped={c for c, a in enumerate(attributes) if a.kind == "ignored"},
        sparse_cells=None if rest is None else (rest, index),
    )


def by_column(row: Row | SparseRow, first: int = 0) -> SparseRow:
    """Either kind of row as a sparse one, whose columns count from `first`."""
    return {first + c: v for c, v in (row.items() if isinstance(row, dict) else enumerate(row))}


def _columns(
    attributes: list[Attribute], rows: list[Row | SparseRow]
) -> tuple[dict[int, np.ndarray], Any]:
    """Columns as written; and any that stay sparse, as a matrix: sound numbers, mostly left out."""
    if all(isinstance(row, list) for row in rows):
        return dict(enumerate(np.array(rows, dtype=object).T)), None
    given, shape = [by_column(row) for row in rows], (len(rows), len(attributes))
    row = np.repeat(np.arange(len(given)), [len(each) for each in given])
    column = np.array([c for each in given for c in each], dtype=int)
    values = np.array([v for each in given for v in each.values()], dtype=object)
    full = np.array([a.kind != "number" for a in attributes]) | (not stays_sparse(*shape, len(row)))
    full |= np.bincount(column, minlength=len(full)) > len(rows) / 2  # Such as the bags' numbers.
    full[column[pd.isna(pd.to_numeric(values, errors="coerce"))]] = True
    check_shape(len(rows), full.sum())
    blank = np.array([attribute.blank for attribute in attributes], dtype=object)
    grid, own = np.tile(blank[full], (len(rows), 1)), full[column]
    grid[row[own], full.cumsum()[column[own]] - 1] = values[own]
    rest = sparse.csc_array((values[~own].astype(float), (row[~own], column[~own])), shape)
    written = dict(zip(np.flatnonzero(full).tolist(), grid.T, strict=True))
    return written, None if full.all() else rest


def declare_label(table: Table, attributes: list[Attribute], label: int | None = None) -> None:
    """The class is the attribute that is named so, or else the last, if that is nominal."""
    if label is None:
        names = vocabulary.LABEL[0] | {"class"}
        named = [c for c, a in enumerate(attributes) if normalise(a.name) in names]
        last = len(attributes) - 1
        if len(named) == 1:
            label = named[0]
        elif attributes[last].kind == "nominal":
            label = last
        else:
            return
    table.declared["label"] = label


def declare_ids(table: Table, attributes: list[Attribute]) -> None:
    """By convention the bag comes first, and may be followed by the name of the instance."""
    free = [c for c in range(len(attributes)) if c != table.declared.get("label")]
    named = [c for c in free if normalise(table.name(c)) in vocabulary.BAG[0]]
    ids = [c for c in free[:2] if attributes[c].kind != "number" or _is_whole(table, c)]
    if len(named) == 1:
        bag = named[0]
    elif named or not ids or ids[0] != free[0] or _either_may_be_the_bag(table, ids):
        return
    else:
        bag = ids[0]
    table.declared["bag"] = bag
    table.skipped |= {c for c in ids if c != bag and _names_instances(table, attributes[c], c, bag)}


def _is_whole(table: Table, column: int) -> bool:
    values = table.numbers(column)
    return bool((values == values.round()).all())


def _either_may_be_the_bag(table: Table, ids: list[int]) -> bool:
    """Whether the first column may name instances, or patients, and the second bags."""
    if len(ids) < 2 or table.text(ids[1]).is_unique:
        return False
    if any(normalise(table.name(ids[1])) in tier for tier in vocabulary.BAG[:2]):
        return True
    label = table.declared.get("label")
    fits = label is None or is_label_like(table.text(label), table.text(ids[1]))
    return fits and table.text(ids[0]).is_unique


def _names_instances(table: Table, attribute: Attribute, column: int, bag: int) -> bool:
    text, bags = table.text(column), table.text(bag)
    if pd.MultiIndex.from_arrays([bags, text]).has_duplicates:
        return False
    if attribute.kind == "number":
        return False  # Unless its name gives it away, it is checked like any other feature.
    named = normalise(attribute.name).endswith(("name", "id"))
    return named or attribute.kind == "text" or (text.is_unique and not bags.is_unique)
