"""Tables whose columns are declared with types, as in ARFF, KEEL and C4.5."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from bayesmil.bags.words import normalise
from bayesmil.io import vocabulary
from bayesmil.io.headerless import is_label_like
from bayesmil.io.table import Table

__all__: list[str] = []

type Row = list[str | None]


@dataclass
class Attribute:
    """A declared column. Nominal ones have `levels`, and relational ones `children`."""

    name: str
    kind: Literal["number", "nominal", "text", "ignored", "relational"]
    levels: list[str] = field(default_factory=list)
    children: list["Attribute"] = field(default_factory=list)


def typed_table(attributes: list[Attribute], rows: dict[int, Row]) -> Table:
    """A table of rows that are keyed by their numbers, with None for a missing value."""
    if not rows:
        raise ValueError("there are no rows of data")
    grid = np.array(list(rows.values()), dtype=object)
    index = pd.Index(list(rows))
    columns = {}
    for c, attribute in enumerate(attributes):
        columns[c] = grid[:, c]
        if attribute.kind == "number":
            with suppress(ValueError):  # The column stays text, and its bad cell is reported.
                columns[c] = grid[:, c].astype(np.float64)
    return Table(
        pd.DataFrame(columns, index=index),
        [attribute.name for attribute in attributes],
        verbatim=lambda column: pd.Series(grid[:, column], index),
        levels={c: a.levels for c, a in enumerate(attributes) if a.kind == "nominal"},
        skipped={c for c, a in enumerate(attributes) if a.kind == "ignored"},
    )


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
