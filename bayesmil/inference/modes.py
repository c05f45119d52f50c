"""The mode of greatest evidence, with the focus and the prior's tails that the evidence chooses.

The focus cannot climb with the weights: a larger one lets smaller weights do the same, which their
prior rewards, and only the evidence charges for that. So it is held at a few values in turn.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import log_softmax, logsumexp, softmax

from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH, Mode
from bayesmil.inference.focus_path import FocusPath
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.starts import best_start
from bayesmil.inference.subsets import after, climb
from bayesmil.models.model import Model
from bayesmil.models.parts import Normal
from bayesmil.models.poolings.focused import FOCUS
from bayesmil.models.priors.hierarchical import CLEAR_GAIN
from bayesmil.models.priors.likeness import GRID, log_prior
from bayesmil.models.priors.shrinkage import Shrinkage
from bayesmil.models.priors.taught import Taught

_LOGITS = 3.0, 1.5, 0.0, -1.5, -3.0
"""Of the focus, from 0.95 down: witnesses that are once lost from sight are not found again."""
_LIKENESSES = -3.0, -1.2, 0.0, 1.0, 2.0, 3.5
"""The evidence is interpolated among these. Beyond them a loading hardly changes."""


class _Kept(NamedTuple):
    """A mode without its Jacobian and covariance, which may be larger than sparse data."""

    log_evidence: float
    prior: Shrinkage
    u: np.ndarray
    theta: np.ndarray
    determined: np.ndarray
    evidence_path: np.ndarray
    precision_path: np.ndarray


def _kept(mode: Mode) -> _Kept:
    place = mode.point.u, mode.point.theta, mode.covariance.determined
    return _Kept(mode.log_evidence, mode.prior, *place, mode.evidence_path, mode.precision_path)


def best_mode(model: Model[Shrinkage], data: Training, **options: Any) -> Mode:
    """`options` are those of `maximise_evidence`. A learned focus is held at its posterior mean."""
    if isinstance(model.prior, Taught):
        return _over_likeness(LogLikelihood.of(model, data), data, model.prior, options)
    path = None
    if FOCUS in model.prior.needed:
        rough = {"tol": ROUGH["tol"], "max_iter": min(ROUGH["max_iter"], options["max_iter"])}
        modes = _over_focus(model, data, options | rough)
        found = {logit: (mode.log_evidence, mode.theta) for logit, mode in modes.items()}
        lowest = min(modes) if len(modes) < len(_LOGITS) else -np.inf
        center = (
            path := FocusPath.through(model.layout, found, lowest, model.prior.others[FOCUS])
        ).center
        if model.prior.prunes:
            return best_start(replace(model, prior=_held(model.prior, center)), data, **options)
        mode = modes[min(modes, key=lambda logit: abs(logit - center))]
        prior = _held(mode.prior, center)
    else:
        prior = (mode := _kept(whole := best_start(model, data, **options))).prior
    prior = prior.with_learned_tails(mode.u, mode.determined)
    if prior is mode.prior:
        return whole
    last = climb(LogLikelihood.of(model, data), data, prior, mode.u, **options)
    if not last.converged and path and "log_r" in model.prior.needed:
        # A soft maximum that climbs with the weights may grow too sharp for the search to settle.
        usual = model.prior.with_normal("log_r", model.prior.others["log_r"]._replace(sd=0.0))
        return best_mode(replace(model, prior=usual), data, **options)
    return replace(after(mode, last), path=path)


def _over_focus(
    model: Model[Shrinkage], data: Training, options: dict[str, Any]
) -> dict[float, _Kept]:
    """The mode at each of `_LOGITS`, until the evidence has clearly fallen."""
    likelihood = LogLikelihood.of(model, data)
    modes: dict[float, _Kept] = {}
    for logit in _LOGITS:
        if model.prior.prunes or not modes:  # What one focus has pruned, another may need.
            held = replace(model, prior=_held(model.prior, logit))
            mode = _kept(best_start(held, data, **options))
        else:
            mode = _kept(climb(likelihood, data, _held(mode.prior, logit), mode.u, **options))
        modes[logit] = mode
        if mode.log_evidence < max(each.log_evidence for each in modes.values()) - CLEAR_GAIN:
            break
    return modes


def _over_likeness(
    likelihood: LogLikelihood, data: Training, prior: Taught, options: dict[str, Any]
) -> Mode:
    """The mode at the posterior median of the likeness, with the evidence summed over that.

    The source's posterior is informative enough for the focus to climb with the weights.
    """
    rough = options | {"tol": ROUGH["tol"], "max_iter": min(ROUGH["max_iter"], options["max_iter"])}
    found = [climb(likelihood, data, prior.alike_by(k), **rough).log_evidence for k in _LIKENESSES]
    curve = PchipInterpolator(_LIKENESSES, found)(GRID.clip(_LIKENESSES[0], _LIKENESSES[-1]))
    joint = curve + log_softmax(log_prior(GRID[:, None]))
    median = GRID[(chances := softmax(joint)).cumsum().searchsorted(0.5)]
    mode = climb(likelihood, data, prior.alike_by(median), **options)
    return replace(mode, log_evidence=logsumexp(joint), chances=chances)


def _held(prior: Shrinkage, logit: float) -> Shrinkage:
    return prior.with_normal(FOCUS, Normal(logit, 0.0))
