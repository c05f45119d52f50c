"""SCC-MIL's posteriors, seen through their predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from bayesmil.bags import Bags
from bayesmil.inference.predictive import Level, Sampled
from bayesmil.models.noisy_or import softplus
from bayesmil.models.scaling import Scaling
from bayesmil.models.subcategories import Network, log_generalised_mean, logit_of_log


@dataclass(frozen=True)
class SampledNetwork(Sampled):
    """Draws of shape (chains, draws, parameters). A point estimate is one draw."""

    scaling: Scaling
    n_subcategories: int
    draws: np.ndarray

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        network = Network(bags, self.scaling, self.n_subcategories)
        theta = self.draws.reshape(-1, self.draws.shape[-1])
        logits = network.instance_logits(theta)
        if level == "instance":
            return logits
        r = np.exp(theta[:, -1:])
        return logit_of_log(log_generalised_mean(-softplus(-logits), r, network.segments))


@dataclass(frozen=True)
class NetworkModes(Sampled):
    """An equal mixture of Gaussians. The draws are split evenly among the `modes`, in order.

    A mode's Gaussian gives the spread of each logit: through the network for an instance, and
    linearised, as in the fit, for a bag. The mode itself gives the mean probability, and the draws
    are shifted to match it. Left centred on the mode's logit they would pull every probability
    towards one half, because the true posterior is skewed away from the decision boundary.
    """

    scaling: Scaling
    n_subcategories: int
    modes: np.ndarray
    draws: np.ndarray

    def logits(self, bags: Bags, level: Level) -> np.ndarray:
        network = Network(bags, self.scaling, self.n_subcategories)
        parts = []
        for mode, draws in zip(
            self.modes, np.array_split(self.draws[0], len(self.modes)), strict=True
        ):
            forward = network.at(mode)
            if level == "bag":
                spread = (draws - mode) @ forward.jacobian().T
                parts.append(_shifted(spread, forward.bag_logits))
            else:
                parts.append(_shifted(network.instance_logits(draws), forward.instance_logits))
        return np.concatenate(parts)

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        network = Network(bags, self.scaling, self.n_subcategories)
        forwards = map(network.at, self.modes)
        logits = [f.bag_logits if level == "bag" else f.instance_logits for f in forwards]
        return expit(logits).mean(axis=0)


def _shifted(draws: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Shift each column of logits until its mean probability is ``sigmoid(target)``."""
    # Work below one half, where probabilities keep their precision.
    side, goal = np.where(target > 0, -1, 1), -np.abs(target)
    draws = side * (draws - draws.mean(axis=0))
    spread = draws.std(axis=0)
    draws += goal * np.sqrt(1 + np.pi / 8 * spread**2)
    for _ in range(4):
        proba = expit(draws)
        mean = proba.mean(axis=0).clip(1e-300, 1 - 1e-15)
        slope = (proba * (1 - proba)).mean(axis=0) / (mean * (1 - mean))
        draws += (goal - logit(mean)) / np.maximum(slope, 1 / (1 + spread))
    return side * draws
