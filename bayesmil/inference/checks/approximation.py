"""How far can this kind of posterior be taken at its word?"""

import xarray as xr

from bayesmil.inference.checks.draws import pointwise
from bayesmil.inference.checks.verdict import Check

LEAST_BAGS_PER_PARAMETER = 5.5
MOST_LINEARISATION_ERROR = 0.04


def check_gibbs(idata: xr.DataTree) -> Check | None:
    if not idata.attrs.get("generalised"):
        return None
    message = (
        "This is a generalised (Gibbs) posterior under a margin loss. Its width depends on "
        "the weight of that loss, so check its intervals on held-out bags."
    )
    return Check("posterior", "note", message)


def check_point(idata: xr.DataTree) -> Check:
    message = 'A point estimate has no uncertainty. For intervals, use inference="nuts".'
    return Check("approximation", "note", message)


def check_average(idata: xr.DataTree) -> Check:
    message = (
        "This is an average of three Laplace fits, and its intervals span their disagreement. "
        "Each fit in members_ has a verdict of its own."
    )
    return Check("approximation", "note", message)


def check_left_out(idata: xr.DataTree) -> Check | None:
    """Draws of the user's own may depend on variables that predictions lack."""
    message = idata.attrs.get("left_out")
    return Check("approximation", "warning", message) if message else None


def check_laplace(idata: xr.DataTree) -> Check:
    """Both limits come from the coverage of intervals on simulated bags: see docs/diagnostics.md.

    Neither is enough alone. Weights that collapse towards zero leave few determined parameters.
    """
    error = idata.attrs.get("linearisation_error")
    determined = idata.attrs.get("determined_parameters")
    if error is None or determined is None or (data := pointwise(idata)) is None:
        message = "This fit holds no record of how well Laplace's Gaussian suits it. Fit it again."
        return Check("approximation", "note", message)
    y = data[1]
    rarer = min(y.mean(), 1 - y.mean()) * idata.attrs.get("n_bags", len(y))
    enough = rarer >= LEAST_BAGS_PER_PARAMETER * determined
    linear = error <= MOST_LINEARISATION_ERROR
    size = f"the rarer class has {rarer:.0f} bags for {determined:.1f} determined parameters"
    shape = f"linearising moves bag probabilities by {error:.3f} on average"
    if enough and linear:
        return Check("approximation", "ok", f"Laplace can be trusted: {size}, and {shape}.")
    reasons = []
    if not enough:
        reasons.append(f"{size} ({LEAST_BAGS_PER_PARAMETER} for each are needed)")
    if not linear:
        reasons.append(f"{shape} (the limit is {MOST_LINEARISATION_ERROR})")
    message = (
        f"Laplace's intervals may miss the truth more often than they say: {', and '.join(reasons)}"
        '. Use inference="nuts" before you rely on them.'
    )
    return Check("approximation", "warning", message)
