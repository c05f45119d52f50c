"""The bag-level scores that the commands and the report show, with intervals."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from bayesmil.metrics import checks
from bayesmil.metrics.annotators import agreement
from bayesmil.metrics.weighted import resampled, weighted_auc, weighted_log_loss


def bag_scores(
    y: ArrayLike,
    proba: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    prob: float = 0.9,
    random_state: int = 0,
    threshold: Any = 0.5,
) -> pd.DataFrame:
    """AUC, log loss, and the accuracy and Cohen's kappa of ``proba > threshold``.

    Intervals come from a Bayesian bootstrap of the bags, or of whole `groups`; those of accuracy
    and kappa are `agreement`'s. They leave out the variation from training. An AUC of 1 or 0 is the
    same in every resample, and gets a score interval instead.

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
        (p > threshold).astype(int), labels, groups=groups, prob=prob, random_state=random_state
    ).iloc[0]
    unit = np.arange(len(p)) if groups is None else pd.factorize(np.asarray(groups))[0]

    def bootstrap(score: Any) -> list[float]:
        draws = [score(labels, p, batch) for batch in resampled(unit, random_state)]
        value = score(labels, p, np.ones((1, len(p))))[0].round(14)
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
    if rows["AUC"][0] in (0, 1):
        least = least_auc(*(len(set(unit[labels == k])) for k in (0, 1)), prob=prob)
        rows["AUC"] = [1.0, least, 1.0] if rows["AUC"][0] else [0.0, 0.0, 1 - least]
    return pd.DataFrame(list(rows.values()), list(rows), ["value", "lower", "upper"])


def least_auc(m: int, n: int, *, prob: float) -> float:
    """The lowest AUC that could give 1 on m and n bags, by Newcombe's (2006) variance."""

    def excess(auc: float) -> float:
        shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
        return (
            1 - auc - ndtri((1 + prob) / 2) ** 2 * auc * (1 + ((m + n) / 2 - 1) * shape) / (m * n)
        )

    return float(brentq(excess, 0, 1))
