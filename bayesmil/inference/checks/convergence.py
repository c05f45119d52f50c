"""Did the optimiser, or the sampler, finish its work?"""

from typing import Any

import numpy as np
import xarray as xr

from bayesmil.inference.checks.draws import judged_draws, task_prefix
from bayesmil.inference.checks.verdict import Check, worst

MOST_RHAT = 1.01
LEAST_ESS = 400
MOST_DIVERGENT = 0.001
MOST_SATURATED = 0.01
RUN_LONGER = 'Use draws=4000, which runs longer, or inference="nuts".'
_SHORT_RUN_ESS = (64, 25)
"""With these, the end of a 90% interval has an error of about 0.25 and 0.4 posterior sds."""
_NETWORK_ESS = (50, 10)
"""A network's chains mix slowly, but start apart. Under the second, they have not met at all."""
_FEW_DRAWS = 25
_SHORT_RUN: list[tuple[Any, str]] = [
    ("ok", ""),
    ("note", ", so the ends of its interval move a little with the seed"),
    ("warning", ", too few for its interval"),
]
_LEAST_DRAWS = 4


def check_optimiser(idata: xr.DataTree) -> Check:
    """Whether it met its tolerance."""
    if idata.attrs["converged"]:
        return Check("convergence", "ok", "The optimiser reached a mode.")
    return Check("convergence", "warning", "The optimiser stopped early. Raise max_iter.")


def check_draws(idata: xr.DataTree) -> Check | None:
    """Every probability is a mean over the draws, so a handful of them make it noise."""
    if (count := idata["posterior"].sizes["draw"]) >= _FEW_DRAWS:
        return None
    message = f"With {count} draws, probabilities and intervals are mostly chance. Raise draws."
    return Check("convergence", "warning", message)


def check_chains(idata: xr.DataTree) -> Check:
    """The sampler's health."""
    rhat, ess = _mixing(idata)
    if problems := _problems(idata, rhat, ess):
        return Check("convergence", "warning", " ".join(problems))
    if np.isnan(rhat).all():
        message = f"Bulk ESS is at least {ess.min():.0f}, but one chain cannot be compared with "
        return Check("convergence", "note", message + "another. Use chains=4.")
    message = (
        f"R-hat is at most {np.nanmax(rhat):.3f} and bulk ESS at least {ess.min():.0f}; "
        f"{_flags(idata, 'diverging').sum()} draws diverged."
    )
    return Check("convergence", "ok", message)


def check_short_run(idata: xr.DataTree) -> Check:
    """Judge each task by a typical bag's effective draws, which fall if the chains disagree."""
    limits = _NETWORK_ESS if "judge_on" in idata.attrs else _SHORT_RUN_ESS
    stats, checks = idata["fit_stats"]["effective_draws"].to_series(), []
    for name, ess in stats.items():
        status, verdict = _SHORT_RUN[sum(ess < least for least in limits)]
        found = f"The run gave a typical bag {ess:.0f} effective draws{verdict}."
        checks.append(Check("convergence", status, task_prefix(name) + found))
    check = worst(checks)
    return check._replace(message=check.message + f" {RUN_LONGER}" * (check.status != "ok"))


def sampling_problems(idata: xr.DataTree) -> list[str]:
    """What went wrong in a NUTS run, and what to do about it. Empty for a healthy run."""
    return _problems(idata, *_mixing(idata))


def _mixing(idata: xr.DataTree) -> tuple[np.ndarray, np.ndarray]:
    """Each parameter's R-hat (NaN with one chain) and bulk ESS; empty if they are undefined."""
    from arviz_stats.base import array_stats

    draws = judged_draws(idata)
    if not draws.size or draws.shape[2] < _LEAST_DRAWS:
        return np.empty(0), np.empty(0)
    with np.errstate(all="ignore"):
        rhat = array_stats.rhat(draws) if draws.shape[1] > 1 else np.full(len(draws), np.nan)
        return rhat, np.nan_to_num(array_stats.ess(draws, method="bulk"))


def _flags(idata: xr.DataTree, name: str) -> np.ndarray:
    if "sample_stats" not in idata.children or name not in idata["sample_stats"]:
        return np.zeros(1, dtype=bool)
    return idata["sample_stats"].dataset[name].to_numpy().astype(bool)


def _problems(idata: xr.DataTree, rhat: np.ndarray, ess: np.ndarray) -> list[str]:
    problems = []
    if not ess.size:
        problems.append(
            "The chains are too short, or never moved, so convergence cannot be judged. "
            "Raise tune and draws."
        )
    if count := (rhat > MOST_RHAT).sum():
        problems.append(
            f"The chains disagree: R-hat is above {MOST_RHAT} for {count} of {rhat.size} "
            f"parameters (at worst {np.nanmax(rhat):.3f}). Raise tune and draws."
        )
    if count := (ess < LEAST_ESS).sum():
        problems.append(
            f"Bulk ESS is below {LEAST_ESS} for {count} of {ess.size} parameters (at worst "
            f"{ess.min():.0f}), so their intervals are imprecise. Raise draws."
        )
    if (diverging := _flags(idata, "diverging")).mean() > MOST_DIVERGENT:
        problems.append(
            f"{diverging.sum()} of {diverging.size} draws diverged, so part of the posterior may "
            'be missing. Raise target_accept, as in sample_kwargs={"target_accept": 0.99}.'
        )
    if (saturated := _flags(idata, "maxdepth_reached")).mean() > MOST_SATURATED:
        problems.append(
            f"{saturated.sum()} of {saturated.size} draws reached the greatest tree depth, so the "
            'chains explore slowly. Raise tune, or maxdepth, as in sample_kwargs={"maxdepth": 12}.'
        )
    return problems


def effective_draws(draws: np.ndarray) -> np.ndarray:
    """Each quantity's bulk ESS, from draws of shape (..., chain, draw)."""
    from arviz_stats.base import array_stats

    with np.errstate(all="ignore"):
        return np.nan_to_num(array_stats.ess(draws, method="bulk"))
