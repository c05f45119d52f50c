"""Read several tables as one, such as a row for each patient beside a row for each slide."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.bags import vocabulary
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.words import normalise
from bayesmil.io.formats.detect import read_table
from bayesmil.io.table import Table, naming
from bayesmil.io.unusable import Faults, Patient, some

_PLACE = " "
"""The column that says where a row came from. No table's column has this name."""


def as_paths(labels: Any) -> list[Path]:
    """None, a path, or several."""
    if labels is None:
        return []
    return [Path(labels)] if isinstance(labels, str | os.PathLike) else [*map(Path, labels)]


def file_names(paths: Sequence[Path]) -> str:
    return " and ".join(path.name for path in paths)


def read_joined(
    paths: Sequence[Path],
    expected: Collection[str],
    is_value: Callable[[str], bool],
    sheet: str | None,
    faults: Faults,
) -> tuple[Table, dict[str, set[str]]]:
    """The tables joined on their common columns, and all that each column held before that.

    Rows without a partner go among the `faults`.
    """
    tables = []
    for path in paths:
        with naming(path):
            tables.append(read_table(path, expected, is_value, sheet=sheet))
    if len(tables) == 1:
        return tables[0], {}
    whole, *rest = map(_Part.of, tables, paths)
    while rest:
        k = next((k for k, part in enumerate(rest) if whole.key_with(part)), None)
        if k is None:
            columns = "; ".join(
                f"{p.name} has {some(map(repr, p.columns))}" for p in (whole, *rest)
            )
            raise ValueError(f"the tables need one column of ids in common, but {columns}")
        whole = whole.joined(rest.pop(k), faults)
    places, cells = whole.cells[_PLACE], whole.cells[whole.columns].replace("", np.nan)
    table = Table(cells.set_axis(range(cells.shape[1]), axis=1), whole.columns, place=places.get)
    marks = {own.name(c): own.decimal(c) for own in tables[::-1] for c in own.columns}
    table.decimal = lambda column: marks[table.name(column)]
    return table, whole.written


def _twins(spellings: Collection[str]) -> set[str]:
    """The keys that stand for several things, as they are spelled in several ways."""
    keys = pd.Series(level_keys(list(spellings)))
    return set(keys[keys.duplicated()])


@dataclass(frozen=True)
class _Part:
    """Named columns of text. `written` has their values, with those of rows that a join lost."""

    name: str
    cells: pd.DataFrame
    written: dict[str, set[str]]

    @classmethod
    def of(cls, table: Table, path: Path) -> Self:
        if table.names is None:
            raise ValueError(f"{path}: a table needs a header to be joined to another")
        cells = {_PLACE: table.cells.index.map(lambda row: f"{table.place(row)} of {path.name}")}
        for column in (c for c in table.columns if table.name(c) and c not in table.index):
            with naming(path):
                table.find(table.name(column))  # raises if the name is not unique
            cells[table.name(column)] = table.text(column)
        written = {name: set(text) for name, text in cells.items()}
        return cls(path.name, pd.DataFrame(cells, index=table.cells.index), written)

    @property
    def columns(self) -> list[str]:
        return [name for name in self.cells if name != _PLACE]

    def shared(self, other: Self) -> dict[str, str]:
        """Our name for each column that both have, by theirs."""
        ours = {normalise(name): name for name in self.columns}
        return {name: ours[normalise(name)] for name in other.columns if normalise(name) in ours}

    def key_with(self, other: Self) -> tuple[str, str] | None:
        """Our name and theirs for the column to join on: the finest id, or the only one shared."""
        shared = self.shared(other)
        for tier in vocabulary.BAG:
            found = [(a, b) for b, a in shared.items() if normalise(a) in tier]
            ours, theirs = ([c for c in p.columns if normalise(c) in tier] for p in (self, other))
            found = found or [(a, b) for a in ours for b in theirs if self._meets(a, other, b)]
            if len(found) == 1 or any(b in shared for _, b in found):
                return max(found, key=lambda pair: self.cells[pair[0]].nunique())
        pairs = [(a, b) for b, a in shared.items()]
        ids = [(a, b) for a, b in pairs if self.cells[a].is_unique or other.cells[b].is_unique]
        return next((each[0] for each in (pairs, ids) if len(each) == 1), None)

    def _meets(self, ours: str, other: Self, theirs: str) -> bool:
        return bool({*level_keys(self.cells[ours])} & {*level_keys(other.cells[theirs])} - {""})

    def joined(self, other: Self, faults: Faults) -> Self:
        pair = self.key_with(other)
        assert pair is not None
        twins, sides = [*_twins(self.written[pair[0]]) | _twins(other.written[pair[1]])], []
        for ids in (self.cells[pair[0]], other.cells[pair[1]]):
            keys = np.where(np.isin(keys := level_keys(ids), twins), ids, keys)
            sides.append(pd.DataFrame({"key": keys, "row": range(len(ids))}))
        for k, (part, partner) in enumerate([(self, other), (other, self)]):
            keys = sides[k]["key"].to_numpy()
            alone = ~sides[k]["key"].isin(sides[1 - k]["key"]).to_numpy()
            for place in part.cells[_PLACE][keys == ""]:
                faults[f"no {pair[k]}"].append(place)
            kind = Patient if normalise(pair[k]) in vocabulary.PATIENT else str
            for name in part.cells[pair[k]][(keys != "") & alone]:
                faults[f"{pair[k]} in {part.name}, but not in {partner.name}"].append(kind(name))
        rows = sides[0][sides[0]["key"] != ""].merge(sides[1], on="key")
        if rows.empty:
            raise ValueError(f"no {pair[0]} of {self.name} is also in {other.name}")
        left = self.cells.iloc[rows["row_x"]].reset_index(drop=True)
        right = other.cells.iloc[rows["row_y"]].reset_index(drop=True)
        left[_PLACE] += " with " + right.pop(_PLACE)
        written = other.written | self.written
        for theirs, ours in (self.shared(other) | {pair[1]: pair[0]}).items():
            values = right.pop(theirs)
            a, b = (level_keys(own.str.replace(",", ".")) for own in (left[ours], values))
            if (clash := (a != b) & (a != "") & (b != "")).any():
                k = clash.argmax()
                raise ValueError(
                    f"{pair[0]} {left[pair[0]][k]!r} has conflicting values of {ours!r}: "
                    f"{left[ours][k]!r} and {values[k]!r}, in {left[_PLACE][k]}"
                )
            left[ours] = left[ours].mask(a == "", values)
            lost = other.written[theirs] - set(values)
            written[ours] = self.written[ours] | set(left[ours]) | lost
        return type(self)(f"{self.name} and {other.name}", left.join(right), written)
