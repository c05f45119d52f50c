"""The one loop over folds."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from bayesmil.bags import Bags
from bayesmil.data.training import kept_bags
from bayesmil.estimators.folds import Fold, inner_folds
from bayesmil.inference.left_out import is_mostly_known
from bayesmil.outcomes.scores import Predicted
from bayesmil.runtime import progress_bar, quietly

type Ask = Callable[[Any, Any, Any], Mapping[str, Any]]
"""From a fitted model, held-out bags and their labels, to arrays that lead with (bags,)."""

_UNSEEN_LEVEL = ".* are unlike any in training"
"""The warning of a level that a fold lacks, which is a part of the test."""
_REFITS = 3
"""The fewest folds that train on most of the bags."""


@dataclass(frozen=True)
class HeldOut:
    """What was asked of each of the `folds`. By name, it gives an array over all bags.

    That has the mean for a bag that several folds held out, and NaN for one that none did.
    """

    folds: Sequence[Fold]
    parts: list[Mapping[str, Any]]
    n_bags: int

    def __getitem__(self, name: str) -> np.ndarray:
        shape = np.shape(self.parts[0][name])[1:] if self.parts else ()
        total, count = np.zeros((2, self.n_bags, *shape))
        for (_, test), part in zip(self.folds, self.parts, strict=True):
            total[test] += part[name]
            count[test] += 1
        return total / np.where(count, count, np.nan)

    @cached_property
    def _tested(self) -> np.ndarray:
        return np.array([k for _, test in self.folds for k in test], dtype=int)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self._tested, kind="stable")

    @property
    def bags(self) -> np.ndarray:
        """The position of each bag, in order, once for every fold that held it out."""
        return self._tested[self._order]

    @property
    def fold(self) -> np.ndarray:
        """For each of those `bags`, the position of that fold."""
        return np.repeat(range(len(self.folds)), [len(test) for _, test in self.folds])[self._order]

    def like(self, every: Predicted) -> Predicted:
        """The predictions for those `bags`, beside what is known of `every` bag."""
        return replace(every[self.bags], columns={k: self._stacked(k) for k in self.parts[0]})

    def _stacked(self, name: str) -> np.ndarray:
        shape, pairs = np.shape(self.parts[0][name])[1:], zip(self.folds, self.parts, strict=True)
        each = [np.broadcast_to(part[name], (len(test), *shape)) for (_, test), part in pairs]
        return np.concatenate(each, dtype=float)[self._order]


def cross_predict(
    fit: Any,
    ask: Ask,
    X: Any,
    y: Any,
    folds: Sequence[Fold],
    *,
    n_jobs: int | None = None,
    progress: bool = True,
) -> HeldOut:
    """`fit` is an estimator, of which each fold fits a clone; or a function of bags and labels.

    If the features depend on the fold, `X` is an iterator that gives all bags for each in turn.
    """
    y = pd.DataFrame(y) if isinstance(y, Mapping) else y
    fit = fit if callable(fit) else partial(_fitted_clone, fit)
    each = zip(folds, X if isinstance(X, Iterator) else repeat(X), strict=False)
    jobs, parts = (delayed(_one_fold)(fit, ask, own, y, *fold) for fold, own in each), []
    with progress_bar(progress, "Cross-validating", len(folds), "fold") as bar:
        for part in Parallel(n_jobs, return_as="generator")(jobs):
            parts.append(part)
            bar.update()
    return HeldOut(folds, parts, np.shape(y)[0])


def held_out_like(
    like: Predicted, fit: Any, X: Any, y: Any, folds: Sequence[Fold], **how: Any
) -> Predicted:
    """Another model's predictions for the bags whose labels are in `like`."""
    held = cross_predict(fit, partial(_predicted, like.outcome, like.y), X, y, folds, **how)
    return held.like(like)


def _predicted(outcome: Any, scored: np.ndarray, model: Any, X: Any, y: Any) -> Any:
    return outcome.predicted(model, X, scored)


def _fitted_clone(estimator: Any, X: Any, y: Any) -> Any:
    return clone(estimator).fit(X, y)


def _one_fold(fit: Any, ask: Ask, X: Any, y: Any, train: np.ndarray, test: np.ndarray) -> Any:
    model = fit(_safe_indexing(X, train), _safe_indexing(y, train))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _UNSEEN_LEVEL)
        return ask(model, _safe_indexing(X, test), _safe_indexing(y, test))


def held_out_proba(
    estimator: Any,
    bags: Bags,
    y: np.ndarray,
    folds: Sequence[Fold],
    progress: bool,
    client: Any = None,
) -> np.ndarray:
    """Of a 1, for labels of 0 and 1. The fit to all bags gives any warning."""
    with quietly():
        return cross_predict(
            lambda X, y: clone(estimator)._fit_to(X, y, None, client, as_given=True),
            lambda model, X, _: {"proba": model.predict_proba(X)[:, 1]},
            *(bags, y, folds),
            progress=progress,
        )["proba"]


def left_out_proba(member: Any, bags: Bags, y: np.ndarray, client: Any = None) -> np.ndarray:
    """What a fitted member would say of each bag had it seen none of that patient's, or NaN.

    Its fit knows that for a sample of the bags that are alone. If those are few, it is refitted.
    """
    proba = np.full(len(bags), np.nan)
    proba[kept_bags(len(bags))] = own = member.idata_["fit_stats"]["left_out_proba"].to_numpy()
    if is_mostly_known(own):
        return proba
    refitted = held_out_proba(member, bags, y, inner_folds(bags, y, _REFITS, 0), False, client)
    return np.where(np.isnan(refitted), proba, refitted)
