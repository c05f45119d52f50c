"""How far can this kind of posterior be taken at its word?"""

from collections.abc import Iterator

import xarray as xr

from bayesmil.inference.diagnosis.draws import pointwise
from bayesmil.inference.diagnosis.verdict import Check

LEAST_BAGS_PER_PARAMETER = 5.5
MOST_LINEARISATION_ERROR = 0.04


def check_approximation(idata: xr.DataTree) -> Iterator[Check]:
    """Nothing for NUTS on a likelihood, whose posterior is exact once it has converged."""
    if idata.attrs.get("generalised"):
        message = (
            "This is a generalised (Gibbs) posterior under a margin loss. Its width depends on "
            "the weight of that loss, so check its intervals on held-out bags."
        )
        yield Check("posterior", "note", message)
    if idata.attrs["inference"] == "map":
        message = 'A point estimate has no uncertainty. For intervals, use inference="nuts".'
        yield Check("approximation", "note", message)
    if idata.attrs["inference"] == "average":
        message = (
            "This is an average of three Laplace fits, and its intervals span their disagreement. "
            "Each fit in members_ has a verdict of its own."
        )
        yield Check("approximation", "note", message)
    if idata.attrs["inference"] == "laplace":
        yield _check_laplace(idata)


def _check_laplace(idata: xr.DataTree) -> Check:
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
