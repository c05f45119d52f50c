"""What a threshold achieves, and the threshold that achieves a sensitivity."""

import numpy as np
import pandas as pd
from scipy.stats import beta


def rates(
    y: np.ndarray, called: np.ndarray, groups: np.ndarray | None, prob: float
) -> pd.DataFrame:
    """Sensitivity, specificity and both predictive values: `value`, `lower` and `upper`.

    Intervals are Jeffreys's. With `groups`, the count is divided by the design effect.
    """
    units, right = np.arange(len(y)) if groups is None else groups, called == (y == 1)
    among = {"sensitivity": y == 1, "specificity": y == 0, "PPV": called, "NPV": ~called}
    rows = [_share(right[own], units[own], prob) for own in among.values()]
    return pd.DataFrame(rows, list(among), ["value", "lower", "upper"])


def _share(hits: np.ndarray, units: np.ndarray, prob: float) -> list[float]:
    if not len(hits):
        return [np.nan] * 3
    share = hits.mean()
    totals = np.bincount(pd.factorize(units)[0], hits - share)
    if share in (0, 1):
        count = float(len(totals))
    else:
        count = len(hits) / max(totals @ totals / (len(hits) * share * (1 - share)), 1)
    tails = [(1 - prob) / 2, (1 + prob) / 2]
    lower, upper = beta.ppf(tails, count * share + 0.5, count * (1 - share) + 0.5)
    return [share, min(lower, share), max(upper, share)]


def positives_needed(sensitivity: float) -> int:
    """With fewer, even the lowest of their probabilities is too high a threshold on average."""
    return int(np.ceil(sensitivity / (1 - sensitivity) - 1e-9))


def threshold_for(positives: np.ndarray, sensitivity: float) -> float:
    """The highest threshold that a new positive bag exceeds with probability `sensitivity`.

    `positives` are held-out probabilities. A new one is as likely to take any rank among them.
    """
    missed = int((len(positives) + 1) * (1 - sensitivity) + 1e-9) - 1
    return float(np.nextafter(np.sort(positives)[max(missed, 0)], -1))
