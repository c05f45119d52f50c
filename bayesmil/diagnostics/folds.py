"""Fit an estimator on each fold."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from bayesmil.estimators.folds import Fold
from bayesmil.runtime import progress_bar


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
