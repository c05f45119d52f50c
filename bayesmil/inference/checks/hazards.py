"""Are the hazards proportional? Grambsch and Therneau's (1994) score test, for one term at a time.

A term ``z`` is the risk or a covariate. Each bag's risk is reweighted as if it were left out, since
its own time would otherwise show in it. In Cox's partial likelihood around that risk, this
tests ``c = 0`` in ``z (b + c g(t))``, where ``g`` is the rank of an event's time, from 0 to 1. So
``c`` is how far the term's log hazard ratio moves, per sd, from the first event to the last.
"""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtrc
from scipy.stats import rankdata

from bayesmil.bags.matrices import listing
from bayesmil.data.coding import CONTRAST, LEVEL, NUMBER, Coding
from bayesmil.data.training import Training
from bayesmil.inference.checks.calibration import SIGNIFICANCE
from bayesmil.inference.checks.verdict import Check

HAZARDS = "proportional hazards"
_LEAST_EVENTS, _NEGLIGIBLE = 20, 0.2
"""Fewer events show no trend. A smaller one changes no conclusion, however sure it is."""


def hazard_trends(
    data: Training, values: np.ndarray, weights: np.ndarray, coding: Coding | None, baseline: Any
) -> dict[str, Any]:
    """For `fit_stats`, from draws of the kept bags' `values`, and `weights` that leave each out.

    The `baseline`'s strata are not tested, and their levels are no part of a risk.
    """
    stratum, risk = baseline.known(data.bags)[data.kept], np.empty(len(data.kept))
    for own in (stratum == name for name in np.unique(stratum)):
        apart = values[..., own] - values[..., own].mean(axis=-1, keepdims=True)
        risk[own] = np.average(apart, (0, 1), weights[..., own])
    terms = {"the risk": risk}
    if coding is not None:
        tested = np.isin(coding.kind, [NUMBER, CONTRAST, LEVEL]) & (
            coding.covariate != baseline.covariate
        )
        design = coding.design(data.bags[data.kept])
        terms |= {coding.labels[k]: design[:, k] for k in np.flatnonzero(tested)}
    z = np.column_stack([*terms.values()])
    trend, p = score_test(data.y[data.kept], risk, z, data.weights[data.kept])
    return {
        "hazard_trend": ("hazard_term", trend),
        "hazard_p": ("hazard_term", p),
        "hazard_term": list(terms),
    }


@np.errstate(all="ignore")
def score_test(
    y: np.ndarray, risk: np.ndarray, z: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``c`` and its p-value, for each column of `z`. `y` has time, event and any stratum."""
    time, event, stratum = y[:, 0], y[:, 1] > 0, y[:, 2:].sum(axis=1)
    z, hazard = (z - z.mean(axis=0)) / z.std(axis=0), weights * np.exp(risk - risk.max())
    moments = np.empty((3, *z.shape))
    for own in (np.flatnonzero(stratum == name) for name in np.unique(stratum)):
        order = own[np.argsort(-time[own], kind="stable")]
        at_risk = np.searchsorted(-time[order], -time[order], "right") - 1
        sums = [(hazard[order, None] * z[order] ** power).cumsum(axis=0) for power in range(3)]
        moments[:, order] = np.array(sums)[:, at_risk]
    mean, square = moments[1:, event] / moments[0, event]
    g, w = rankdata(time[event])[:, None] / event.sum(), weights[event, None]
    variance = w * (square - mean**2)
    g = g - (g * variance).sum(axis=0) / variance.sum(axis=0)
    score, information = (w * g * (z[event] - mean)).sum(axis=0), (g**2 * variance).sum(axis=0)
    return score / information, chdtrc(1, score**2 / information)


def check_hazards(idata: xr.DataTree) -> Check | None:
    """The p-values are corrected for the number of terms."""
    if "hazard_p" not in (stats := idata.children.get("fit_stats", xr.DataTree())):
        return None
    if (events := int(stats["n_informative"].sum())) < _LEAST_EVENTS:
        return Check(HAZARDS, "note", f"They cannot be judged from {events} events.")
    p, trend = stats["hazard_p"].to_series().dropna(), stats["hazard_trend"].to_series()
    p = (p * len(p)).clip(upper=1).sort_values()
    if not len(failed := p[(p < SIGNIFICANCE) & (trend[p.index].abs() > _NEGLIGIBLE)]):
        return Check(HAZARDS, "ok", "No hazard ratio clearly changes over time.")
    worst = failed.index[0]
    return Check(
        HAZARDS,
        "warning",
        f"The hazard ratio of {listing(failed.index)} changes over time. From the first event to "
        f"the last, the log ratio of {worst!r} moves by about {trend[worst]:+.2f} per sd "
        f"(p = {failed.iloc[0]:.1g}). Read it as an average, or give the levels of a covariate "
        "their own baselines with strata=.",
    )
