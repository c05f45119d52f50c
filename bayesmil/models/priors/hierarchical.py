"""A precision per feature around a learned common scale: ``1 / local ~ Gamma(nu / 2, nu / 2)``."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from bayesmil.models.priors.local_precision import LocalPrecision, tables
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import ratio

CLEAR_GAIN = 5.0
"""In log evidence: odds of 150 to 1, which noise seldom reaches in thousands of features."""


class Hierarchical(Ridge):
    varies_by_feature = True
    widest = 6.0
    """Already enough to take a logit from -6 to 6 within two sds of a feature. Under Cauchy tails
    alone, a weight that separates the classes would have no posterior mean."""

    @property
    def _tails(self) -> float:
        return self.nu

    def _updated_local(self, squares: np.ndarray, determined: np.ndarray) -> np.ndarray:
        return (squares + self.nu) / (determined.sum(axis=0) + self.nu) * (self.local > 0)

    def marginal(
        self, squares: np.ndarray, total: np.ndarray
    ) -> tuple[Callable[[], np.ndarray], np.ndarray, np.ndarray]:
        """A Student-t over each feature's tasks, times a Gaussian of sd `widest`, times a slowly
        rising factor: the integral of `bayesmil.models.priors.local_precision`."""
        bound, spread = total[:, None] / self.widest**2, self.nu + squares
        power, log_z = (self.nu + len(self.mean)) / 2, np.log(bound / 2 * spread)
        offset, slope = self._tables.log_integral(log_z)

        def density() -> np.ndarray:
            each = offset + slope * log_z - bound / 2 * squares - power * np.log(spread)
            return each.sum(axis=1)

        pull = bound + 2 * (power - slope) / spread
        return density, pull[:, None], (slope - bound / 2 * squares).sum(axis=1)

    def precision_given(
        self, squares: np.ndarray, total: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        bound, half = total[:, None] / self.widest**2, (self.nu + squares) / 2
        return self._tables.draw(np.log(bound * half), rng) / half + bound

    @property
    def _tables(self) -> LocalPrecision:
        return tables(self.nu, len(self.mean))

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
        if not (earned := gains.max(axis=0) > CLEAR_GAIN).any():
            return None
        return replace(self, local=self.local * np.where(earned, factors[gains.argmax(axis=0)], 1))
