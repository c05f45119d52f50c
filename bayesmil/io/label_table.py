"""Join a table with one row per bag to bags that are known by name: files, or ids."""

import copy
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

import pandas as pd

from bayesmil.bags import vocabulary
from bayesmil.bags.words import is_missing, normalise
from bayesmil.io.columns import (
    Request,
    assign_group,
    assign_role,
    check_wells,
    ids_in,
    named,
    parts_of,
    patient_columns,
)
from bayesmil.io.covariates import MARK, read_covariates
from bayesmil.io.grouping import read_clues, with_clues
from bayesmil.io.joining import file_names, read_joined
from bayesmil.io.labels import lacking_labels, no_label, written_labels
from bayesmil.io.numbers import is_number
from bayesmil.io.table import Table, naming, option
from bayesmil.io.unusable import Faults, Patient


@dataclass(frozen=True)
class Joined:
    """`rows` has each bag's "position" among the names, and any "label", "task", "group",
    "patient", covariates and clues to groups.

    A name under two tasks makes two bags. Labels are as written. The caller has yet to `settle`
    the `faults` of what was left over. `columns` and `unused` are as in `Reading`.
    """

    rows: pd.DataFrame
    faults: Faults
    columns: dict[str, str]
    unused: list[str]


class NameIndex:
    """Finds the names that an id, as someone typed it, may mean. Messages call a bag `noun`.

    With `suffixes`, in lower case, names are files' relative paths with forward slashes: an id may
    leave out the suffix and the folders.
    """

    def __init__(self, names: Sequence[str], noun: str, suffixes: Collection[str] = ()) -> None:
        self.names, self.noun, self.suffixes = names, noun, suffixes
        self._tiers: list[dict[str, list[int]]] = [defaultdict(list) for _ in range(5)]
        exact, short, folded, self._whole, numbers = self._tiers
        self._outranked: set[str] = set()
        padded = defaultdict(list)
        for position, written in enumerate(names):
            name = unicodedata.normalize("NFC", written)
            exact[name].append(position)
            forms = [name, name.rpartition(".")[0]] if self._has_suffix(name) else [name]
            for form in forms:
                self._whole[form.casefold()].append(position)
                for tail in self._tails(form):
                    short[self._plain(tail)].append(position)
                    folded[tail.casefold()].append(position)
                    numbers[_as_integer(tail)].append(position)
                    if re.fullmatch(r"0\d+", tail):
                        padded[str(int(tail))].append(position)
        for number in padded.keys() & numbers.keys():  # 7.0 may have been 007 as well as 7.
            numbers[number] += padded[number]

    def find(self, text: str) -> list[int]:
        """The positions of the closest matches."""
        return [] if text in self._outranked else self._ranked(text)[1]

    def among(self, texts: Iterable[str]) -> Self:
        """The index for the ids of one table, in which two spellings are two things.

        A name is then meant only by the spelling that is closer to it than all others, and by its
        own abbreviations.
        """
        claims = defaultdict(list)
        for text in set(texts):
            rank, positions = self._ranked(text)
            claims[*positions,].append((rank, text))
        index = copy.copy(self)
        index._outranked = set()
        for best, *others in map(sorted, claims.values()):
            tied = [best] if others and others[0][0] == best[0] else []
            index._outranked |= {text for rank, text in others + tied if rank > 1}
        return index

    def _ranked(self, text: str) -> tuple[int, list[int]]:
        """How loose the closest matches are, from 0, and their positions."""
        exact, short, folded, _, numbers = self._tiers
        text = unicodedata.normalize("NFC", text)
        whole, *tails = self._tails(text.replace("\\", "/") if self.suffixes else text)
        # An id may also begin with the folders above the one that was given.
        tries = [(exact, whole), (short, self._plain(whole)), (folded, whole.casefold())]
        tries += [(self._whole, tail.casefold()) for tail in tails]
        tries += [(numbers, _as_integer(whole))]
        return next(((k, tier[key]) for k, (tier, key) in enumerate(tries) if key in tier), (0, []))

    def is_value(self, cell: str) -> bool:
        """Whether a cell is plainly data rather than a column's name."""
        plain = self._has_suffix(cell) and not any(mark in cell for mark in ",;|\t")
        return is_number(cell) or plain or bool(self.find(cell))

    def _has_suffix(self, name: str) -> bool:
        return PurePosixPath(name).suffix.lower() in self.suffixes

    def _plain(self, name: str) -> str:
        stem, _, suffix = name.rpartition(".")
        return f"{stem}.{suffix.lower()}" if self.suffixes and self._has_suffix(name) else name

    def _tails(self, name: str) -> list[str]:
        parts = name.removeprefix("./").split("/") if self.suffixes else [name]
        return ["/".join(parts[start:]) for start in range(len(parts))]


def _as_integer(text: str) -> str:
    """pandas writes the id 100 as 100.0 in a column that has a gap."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def join_labels(
    paths: Sequence[Path],
    index: NameIndex,
    request: Request,
    *,
    positive: object = None,
    with_labels: bool = True,
    sheet: str | None = None,
) -> Joined:
    """Give names their rows of tables in any format. The options are as for `read_file`."""
    faults: Faults = defaultdict(list)
    with_labels, source = with_labels and request.label is not False, file_names(paths)
    expected = [*request.names, *vocabulary.FILE]
    table, written = read_joined(paths, expected, index.is_value, sheet, faults)
    with naming(" and ".join(map(str, paths))):
        if request.labelled_elsewhere and not (
            request.bag_is_here or _has_name(table, request.bag)
        ):
            request = replace(request, bag=None)  # It names a column of the data alone.
        request.mark_codes(table)
        roles = _assign_roles(table, request, index, with_labels)
        rows = pd.DataFrame({"bag": ids_in(table, roles, filled=True)})
        rows = rows.assign(
            **{r: table.filled_text(roles[r]) for r in ("task", "group") if r in roles}
        )
        index = index.among([*rows["bag"], *written.get(table.name(roles["bag"]), ())])
        rows["position"] = [
            _position(text, table.place(k), index) for k, text in rows["bag"].items()
        ]
        rows = rows.join(read_covariates(table, request))
        kind = Patient if normalise(table.name(roles["bag"])) in vocabulary.PATIENT else str
        for text in map(kind, rows.loc[rows["position"] < 0, "bag"]):
            faults[f"listed in {source}, but no {'file' if index.suffixes else 'bag'}"] += [text]
        rows = rows[rows["position"] >= 0]
        missing = no_label(table, roles["label"]) if with_labels else f"no row in {source}"
        for position in sorted(set(range(len(index.names))) - set(rows["position"])):
            faults[missing].append(index.names[position])
        if with_labels:
            blank = lacking_labels(table, roles, positive).any(axis=1)[rows.index]
            rows["label"] = written_labels(table, roles, rows.index[~blank], request.event).astype(
                object
            )
        if "patient" in roles:
            rows = _with_patients(rows, table, roles, index, faults)
        key = [
            rows[c] for c in ("patient" if "patient" in rows else "position", "task") if c in rows
        ]
        clues = read_clues(table, roles, request, rows.groupby(key).ngroup())
        if with_labels:
            blank = rows["label"].isna()
            lacking = blank.groupby([rows[c] for c in ("position", "task") if c in rows])
            for entry in rows[lacking.transform("all")].to_dict("records"):
                task = f" ({entry['task']})" if "task" in entry else ""
                name = Patient(entry["patient"] + task) if "patient" in entry else None
                faults[missing].append(name or index.names[entry["position"]] + task)
            rows = rows[~blank].infer_objects()
        shown = {"patient": "bag", "bag": index.noun.replace("bag", "slide")}
        used = {*roles.values(), *request.covariate_columns(table)}
        account = with_clues(
            {
                shown.get(r, r) if "patient" in roles else r: table.describe(c)
                for r, c in roles.items()
            },
            [table.describe(c) for c in table.columns if c not in used],
            clues,
        )
        rows = _without_repeats(rows, index.noun, table).join(clues)
        return Joined(rows.sort_values("position", kind="stable"), faults, *account)


def _with_patients(
    rows: pd.DataFrame, table: Table, roles: dict[str, int], index: NameIndex, faults: Faults
) -> pd.DataFrame:
    """What is written beside one of a patient's slides holds for all, and they must agree."""
    check_wells(table, roles, "patient")
    names, column = ids_in(table, roles, "patient", filled=False)[rows.index], roles["patient"]
    for position in rows.loc[lone := is_missing(names), "position"]:
        faults[f"no {table.name(column) or 'patient'}"].append(index.names[position])
    rows = rows.assign(patient=names)[~lone]
    key = [name for name in ("patient", "task") if name in rows]
    for role in rows.columns.difference([*key, "bag", "position"]):
        values = rows.groupby(key)[role]
        if (differs := values.transform("nunique") > 1).any():
            clash = rows[(rows[key] == rows[differs].iloc[0][key]).all(axis=1)].dropna(subset=role)
            raise ValueError(conflict("patient", clash["patient"].iloc[0], clash[role], table))
        rows[role] = values.transform("first")
    return rows


def conflict(noun: str, name: str, values: pd.Series, table: Table) -> str:
    role = str(values.name)
    what = f"values of {role.removeprefix(MARK)!r}" if role.startswith(MARK) else f"{role}s"
    places = (f"{value!r} in {table.place(row)}" for row, value in values.items())
    return f"{noun} {name!r} has conflicting {what}: {' and '.join(places)}"


def _has_name(table: Table, wanted: object) -> bool:
    parts = parts_of(wanted, table)
    return all(isinstance(c, str) and not c.isdecimal() and table.has(c) for c in parts)


def _assign_roles(
    table: Table, request: Request, index: NameIndex, with_labels: bool
) -> dict[str, int]:
    roles = request.roles(table)
    spoken = {*roles.values(), *map(table.find, request.ignore), *request.covariate_columns(table)}
    free = [c for c in table.columns if c not in spoken]

    def count(ids: pd.Series) -> int:
        return sum(bool(index.find(text)) for text in ids.unique())

    matches = {c: count(table.text(c)) for c in free}
    if "bag" in roles:
        # A column that does not name the files says which of them form one bag.
        given = count(ids_in(table, roles, filled=False))
        finer = named(table, vocabulary.BAG_OR_FILE[:3], free, roles) if given else free
        if any(matches[c] > given for c in finer):
            roles = {role.replace("bag", "patient"): c for role, c in roles.items()}
        elif not given and (request.bag_is_here or index.suffixes):
            raise ValueError(_unmatched(index))
    if "bag" not in roles:
        best = [c for c, found in matches.items() if found == max(matches.values()) > 0]
        if not best:
            raise ValueError(_unmatched(index))
        # Numbered files also match a row counter, so a column's name counts first.
        candidates = named(
            table, vocabulary.BAG_OR_FILE[:2], [c for c in matches if matches[c]], roles
        )
        candidates = candidates or named(table, vocabulary.BAG_OR_FILE, best, roles) or best
        meanings = {str([*map(index.find, table.text(c))]) for c in candidates}
        assign_role(table, roles, "bag", candidates[:1] if len(meanings) == 1 else candidates)
    assign_role(table, roles, "task", named(table, vocabulary.TASK, free, roles))
    # Beside the patient, a column named "group" is more often the patient's class than a family.
    if "patient" not in roles:
        assign_group(table, roles, free)
    if with_labels and "label" not in roles:
        spoken = {*roles.values(), *table.index, *table.skipped}
        others = [c for c in free if c not in spoken and (table.name(c) or not table.names)]
        # A bare word such as "animal" is the label if nothing else can be.
        others = [c for c in others if c not in patient_columns(table, [c])] or [
            c for c in others if not named(table, vocabulary.GROUP[1:], [c], roles)
        ]
        assign_role(table, roles, "label", named(table, vocabulary.LABEL, free, roles) or others)
        if "label" not in roles:
            raise ValueError(f"found no label column; pass {option('label')}")
        if (name := table.name(roles["label"])) in set(table.text(roles["label"])) - {""}:
            raise ValueError(
                f"the first row seems to give the label {name!r} to "
                f"{table.name(roles['bag'])!r}, but there is no such {index.noun}"
            )
    return roles


def _unmatched(index: NameIndex) -> str:
    return (
        f"no column names any {index.noun}, such as {index.names[0]!r}. Beside a table of "
        f"patients, give one from {index.noun} to patient as {option('labels')} too"
    )


def _position(text: str, place: str, index: NameIndex) -> int:
    if len(matches := index.find(text)) > 1:
        choices = " or ".join(repr(index.names[position]) for position in matches[:8])
        raise ValueError(f"{text!r} ({place}) may be {choices}; write the name in full")
    return matches[0] if matches else -1


def _without_repeats(rows: pd.DataFrame, noun: str, table: Table) -> pd.DataFrame:
    """A bag may be listed twice, as long as its rows agree."""
    rows = rows.drop_duplicates([column for column in rows if column != "bag"])
    key = [column for column in ("position", "task") if column in rows]
    if (again := rows.duplicated(key)).any():
        clash = rows[(rows[key] == rows[again].iloc[0][key]).all(axis=1)]
        role = next(r for r in clash if r != "bag" and clash[r].nunique(dropna=False) > 1)
        raise ValueError(conflict(noun, clash["bag"].iloc[0], clash[role], table))
    return rows
