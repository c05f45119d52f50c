"""Learn how far neighbouring regions inform each other: see `bayesmil.data.neighbours`.

Linear MIRVM's evidence is found at a few amounts, and the amount is held at its posterior mean
(empirical Bayes). Where the boxes say nothing of the instances, smoothing dilutes the witnesses,
and the evidence falls.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from bayesmil.data.neighbours import smoother
from bayesmil.data.shards import Shards
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.modes import best_mode
from bayesmil.inference.screening import linear_problem
from bayesmil.inference.subsets import climb
from bayesmil.models.poolings.focused import Focused
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.priors.hierarchical import CLEAR_GAIN
from bayesmil.runtime import progress_bar

_AMOUNTS, _CHANCES = np.array([0, 1 / 3, 2 / 3, 1]), np.array([0.4, 0.2, 0.2, 0.2])
"""The prior."""
_SOME_BAGS = 20
"""If so many, evenly spaced, have no neighbours, there is nothing to learn."""


def with_smoothing(shards: Shards, y: np.ndarray, setting: Any, progress: bool) -> Shards:
    """By the amount that the `setting` gives, or else by a learned one."""
    bags = shards.bags
    if setting != "learn":
        if setting and bags.boxes is None:
            raise ValueError("smoothing needs bags with boxes, which say what lies beside what.")
        return shards.smoothed(float(setting))
    if smoother(bags[:: 1 + len(bags) // _SOME_BAGS], 1) is None:
        return shards
    evidence, pooling = np.full(len(_AMOUNTS), -np.inf), Focused(NoisyOr())
    with progress_bar(progress, "Learning the smoothing") as bar:
        options = {"on_step": bar.update, **ROUGH}
        mode = best_mode(*linear_problem(shards, y, pooling), **options)
        for k, amount in enumerate(_AMOUNTS):
            model, data = linear_problem(shards.smoothed(amount), y, pooling)
            mode = climb(LogLikelihood.of(model, data), data, mode.prior, mode.point.u, **options)
            evidence[k] = mode.log_evidence
            if evidence[k] < evidence.max() - CLEAR_GAIN:
                break
    return shards.smoothed(round(float(softmax(evidence + np.log(_CHANCES)) @ _AMOUNTS), 1))
