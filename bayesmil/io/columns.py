"""Decide which column of a `Table` is what."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmil.bags import vocabulary
from bayesmil.bags.indexed import is_named
from bayesmil.bags.names import check_one_place, compound_ids
from bayesmil.bags.vocabulary import PATIENT, PERHAPS_PATIENT
from bayesmil.bags.words import normalise, side, unmeasured
from bayesmil.io.headerless import guess_bag_and_label, is_label_like, without_missing
from bayesmil.io.leaks import ENOUGH, REMEDY
from bayesmil.io.table import Column, Table, option

_AS_GROUP = f"if it is the patient, or else ties bags together, pass it as {option('group')}"


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user has said about the columns and bags; see `read_bags`.

    `n_features` and `feature_names` are what a fitted model expects. They settle which columns
    are features, unless the user has listed those. `labelled_elsewhere` says that the labels are
    in a second file, and `bag_is_here` that only that file can have the column `bag`. A `group`
    that names no column becomes the `grouping`. `held_out` is the column that makes the folds.
    `layer` or `obsm` has the features of an ``.h5ad`` file.
    `missing` becomes a list of codes, each with its column or None; ``"age=999"`` names both.
    """

    bag: Column | Sequence[Column] | None = None
    label: Column | Sequence[Column] | Literal[False] | None = None
    task: Column | None = None
    group: Column | None = None
    features: Sequence[Column] | None = None
    ignore: Sequence[Column] = ()
    covariates: Sequence[Column] = ()
    categorical: Sequence[Column] = ()
    event: Any = None
    missing: Any = None
    skip_unusable: bool = False
    any_encoder: bool = False
    layer: str | None = None
    obsm: str | None = None
    n_features: int | None = None
    feature_names: Sequence[str] | None = None
    labelled_elsewhere: bool = False
    bag_is_here: bool = False
    grouping: str | None = None
    held_out: str = ""

    def __post_init__(self) -> None:
        word = "none" if self.group is False else str(self.group).casefold()
        if self.group is not None and word in ("none", "guess"):
            vars(self).update(group=None, grouping=word)
        vars(self).update(missing=[*_codes(self.missing)])

    @property
    def names(self) -> list[str]:
        named = [self.bag, self.label, self.task, self.group, *(self.features or ()), *self.ignore]
        named += [*parts_of(self.bag), *parts_of(self.label), *self.covariates]
        named += [self.held_out or None, *(column for column, _ in self.missing)]
        return list(dict.fromkeys(name for name in named if isinstance(name, str)))

    def mark_codes(self, table: Table) -> None:
        for column, code in self.missing:
            table.codes.setdefault(None if column is None else table.find(column), []).append(code)

    def covariate_columns(self, table: Table) -> list[int]:
        try:
            return [table.find(wanted) for wanted in self.covariates]
        except ValueError as error:
            if self.n_features is None:
                raise
            needed = ", ".join(map(str, self.covariates))
            raise ValueError(f"the model needs the covariates {needed}, but {error}") from None

    def roles(self, table: Table) -> dict[str, int]:
        """The columns that were given a role. Further ones are "bag 2", "label 2" and so on."""
        given = {role: getattr(self, role) for role in ("bag", "label", "task", "group")}
        for role in ("bag", "label"):
            for k, column in enumerate(parts_of(given[role], table)):
                given[f"{role} {k + 1}" if k else role] = column
        return {
            r: table.find(c) for r, c in given.items() if c not in (None, []) and c is not False
        }


def as_list(values: Any) -> list[Any]:
    """None, one value, or several."""
    return list(values) if pd.api.types.is_list_like(values) else [values] * (values is not None)


def _codes(given: Any) -> Iterator[tuple[Column | None, str]]:
    """From a mapping, pairs, codes, or text such as ``"999,age=98,99"``."""
    for own in given.items() if isinstance(given, Mapping) else as_list(given):
        column, codes = own if isinstance(own, tuple) else (None, str(own).split(","))
        for code in map(str, as_list(codes)):
            if not isinstance(own, tuple) and "=" in code:
                column, _, code = code.rpartition("=")
            yield column, code.strip()


def parts_of(wanted: object, table: Table | None = None) -> Sequence[Column]:
    """The columns in a list, or between commas, unless the `table` has that very name."""
    if isinstance(wanted, str):
        return [wanted] if table and table.has(wanted) else wanted.split(",")
    return wanted if isinstance(wanted, Sequence) else ()


def ids_in(table: Table, roles: dict[str, int], role: str = "bag", *, filled: bool) -> pd.Series:
    """Each row's id, from the one or more columns of this role."""
    read = table.filled_text if filled else table.text
    return compound_ids([read(c) for name, c in roles.items() if name.startswith(role)])


def check_wells(table: Table, roles: dict[str, int], role: str = "bag") -> None:
    """`check_one_place`, for the columns of this role."""
    own = [table.name(c) for name, c in roles.items() if name.startswith(role)]
    others = {table.name(c): table.cells[c] for c in table.cells if table.name(c)}
    tasks = table.text(roles["task"]) if "task" in roles else None
    check_one_place(own, ids_in(table, roles, role, filled=False), others, tasks)


@dataclass(frozen=True)
class Layout:
    """Column positions: `roles` has "bag" and perhaps "label", "task", "group" and "slide"."""

    roles: dict[str, int]
    features: list[int]
    unused: list[int]


def assign_columns(table: Table, request: Request) -> Layout:
    """Give each column its role, or raise a ValueError that names the option to pass."""
    request.mark_codes(table)
    roles = request.roles(table)
    listed = request.features
    if listed is None and table.names is not None and is_named(request.feature_names):
        listed = request.feature_names
    if listed is not None and table.levels:
        sources = {name: table.name(c) for c in table.levels for name in table.feature_names(c)}
        listed = list(dict.fromkeys(sources.get(str(wanted), wanted) for wanted in listed))
    features = [table.find(wanted, by_number=listed is request.features) for wanted in listed or ()]
    covariates = request.covariate_columns(table)
    aside = [*{table.find(wanted) for wanted in request.ignore}, *covariates]
    # A site may also be the group, or a part of the bag's name. Each bag may be its own group.
    parts = {c for role, c in roles.items() if role.startswith("bag") and "bag 2" in roles}
    taken = [c for role, c in roles.items() if role != "group" or c != roles.get("bag")]
    taken += [*features, *(c for c in aside if c != roles.get("group"))]
    for column, count in pd.Series(taken).value_counts().items():
        if count > 1 and (column not in parts or column in features):
            raise ValueError(f"{table.describe(column)} is given more than one role")
    spoken = set(taken)
    for role, column in table.declared.items():
        if column not in spoken and getattr(request, role) is None:
            roles[role] = column
    spoken |= {*table.declared.values(), *table.skipped, *table.further}
    free = [c for c in table.columns if c not in spoken]

    find_label = request.label is None and not request.labelled_elsewhere
    if table.names is not None:
        _assign_by_name(table, roles, free, find_label=request.label is None)
    elif not table.declared:
        n_features = 0 if features else request.n_features
        guess_bag_and_label(table, roles, free, find_label=find_label, n_features=n_features)
    elif "bag" not in roles:
        raise ValueError(f"cannot tell which column holds the bag ids; pass {option('bag')}")

    if table.names is not None:
        check_wells(table, roles)
    if listed is None:
        spoken = {
            *roles.values(),
            *patient_columns(table, free, ids_in(table, roles, filled=False)),
        }
        notes = unmeasured(table.names or ())
        free = [c for c in free if c not in spoken and table.name(c) not in notes]
        features = [c for c in free if not _is_bookkeeping(table, c)]
        if len(features) != request.n_features:
            _refuse_doubtful_features(table, roles, features, find_label=find_label)
    if not features:
        raise ValueError("there are no feature columns")
    for column in features:
        if table.name(column):
            table.find(table.name(column))  # raises if the name is not unique
    used = {*roles.values(), *features, *covariates}
    return Layout(roles, features, [c for c in table.columns if c not in used])


def _assign_by_name(
    table: Table, roles: dict[str, int], free: list[int], *, find_label: bool
) -> None:
    keys = {c: normalise(table.name(c)) for c in free}
    assign_role(table, roles, "bag", named(table, vocabulary.BAG, free, roles))
    if "bag" not in roles:
        repeating = [c for c in free if keys[c] == "id" and not table.text(c).is_unique]
        if not repeating and "group" in roles:  # Each bag may be its own group.
            repeating = named(table, vocabulary.BAG, [roles["group"]], {})
        if len(repeating) != 1:
            raise ValueError(f"cannot tell which column holds the bag ids; pass {option('bag')}")
        roles["bag"] = repeating[0]
    # A `y` of many values is a coordinate or a measurement.
    free = [c for c in free if keys[c] != "y" or without_missing(table.text(c)).nunique() <= 2]
    if find_label:
        assign_role(table, roles, "label", named(table, vocabulary.LABEL, free, roles))
    assign_role(table, roles, "task", named(table, vocabulary.TASK, free, roles))
    assign_group(table, roles, free)
    if normalise(table.name(roles["bag"])) in PATIENT:
        assign_role(table, roles, "slide", named(table, vocabulary.BAG[1:2], free, roles)[:1])


def named(
    table: Table, tiers: Sequence[frozenset[str]], among: list[int], roles: dict[str, int]
) -> list[int]:
    """The columns without a role whose names are in the first tier that has any."""
    keys = {c: normalise(table.name(c)) for c in among if c not in roles.values()}
    return next(filter(None, ([c for c in keys if keys[c] in tier] for tier in tiers)), [])


def assign_role(table: Table, roles: dict[str, int], role: str, candidates: list[int]) -> None:
    if candidates and role not in roles:
        if len(candidates) > 1:
            choices = " or ".join(map(table.describe, candidates))
            raise ValueError(f"the {role} may be {choices}; pass {option(role)}")
        roles[role] = candidates[0]


def assign_group(table: Table, roles: dict[str, int], free: list[int]) -> None:
    """A column named as the group; or else the first that names every row's patient."""
    found = named(table, vocabulary.GROUP[:1], free, roles)
    patients = patient_columns(table, named(table, [PATIENT], free, roles))
    full = [c for c in patients if (table.text(c) != "").all()]
    assign_role(table, roles, "group", found or full[:1])


def patient_columns(table: Table, among: list[int], bags: pd.Series | None = None) -> list[int]:
    """Those that name patients, with cases last, as a patient may have several.

    Beside the features of `bags`, a bare word such as ``donor`` needs text, alike within a bag.
    """
    found = {}
    for column in filter(table.name, among):
        if (key := normalise(table.name(column))) not in PATIENT and key not in PERHAPS_PATIENT:
            continue
        text = table.text(column)
        if (key == "case" or key not in PATIENT) and _is_yes_or_no(text):
            continue
        if (
            key in PATIENT
            or bags is None
            or (_is_text(table, column) and is_label_like(text, bags))
        ):
            found[column] = ("case" in key, key not in PATIENT, key)
    return sorted(found, key=found.__getitem__)


def is_id_name(name: str) -> bool:
    return bool(vocabulary.ID_NAME.fullmatch(name)) or any(
        normalise(name) in tier for tier in vocabulary.BAG
    )


def _is_yes_or_no(text: pd.Series) -> bool:
    return text.nunique() == 2 and {*map(side, text.unique())} == {-1, 1}


def _is_text(table: Table, column: int) -> bool:
    words = np.isnan(table.numbers(column)) & (table.text(column) != "")
    return column in table.levels or bool(words.mean() > 0.5)


def _is_bookkeeping(table: Table, column: int) -> bool:
    """Whether a column is plainly an instance id, a saved pandas index or a further label."""
    if column in table.index or column in table.other_labels:
        return True
    if table.names is None:
        if column >= 2 or table.declared:
            return False
        return bool(np.isnan(table.numbers(column)).all() and table.text(column).is_unique)
    key = normalise(table.name(column))
    return (
        key in vocabulary.INSTANCE
        or re.fullmatch(r"unnamed0\d*", key) is not None
        or (column == table.columns[0] and not table.name(column))
    )


def _refuse_doubtful_features(
    table: Table, roles: dict[str, int], features: list[int], *, find_label: bool
) -> None:
    """Stop at a column that would leak the answer, or the order of the file, into a model."""
    bags = pd.factorize(ids_in(table, roles, filled=False))[0]
    labels = table.text(roles["label"]).str.casefold() if "label" in roles else None
    for column in features:
        name = table.name(column)
        values = np.empty(0) if table.is_rare(column) else table.numbers(column)
        key, doubt = normalise(name), None
        if table.names is not None and not name:
            doubt = "has no name"
        elif is_id_name(name):
            doubt = f"is named like an id: {_AS_GROUP}"
        elif key in PERHAPS_PATIENT and bags.any() and is_label_like(values, bags):
            doubt = f"never varies within a bag, so it may be an id or a count: {_AS_GROUP}"
        elif key in vocabulary.LABEL[0]:
            doubt = "is named like a label"
        elif len(values) < ENOUGH or not np.isfinite(values).all():
            continue
        elif _counts_rows(values, None if table.declared else bags):
            doubt = "numbers the instances"
        elif len(np.unique(values)) == 2 and is_label_like(values, bags):
            if labels is not None and _same_partition(values, labels):
                doubt = "is a copy of the label"
            elif labels is None and find_label and table.names is not None:
                raise ValueError(
                    f"{table.describe(column)} may be the label: pass it as {option('label')}, "
                    "or pass label=False if the file has no labels"
                )
        if doubt:
            otherwise = "otherwise " * doubt.endswith(_AS_GROUP)
            raise ValueError(f"{table.describe(column)} {doubt}; {otherwise}{REMEDY}")


def _same_partition(values: np.ndarray, labels: pd.Series) -> bool:
    return np.array_equal(pd.factorize(values)[0], pd.factorize(labels)[0])


def _counts_rows(values: np.ndarray, bags: np.ndarray | None) -> bool:
    """Whether values count up by one, through the file or within every bag, in any row order.

    Formats that declare their features pass no `bags`: a position in the bag may be a feature.
    """
    if (values != np.round(values)).any():
        return False
    if (np.diff(np.sort(values)) == 1).all():
        return True
    if bags is None:
        return False
    order = np.lexsort((values, bags))
    steps = np.diff(values[order])[np.diff(bags[order]) == 0]
    return len(steps) >= ENOUGH and bool((steps == 1).all())
