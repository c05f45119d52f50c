"""Can leave-one-out predictions be had by Pareto-smoothed importance sampling?"""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayesmil.inference.checks.draws import bag_weights, is_point, pointwise
from bayesmil.inference.checks.verdict import Check

_LEAST_DRAWS, _MOST_QUANTITIES = 100, 1000
"""With fewer draws there is no tail to fit. More quantities would not move their mean ESS."""
_NEGLIGIBLE_RANGE = 1e-3
"""In log density. A bag whose draws agree so well needs no reweighting."""
_INSTEAD = "Compare models with bayesmil.diagnostics.kfold_elpd."


def check_loo(idata: xr.DataTree) -> tuple[Check, np.ndarray | None]:
    """The check and, if PSIS-LOO is reliable, each bag's ``log p(y_i | the other bags)``."""

    def unusable(why: str) -> tuple[Check, None]:
        return Check("leave-one-out", "note", f"{why} {_INSTEAD}"), None

    if idata.attrs.get("generalised"):
        return unusable("PSIS-LOO does not apply, as a margin loss is not a likelihood.")
    if idata.attrs["inference"] == "projection":
        return unusable("PSIS-LOO would ignore the search for features; path_ does not.")
    stats: Any = idata.children.get("fit_stats", {})
    if count := int(stats.get("n_dependent", 0)):
        return unusable(f"PSIS-LOO would leak, as {count} bags share a patient or their content.")
    if is_point(idata):
        return unusable("PSIS-LOO does not apply to a point estimate.")
    if (data := pointwise(idata)) is None:
        return unusable("PSIS-LOO needs the bags' log-likelihood, which this fit does not hold.")
    log_likelihood = data[0]
    n_bags, n_draws = len(log_likelihood), log_likelihood[0].size
    if n_draws < _LEAST_DRAWS:
        return unusable(f"PSIS-LOO needs at least {_LEAST_DRAWS} draws; there are {n_draws}.")

    rows, weights = log_likelihood.reshape(n_bags, -1), bag_weights(idata)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        r_eff = relative_efficiency(idata)
        elpd, k = np.transpose([_leave_out(*bag, r_eff) for bag in zip(rows, weights, strict=True)])
    good_k = min(1 - 1 / np.log10(n_draws), 0.7)
    total = idata.attrs.get("n_bags", n_bags)
    bags = f"{n_bags} bags" + (f" (a sample of the {total})" if total > n_bags else "")
    if (bad := ~(k <= good_k)).any():
        found = f"Pareto k is above {good_k:.2f} for {bad.sum()} of {bags}"
        if (rows[bad].max(axis=1) < rows[bad].min(axis=1) + _NEGLIGIBLE_RANGE).all():
            message = f"{found}, but these are predicted so surely that PSIS-LOO still holds."
            return Check("leave-one-out", "note", message), np.where(bad, rows.mean(axis=1), elpd)
        return unusable(f"PSIS-LOO is unreliable: {found}.")
    if idata.attrs.get("linearised_log_likelihood"):
        bags += ", whose logits are linearised for it, since the data are large"
    message = f"PSIS-LOO is reliable: Pareto k is at most {good_k:.2f} for all {bags}."
    return Check("leave-one-out", "ok", message), elpd


def relative_efficiency(idata: xr.DataTree) -> float:
    """The effective share of the draws, which sets the tail's length, as ``az.loo`` takes it."""
    from arviz_stats.base import array_stats

    posterior = idata["posterior"].dataset
    if (chains := posterior.sizes["chain"]) == 1:
        return 1.0
    each = [v.to_numpy().reshape(chains, posterior.sizes["draw"], -1) for v in posterior.values()]
    step = 1 + sum(values.shape[2] for values in each) // _MOST_QUANTITIES
    draws = np.moveaxis(np.dstack([values[..., ::step] for values in each]), 2, 0)
    return float(np.mean(array_stats.ess(draws, method="mean")) / draws[0].size)


def _leave_out(density: np.ndarray, weight: float, r_eff: float) -> tuple[float, float]:
    """One bag's elpd and Pareto k, without all the bags that it stands for."""
    from arviz_stats.base import array_stats

    if not np.isfinite(density).all():
        return np.nan, np.inf
    try:
        log_weights, k = array_stats.psislw(weight * density, r_eff=r_eff)
    except ValueError:  # ArviZ refuses a tail whose values are all the same.
        return np.nan, np.inf
    return logsumexp(log_weights + density), float(k)
