"""Split bags into folds, and fit an estimator on each."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from bayesmil.bags import Bags
from bayesmil.estimators.checks import check_count
from bayesmil.estimators.runtime import progress_bar

type Fold = tuple[np.ndarray, np.ndarray]


def make_folds(bags: Bags, y: ArrayLike, *, cv: int = 10, random_state: Any = 0) -> list[Fold]:
    """Shuffled (train, test) indices, stratified by label and task, with each group in one fold.

    Without groups or tasks these are ``StratifiedKFold(cv, shuffle=True, random_state=...)``'s.
    """
    check_count("cv", cv, 2)
    labels = np.unique(y, return_inverse=True)[1]
    if cv > (largest := np.bincount(labels).max()):
        raise ValueError(f"cv={cv} is too many folds: the larger class has only {largest} bags.")
    strata = labels
    if bags.tasks is not None:
        strata = _strata(labels, np.unique(bags.tasks, return_inverse=True)[1], cv)
    if bags.groups is None:
        splits = StratifiedKFold(cv, shuffle=True, random_state=random_state).split(strata, strata)
    else:
        if cv > (n_groups := len(np.unique(bags.groups))):
            raise ValueError(f"cv={cv} is too many folds: there are only {n_groups} groups.")
        splitter = StratifiedGroupKFold(cv, shuffle=True, random_state=random_state)
        splits = splitter.split(strata, strata, bags.groups)
    folds = [(train, test) for train, test in splits if len(test)]
    if any(np.ptp(labels[train]) == 0 for train, _ in folds):
        unit = "bags" if bags.groups is None else "groups"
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
