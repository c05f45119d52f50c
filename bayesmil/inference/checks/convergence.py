"""Did the optimiser, or the sampler, finish its work?"""

import numpy as np
import xarray as xr

from bayesmil.inference.checks.draws import judged_draws, pointwise
from bayesmil.inference.checks.mixing import (
    LEAST_ESS,
    MOST_DIVERGENT,
    MOST_RHAT,
    SCREENED,
    Mixing,
    mixing,
)
from bayesmil.inference.checks.verdict import Check

RUN_LONGER = 'Use draws=4000, which runs longer, or inference="nuts".'
_ARVIZ_RHAT = 1.01
"""``az.diagnose`` remarks on a larger one, and on any divergence."""
_MOST_SATURATED = 0.01
"""A few deep trees cost time alone. More mean that trajectories are cut short."""
_NETWORK_ESS, _NETWORK_RHAT = 100, 1.05
"""At these, the worst probability's mean is off by a tenth of its posterior sd."""
_FEW_DRAWS, _TYPICAL_BAGS = 25, 25
"""With fewer draws a mean is off by over a fifth of an sd. So many bags give a typical one."""


def check_optimiser(idata: xr.DataTree) -> Check:
    """Whether it met its tolerance."""
    if idata.attrs["converged"]:
        return Check("convergence", "ok", "The optimiser reached a mode.")
    return Check("convergence", "warning", "The optimiser stopped early. Raise max_iter.")


def check_draws(idata: xr.DataTree) -> Check | None:
    """Every probability is a mean over the draws, so a handful of them make it noise."""
    if (
        count := idata["posterior"].sizes["chain"] * idata["posterior"].sizes["draw"]
    ) >= _FEW_DRAWS:
        return None
    message = f"With {count} draws, probabilities and intervals are mostly chance. Raise draws."
    return Check("convergence", "warning", message)


def check_enough(idata: xr.DataTree, most: int) -> Check | None:
    """Draws that need not mix can still be too few."""
    if (ess := mixing(judged_draws(idata), most).ess) >= LEAST_ESS:
        return None
    message = f"The least ESS is {ess:.0f}, so intervals move a little with the seed. Raise draws."
    return Check("convergence", "note", message)


def check_chains(idata: xr.DataTree, most: int) -> Check:
    """The sampler's health, by the `most` quantities that mix worst."""
    found = mixing(judged_draws(idata), most)
    if problems := _problems(idata, found):
        return Check("convergence", "warning", " ".join(problems))
    ess = f"bulk ESS at least {found.bulk:.0f}, and tail ESS at least {found.tail:.0f}"
    if np.isnan(found.rhat):
        message = f"One chain has {ess}, but cannot be compared with another. Use chains=4."
        return Check("convergence", "note", message)
    diverging = _flags(idata, "diverging")
    message = f"R-hat is at most {found.rhat:.3f}, {ess}; {diverging.sum()} draws diverged."
    if found.rhat > _ARVIZ_RHAT or diverging.any():
        remark = f" That is usable, but short of ArviZ's ideal: {_ARVIZ_RHAT}, and no divergence."
        return Check("convergence", "note", message + remark)
    return Check("convergence", "ok", message)


def check_member(idata: xr.DataTree, most: int) -> Check | None:
    """A member of an average has a short run, which need only settle its predictions."""
    if (data := pointwise(idata)) is None:
        return None
    typical = np.median(effective_draws(data[0][:: 1 + len(data[0]) // _TYPICAL_BAGS]))
    if typical < _FEW_DRAWS:
        message = f"The run gave a typical bag {typical:.0f} effective draws. Raise draws."
        return Check("convergence", "warning", message)
    if most == SCREENED or not _problems(idata, found := mixing(judged_draws(idata), most)):
        return None
    message = (
        f"Its short run settles the predictions, but the least ESS is {found.ess:.0f}, so "
        "intervals on its weights move with the seed. For those, fit MIRVM."
    )
    return Check("convergence", "note", message)


def check_network(idata: xr.DataTree, most: int) -> Check:
    """SCC-MIL's run, by its bags' and regions' probabilities. It aims lower than ArviZ's ideal."""
    found, diverging = mixing(judged_draws(idata), most), _flags(idata, "diverging").mean()
    if not _problems(idata, found):
        return check_chains(idata, most)
    rhat = f", and R-hat reaches {found.rhat:.3f}" * (not np.isnan(found.rhat))
    message = f"Among the bags' and regions' probabilities the least ESS is {found.ess:.0f}{rhat}"
    message += f"; {diverging:.1%} of the draws diverged" * bool(diverging)
    if found.ess < _NETWORK_ESS or found.rhat > _NETWORK_RHAT or diverging > MOST_DIVERGENT:
        return Check(
            "convergence", "warning", f"{message}. Maps change with the seed. {RUN_LONGER}"
        )
    message += ". That settles the maps, but the ends of an interval move a little with the seed."
    return Check("convergence", "note", f"{message} {RUN_LONGER}")


def _flags(idata: xr.DataTree, name: str) -> np.ndarray:
    if "sample_stats" not in idata.children or name not in idata["sample_stats"]:
        return np.zeros(1, dtype=bool)
    return idata["sample_stats"].dataset[name].to_numpy().astype(bool)


def _problems(idata: xr.DataTree, found: Mixing) -> list[str]:
    problems = []
    if not found.ess:
        problems.append(
            "The chains are too short, or never moved, so convergence cannot be judged. "
            "Raise tune and draws."
        )
    elif found.ess < LEAST_ESS:
        problems.append(
            f"The least bulk ESS is {found.bulk:.0f} and tail ESS {found.tail:.0f}, where "
            f"{LEAST_ESS} are needed, so intervals move with the seed. Raise draws."
        )
    if found.rhat > MOST_RHAT:
        problems.append(
            f"The chains disagree: R-hat reaches {found.rhat:.3f}, above {MOST_RHAT}. "
            "Raise tune and draws."
        )
    if (diverging := _flags(idata, "diverging")).mean() > MOST_DIVERGENT:
        problems.append(
            f"{diverging.sum()} of {diverging.size} draws diverged, so part of the posterior may "
            'be missing. Raise target_accept, as in sample_kwargs={"target_accept": 0.99}.'
        )
    if (saturated := _flags(idata, "maxdepth_reached")).mean() > _MOST_SATURATED:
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
