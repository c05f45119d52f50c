"""Join a table with one row per bag to bags that are known by name: files, or ids."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import pandas as pd

from bayesmil.bags.words import normalise
from bayesmil.io import vocabulary
from bayesmil.io.columns import Request
from bayesmil.io.formats.detect import read_table
from bayesmil.io.header import is_number
from bayesmil.io.labels import Labels, encode_labels, unify_spellings
from bayesmil.io.table import Table, option

__all__: list[str] = []

FILE_COLUMNS = frozenset(
    {"id", "name", "file", "filename", "path", "filepath", "imagefile", "imagepath"}
)
_ID = (*vocabulary.BAG[:2], FILE_COLUMNS, *vocabulary.BAG[2:])


@dataclass(frozen=True)
class Joined:
    """One entry per bag, in the order of the names. A name under two tasks makes two bags.

    `positions` says which name each entry is for. `columns` and `unused` are as in `Reading`.
    """

    positions: list[int]
    labels: Labels | None
    tasks: list[str] | None
    groups: list[str] | None
    columns: dict[str, str]
    unused: list[str]
    sheet: str | None = None


def join_labels(
    path: Path,
    names: Sequence[str],
    request: Request,
    *,
    positive: object = None,
    with_labels: bool = True,
    noun: str = "bag",
    suffixes: Collection[str] = (),
    sheet: str | None = None,
) -> Joined:
    """Give every name its row of the table. A row or a name that is left over is an error.

    Parameters
    ----------
    path
        A table in any format, with a column of ids and perhaps of labels, tasks and groups.
    names
        Bag ids, or files' paths relative to their folder, with forward slashes.
    request, positive, with_labels, sheet
        As for `read_file`.
    noun
        What messages call a bag.
    suffixes
        In lower case. If given, names are files: an id may leave out the suffix and the folders.
    """
    index = NameIndex(names, suffixes)
    try:
        table = read_table(path, [*request.names, *FILE_COLUMNS], index.is_value, sheet=sheet)
        if request.labelled_elsewhere and not _has_name(table, request.bag):
            request = replace(request, bag=None)  # It names a column of the data alone.
        roles = assign_roles(table, request, index, noun, with_labels)
        read = [role for role in roles if with_labels or role != "label"]
        rows = pd.DataFrame({role: table.filled_text(roles[role]) for role in read})
        if "label" in rows:
            rows["label"] = unify_spellings(rows["label"])
        rows["position"] = _positions(rows["bag"], index, noun)
        rows = without_repeats(rows, noun).sort_values("position", kind="stable")
        labels = encode_labels(rows["label"], positive) if with_labels else None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return Joined(
        rows["position"].tolist(),
        labels,
        tasks=rows["task"].tolist() if "task" in rows else None,
        groups=rows["group"].tolist() if "group" in rows else None,
        columns={role: table.describe(column) for role, column in roles.items()},
        unused=[table.describe(c) for c in table.columns if c not in roles.values()],
        sheet=table.sheet,
    )


def _has_name(table: Table, wanted: object) -> bool:
    return isinstance(wanted, str) and not wanted.isdecimal() and table.has(wanted)


def some(items: Iterable[str], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    return ", ".join(listed[:most]) + (len(listed) > most) * f" and {len(listed) - most} more"


class NameIndex:
    """Finds the names that an id, as someone typed it, may mean."""

    def __init__(self, names: Sequence[str], suffixes: Collection[str]) -> None:
        self.names, self.suffixes = names, suffixes
        self._tiers: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(4)]
        exact, short, folded, self._whole = self._tiers
        for position, written in enumerate(names):
            name = unicodedata.normalize("NFC", written)
            exact[name].append(position)
            forms = [name, name.rpartition(".")[0]] if self._has_suffix(name) else [name]
            for form in forms:
                self._whole[form.casefold()].append(position)
                for tail in self._tails(form):
                    short[tail].append(position)
                    folded[tail.casefold()].append(position)

    def find(self, text: str) -> list[int]:
        """The positions of the closest matches."""
        exact, short, folded, _ = self._tiers
        text = unicodedata.normalize("NFC", text)
        whole, *tails = self._tails(text.replace("\\", "/") if self.suffixes else text)
        # An id may also begin with the folders above the one that was given.
        tries = [(exact, whole), (short, whole), (folded, whole.casefold())]
        tries += [(self._whole, tail.casefold()) for tail in tails]
        return next((tier[key] for tier, key in tries if key in tier), [])

    def is_value(self, cell: str) -> bool:
        """Whether a cell is plainly data rather than a column's name."""
        plain = self._has_suffix(cell) and not any(mark in cell for mark in ",;|\t")
        return is_number(cell) or plain or bool(self.find(cell))

    def _has_suffix(self, name: str) -> bool:
        return PurePosixPath(name).suffix.lower() in self.suffixes

    def _tails(self, name: str) -> list[str]:
        parts = name.removeprefix("./").split("/") if self.suffixes else [name]
        return ["/".join(parts[start:]) for start in range(len(parts))]


def assign_roles(
    table: Table, request: Request, index: NameIndex, noun: str, with_labels: bool
) -> dict[str, int]:
    roles = {
        role: table.find(wanted)
        for role in ("bag", "label", "task", "group")
        if (wanted := getattr(request, role)) is not None and wanted is not False
    }
    ignored = {table.find(wanted) for wanted in request.ignore}

    def free() -> list[int]:
        return [c for c in table.columns if c not in ignored and c not in roles.values()]

    def named(tiers: Sequence[frozenset[str]], among: list[int]) -> list[int]:
        found = ([c for c in among if normalise(table.name(c)) in tier] for tier in tiers)
        return next(filter(None, found), [])

    def assign(role: str, candidates: list[int]) -> None:
        if role in roles or not candidates:
            return
        if len(candidates) > 1:
            choices = " or ".join(map(table.describe, candidates))
            raise ValueError(f"the {role} may be {choices}; pass {option(role)}")
        roles[role] = candidates[0]

    if "bag" not in roles:
        matches = {c: sum(bool(index.find(t)) for t in table.text(c).unique()) for c in free()}
        best = [c for c, count in matches.items() if count == max(matches.values()) > 0]
        if not best:
            raise ValueError(f"no column names any {noun}, such as {index.names[0]!r}")
        # Numbered files also match a row counter, so a column's name counts first.
        candidates = named(_ID[:2], [c for c in matches if matches[c]]) or named(_ID, best) or best
        meanings = {str([*map(index.find, table.text(c))]) for c in candidates}
        assign("bag", candidates[:1] if len(meanings) == 1 else candidates)
    assign("task", named(vocabulary.TASK, free()))
    assign("group", named(vocabulary.GROUP, free()))
    if with_labels and "label" not in roles:
        others = [c for c in free() if table.name(c) or not table.names]
        assign("label", named(vocabulary.LABEL, free()) or others)
        if "label" not in roles:
            raise ValueError(f"found no label column; pass {option('label')}")
        if (name := table.name(roles["label"])) in set(table.text(roles["label"])) - {""}:
            raise ValueError(
                f"the first row seems to give the label {name!r} to "
                f"{table.name(roles['bag'])!r}, but there is no such {noun}"
            )
    return roles


def _positions(ids: pd.Series, index: NameIndex, noun: str) -> list[int]:
    found = [index.find(text) for text in ids]
    rows = [f"{text!r} (row {row})" for row, text in ids.items()]
    for row, matches in zip(rows, found, strict=True):
        if len(matches) > 1:
            choices = " or ".join(repr(index.names[position]) for position in matches[:8])
            raise ValueError(f"{row} may be {choices}; write the name in full")
    faults = []
    if absent := [row for row, matches in zip(rows, found, strict=True) if not matches]:
        faults.append(f"there is no {noun} for {some(absent)}")
    positions = [matches[0] for matches in found if matches]
    if unlabelled := sorted(set(range(len(index.names))) - set(positions)):
        faults.append(f"there is no label for {some(repr(index.names[p]) for p in unlabelled)}")
    if faults:
        raise ValueError("; ".join(faults))
    return positions


def without_repeats(rows: pd.DataFrame, noun: str) -> pd.DataFrame:
    """A bag may be listed twice, as long as its rows agree."""
    rows = rows.drop_duplicates([column for column in rows if column != "bag"])
    key = [column for column in ("position", "task") if column in rows]
    if (again := rows.duplicated(key)).any():
        clash = rows[(rows[key] == rows[again].iloc[0][key]).all(axis=1)]
        role = next(r for r in ("label", "group") if r in clash and clash[r].nunique() > 1)
        raise ValueError(
            f"{noun} {clash['bag'].iloc[0]!r} has conflicting {role}s: "
            + " and ".join(f"{value!r} in row {row}" for row, value in clash[role].items())
        )
    return rows
