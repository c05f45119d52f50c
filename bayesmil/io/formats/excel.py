"""Excel workbooks. A sheet is written out as delimited text, so that both are read alike."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Collection
from functools import cache
from itertools import islice
from typing import Any

from bayesmil.io import limits
from bayesmil.io.formats.delimited import read_delimited
from bayesmil.io.table import Table, option

_LAST_ROW = 1_048_576


def read_excel(
    content: bytes, expected: Collection[str], is_value: Callable[[str], bool], sheet: str | None
) -> Table:
    """Formulas give the values that were saved with them; nothing is calculated or run."""
    import openpyxl

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and the like
        with limits.parsing("workbook"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            filled = [page.title for page in book.worksheets if _has_table(page)]
        title = _choose(filled or book.sheetnames[:1], sheet)
        with limits.parsing("workbook"):
            text = _as_text(book[title])
    causes = cache(lambda: _causes_of_gaps(content, title))
    try:
        table = read_delimited(text, expected, is_value, separators="\t")
    except ValueError as error:
        raise ValueError("; ".join([str(error), *islice(causes().values(), 1)])) from None
    table.sheet, table.why_empty = title, lambda row, column: causes().get((row, column + 1))
    return table


def _causes_of_gaps(content: bytes, title: str) -> dict[tuple[int, int], str]:
    """Why cells that show a value may have none. It takes a slow reading, so only errors ask."""
    import openpyxl

    with limits.parsing("workbook"), warnings.catch_warnings(action="ignore"):
        page = openpyxl.load_workbook(io.BytesIO(content))[title]
    unsaved = "formulas need a saved value, so calculate and save the workbook in a spreadsheet"
    causes = {(c.row, c.column): unsaved for row in page for c in row if c.data_type == "f"}
    for cells in page.merged_cells.ranges:
        causes |= dict.fromkeys(cells.cells, f"{cells} are merged, so unmerge and fill them")
    return causes


def _has_table(page: Any) -> bool:
    """Whether any row has two values. An empty sheet, or a column of notes, holds no bags."""
    page.reset_dimensions()  # Some programs record the size of a sheet wrongly.
    return any(len(row) - row.count(None) > 1 for row in islice(page.values, _LAST_ROW))


def _choose(titles: list[str], sheet: str | None) -> str:
    listed = ", ".join(map(repr, titles))
    if sheet is None:
        if len(titles) > 1:
            raise ValueError(f"the workbook has the sheets {listed}; pass {option('sheet')}")
        return titles[0]
    for title in titles:
        if title.strip().casefold() == sheet.strip().casefold():
            return title
    raise ValueError(f"there is no sheet {sheet!r} with data; the sheets are {listed}")


def _as_text(page: Any) -> str:
    text, width = io.StringIO(), 0
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for number, row in enumerate(page.iter_rows(), 1):
        if number > _LAST_ROW:
            raise ValueError("it has more rows than Excel allows")
        cells = [_cell_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            limits.check_shape(number, width := max(width, len(cells)))
        writer.writerow(cells)
        limits.check_bytes(text.tell())
    return text.getvalue()


def _cell_text(cell: Any) -> str:
    if cell.value is None:
        return ""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # the id 007, as it is shown
    return re.sub(r"[\r\n]+", " ", str(cell.value)).strip()
