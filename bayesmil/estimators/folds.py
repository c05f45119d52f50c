"""Split bags into folds."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.names import barcode_patients, suggested_patients
from bayesmil.data.units import fold_units
from bayesmil.settings import check_count

type Fold = tuple[np.ndarray, np.ndarray]

INNER_FOLDS = 5
"""For a choice within a fit: each fold trains on nearly as many bags as the fit itself."""


def make_folds(bags: Bags, y: ArrayLike, *, cv: int = 10, random_state: Any = 0) -> list[Fold]:
    """Shuffled (train, test) indices, stratified by label and task, with each unit in one fold.

    Without tasks, and with a unit for each bag, these are those of
    ``StratifiedKFold(cv, shuffle=True, random_state=...)``.
    """
    check_count("cv", cv, 2)
    labels = np.unique(y, return_inverse=True)[1]
    if cv > (largest := np.bincount(labels).max()):
        raise ValueError(f"cv={cv} is too many folds: the larger class has only {largest} bags.")
    strata = labels
    if bags.tasks is not None:
        strata = _strata(labels, np.unique(bags.tasks, return_inverse=True)[1], cv)
    units = fold_units(bags)
    n_units = len(np.unique(units))
    grouped = n_units < len(bags)
    unit = "groups" if grouped else "bags"
    if cv > n_units:
        raise ValueError(f"cv={cv} is too many folds: there are only {n_units} {unit}.")
    kind = StratifiedGroupKFold if grouped else StratifiedKFold
    splitter = kind(cv, shuffle=True, random_state=random_state)
    with warnings.catch_warnings():
        if bags.tasks is not None:  # A small task need not reach every fold.
            warnings.filterwarnings("ignore", "The least populated class")
        splits = splitter.split(strata, strata, units if grouped else None)
        folds = [(train, test) for train, test in splits if len(test)]
    if any(np.ptp(labels[train]) == 0 for train, _ in folds):
        raise ValueError(
            f"A fold would be trained on one class alone: each class needs at least two {unit}."
        )
    return folds


def outcome_folds(
    outcome: Any, bags: Bags, y: np.ndarray, cv: int, random_state: Any
) -> list[Fold]:
    """`make_folds` for the `observed` labels of any outcome."""
    check_count("cv", cv, 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        return make_folds(bags, outcome.strata(y, cv), cv=cv, random_state=random_state)


def inner_folds(bags: Bags, y: np.ndarray, most: int, random_state: int) -> list[Fold]:
    """As many as the bags allow: none, if a class has one group. A task's only fold is kept in."""
    units = fold_units(bags)
    count = min(most, *(len(np.unique(units[y == label])) for label in (0, 1)))
    task, folds = np.zeros(len(y)) if bags.tasks is None else bags.tasks, []
    for train, test in (
        make_folds(bags, y, cv=count, random_state=random_state) if count > 1 else ()
    ):
        if (known := np.isin(task[test], task[train])).any():
            folds.append((np.union1d(train, test[~known]), test[known]))
    return folds


def check_apart(bags: Bags, folds: Mapping[str, Fold]) -> None:
    """No patient, nor a copy of a bag, may be on both sides of any of these named folds."""
    units = fold_units(bags)
    for name, (train, test) in folds.items():
        if len(both := test[np.isin(units[test], units[train])]):
            pair = [train[units[train] == units[both[0]]][0], both[0]]
            owners = suggested_patients(bags.ids) if bags.groups is None else bags.groups
            owners = owners if len({*owners[pair]}) == 1 else barcode_patients(bags.ids)
            who = (
                f"patient {listing(owners[pair[:1]])}"
                if len({*owners[pair]}) == 1
                else "a copy of a bag"
            )
            more = len({*units[both]}) - 1
            raise ValueError(
                f"{who} is on both sides of the split {name!r}, which trains on "
                f"{listing(bags.ids[pair[:1]])} and tests {listing(bags.ids[pair[1:]])}"
                + f"; so are {more} more"
                * bool(more)
            )


def check_labels(model: Any, outcome: Any, bags: Bags, y: Any, folds: list[Fold]) -> None:
    """Each fold's training bags must teach the same classes."""
    for train, _ in folds:
        try:
            known = model._learned(_safe_indexing(y, train), bags[train])[0].classes
        except ValueError as error:
            raise ValueError(f"cannot cross-validate, as in one fold's training: {error}") from None
        if known is not None and (
            lacking := [name for name in outcome.classes if name not in known]
        ):
            raise ValueError(f"cannot cross-validate, as one fold has every bag of '{lacking[0]}'")


def _strata(labels: np.ndarray, tasks: np.ndarray, cv: int) -> np.ndarray:
    """A stratum per label and task; the labels alone if no such stratum could fill the folds."""
    strata = labels * (tasks.max() + 1) + tasks
    return strata if np.bincount(strata).max() >= cv else labels
