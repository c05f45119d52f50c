"""A long table as any file format delivers it, before its columns have roles."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesmil.bags.matrices import Matrix
from bayesmil.bags.words import normalise
from bayesmil.io.limits import check_shape
from bayesmil.io.numbers import is_number, parse_numbers

type Column = str | int

_RARE = 0.01


class NoColumnError(ValueError):
    """The column `name` was asked for and is not there. Without a name, no table was given."""

    def __init__(self, message: str, name: str | None = None) -> None:
        super().__init__(message)
        self.name = name


def option(name: str) -> str:
    """An option as Python and the command line spell it, for messages."""
    return f"{name}= (--{name.replace('_', '-')})"


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Begin an error's message with the file that it is about."""
    try:
        yield
    except NoColumnError as error:
        raise NoColumnError(f"{path}: {error}", error.name) from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@dataclass
class Table:
    """One row per instance. Columns are addressed by position.

    Attributes
    ----------
    cells
        Columns 0, 1, ... of numbers or text, missing where empty. The index holds the row
        numbers that the user sees in the file.
    names
        The header, with ``""`` for an unnamed column; None if the file has no header.
    verbatim
        Gives a column as it was written, for formats whose parser turns ``007`` into 7.
    decimal
        The decimal mark of each column's numbers that are held as text; ``""`` if it is unknown.
    codes
        What the user has named as missing values: in a column, or under None in all.
    further
        The names of columns beyond the header, which are no features.
    declared
        The columns to which the format itself gives a role, such as "bag".
    skipped
        Columns that the format says are no features.
    index, other_labels
        Columns that may take a role, but are no features: a pandas index, and further labels.
    levels
        The values that each nominal column may take. As a feature, it gives a column for each.
    titles
        What messages call the columns that are not columns in the file.
    instance_labels
        Whether labels belong to instances, so that a bag is positive if any of its rows is.
    first_index
        The index of column 0, in a format that knows its features by index.
    unread
        What else the file holds.
    sheet
        The sheet that was read, if the file is a workbook.
    place
        What messages call the row with a given number.
    why_empty
        What the format knows about an empty cell, given its row number and column.
    sparse_cells
        The numbers of the columns that `cells` lacks, and the row number of each of their rows.
    """

    cells: pd.DataFrame
    names: list[str] | None
    verbatim: Callable[[int], pd.Series] | None = None
    decimal: Callable[[int], str] = field(default=lambda column: ".")
    codes: dict[int | None, list[str]] = field(default_factory=dict)
    further: dict[int, str] = field(default_factory=dict)
    declared: dict[str, int] = field(default_factory=dict)
    skipped: set[int] = field(default_factory=set)
    index: set[int] = field(default_factory=set)
    other_labels: set[int] = field(default_factory=set)
    levels: dict[int, list[str]] = field(default_factory=dict)
    titles: dict[int, str] = field(default_factory=dict)
    instance_labels: bool = False
    first_index: int | None = None
    unread: list[str] = field(default_factory=list)
    sheet: str | None = None
    place: Callable[[Any], str] = field(default=lambda row: f"row {row}")
    why_empty: Callable[[int, int], str | None] = field(default=lambda row, column: None)
    sparse_cells: tuple[sparse.csc_array, pd.Index] | None = None
    _texts: dict[int, pd.Series] = field(default_factory=dict, init=False, repr=False)

    @property
    def width(self) -> int:
        if self.sparse_cells is None:
            return self.cells.shape[1]
        return max(self.sparse_cells[0].shape[1], max(self.cells, default=0) + 1)

    @cached_property
    def _sparse(self) -> sparse.csc_array:
        """The rows of `sparse_cells` that `cells` still has."""
        assert self.sparse_cells is not None
        matrix, rows = self.sparse_cells
        return matrix[rows.get_indexer(self.cells.index)]

    def is_rare(self, column: int) -> bool:
        """Whether a column of a sparse table has too few values to be a counter or a label."""
        if column in self.cells:
            return False
        starts = self._sparse.indptr
        return bool(starts[column + 1] - starts[column] < _RARE * len(self.cells))

    def _column(self, column: int) -> pd.Series:
        if column in self.cells:
            return self.cells[column]
        matrix, values = self._sparse, np.zeros(len(self.cells))
        own = slice(*matrix.indptr[column : column + 2])
        values[matrix.indices[own]] = matrix.data[own]
        return pd.Series(values, self.cells.index, copy=False)

    @cached_property
    def columns(self) -> list[int]:
        """Every column that has a name or a value; without a header, the gaps between them too."""
        filled = self.cells.notna().any().to_dict()
        found = [c for c in range(self.width) if filled.get(c, True) or self.name(c)]
        if not found:
            raise ValueError("there are no rows of data")
        return found if self.names else list(range(found[0], found[-1] + 1))

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, name in (dict(enumerate(self.names or ())) | self.further).items():
            found.setdefault(name, []).append(column)
        return found

    def has(self, wanted: Column | None) -> bool:
        """Whether there is a column of this name; a number is always meant for this table."""
        if not isinstance(wanted, str):
            return wanted is not None
        return wanted.isdecimal() or normalise(wanted) in map(normalise, self._by_name)

    def feature_names(self, column: int) -> list[str]:
        """The features that a column gives: itself, or one for each of its nominal values."""
        name = self.name(column) or f"column {column + 1}"
        return [f"{name}={v}" for v in self.levels[column]] if column in self.levels else [name]

    def name(self, column: int) -> str:
        return self.further.get(column) or (self.names[column] if self.names else "")

    def describe(self, column: int) -> str:
        if column in self.titles:
            return self.titles[column]
        return f"column {self.name(column)!r}" if self.name(column) else f"column {column + 1}"

    def find(self, wanted: Column, *, by_number: bool = True) -> int:
        """The column with this name, or index from 0, or number from 1 written as text."""
        width = self.width
        if not isinstance(wanted, str):
            if -width <= wanted < width:
                return int(wanted) % width
            raise ValueError(f"there is no column at index {wanted}: the table has {width}")
        names = self.names or []
        found = self._by_name.get(wanted) or self._by_name.get(wanted.strip(), [])
        if not found and (key := normalise(wanted)):
            found = [
                c for name, own in self._by_name.items() if normalise(name) == key for c in own
            ]
        if len(found) > 1:
            numbers = " and ".join(str(c + 1) for c in found)
            raise ValueError(f"columns {numbers} are both named {wanted!r}; rename one")
        if found:
            return found[0]
        if by_number and wanted.isdecimal() and 1 <= int(wanted) <= width:
            return int(wanted) - 1
        known = ", ".join(map(repr, names[:10])) + (", ..." if len(names) > 10 else "")
        known = known or f"numbered 1 to {width}, as there is no header"
        raise NoColumnError(f"there is no column {wanted!r}; the columns are {known}", wanted)

    def text(self, column: int) -> pd.Series:
        """A column as written, without surrounding spaces; ``""`` where empty."""
        if column not in self._texts:
            cells = (self.verbatim if self.verbatim and column in self.cells else self._column)(
                column
            )
            text = cells.loc[self.cells.index].astype("str").fillna("")
            self._texts[column] = text.str.strip().str.normalize("NFC")
        return self._texts[column]

    def filled_text(self, column: int) -> pd.Series:
        """A column as written; an empty cell is an error."""
        text = self.text(column)
        if (empty := text == "").any():
            raise ValueError(self.cell(empty.idxmax(), column))
        return text

    def cell(self, row: int, column: int) -> str:
        """Say where a cell is, and what it holds or why it is empty."""
        where = f"{self.place(row)}, {self.describe(column)}"
        if text := self.text(column)[row]:
            return f"{where} holds {text[:40]!r}"
        return ": ".join(filter(None, [f"{where} is empty", self.why_empty(row, column)]))

    def is_coded(self, column: int) -> pd.Series:
        """Where a cell is one of the user's `codes`."""
        text, codes = self.text(column), pd.Series(self._codes(column), dtype="str")
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce") if len(codes) else text
        return text.str.casefold().isin(codes.str.casefold()) | numbers.isin(self._numeric(column))

    def _codes(self, column: int | None) -> list[str]:
        return self.codes.get(None, []) + self.codes.get(column, [])

    def _numeric(self, column: int | None) -> list[float]:
        return [float(code) for code in self._codes(column) if is_number(code) and "," not in code]

    def numbers(self, column: int, text: pd.Series | None = None) -> NDArray[np.float64]:
        """A column, or this `text` from it, as numbers: NaN where a cell is none, or is a code.

        A nominal column gives the position of each value among its levels.
        """
        if column in self.levels and text is None:
            levels = [unicodedata.normalize("NFC", level) for level in self.levels[column]]
            codes = {level: float(code) for code, level in enumerate(levels)}
            return np.array([codes.get(cell, np.nan) for cell in self.text(column)])
        if text is not None or not pd.api.types.is_numeric_dtype(cells := self._column(column)):
            with naming(self.describe(column)):
                text = self.text(column) if text is None else text
                cells = parse_numbers(text, self.decimal(column))
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        return (
            np.where(np.isin(values, self._numeric(column)), np.nan, values)
            if self.codes
            else values
        )

    def matrix(self, columns: list[int]) -> Matrix:
        """Columns as a (rows, columns) array, or as CSR if any are sparse.

        A cell that is no finite number is an error.
        """
        parts: list[Matrix] = []
        for held, run in groupby(columns, set(self.cells).__contains__):
            own = list(run)
            parts.append(self._dense(own) if held else self._sparse[:, own])
            if not held:  # Those that may be at fault are read in full, which raises if they are.
                values, codes = parts[-1].data, [v for c in self.codes for v in self._numeric(c)]
                if (odd := ~np.isfinite(values) | np.isin(values, codes)).any():
                    for k in np.unique(parts[-1].tocoo().col[odd]):
                        self._dense([own[k]])
        if not any(map(sparse.issparse, parts)):
            return parts[0]
        return sparse.hstack([*map(sparse.csc_array, parts)], dtype=np.float64).tocsr()

    def _dense(self, columns: list[int]) -> NDArray[np.float64]:
        values = np.column_stack([self.numbers(c) for c in columns])
        bad = ~np.isfinite(values)
        if not bad.any():
            return self._one_hot(values, columns) if self.levels.keys() & columns else values
        row, k = np.unravel_index(bad.argmax(), bad.shape)
        cell = self.text(columns[k]).iloc[row]
        wanted = "one of its declared values" if columns[k] in self.levels else "a finite number"
        message = self.cell(self.cells.index[row], columns[k])
        if cell and self.is_coded(columns[k]).iloc[row]:
            raise ValueError(
                f"{message}, which is named as missing, but features need every value. Fill it "
                f"in; or if it is a value here, name the code's own column, as in "
                f"--missing age={cell}"
            )
        message += f", which is not {wanted}" if cell else ""
        if bad[:, k].all():
            message += (
                f"; if it is no feature, pass it as {option('label')}, as {option('group')} if it "
                f"is the patient, or as {option('ignore')}"
            )
        elif self.decimal(columns[k]) == "," and "." in cell:
            message += " in a file with decimal commas"
        elif bad.sum() > 1:
            message += f" ({bad.sum()} such cells in all)"
        raise ValueError(message)

    def _one_hot(self, values: NDArray[np.float64], columns: list[int]) -> NDArray[np.float64]:
        check_shape(len(values), sum(len(self.feature_names(c)) for c in columns))
        parts = [
            part[:, None] == np.arange(len(self.levels[c])) if c in self.levels else part
            for c, part in zip(columns, values.T, strict=True)
        ]
        return np.column_stack(parts).astype(np.float64, copy=False)
