"""Check Laplace's Gaussian on the data at hand, by importance weights (Yao et al. 2018).

Given the precisions, the prior is Gaussian too. So a draw's log weight is the exact log-likelihood
less the quadratic that stands in for it.
"""

import numpy as np

from bayesmil.data.training import Training
from bayesmil.inference.evidence import Mode
from bayesmil.inference.fit import pass_cost
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage

_BUDGET, _DRAWS = 1e10, (100, 1000)
"""As many draws are weighed as their `pass_cost` affords, within these limits."""


def draws_to_weigh(data: Training) -> int:
    cost = pass_cost(data.bags.sizes.sum(), len(data.coords["feature"]), len(data.tasks))
    return int(np.clip(_BUDGET / cost, *_DRAWS))


def weigh(
    model: Model[Shrinkage], data: Training, mode: Mode, steps: np.ndarray, theta: np.ndarray
) -> dict[str, float]:
    """The weights' Pareto k, and the sd of their logarithms, from one pass over the instances.

    `steps` (draw, task, parameter) come from the Gaussian, and give the draws `theta`.
    """
    from arviz_stats.base import array_stats

    likelihood, log_weights = LogLikelihood.of(model, data), np.zeros(len(theta))
    for task, curvature in enumerate(likelihood.curvatures(mode.point)):
        values = np.hstack(data.sources[task].map(model.function.values, theta[:, task]))
        moves, gradient = steps[:, task] @ curvature.root.T, mode.point.gradient[1 + task]
        log_weights += likelihood.given(theta[:, task]).joint(values, data.labels[task]).total()
        log_weights -= steps[:, task] @ gradient - np.vecdot(moves, moves) / 2
    # ArviZ takes the logarithms of the inverse weights, as leaving one out gives them.
    k = array_stats.psislw(-log_weights)[1]
    return {"pareto_k": float(k), "log_weight_sd": float(log_weights.std())}
