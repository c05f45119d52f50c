"""Predict a few bags at a time, so that memory does not grow with the data."""

from collections.abc import Callable

import numpy as np

from bayesmil.bags import Bags
from bayesmil.bags.coerce import check_finite
from bayesmil.bags.segments import batches, is_sparse, loaded, runs
from bayesmil.estimators.runtime import progress_bar, suitable_threads
from bayesmil.inference.idata import kept_bags
from bayesmil.inference.predictive import Level, Predictive

_BATCH_VALUES = 4_000_000


def in_batches(
    bags: Bags,
    predictive: Predictive,
    predict: Callable[[Bags], np.ndarray],
    level: Level,
    *,
    progress: bool = False,
) -> np.ndarray:
    """Apply `predict` to batches, and join its results along their last axis.

    At the level of instances, a bag larger than a batch is cut into runs.
    """
    n_draws = predictive.shape[0] * predictive.shape[1]
    most = max(_BATCH_VALUES // max(n_draws, 1_000 if is_sparse(bags) else bags.n_features), 1)
    results: list[np.ndarray] = []
    with progress_bar(progress, "Predicting", len(bags), "bag") as bar, suitable_threads(bags):
        for batch in batches(bags.sizes, most):
            part = loaded(bags[batch])
            check_finite(part)
            whole = level == "bag" or part.sizes[0] <= most
            results.extend(map(predict, [part] if whole else runs(part, most)))
            bar.update(len(part))
    return np.concatenate(results, axis=-1)


def training_logits(predictive: Predictive, bags: Bags) -> np.ndarray:
    """Draws of shape (chain, draw, bag), for the training bags that `idata_` keeps."""
    kept = bags[kept_bags(len(bags))]
    logits = in_batches(kept, predictive, lambda part: predictive.logits(part, "bag"), "bag")
    return logits.reshape(*predictive.shape, -1)
