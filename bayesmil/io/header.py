"""Find the header, and the first row of data, at the top of a grid of text."""

import re
from collections import Counter
from collections.abc import Callable, Collection

from bayesmil.bags.words import normalise
from bayesmil.io.vocabulary import ANY_ROLE

_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_header(
    rows: list[list[str]], expected: Collection[str], is_value: Callable[[str], bool] = is_number
) -> tuple[list[str] | None, int]:
    """The column names, if there are any, and the index of the row at which the data start.

    Only titles and blank rows are passed over. A damaged row of data stays among the data, where
    its cells are reported.

    Parameters
    ----------
    rows
        The first rows of a file, with cells stripped of spaces.
    expected
        Column names that the user has mentioned.
    is_value
        Whether a cell is plainly data.
    """
    filled = {i: sum(map(bool, row)) for i, row in enumerate(rows) if any(row)}
    body = list(filled)[len(filled) // 2 :]
    width = max(filled[i] for i in body)
    counts = Counter(c for i in body for c, cell in enumerate(rows[i]) if is_value(cell))
    numeric = {c for c, count in counts.items() if 2 * count > len(body)}
    known = ANY_ROLE | {normalise(name) for name in expected if not is_number(name)}

    above: list[int] = []
    for i in filled:
        row = rows[i]
        wide = filled[i] >= 2 and 2 * filled[i] > width
        # A word that recurs down its column, such as the class `case`, is a value, not a name.
        if wide and any(
            normalise(cell) in known
            and not any(rows[j][c : c + 1] == [cell] for j in body if j > i)
            for c, cell in enumerate(row)
        ):
            return row, i + 1
        plain = width > 3 or any("." in "".join(rows[j][: 1 + (not row[0])]) for j in body)
        if not above and plain and [*filter(None, row)] == [*map(str, range(filled[i]))]:
            return None, i + 1  # pandas numbers the columns of a frame that has no names
        if 2 * sum(is_value(row[c]) for c in numeric if c < len(row)) >= max(len(numeric), 1):
            break
        if wide:
            above.append(i)
    if above:
        header = max(above, key=filled.__getitem__)
        return rows[header], header + 1
    return None, next((i for i in filled if any(map(is_value, rows[i]))), 0)
