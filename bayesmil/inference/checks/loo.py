"""Can leave-one-out predictions be had by Pareto-smoothed importance sampling?"""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayesmil.inference.checks.draws import is_point, pointwise
from bayesmil.inference.checks.verdict import Check

_LEAST_DRAWS = 100
_NEGLIGIBLE_RANGE = 1e-3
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

    rows = log_likelihood.reshape(n_bags, -1)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        elpd, k = np.array(
            list(map(_leave_out, rows, relative_efficiency(idata, log_likelihood)))
        ).T
    good_k = min(1 - 1 / np.log10(n_draws), 0.7)
    total = idata.attrs.get("n_bags", n_bags)
    bags = f"{n_bags} bags" + (f" (a sample of the {total})" if total > n_bags else "")
    if bad := (~(k <= good_k)).sum():
        return unusable(
            f"PSIS-LOO is unreliable: Pareto k is above {good_k:.2f} for {bad} of {bags}."
        )
    if idata.attrs.get("linearised_log_likelihood"):
        bags += ", whose logits are linearised for it, since the data are large"
    message = f"PSIS-LOO is reliable: Pareto k is at most {good_k:.2f} for all {bags}."
    return Check("leave-one-out", "ok", message), elpd


def relative_efficiency(idata: xr.DataTree, log_likelihood: np.ndarray) -> np.ndarray:
    """The effective share of the draws for each bag's likelihood, which sets the tail's length."""
    from arviz_stats.base import array_stats

    if "sample_stats" not in idata.children and log_likelihood.shape[1] == 1:
        return np.ones(len(log_likelihood))
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=(1, 2), keepdims=True))
    return np.nan_to_num(array_stats.ess(likelihood, method="mean", relative=True), nan=1)


def _leave_out(log_likelihood: np.ndarray, r_eff: float) -> tuple[float, float]:
    """One bag's elpd and Pareto k. Nearly equal weights need no smoothing, and have no tail."""
    from arviz_stats.base import array_stats

    if not np.isfinite(log_likelihood).all():
        return np.nan, np.inf
    if np.ptp(log_likelihood) < _NEGLIGIBLE_RANGE:
        return log_likelihood.mean(), 0.0
    try:
        log_weights, k = array_stats.psislw(log_likelihood, r_eff=r_eff)
    except ValueError:  # ArviZ refuses a tail whose values are all the same.
        return np.nan, np.inf
    return logsumexp(log_weights + log_likelihood), float(k)
