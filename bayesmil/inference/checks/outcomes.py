"""Do shares, counts, measurements and times fall where the model expects them?"""

import numpy as np
import xarray as xr
from scipy.stats import binom

from bayesmil.inference.checks.calibration import LEAST_BAGS, NEGLIGIBLE_GAP, SIGNIFICANCE
from bayesmil.inference.checks.verdict import Check
from bayesmil.inference.left_out import importance_weights

_TAILS, _MISSES = (0.05, 0.95), 0.1
"""Those of the intervals that users get by default."""
_HELD_OUT = "Judge it on held-out bags, as `bayesmil evaluate` does."


def check_coverage(idata: xr.DataTree, reweighted: bool) -> Check:
    """Count the labels within their 90% intervals. `reweighted` leaves each bag out in turn."""
    observed, drawn = idata["observed_data"], idata["posterior_predictive"]["y"].to_numpy()
    if len(y := observed["y"].to_numpy()) < LEAST_BAGS:
        return Check("calibration", "note", f"It cannot be judged from {len(y)} bags. {_HELD_OUT}")
    weights = importance_weights(idata["log_likelihood"]["y"].to_numpy())
    lower, upper = np.quantile(
        drawn.reshape(-1, len(y)),
        _TAILS,
        axis=0,
        weights=weights.reshape(-1, len(y)) if reweighted else None,
        method="inverted_cdf",
    )
    censored = "y" in (given := idata.children.get("constant_data", xr.DataTree()))
    exact = given["y"].to_numpy() > 0 if censored else True
    missed = (y > upper) | (exact & (y < lower))
    found = (
        f"{1 - missed.mean():.0%} of the labels {'agree with' if censored else 'lie in'}"
        f" their 90% intervals, whose median width is {np.median(upper - lower):.3g}"
    )
    if not reweighted:
        message = f"In-sample, {found}, but the model has seen these bags. {_HELD_OUT}"
        return Check("calibration", "note", message)
    chance = binom.sf(missed.sum() - 1, len(y), _MISSES)
    if chance >= SIGNIFICANCE or missed.mean() < _MISSES + NEGLIGIBLE_GAP:
        return Check("calibration", "ok", f"Left out in turn, {found}.")
    message = f"Left out in turn, only {found}. The labels' spread does not suit this outcome."
    return Check("calibration", "warning", message)
