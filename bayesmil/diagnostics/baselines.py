"""The simple models that any other should beat. Each is a Laplace fit to bags with less in them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

import bayesmil
from bayesmil.bags import Bags
from bayesmil.data.access import is_sparse
from bayesmil.estimators.folds import Fold
from bayesmil.estimators.held_out import held_out_like
from bayesmil.outcomes.scores import Predicted
from bayesmil.runtime import progress_bar, quietly

NAMES = BASE_RATE, BAG_MEANS, COVARIATES = "base rate", "bag means", "covariates alone"


def baselines(
    like: Predicted, means: Sequence[Bags], y: Any, folds: Sequence[Fold], **how: Any
) -> dict[str, Predicted]:
    """Their held-out predictions. `means` has the `bag_means` for each fold."""
    bags, found = means[0], {}
    blank = [np.zeros((size, 1)) for size in bags.sizes]
    for name in NAMES[: 2 + (bags.covariates is not None)]:
        X = iter(means) if name == BAG_MEANS else _with(bags, blank, name == COVARIATES)
        prior: dict[str, Any] = {"prior": "ridge"} if name == BAG_MEANS else {"precision": 1.0}
        if name != BASE_RATE and (strata := getattr(like.outcome, "stratified_by", None)):
            prior["strata"] = strata
        estimator = _estimator(like.outcome, bags, prior | {"random_state": like.seed})
        with quietly():  # Their intervals are not shown.
            found[name] = held_out_like(like, estimator, X, y, folds, **how)
    if bags.tasks is None and np.ptp(bags.sizes) == 0:
        found[BASE_RATE] = replace(found[BASE_RATE], ranks=False)
    return found


def bag_means(outcome: Any, bags: Bags, progress: bool = True) -> Bags:
    """Each bag's instances replaced by their mean. The bags keep their covariates."""
    arrays = []
    with progress_bar(progress, "Averaging the bags", len(bags), "bag") as bar:
        for bag, size in zip(bags, outcome.baseline_sizes(bags), strict=True):
            rows = np.broadcast_to(bag.mean(axis=0, dtype=float), (size, bags.n_features))
            arrays.append(sparse.csr_array(rows) if is_sparse(bags) else rows)
            bar.update()
    return _with(bags, arrays, True)


def _with(bags: Bags, arrays: list[Any], has_covariates: bool) -> Bags:
    known = bags.covariates if has_covariates else None
    simple = Bags(arrays, tasks=bags.tasks, groups=bags.groups, covariates=known, padded=False)
    simple._units = bags._units
    return simple


def _estimator(outcome: Any, bags: Bags, settings: dict[str, Any]) -> Any:
    settings |= {"inference": "laplace", "bag_size": "ignore", "progress": False}
    if outcome.has_positive and bags.tasks is not None:
        return bayesmil.MultiTaskMIRVM(share_mean=False, borrow="all", **settings)
    if outcome.has_positive:
        return bayesmil.MIRVM(**settings)
    if "model" in outcome.flags:
        return bayesmil.MultiClassMIL(bayesmil.MIRVM(**settings), progress=False)
    model = getattr(bayesmil, outcome.estimator)(**settings)
    return model.set_params(outcome=outcome.name) if hasattr(model, "outcome") else model
