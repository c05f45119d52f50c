"""Find the header, and the first row of data, at the top of a grid of text."""

from collections import Counter
from collections.abc import Callable, Collection
from itertools import zip_longest

from bayesmil.bags.vocabulary import ANY_ROLE, MISSING
from bayesmil.bags.words import normalise, unmeasured
from bayesmil.io.numbers import is_number

type Row = list[str]


def known_names(expected: Collection[str]) -> frozenset[str]:
    """Those that mark a header, with the `expected` ones that the user has mentioned."""
    return ANY_ROLE | {normalise(name) for name in expected if not is_number(name)} - {""}


def find_header(
    rows: list[Row], known: frozenset[str], is_value: Callable[[str], bool]
) -> tuple[Row | None, int]:
    """The column names, if there are any, and the index of the row at which the data start.

    Only comments, titles, blank rows and further rows of the header are passed over. A damaged row
    of data stays among the data, where its cells are reported. `is_value` says whether a cell is
    plainly data.
    """
    count = next((i for i, row in enumerate(rows) if any(row) and row[0][:1] != "#"), 0)
    if any(map(any, rows[:count])):  # Comments, unless the header is one of them.
        names, start = _header([[]] * count + rows[count:], known, is_value)
        above = {normalise(cell) for row in rows[:count] for cell in row}
        if names and (known.isdisjoint(above) or known & {*map(normalise, names)}):
            return names, start
    return _header(rows, known, is_value)


def _header(
    rows: list[Row], known: frozenset[str], is_value: Callable[[str], bool]
) -> tuple[Row | None, int]:
    filled = {i: sum(map(bool, row)) for i, row in enumerate(rows) if any(row)}
    body = list(filled)[len(filled) // 2 :]
    width = max(filled[i] for i in body)
    counts = Counter(c for i in body for c, cell in enumerate(rows[i]) if is_value(cell))
    numeric = {c for c, count in counts.items() if 2 * count > len(body)}

    def roles(i: int) -> list[int]:
        """A word that recurs down its column, such as the class `case`, is a value, not a name."""
        later = [rows[j] for j in body if j > i]
        named = (c for c, cell in enumerate(rows[i]) if normalise(cell) in known)
        return [c for c in named if not any(row[c : c + 1] == [rows[i][c]] for row in later)]

    def continues(i: int, column: int) -> bool:
        """Whether row `i` is more of a header that has a known name in this column."""
        if i not in filled or i == body[-1] or any(map(is_value, rows[i])):
            return False
        under = "".join(rows[i][column : column + 1])
        again = normalise(under) in known or under.startswith("CDE_ID")  # as in TCGA's tables
        gaps = any(MISSING.fullmatch(normalise(cell)) for cell in rows[i] if cell)
        return (again and not gaps) or bool(numeric and not under)

    above: list[int] = []
    for i in filled:
        row, before = rows[i], rows[i - 1] if i else []
        wide = filled[i] >= 2 and 2 * filled[i] > width
        if own := roles(i):
            end = next(j for j in range(i + 1, len(rows) + 1) if not continues(j, own[0]))
            below = rows[i + 1] if end > i + 1 else []
            if not any(below[own[0] : own[0] + 1]):  # Units, or names under merged cells.
                lower = [b or a for a, b in zip_longest(row, below, fillvalue="")]
                if below and 2 * sum(map(bool, lower)) > width and not _are_distinct(row, below):
                    return _joined(row, lower), end
            # CellProfiler writes each column's object, such as `Image`, above its name.
            grouping = _recurring(row) and i + 1 in filled and roles(i + 1)
            if wide and not (grouping and not any(map(is_value, rows[i + 1]))):
                return _joined(before, row), end
        # pandas numbers the columns of a frame that has no names.
        firsts = ("".join(rows[j][not row[0] :][:1]) for j in body)
        plain = width > 3 or not all(is_number(cell) and "." not in cell for cell in firsts)
        if not above and plain and [*filter(None, row)] == [*map(str, range(filled[i]))]:
            return None, i + 1
        if 2 * sum(is_value(row[c]) for c in numeric if c < len(row)) >= max(len(numeric), 1):
            break
        if wide:
            above.append(i)
    if above:
        i = max(above, key=lambda i: len({*rows[i]} - {""})) if numeric else above[0]
        return _joined(rows[i - 1] if i else [], rows[i]), i + 1
    return None, next((i for i in filled if any(map(is_value, rows[i]))), 0)


def _recurring(names: Row) -> set[str]:
    return {name for name, count in Counter(names).items() if name and count > 1}


def _are_distinct(names: Row, below: Row) -> bool:
    """Whether each column that has something `below` has a name of its own."""
    return not _recurring(names) and all(a for a, b in zip_longest(names, below) if b)


def _joined(upper: Row, names: Row) -> Row:
    """A name that recurs begins with the one above it, or with the last before that."""
    recurring = _recurring(names) if any(upper) else set()
    bare = {names.index(name) for name in unmeasured(names)}
    spread = ([*filter(None, upper[: c + 1])] or [""] for c in range(len(names)))
    return [
        f"{group}_{name}" if group and name in recurring and c not in bare else name
        for c, ((*_, group), name) in enumerate(zip(spread, names, strict=True))
    ]
