"""How far can this kind of posterior be taken at its word?"""

from typing import Any

import numpy as np
import xarray as xr

from bayesmil.inference.checks.draws import is_binary, pointwise, task_prefix
from bayesmil.inference.checks.verdict import Check, worst

SAMPLE_INSTEAD = (
    'Sample instead: inference="auto" does wherever Laplace fails, and inference="nuts" always.'
)
_BAGS_PER_PARAMETER, _ERROR = (5.5, 4.0), (0.025, 0.035)
"""Beyond the first limit of each the error is slight, and beyond the second it is gross."""
_MOST_K, _MOST_SD = 0.7, 1.0
"""Of the importance weights. Their k shows tails that are too light; the sd of their logarithms
shows a shift, which k may miss. At 1.7, a weight can be most of a posterior sd off."""
_COLLAPSED = 8
"""A learned scale may collapse and determine nothing. So this many features count in any case."""
SUBSET_ERROR = 0.1
"""About the posterior sd of a training bag's probability."""
_VERDICTS: list[tuple[Any, str]] = [
    ("ok", "Laplace can be trusted"),
    ("note", "Laplace's intervals may be slightly too narrow"),
    ("warning", "Laplace's intervals may miss the truth far more often than they say"),
]


def check_gibbs(idata: xr.DataTree) -> Check | None:
    if not idata.attrs.get("generalised"):
        return None
    message = (
        "This is a generalised (Gibbs) posterior under a margin loss. Its width depends on "
        "the weight of that loss, so check its intervals on held-out bags."
    )
    return Check("posterior", "note", message)


def check_point(idata: xr.DataTree) -> Check:
    message = 'A point estimate has no uncertainty. For intervals, use inference="auto".'
    return Check("approximation", "note", message)


def check_average(idata: xr.DataTree) -> Check:
    message = "This is an average of several fits, and its intervals span their disagreement."
    return Check("approximation", "note", message)


def check_projection(idata: xr.DataTree) -> Check:
    message = (
        "The intervals are for the selected features, each of which also speaks for those that it "
        "resembles. Other bags might select others: see the frequency in feature_relevance()."
    )
    return Check("selection", "note", message)


def check_ensemble(idata: xr.DataTree) -> Check:
    message = (
        "This is an ensemble of randomised modes, each with a Gaussian over its second layer. It "
        'only approximates the posterior, and takes r from a few values. Sample with "auto".'
    )
    return Check("approximation", "note", message)


def check_subset(idata: xr.DataTree) -> Check | None:
    """The draws were fitted to a weighted subset of each large bag, and checked on all of it."""
    if (error := idata.attrs.get("subset_error")) is None:
        return None
    message = (
        f"The fit read a weighted {idata.attrs['subset_share']:.0%} of the instances. On all of "
        f"them, the draws' bag probabilities differ by {error:.3f} on average."
    )
    if error <= SUBSET_ERROR:
        return Check("subset", "note", message)
    remedy = ' That is too much to trust the intervals: use fewer features, or inference="nuts".'
    return Check("subset", "warning", message + remedy)


def check_selection(idata: xr.DataTree) -> Check | None:
    """Evidence updates choose features, and the Gaussian then takes that choice as known."""
    if idata.attrs.get("pruned"):
        message = (
            'Under prior="ard" the intervals ignore the selection of features, which keeps some '
            "even on random labels. For intervals, use the default prior."
        )
    elif idata.attrs.get("unclear_signal"):
        message = (
            "The features' evidence is no greater than Laplace finds in random labels, so none is "
            f"selected, and the intervals may be far too narrow. {SAMPLE_INSTEAD}"
        )
    else:
        return None
    return Check("selection", "warning", message)


def check_left_out(idata: xr.DataTree) -> Check | None:
    """Draws of the user's own may depend on variables that predictions lack."""
    message = idata.attrs.get("left_out")
    return Check("approximation", "warning", message) if message else None


def check_laplace(idata: xr.DataTree) -> Check:
    """Judge each task by itself. The limits are a guide, set on simulated bags."""
    stats: Any = idata.children.get("fit_stats")
    if not is_binary(idata):
        names, table, rarer = [""], stats, stats["n_informative"].to_numpy()
    elif stats is not None and "determined_parameters" in stats:
        names, table = stats["task"].to_numpy().tolist(), stats
        rarer = np.minimum(stats["n_positive"], stats["n_bags"] - stats["n_positive"]).to_numpy()
    elif "determined_parameters" in idata.attrs and (data := pointwise(idata)) is not None:
        names, table, y = [""], idata.attrs, data[1]
        rarer = np.array([min(y.mean(), 1 - y.mean()) * idata.attrs.get("n_bags", len(y))])
    else:
        message = "This fit holds no record of how well Laplace's Gaussian suits it. Fit it again."
        return Check("approximation", "note", message)
    least = np.minimum(np.ravel(table.get("learned_precisions", 0)), _COLLAPSED)
    determined = np.maximum(np.ravel(table["determined_parameters"]), least)
    measures = rarer, determined, np.ravel(table["linearisation_error"])
    check = worst([_judge(*task, is_binary(idata)) for task in zip(names, *measures, strict=True)])
    if check.status != "ok":
        return check._replace(message=f"{check.message} {SAMPLE_INSTEAD}")
    if (k := idata.attrs.get("pareto_k")) is None:
        return check
    return check._replace(message=f"{check.message} Its importance weights have Pareto k {k:.2f}.")


def bags_suffice(informative: float, determined: float) -> bool:
    """Whether Laplace has enough bags for the parameters that they determine."""
    return informative >= _BAGS_PER_PARAMETER[0] * max(determined, _COLLAPSED)


def gaussian_holds(error: float, pareto_k: float, log_weight_sd: float) -> bool:
    """Whether its linearisation `error` and its importance weights pass."""
    return bool(error <= _ERROR[0] and pareto_k <= _MOST_K and log_weight_sd <= _MOST_SD)


def _judge(task: object, rarer: float, determined: float, error: float, binary: bool) -> Check:
    found = [
        (f"the rarer class has {rarer:.0f} bags" if binary else f"{rarer:.0f} bags are informative")
        + f" for {determined:.1f} effective parameters",
        f"linearising moves bag probabilities by {error:.3f} on average"
        if binary
        else f"the error from linearising is {error:.3f} on average",
    ]
    limits = [f"{_BAGS_PER_PARAMETER[0]} for each are needed", f"the limit is {_ERROR[0]}"]
    faults = [
        sum(rarer < least * determined for least in _BAGS_PER_PARAMETER),
        sum(error > most for most in _ERROR),
    ]
    status, verdict = _VERDICTS[max(faults)]
    reasons = [f"{a} ({b})" for a, b, fault in zip(found, limits, faults, strict=True) if fault]
    message = f"{task_prefix(task)}{verdict}: {', and '.join(reasons or found)}."
    return Check("approximation", status, message)
