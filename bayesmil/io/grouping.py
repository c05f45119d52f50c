"""Find whose bags they are. Clues ride in a table of rows, under names that begin with their kind.

A "patient" clue is sure, as is a "group", which need not keep patients whole. A "hint" is not.
Any "other" column may be one that a model was told to group by.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags import vocabulary
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.names import barcode_patients, suggested_patients
from bayesmil.bags.words import is_missing, normalise, spaced, unmeasured
from bayesmil.data.seen import MAYBE
from bayesmil.data.units import joined
from bayesmil.io.columns import Request, is_id_name, patient_columns
from bayesmil.io.headerless import is_label_like
from bayesmil.io.table import Table
from bayesmil.io.unusable import some

_KINDS = ("patient: ", "group: ", "hint: ", "other: ")
_PATIENT, _GROUP, _HINT, _OTHER = _KINDS
_LEAST_GROUPS, _LEAST_CODES = 4, 11
"""Fewer ids than the first are more likely sites; fewer codes under any name, stages or grades."""
_MOST_OTHERS = 200
"""More unused columns than this are measurements."""
_CODE = re.compile(r"([a-z]+)[-_ ]?\d[-_\d]*|(?=.*[a-f])[-\da-f]{8,}")
_WAYS_ON = (
    'Name the patients\' column with group= (--group COLUMN), accept this with group="guess" '
    "(--group guess), or say that the bags are independent with group=False (--group none)"
)


def read_clues(
    table: Table, roles: dict[str, int], request: Request, bags: pd.Series, features: Any = None
) -> pd.DataFrame:
    """What the columns say of the rows in `bags`, which numbers their bags; alike within a bag.

    A table of labels has no `features`.
    """
    own = {c for role, c in roles.items() if role.startswith(("bag", "patient"))}
    # A part of a bag's name may be its patient, whereas a feature that was asked for is none.
    spoken = {*roles.values()} - (own if "bag 2" in roles or "patient 2" in roles else set())
    asked = request.features is not None or request.n_features is not None
    free = [c for c in table.columns if table.name(c) and c not in spoken]
    measured = set(features or ())
    free = [c for c in free if not (asked and c in measured)]
    kinds = dict.fromkeys(
        patient_columns(table, free, None if features is None else bags), _PATIENT
    )
    looks_further = len(free) <= _MOST_OTHERS and (features is None or asked)
    numbering = {k for k in unmeasured(table.names or ()) if vocabulary.NUMBERING.search(spaced(k))}
    for column in (c for c in free if c not in kinds and table.name(c) not in numbering):
        key = normalise(table.name(column))
        if key == normalise(request.held_out) or vocabulary.NO_PATIENT.search(key):
            continue
        id_like = is_id_name(table.name(column)) or key in vocabulary.ORIGIN
        if id_like or (column not in measured and _are_codes(table, column)):
            kinds[column] = _HINT
        elif looks_further and column not in measured and column in table.cells:
            kinds[column] = _OTHER
    if (group := roles.get("group")) is not None:
        vague = request.group is None and normalise(table.name(group)) in vocabulary.GROUP[0]
        others = {} if own == {group} else {c: kind for c, kind in kinds.items() if c != group}
        kinds = {group: _GROUP if vague else _PATIENT} | others
    found = {}
    for column, kind in kinds.items():
        text = table.text(column)[bags.index]
        values = text if column == group else text.mask(is_missing(text))
        if kind in (_PATIENT, _GROUP) or (
            values.nunique() >= _LEAST_GROUPS and is_label_like(values, bags)
        ):
            linked = values.groupby(_join(bags, values))
            found[kind + table.describe(column)] = linked.transform("first")
    return pd.DataFrame(found, index=bags.index)


def clues_in(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[:, [name.startswith(_KINDS) for name in rows]].reset_index(drop=True)


def with_clues(
    columns: dict[str, str], unused: list[str], clues: pd.DataFrame
) -> tuple[dict[str, str], list[str]]:
    """The account of a table's columns, with all those that give groups."""
    used = [name.partition(": ")[2] for name in clues if name.startswith((_PATIENT, _GROUP))]
    columns = columns | {"group": " and ".join(used)} if used else columns
    return columns, [name for name in unused if name not in used]


def find_groups(
    names: Any, clues: pd.DataFrame, request: Request, *, whole: bool = False
) -> tuple[np.ndarray | None, str]:
    """Each bag's group; and if those are only a guess, the reason and the ways to settle it.

    `clues` has a row for each of the bags' `names`. Those that are `whole` hide no patient.
    """
    ids = pd.Series(np.asarray(names, dtype=str), dtype=object)
    if request.grouping == "none":
        return ids.to_numpy(dtype=str), ""
    patients, groups, hints = (
        [values.astype(object) for name, values in clues.items() if str(name).startswith(kind)]
        for kind in (_PATIENT, _GROUP, _HINT)
    )
    barcodes = pd.Series(barcode_patients(ids.to_numpy()), dtype=object)
    if (barcodes != ids).any():
        patients.append(barcodes.where(barcodes != ids))
    if request.group is not None:
        return _named(ids, patients), ""
    # A table that must have a patient's column may only repeat the slide's name there.
    known = np.any([own.notna() & (own != ids).any() for own in patients], axis=0)
    unknown, sure = np.broadcast_to(~known, len(ids)), groups + patients
    suggested = pd.Series(suggested_patients(ids.to_numpy()), dtype=object)
    hints += [] if whole else [suggested.rename(_HINT + "the ids")]
    links = [*sure, ids.where(unknown)]
    doubts: list[str] = []
    for hint in sorted((own.where(unknown) for own in hints), key=pd.Series.nunique, reverse=True):
        before, after = _join(*links), _join(*links, hint)
        if after.max() < before.max() and (not doubts or after.max() >= _LEAST_GROUPS - 1):
            apart = pd.Series(before).groupby(after).transform("first") != before
            pair = ids[(after == after[apart.argmax()]).argmax()], ids[apart.argmax()]
            source = str(hint.name).removeprefix(_HINT)
            doubts.append(f"{pair[0]!r} and {pair[1]!r} may be one patient's, to judge by {source}")
            links.append(hint)
    if doubts:
        found = _named(ids, [*sure, *links[len(sure) + 1 :]], links[len(sure)])
        doubts[-1] += f" ({len(set(found))} groups in all)"
    elif sure:
        found = _named(ids, sure)
        if unknown.any() and not unknown.all():
            lacking = some(map(repr, ids[unknown].unique()), 3)
            doubts.append(f"no patient is given for {lacking}, each of which may be a new one")
    elif suggested.nunique() < ids.nunique():
        found = ids.to_numpy(dtype=str)
    else:
        return None, ""
    return found, f"{'; '.join(doubts)}. {_WAYS_ON}" if doubts and not request.grouping else ""


def aliases(clues: pd.DataFrame) -> list[list[str]]:
    """For each bag, all names of its patient: as they are, and after their column's name.

    Another file may have only one of those columns. A column that is not known to name patients
    gives its own after a `MAYBE`.
    """
    found: list[list[str]] = [[] for _ in range(len(clues))]
    for title, values in clues.items():
        column = normalise(str(title).partition(": ")[2])
        for own, key in zip(found, level_keys(values).tolist(), strict=True):
            if key and str(title).startswith(_PATIENT):
                own += [key, f"{column}={key}"]
            elif key:
                own.append(f"{MAYBE}{column}={key}")
    return found


def _are_codes(table: Table, column: int) -> bool:
    """Whether a column holds many hashes, or many numbers after one prefix, such as ``K017``."""
    if column not in table.cells or pd.api.types.is_numeric_dtype(table.cells[column]):
        return False
    values = table.text(column).unique()
    found = [_CODE.fullmatch(value.lower()) for value in values[~is_missing(values)][:1000]]
    prefixes = {len(code[0]) >= 32 or code[1] for code in found if code}
    return len(found) >= _LEAST_CODES and all(found) and len(prefixes) == 1


def _join(*columns: pd.Series) -> np.ndarray:
    """`joined`, where a missing value links nothing."""
    codes = (pd.factorize(own)[0] for own in columns)
    return joined(*(np.where(own < 0, ~np.arange(len(own)), own) for own in codes))


def _named(ids: pd.Series, columns: list[pd.Series], *links: pd.Series) -> np.ndarray:
    """The columns' join, named from the coarsest. A bag that is in none is named by its id."""
    units = _join(*columns, *links)
    names = ids.groupby(units).transform("first")
    for own in sorted(columns, key=lambda own: (own.isna().sum(), own.nunique()))[::-1]:
        first = own.groupby(units).transform("first")
        names = first.where(first.notna(), names)
    return names.to_numpy(dtype=str)
