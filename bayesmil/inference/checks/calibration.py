"""Are bags positive as often as the model says?"""

import numpy as np
import xarray as xr
from scipy.special import chdtrc, logit

from bayesmil.inference.checks.draws import pointwise
from bayesmil.inference.checks.verdict import Check

_LEAST_BAGS = 30
_SIGNIFICANCE = 0.01
_NEGLIGIBLE_GAP = 0.03
_HELD_OUT = "Judge it on held-out bags, as with sklearn.model_selection.cross_val_predict."


def check_calibration(idata: xr.DataTree, held_out: np.ndarray | None) -> Check:
    """Test the leave-one-out log densities `held_out` or, failing those, describe the fit's own."""

    def unknown(why: str) -> Check:
        return Check("calibration", "note", f"It cannot be judged {why}. {_HELD_OUT}")

    if idata.attrs.get("generalised"):
        return unknown("from a margin loss")
    if (data := pointwise(idata)) is None or np.isnan(data[0]).any():
        return unknown("without the bags' log-likelihood")
    log_likelihood, y = data
    if len(y) < _LEAST_BAGS:
        return unknown(f"from {len(y)} bags")
    of_label = np.exp(log_likelihood).mean(axis=(1, 2)) if held_out is None else np.exp(held_out)
    proba = np.clip(np.where(y == 1, of_label, 1 - of_label), 1e-6, 1 - 1e-6)
    gap = _mean_gap(proba, y)
    found = f"probabilities differ from the observed rates by {gap:.2f} on average"
    if held_out is None:
        message = f"In-sample {found}, but the model has seen these bags. {_HELD_OUT}"
        return Check("calibration", "note", message)
    if _p_value(proba, y) >= _SIGNIFICANCE:
        return Check("calibration", "ok", f"Leave-one-out {found}, which chance can explain.")
    if gap < _NEGLIGIBLE_GAP:
        return Check("calibration", "ok", f"Leave-one-out {found}, which is little.")
    message = (
        f"Leave-one-out {found}, more than chance explains. Try another prior, or recalibrate "
        "with sklearn.calibration.CalibratedClassifierCV."
    )
    return Check("calibration", "warning", message)


def _mean_gap(proba: np.ndarray, y: np.ndarray) -> float:
    """The expected calibration error over five bins of equal width."""
    bins = (proba * 5).astype(int)
    return float(np.abs(np.bincount(bins, y - proba)).sum() / len(y))


def _p_value(proba: np.ndarray, y: np.ndarray) -> float:
    """The score test of ``a = 0, b = 1`` in ``P(y = 1) = sigmoid(a + b logit(proba))``."""
    design = np.column_stack([np.ones(len(y)), logit(proba)])
    score = design.T @ (y - proba)
    information = (design.T * proba * (1 - proba)) @ design
    return float(chdtrc(2, score @ np.linalg.pinv(information) @ score))
