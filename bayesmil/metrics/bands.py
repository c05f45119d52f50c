"""Pointwise uncertainty bands for detection curves and calibration curves."""

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.sparse import csr_array

RESAMPLES = 1000
_MOST_LEVELS = 1000
"""Of each simulated curve, so many points are kept. The band is interpolated between them."""


def sensitivity_band(
    positive: np.ndarray,
    scores: list[np.ndarray],
    grid: np.ndarray,
    tails: tuple[float, float],
    rng: np.random.Generator,
    *,
    groups: np.ndarray | None = None,
    per_patient: bool = False,
) -> np.ndarray:
    """Bootstrap quantiles of the sensitivity at each point of `grid`, shape (2, len(grid)).

    Whole patients are resampled (bags, without `groups`), because their instances are not
    independent. A resample that lacks a class is drawn again. `grid` holds false positive rates,
    or false positives per patient.
    """
    patient = np.arange(len(scores)) if groups is None else pd.factorize(groups)[0]
    n_patients = patient.max() + 1
    tops = np.array([scores[i].max() for i in np.flatnonzero(positive)])
    negatives = [scores[i] for i in np.flatnonzero(~positive)]
    levels = np.unique(-tops)

    def tally(values: np.ndarray, owners: np.ndarray) -> csr_array:
        # The curve bends only at the scores of hits, so count what lies at and between those:
        # a resample then costs the same however many instances there are.
        bins = np.searchsorted(levels, -values, "left") + np.searchsorted(levels, -values, "right")
        shape = (2 * levels.size + 1, n_patients)
        return csr_array((np.ones(values.size), (bins, owners)), shape=shape)

    hits = tally(tops, patient[positive])
    owners = np.repeat(patient[~positive], [bag.size for bag in negatives])
    alarms = tally(np.concatenate(negatives), owners)
    curves: list[np.ndarray] = []
    while len(curves) < RESAMPLES:
        counts = np.bincount(rng.integers(n_patients, size=n_patients), minlength=n_patients)
        found, false = np.cumsum(hits @ counts), np.cumsum(alarms @ counts)
        if found[-1] and false[-1]:
            rate = false / (n_patients if per_patient else false[-1])
            curves.append(np.interp(grid, np.r_[0, rate], np.r_[0, found / found[-1]]))
    return np.quantile(curves, tails, axis=0)


def calibration_band(
    positive: np.ndarray, proba: np.ndarray, tails: tuple[float, float], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct probabilities, the isotonic fit of the labels at them, and a (2, n) band.

    The band holds quantiles of the same fit to labels simulated from `proba`: where the curve
    would lie if the probabilities were right.
    """
    levels, level, counts = np.unique(proba, return_inverse=True, return_counts=True)

    def fit(successes: np.ndarray) -> np.ndarray:
        return isotonic_regression(successes / counts, weights=counts).x

    kept = np.unique(np.linspace(0, len(levels) - 1, _MOST_LEVELS).round().astype(int))
    simulated = [fit(rng.binomial(counts, levels))[kept] for _ in range(RESAMPLES)]
    band = [np.interp(levels, levels[kept], end) for end in np.quantile(simulated, tails, axis=0)]
    return levels, fit(np.bincount(level, positive)), np.array(band)
