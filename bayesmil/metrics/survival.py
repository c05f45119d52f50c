"""Measures for times and events."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import stats

from bayesmil.metrics.weighted import weighted_auc

_RISK_GROUPS = ("low risk", "middle risk", "high risk")


def concordance(y: np.ndarray, risk: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Harrell's C-index: the share of pairs in which the earlier event has the higher risk.

    `y` has the columns time and event. A pair counts if one bag is known to outlast the other's
    event, and equal risks count half. There is a result for each row of `weights` (rows, bags),
    which is NaN if no pair counts.

    Of two ranks of risk, the higher has a 1 in the first bit that differs. So the pairs are summed
    a bit at a time, in ``n log n`` steps for each row.
    """
    event, by_bag = y[:, 1] > 0, np.ascontiguousarray(weights.T, dtype=float)
    end = 2 * np.unique(y[:, 0], return_inverse=True)[1] + ~event  # The censored outlast a tie.
    order, span = np.argsort(end, kind="stable"), 2 * len(y)
    rank = np.unique(risk, return_inverse=True)[1]

    def paired(group: np.ndarray, early: np.ndarray, late: np.ndarray) -> np.ndarray:
        """The weight of pairs in one `group`: an `early` bag, and a `late` one that outlasts it."""
        keys, others = group * span + end, order[late[order]]
        others = others[np.argsort(group[others], kind="stable")]
        sums = np.zeros((len(others) + 1, len(weights)))
        np.cumsum(by_bag[others], axis=0, out=sums[1:])
        first, last = keys[others].searchsorted([keys[early] + 1, (group[early] + 1) * span])
        return np.einsum("ij,ij->j", by_bag[early], sums[last] - sums[first])

    every = np.ones_like(event)
    right, pairs = paired(rank, event, every) / 2, paired(0 * rank, event, every)
    for bit in range(int(rank.max(initial=0)).bit_length()):
        higher = (rank >> bit) % 2 == 1
        right += paired(rank >> (bit + 1), event & higher, ~higher)
    known = (pairs > 0) & ~np.isnan(risk).any()
    return np.divide(right, pairs, out=np.full_like(right, np.nan), where=known).clip(max=1)


@dataclass(frozen=True)
class OverTime:
    """Scores of predicted `survival` (bags, times), under each row of weights (rows, bags).

    By a time, a bag has had its event, or is still `well`, or was censored. The first two kinds
    stand for the third by their `inverse` probability of being followed so long, which is the
    Kaplan-Meier estimate on these bags. That holds if censoring is unrelated to the risk.
    """

    times: np.ndarray
    survival: np.ndarray
    well: np.ndarray
    inverse: np.ndarray
    falls: np.ndarray
    """Of the Kaplan-Meier curve, since the time before."""

    @classmethod
    def of(cls, y: np.ndarray, times: np.ndarray, survival: np.ndarray) -> Self | None:
        """At those `times` that have bags of both kinds. None if they are fewer than two."""
        time, event = y[:, :1], y[:, 1:] > 0
        kept = ((time <= times) & event).any(axis=0) & (times < time.max())
        if len(times := times[kept]) < 2:
            return None
        left = np.where(event, np.nextafter(time, -1), time)  # The censored outlast a tie.
        followed = survival_curve(np.c_[left, ~event]).evaluate(np.minimum(left, times))
        inverse = np.divide(1, followed, np.zeros_like(followed), where=event | (time > times))
        falls = -np.diff(survival_curve(y).evaluate(times), prepend=1)
        return cls(times, survival[:, kept], time > times, inverse, falls)

    def auc(self, k: int, weights: np.ndarray) -> np.ndarray:
        """The cumulative/dynamic AUC at time `k` (Uno et al. 2007)."""
        return weighted_auc(~self.well[:, k], -self.survival[:, k], weights * self.inverse[:, k])

    def brier(self, k: int, weights: np.ndarray) -> np.ndarray:
        """The Brier score at time `k` (Graf et al. 1999)."""
        squares = (self.well[:, k] - self.survival[:, k]) ** 2 * self.inverse[:, k]
        return weights @ squares / weights.sum(axis=1)

    def mean_auc(self, weights: np.ndarray) -> np.ndarray:
        """Each time counts by its share of the events (Lambert and Chevret 2016)."""
        return np.average([self.auc(k, weights) for k in range(len(self.times))], 0, self.falls)

    def integrated_brier(self, weights: np.ndarray) -> np.ndarray:
        each = [self.brier(k, weights) for k in range(len(self.times))]
        return np.trapezoid(each, self.times, axis=0) / np.ptp(self.times)


def risk_groups(y: np.ndarray, risk: np.ndarray) -> dict[str, np.ndarray]:
    """The times and events of each third of the bags, by their risk. Equal risks stay together."""
    third = np.searchsorted(np.quantile(risk, [1 / 3, 2 / 3]), risk)
    return {name: y[third == k] for k, name in enumerate(_RISK_GROUPS) if (third == k).any()}


def survival_curve(y: np.ndarray) -> Any:
    """The Kaplan-Meier estimate, as SciPy's empirical distribution function."""
    return stats.ecdf(stats.CensoredData.right_censored(y[:, 0], y[:, 1] == 0)).sf
