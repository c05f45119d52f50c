"""SCC-MIL's posteriors, seen through their predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.inference.predictive import Level, Sampled, shifted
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

    A mode's Gaussian gives the spread of each logit, with the network linearised as it was in the
    fit. The mode's logit, times the calibrating `slope`, gives the
    mean probability (the variance is scaled by it too), and the draws are shifted to match it. Left
    centred on the mode's logit they would pull every probability towards one half, because the true
    posterior is skewed away from the decision boundary.
    """

    scaling: Scaling
    n_subcategories: int
    modes: np.ndarray
    slope: float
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
                parts.append(shifted(self.slope**0.5 * spread, self.slope * forward.bag_logits))
            else:
                spread = forward.instance_changes(draws - mode)
                parts.append(
                    shifted(self.slope**0.5 * spread, self.slope * forward.instance_logits)
                )
        return np.concatenate(parts)

    def proba(self, bags: Bags, level: Level) -> np.ndarray:
        network = Network(bags, self.scaling, self.n_subcategories)
        forwards = map(network.at, self.modes)
        logits = [f.bag_logits if level == "bag" else f.instance_logits for f in forwards]
        return expit(self.slope * np.array(logits)).mean(axis=0)
