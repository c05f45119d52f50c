"""A precision per feature around a learned common scale: ``1 / local ~ Gamma(nu / 2, nu / 2)``."""

from dataclasses import replace
from typing import Self

import numpy as np

from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import ratio

_CLEAR_GAIN = 5.0
"""In log evidence: odds of 150 to 1, which noise seldom reaches in thousands of features."""


class Hierarchical(Ridge):
    @property
    def _tails(self) -> float:
        return self.nu

    def _updated_local(self, squares: np.ndarray, determined: np.ndarray) -> np.ndarray:
        return (squares + self.nu) / (determined.sum(axis=0) + self.nu) * (self.local > 0)

    def widened_for_clear_features(self, u: np.ndarray, determined: np.ndarray) -> Self | None:
        """Give a far larger variance to any feature that clearly earns it; None if none does.

        Among thousands of useless features the common scale shrinks until small updates cannot lift
        a useful one out. With all else fixed, multiplying a variance by ``m`` changes the evidence
        in closed form (Tipping and Faul 2003), at a cost of ``nu log(m) / 2`` under the hyperprior.
        """
        own = np.s_[1:, self.layout["w"]]
        gamma = determined[own].clip(max=1 - 1e-9)
        squared_z = ratio(u[own] ** 2, gamma * (1 - gamma) * self.variance[own])
        factors = 10.0 ** np.arange(8)
        scores = []
        for factor in factors:
            x = factor * gamma / (1 - gamma)
            evidence = (squared_z * x / (1 + x) - np.log1p(x)).sum(axis=0)
            scores.append((evidence - self.nu * np.log(factor)) / 2)
        gains = np.array(scores) - scores[0]
        if not (earned := gains.max(axis=0) > _CLEAR_GAIN).any():
            return None
        return replace(self, local=self.local * np.where(earned, factors[gains.argmax(axis=0)], 1))
