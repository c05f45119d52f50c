"""The mode of greatest evidence, with the focus that the evidence chooses.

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
_LOGITS = np.array([3.0, 1.5, 0.0, -1.5, -3.0])
"""Of the focus, from 0.95 down: witnesses that are once lost from sight are not found again."""


def best_mode(model: Model[Shrinkage], data: Training, **options: Any) -> Mode:
    """`options` are those of `maximise_evidence`. A learned focus is held at its posterior mean."""
    options["spare_passes"] = data.bags.sizes.sum() >= _MANY_INSTANCES and len(data.y) >= MANY_BAGS
    if FOCUS not in model.prior.needed:
        return best_start(model, data, **options)
    likelihood = LogLikelihood.of(model, data)
    rough = options | {"tol": ROUGH["tol"], "max_iter": min(ROUGH["max_iter"], options["max_iter"])}

    def moved(mode: Mode, logit: float, options: dict[str, Any]) -> Mode:
        if model.prior.prunes:  # What one focus has pruned, another may need.
            return best_start(replace(model, prior=_held(model.prior, logit)), data, **options)
        return climb(likelihood, data, _held(mode.prior, logit), mode.point.u, **options)

    modes = [best_start(replace(model, prior=_held(model.prior, _LOGITS[0])), data, **rough)]
    for logit in _LOGITS[1:]:
        modes.append(moved(modes[-1], logit, rough))
        if modes[-1].log_evidence < max(mode.log_evidence for mode in modes) - CLEAR_GAIN:
            break
    logits, evidence = _LOGITS[: len(modes)], np.array([mode.log_evidence for mode in modes])
    logit = logits @ softmax(evidence - ((logits - FOCUS_PRIOR.mean) / FOCUS_PRIOR.sd) ** 2 / 2)
    import os

    if os.environ.get("V"):
        print(evidence.round(1), round(logit, 2), [len(m.evidence_path) for m in modes])
    nearest = modes[np.abs(logits - logit).argmin()]
    return after(nearest, moved(nearest, logit, options))


def _held(prior: Shrinkage, logit: float) -> Shrinkage:
    return prior.with_normal(FOCUS, Normal(logit, 0.0))
