"""The mode of greatest evidence, with the focus and the prior's tails that the evidence chooses.

The focus cannot climb with the weights: a larger one lets smaller weights do the same, which their
prior rewards, and only the evidence charges for that. So it is held at a few values in turn.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH, Mode
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.starts import best_start
from bayesmil.inference.subsets import after, climb
from bayesmil.models.model import Model
from bayesmil.models.parts import Normal
from bayesmil.models.poolings.focused import FOCUS, FOCUS_PRIOR
from bayesmil.models.priors.hierarchical import CLEAR_GAIN
from bayesmil.models.priors.shrinkage import Shrinkage

_MANY_INSTANCES, MANY_BAGS = 100_000, 500
"""From here on a pass costs more than the algebra, and the posterior is nearly Gaussian."""
_LOGITS = 3.0, 1.5, 0.0, -1.5, -3.0
"""Of the focus, from 0.95 down: witnesses that are once lost from sight are not found again."""


def best_mode(model: Model[Shrinkage], data: Training, **options: Any) -> Mode:
    """`options` are those of `maximise_evidence`. A learned focus is held at its posterior mean."""
    options["spare_passes"] = data.bags.sizes.sum() >= _MANY_INSTANCES and len(data.y) >= MANY_BAGS
    rough = options | {"tol": ROUGH["tol"], "max_iter": min(ROUGH["max_iter"], options["max_iter"])}
    if FOCUS in model.prior.needed:
        mode, prior = _over_focus(model, data, rough)
        if prior.prunes:
            return best_start(replace(model, prior=prior), data, **options)
    else:
        prior = (mode := best_start(model, data, **options)).prior
    prior = prior.with_learned_tails(mode.point.u, mode.covariance.determined)
    if prior is mode.prior:
        return mode
    return after(mode, climb(LogLikelihood.of(model, data), data, prior, mode.point.u, **options))


def _over_focus(
    model: Model[Shrinkage], data: Training, options: dict[str, Any]
) -> tuple[Mode, Shrinkage]:
    """The mode nearest to the posterior mean of the focus's logit; and its prior, held there."""
    likelihood, afresh = LogLikelihood.of(model, data), model.prior.prunes
    modes: dict[float, Mode] = {}
    for logit in _LOGITS:
        if afresh or not modes:  # What one focus has pruned, another may need.
            mode = best_start(replace(model, prior=_held(model.prior, logit)), data, **options)
        else:
            mode = climb(likelihood, data, _held(mode.prior, logit), mode.point.u, **options)
        modes[logit] = mode
        if mode.log_evidence < max(each.log_evidence for each in modes.values()) - CLEAR_GAIN:
            break
    logits, evidence = np.array([(logit, each.log_evidence) for logit, each in modes.items()]).T
    mean = logits @ softmax(evidence - ((logits - FOCUS_PRIOR.mean) / FOCUS_PRIOR.sd) ** 2 / 2)
    mode = modes[logits[np.abs(logits - mean).argmin()]]
    return mode, _held(model.prior if afresh else mode.prior, mean)


def _held(prior: Shrinkage, logit: float) -> Shrinkage:
    return prior.with_normal(FOCUS, Normal(logit, 0.0))
