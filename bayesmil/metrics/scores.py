"""The bag-level scores that the commands and the report show, with intervals."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmil.metrics import checks
from bayesmil.metrics.annotators import agreement
from bayesmil.metrics.weighted import weighted_auc, weighted_log_loss

_BATCHES, _BATCH = 40, 50  # 2,000 resamples, few of which are in memory at once


def bag_scores(
    y: ArrayLike,
    proba: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    prob: float = 0.9,
    random_state: int = 0,
) -> pd.DataFrame:
    """AUC, log loss, and the accuracy and Cohen's kappa of ``proba > 0.5``.

    Intervals come from a Bayesian bootstrap of the bags, or of whole `groups`; those of accuracy
    and kappa are `agreement`'s. They leave out the variation from training.

    Parameters
    ----------
    y : array-like of shape (n_bags,)
        1 for positive bags and 0 for the others.
    proba : array-like of shape (n_bags,)
        The probability of being positive.

    Returns
    -------
    DataFrame
        The rows "AUC", "log loss", "accuracy" and "kappa"; the columns `value`, `lower` and
        `upper`. With one class, AUC and kappa are NaN.
    """
    labels = np.asarray(y)
    if labels.ndim != 1 or not labels.size or not np.isin(labels, (0, 1)).all():
        raise ValueError("y must hold a 0 or a 1 for each bag.")
    labels = labels.astype(int)
    p = checks.bag_scores(proba, len(labels), "proba")
    agreed = agreement(
        (p > 0.5).astype(int), labels, groups=groups, prob=prob, random_state=random_state
    ).iloc[0]
    unit = np.arange(len(p)) if groups is None else pd.factorize(np.asarray(groups))[0]

    def bootstrap(score: Any) -> list[float]:
        rng = np.random.default_rng(random_state)
        weights = (rng.exponential(size=(_BATCH, unit.max() + 1))[:, unit] for _ in range(_BATCHES))
        draws = [score(labels, p, batch) for batch in weights]
        value = score(labels, p, np.ones((1, len(p))))[0]
        lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2])
        return [value, min(lower, value), max(upper, value)]

    def from_agreement(name: str) -> list[float]:
        return [agreed[name + end] for end in ("", "_lower", "_upper")]

    both, undefined = labels.min() < labels.max(), [np.nan] * 3
    rows = {
        "AUC": bootstrap(weighted_auc) if both else undefined,
        "log loss": bootstrap(weighted_log_loss),
        "accuracy": from_agreement("accuracy"),
        "kappa": from_agreement("kappa") if both else undefined,
    }
    return pd.DataFrame(list(rows.values()), list(rows), ["value", "lower", "upper"])
