"""CSV and its relatives: from text to a `Table`."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Callable, Collection
from itertools import islice
from typing import Any

import pandas as pd

from bayesmil.bags.words import normalise
from bayesmil.io.header import find_header, known_names
from bayesmil.io.limits import MAX_COLUMNS, check_shape
from bayesmil.io.numbers import decimal_mark, is_number
from bayesmil.io.table import Table

_SEPARATORS = "\t;,| "
_SAMPLE_ROWS = 200


def read_delimited(
    text: str,
    expected: Collection[str] = (),
    is_value: Callable[[str], bool] = is_number,
    separators: str = _SEPARATORS,
) -> Table:
    """Parse delimited text. `expected` holds the column names that the user has mentioned.

    `is_value` says which cells are plainly data. They reveal the separator and the header.
    """
    data = text.encode()
    for line in islice(io.BytesIO(data), _SAMPLE_ROWS):
        counts = [line.count(mark) + 1 for mark in b"\t;,|"]
        check_shape(1, max(*counts, len(line.split(maxsplit=MAX_COLUMNS))))

    samples = {separator: _first_rows(data, separator) for separator in separators}
    known = known_names(expected)
    scores = {s: _yield(rows, known, is_value) for s, rows in samples.items()}
    separator = max(scores, key=lambda s: sum(scores[s]))
    rows = samples[separator]
    if not text.strip(_SEPARATORS + '"\n'):
        raise ValueError("the file is empty")
    if not any(scores[separator][: 1 if is_value is is_number else None]):
        values = "numbers" if is_value is is_number else "numbers, known ids or column names"
        how = " separated by commas, semicolons, tabs, bars or spaces" * (len(separators) > 1)
        raise ValueError(f"found no rows of {values}{how}")
    names, start = find_header(rows, known, is_value)
    if not any(map(any, rows[start:])):
        raise ValueError("there are no rows below the header")
    start += next(i for i, row in enumerate(rows[start:]) if any(row))
    width = max(map(len, [names or [], *rows[start:]]))
    check_shape(text.count("\n") - start, width)
    decimal = decimal_mark(rows[start:], separator)

    def parse(**options: Any) -> pd.DataFrame:
        with warnings.catch_warnings():
            # A column of mixed types is read again as text, and its bad cells are reported.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                io.BytesIO(data),
                sep=separator,
                header=None,
                names=range(width),
                skiprows=start,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                **options,
            )
        return frame.set_axis(frame.index + start + 1)

    try:
        cells = parse(decimal=decimal or ".").dropna(how="all")
    except pd.errors.ParserError as error:
        raise ValueError(
            f"the table is damaged: {str(error).split('error: ')[-1].strip()}"
        ) from None
    if names and _has_row_names(rows[start:], names, quoted=text.lstrip().startswith('"')):
        names = ["", *names]
    _check_row_lengths(rows[start:], names, start + 1)
    indexed = not names and any(row[:2] == ["", "0"] for row in rows[:start])
    full = len(rows[start]) == width  # pandas cannot pick columns from shorter rows
    return Table(
        cells,
        names and names + [""] * (width - len(names)),
        verbatim=lambda column: parse(dtype=str, usecols=[column] if full else None)[column],
        decimal=lambda column: decimal,
        skipped={0} if indexed else set(),
    )


def _has_row_names(rows: list[list[str]], names: list[str], *, quoted: bool) -> bool:
    """R's ``write.table`` begins each row, but not the header, with a distinct name or number."""
    first = [row[0] for row in rows if any(row)]
    longer = {len(row) for row in rows if any(row)} == {len(names) + 1}
    named = len(set(first)) == len(first) and (quoted or all(map(str.isdecimal, first)))
    return longer and named and any(row[-1] for row in rows if row)


def _first_rows(data: bytes, separator: str) -> list[list[str]]:
    lines = (line.decode() for line in islice(io.BytesIO(data), _SAMPLE_ROWS))
    try:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    except csv.Error:  # a cell of enormous length: not the separator of this file
        return []


def _yield(
    rows: list[list[str]], known: frozenset[str], is_value: Callable[[str], bool]
) -> tuple[int, int]:
    """How much of the text a separator turns into values, and into a header of `known` names."""
    rows = [row for row in rows if len(row) > 1]
    values = sum(len(cell) for row in rows for cell in row if is_value(cell))
    # A header has as many cells as the rows below it, which in a table of words may all be values.
    widths = Counter(map(len, rows))
    named = (
        widths[len(row)] for row in rows[:20] if not known.isdisjoint(map(normalise, row[:50]))
    )
    return values, max(named, default=0)


def _check_row_lengths(rows: list[list[str]], names: list[str] | None, first: int) -> None:
    """Refuse a row with more cells than the others, which would otherwise blame all of those."""
    ends = {
        number: max(c for c, cell in enumerate(row, 1) if cell)
        for number, row in enumerate(rows, first)
        if any(row)
    }
    usual = len(names) if names else sorted(ends.values())[len(ends) // 2]
    for number, end in ends.items():
        if end > usual:
            others = "the header has" if names else "most rows have"
            raise ValueError(f"row {number} has {end} cells, but {others} {usual}")
