"""A precision per feature around a learned common scale: ``1 / local ~ Gamma(nu / 2, nu / 2)``."""

from dataclasses import replace
from typing import Self

import numpy as np

from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import ratio

_CLEAR_GAIN = 5.0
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

    def redrawn(self, u: np.ndarray, rng: np.random.Generator) -> Self:
        """Propose from the conjugate Gamma, which is exact but for `widest`, and correct that."""
        w = u[..., self.layout["w"]]
        squares = (
            ratio(w[:, 0] ** 2, self.common[:, :1]) + (w[:, 1:] ** 2).sum(1) / self.common[:, 1:]
        )
        count = self.varies.sum(axis=0) + self.shares_mean
        gamma = rng.standard_gamma((self.nu + count) / 2, squares.shape)
        new = replace(self, local=(squares + self.nu) / (2 * gamma) * (self.local > 0))
        odds = (self.unbounded_share / new.unbounded_share) ** (count / 2)
        return replace(self, local=np.where(rng.random(odds.shape) < odds, new.local, self.local))

    def rescaled(self, change: np.ndarray, limit: np.ndarray | None) -> tuple[Self, np.ndarray]:
        """With ``r = variance / limit``, the move multiplies ``exp(r) - 1`` as it does `common`."""
        new, log_odds = super().rescaled(change, limit)
        if limit is None:
            return new, log_odds
        used = self.varies.any(axis=0)
        before, after = (
            prior.common.sum(axis=1, keepdims=True) / limit[used] for prior in (self, new)
        )
        r = before * (old := self.local[:, used])
        moved = np.logaddexp(0, r + np.log(-np.expm1(-r) * after / before))
        local = np.zeros_like(self.local)
        local[:, used] = kept = moved / after
        log_jacobian = np.log(r / moved * np.expm1(-moved) / np.expm1(-r))
        hyperprior = -self.nu / 2 * (np.log(kept / old) + 1 / kept - 1 / old)
        return replace(new, local=local), log_odds + (log_jacobian + hyperprior).sum(axis=1)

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
