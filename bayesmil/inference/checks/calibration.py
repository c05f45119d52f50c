"""Are bags positive as often as the model says?"""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import chdtrc, logit

from bayesmil.bags.matrices import listing
from bayesmil.inference.checks.draws import is_binary, pointwise, task_prefix, tasks_of
from bayesmil.inference.checks.verdict import Check, stored_checks, worst
from bayesmil.inference.left_out import is_mostly_known

NO_SKILL = "On left-out bags{}, the model does not do clearly better than the base rate."
NO_GAIN = "On left-out bags, the model does not do clearly better than one guess for all."
LEAST_BAGS, SIGNIFICANCE, NEGLIGIBLE_GAP = 30, 0.01, 0.03
"""Fewer bags show nothing; one good fit in a hundred may be doubted; a smaller gap changes no
decision, however sure it is."""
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
    of_label = np.exp(log_likelihood).mean(axis=(1, 2)) if held_out is None else np.exp(held_out)
    proba = np.clip(np.where(y == 1, of_label, 1 - of_label), 1e-6, 1 - 1e-6)
    if not (tasks := [(name, own) for name, own in tasks_of(idata) if len(own) >= LEAST_BAGS]):
        return unknown(f"from {max(len(own) for _, own in tasks_of(idata))} bags")
    checks = []
    for name, own in tasks:
        check = _judge(proba[own], y[own], held_out is not None, SIGNIFICANCE / len(tasks))
        checks.append(check._replace(message=task_prefix(name) + check.message))
    return worst(checks)


def check_skill(idata: xr.DataTree) -> Check | None:
    """Say so if a task's left-out bags are predicted no better than by their base rate."""
    if (stored := stored_checks(idata)) is not None:
        return next((check for check in stored if check.name == "skill"), None)
    if not (failed := unskilled(idata)):
        return None
    whose = f" in the tasks {listing(failed)}" if failed != [""] else ""
    return Check("skill", "note", NO_SKILL.format(whose) if is_binary(idata) else NO_GAIN)


def unskilled(idata: xr.DataTree) -> list[object]:
    """The names of those tasks, from a tree that has the training bags."""
    stats: Any = idata.children.get("fit_stats", {})
    name = "left_out_proba" if is_binary(idata) else "left_out_gain"
    if name not in stats or not is_mostly_known(left_out := stats[name].to_numpy()):
        return []
    # Laplace's left-out bags have had their say in the precisions, so its evidence decides too.
    unclear = idata.attrs.get("unclear_signal") and "term" not in idata["posterior"].dims
    known, y = ~np.isnan(left_out), idata["observed_data"]["y"].to_numpy()
    if not is_binary(idata):
        return [] if is_clear_gain(left_out[known]) and not unclear else [""]
    tasks = [(name, own[known[own]]) for name, own in tasks_of(idata)]
    return [
        name
        for name, own in tasks
        if 0 < y[own].sum() < len(own) and (unclear or not beats_base_rate(left_out[own], y[own]))
    ]


def beats_base_rate(proba: np.ndarray, y: np.ndarray) -> bool:
    """Whether the log score is higher than the base rate's, beyond its error (one-sided, 5%)."""
    chances = [np.where(y == 1, p, 1 - p).clip(min=1e-12) for p in (proba, y.mean())]
    return is_clear_gain(np.log(chances[0] / chances[1]))


def is_clear_gain(gain: np.ndarray) -> bool:
    """Whether the mean over the bags is above zero, beyond its error (one-sided, 5%)."""
    return bool(gain.mean() > 1.645 * gain.std() / np.sqrt(len(gain)))


def _judge(proba: np.ndarray, y: np.ndarray, held_out: bool, significance: float) -> Check:
    gap = _mean_gap(proba, y)
    found = f"probabilities differ from the observed rates by {gap:.2f} on average"
    if not held_out:
        message = f"In-sample {found}, but the model has seen these bags. {_HELD_OUT}"
        return Check("calibration", "note", message)
    if _p_value(proba, y) >= significance:
        return Check("calibration", "ok", f"Leave-one-out {found}, which chance can explain.")
    if gap < NEGLIGIBLE_GAP:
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
