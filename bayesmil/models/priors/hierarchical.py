"""A precision per feature around a learned common scale.

With ``1 / local ~ Gamma(tails / 2, tails / 2)``, a weight is Student-t with `tails` degrees of
freedom, which the evidence chooses.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled
from bayesmil.models.parts import Tensors
from bayesmil.models.priors.described import Described
from bayesmil.models.priors.local_precision import LocalPrecision, tables
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import PER_SD, ratio

CLEAR_GAIN = 5.0
"""In log evidence: odds of 150 to 1, which noise seldom reaches in thousands of features."""
_TAILS = np.array([1, 1.5, 2, 3, 5, 10])
"""From Cauchy's, under which a few weights are large and most near zero, to nearly Gaussian."""
_FACTORS, _SCALES = np.arange(-14, 20, 0.5), np.arange(-8, 6, 0.5)
"""Grids of logarithms: of a feature's variance, and of a common one, over the present common."""


@dataclass(frozen=True)
class Hierarchical(Ridge):
    tails: float = 1.0

    varies_by_feature = True
    widest = 6.0
    """Already enough to take a logit from -6 to 6 within two sds of a feature. Under Cauchy tails
    alone, a weight that separates the classes would have no posterior mean."""

    def _described_weights(self) -> dict[str, Described]:
        prior = f"StudentT({self.tails:g}, 0, scale), within an sd of {self.widest:g}"
        return super()._described_weights() | {"coef": Described(prior, PER_SD)}

    def graph_data(self, data: Training) -> Labelled:
        return super().graph_data(data) | {"tails": ((), np.array(self.tails))}

    def _graph_tails(self, given: Tensors) -> Any:
        return given["tails"]

    def _updated_local(self, squares: np.ndarray, determined: np.ndarray) -> np.ndarray:
        return (squares + self.tails) / (determined.sum(axis=0) + self.tails) * (self.local > 0)

    def marginal(
        self, squares: np.ndarray, total: np.ndarray
    ) -> tuple[Callable[[], np.ndarray], np.ndarray, np.ndarray]:
        """A Student-t over each feature's tasks, times a Gaussian of sd `widest`, times a slowly
        rising factor: the integral of `bayesmil.models.priors.local_precision`."""
        bound, spread = total[:, None] / self.widest**2, self.tails + squares
        power, log_z = (self.tails + len(self.mean)) / 2, np.log(bound / 2 * spread)
        offset, slope = self._tables.log_integral(log_z)

        def density() -> np.ndarray:
            each = offset + slope * log_z - bound / 2 * squares - power * np.log(spread)
            return each.sum(axis=1)

        pull = bound + 2 * (power - slope) / spread
        return density, pull[:, None], (slope - bound / 2 * squares).sum(axis=1)

    def precision_given(
        self, squares: np.ndarray, total: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        bound, half = total[:, None] / self.widest**2, (self.tails + squares) / 2
        return self._tables.draw(np.log(bound * half), rng) / half + bound

    @property
    def _tables(self) -> LocalPrecision:
        return tables(self.tails, len(self.mean))

    def widened_for_clear_features(self, u: np.ndarray, determined: np.ndarray) -> Self | None:
        """Give a far larger variance to any feature that clearly earns it; None if none does.

        Among thousands of useless features the common scale shrinks until small updates cannot lift
        a useful one out. Multiplying a variance by ``m`` costs ``tails log(m) / 2`` a priori.
        """
        factors = 10.0 ** np.arange(8)[:, None]
        scores = self._evidence(u, determined, factors) - self.tails / 2 * np.log(factors)
        gains = scores - scores[0]
        if not (earned := gains.max(axis=0) > CLEAR_GAIN).any():
            return None
        return replace(
            self, local=self.local * np.where(earned, factors[gains.argmax(axis=0), 0], 1)
        )

    def with_learned_tails(self, u: np.ndarray, determined: np.ndarray) -> Self:
        """The tails nearest to the posterior mean of ``1 / tails``, with a common scale to suit.

        Each feature's variance is integrated out, with the others' held as they are, and then the
        common scale. Where they tell little apart, heavy tails lose less if they are wrong, so
        each of `_TAILS` has the prior weight ``1 / tails^2``.
        """
        total, now = self.common, self.local * self.unbounded_share
        tried = 1 / (np.exp(-_FACTORS) + total / self.widest**2)
        each = softmax(self._evidence(u, determined, ratio(tried[:, None], now)), axis=0)
        log_precision = _SCALES[:, None] - _FACTORS
        prior = softmax(_TAILS[:, None, None] / 2 * (log_precision - np.exp(log_precision)), -1)
        evidence = np.log(prior @ each + 1e-300).sum(axis=-1)
        sd = np.sqrt(total * np.exp(_SCALES))
        evidence += self.nu * np.log(sd) - self.scale_rate * sd - 2 * np.log(_TAILS)[:, None]
        mean = softmax(evidence).sum(axis=1) @ (1 / _TAILS)
        if not (k := np.abs(1 / _TAILS - mean).argmin()):
            return self
        factor = np.exp(softmax(evidence[k]) @ _SCALES)
        return replace(
            self, tails=float(_TAILS[k]), common=self.common * factor, local=self.local / factor
        )

    def _evidence(self, u: np.ndarray, determined: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The log evidence if one feature's variance is multiplied by each row of `factors`, and
        all else is fixed (Tipping and Faul 2003): shape (rows, features), but for a constant."""
        own = np.s_[:, self.layout["w"]]
        gamma = determined[own].clip(max=1 - 1e-9)
        squared_z = ratio(u[own] ** 2, gamma * (1 - gamma) * self.variance[own])
        each = (factor * gamma / (1 - gamma) for factor in factors)
        return np.array([(squared_z * x / (1 + x) - np.log1p(x)).sum(axis=0) / 2 for x in each])
