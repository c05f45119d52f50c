"""Split bags into folds, and fit an estimator on each."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from bayesmil.bags import Bags
from bayesmil.estimators.validation import check_count
from bayesmil.runtime import progress_bar

type Fold = tuple[np.ndarray, np.ndarray]


def fold_units(bags: Bags) -> np.ndarray:
    """What must stay in one fold: a group, or else an id, which several tasks may have labelled."""
    return bags.ids if bags.groups is None else bags.groups


def make_folds(bags: Bags, y: ArrayLike, *, cv: int = 10, random_state: Any = 0) -> list[Fold]:
    """Shuffled (train, test) indices, stratified by label and task, with each unit in one fold.

    Without groups, tasks or repeated ids these are those of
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
    unit = "bags" if bags.groups is None else "groups"
    if cv > n_units:
        raise ValueError(f"cv={cv} is too many folds: there are only {n_units} {unit}.")
    grouped = bags.groups is not None or n_units < len(bags)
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


def _strata(labels: np.ndarray, tasks: np.ndarray, cv: int) -> np.ndarray:
    """A stratum per label and task; the labels alone if no such stratum could fill the folds."""
    strata = labels * (tasks.max() + 1) + tasks
    return strata if np.bincount(strata).max() >= cv else labels


def map_folds[T](
    function: Callable[[Any, Any], T],
    estimator: Any,
    X: Any,
    y: ArrayLike,
    folds: Sequence[Fold],
    *,
    n_jobs: int | None = None,
    progress: bool = True,
) -> list[T]:
    """``function(model, test_bags)`` for a clone of `estimator` fitted on each fold."""
    jobs = (delayed(_run)(function, clone(estimator), X, np.ravel(y), fold) for fold in folds)
    results = []
    with progress_bar(progress, "Cross-validating", len(folds), "fit") as bar:
        for result in Parallel(n_jobs, return_as="generator")(jobs):
            results.append(result)
            bar.update()
    return results


def _run[T](function: Callable[[Any, Any], T], model: Any, X: Any, y: np.ndarray, fold: Fold) -> T:
    train, test = fold
    model.fit(_safe_indexing(X, train), y[train])
    return function(model, _safe_indexing(X, test))


def class_proba(model: Any, X: Any) -> np.ndarray:
    """``model.predict_proba(X)``, in the form that `map_folds` takes."""
    return model.predict_proba(X)


def in_bag_order(parts: Sequence[np.ndarray], folds: Sequence[Fold]) -> np.ndarray:
    """Join each fold's rows, one per test bag, in the bags' own order."""
    return np.concatenate(parts)[np.argsort(np.concatenate([test for _, test in folds]))]
