"""Cross-validate any bag classifier, pooling its predictions over the folds."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.metrics import log_loss, roc_auc_score

from bayesmil.metrics import candidate_roc_auc_score
from benchmarks import data


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Held-out predictions, in the data set's order of bags.

    Attributes
    ----------
    index : ndarray
        The bags that were held out: all of them, unless the set has a published split.
    y, proba : ndarray
        Their labels, and their predicted probabilities of being positive.
    instance_scores : list of ndarray or None
        None if the estimator has no ``predict_instance_proba``.
    extras : list
        What the `extras` function returned for each fold.
    fit_seconds : ndarray
        The CPU time of each fold's fit.
    """

    index: NDArray[np.intp]
    y: NDArray[np.int64]
    proba: NDArray[np.float64]
    instance_scores: list[NDArray[np.float64]] | None
    extras: list[Any]
    fit_seconds: NDArray[np.float64]

    @property
    def auc(self) -> float:
        """The bag-level AUC."""
        return float(roc_auc_score(self.y, self.proba))

    @property
    def log_loss(self) -> float:
        return float(log_loss(self.y, self.proba))

    @property
    def candidate_auc(self) -> float:
        if self.instance_scores is None:
            raise ValueError("The candidate AUC needs an estimator that scores instances.")
        return candidate_roc_auc_score(self.y, self.instance_scores)


def cross_validate(
    estimator: Any,
    name: str,
    fold_seed: int = 0,
    extras: Callable[[Any], Any] | None = None,
    max_folds: int | None = None,
) -> CrossValidation:
    """Fit a clone of `estimator` on each fold of the set `name`. Made to pass to `Context.map`.

    Parameters
    ----------
    estimator
        Anything with ``fit(bags, y)`` and ``predict_proba(bags)``.
    name : str
        One of `data.SEVEN_SETS`.
    fold_seed : int
    extras : callable, optional
        Given each fitted model; returns whatever is to be kept of it. Define it at module level.
    max_folds : int, optional
        Stop after this many folds, for quick runs.
    """
    dataset = data.load(name)
    held_out, proba, scores, kept, seconds = [], [], [], [], []
    for train, test in dataset.folds(fold_seed)[:max_folds]:
        model, elapsed = timed_fit(estimator, dataset.bags[train], dataset.y[train])
        held_out.append(test)
        seconds.append(elapsed)
        proba.append(model.predict_proba(dataset.bags[test])[:, 1])
        if hasattr(model, "predict_instance_proba"):
            scores.extend(model.predict_instance_proba(dataset.bags[test]))
        if extras is not None:
            kept.append(extras(model))
    index = np.concatenate(held_out)
    order = np.argsort(index)
    return CrossValidation(
        index=index[order],
        y=dataset.y[index[order]],
        proba=np.concatenate(proba)[order],
        instance_scores=[scores[position] for position in order] if scores else None,
        extras=kept,
        fit_seconds=np.array(seconds),
    )


def timed_fit(estimator: Any, X: Any, y: NDArray[np.int64]) -> tuple[Any, float]:
    """Return a fitted clone of `estimator`, and the CPU seconds that this process spent on it."""
    model = clone(estimator)
    start = time.process_time()
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.fit(X, y)
    return model, time.process_time() - start
