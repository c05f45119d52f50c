"""A count with the mean ``m = exp(value)`` and the variance ``m + m^2 / concentration``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, expit, gammaln

from bayesmil.models.layout import Labelled, Named
from bayesmil.models.likelihoods.outcome import LARGEST_EXPONENT, Outcome
from bayesmil.models.maths import sigmoid_slope, softplus


@dataclass(frozen=True)
class NegativeBinomial(Outcome):
    parameter, prior, ratio = "log_concentration", (2.0, 2.0), "rate"

    @property
    def _concentration(self) -> np.ndarray:
        return np.exp(np.clip(self.own, -LARGEST_EXPONENT, LARGEST_EXPONENT / 2))

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        s, odds = self._concentration, values - np.log(self._concentration)
        return gammaln(y + s) - gammaln(s) - gammaln(y + 1) + y * odds - (y + s) * softplus(odds)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y - (y + self._concentration) * expit(values - self.own)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._concentration * expit(values - self.own)

    def search_weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        observed = (y + self._concentration) * sigmoid_slope(values - self.own)
        return np.maximum(observed, self.weight(values, y))

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        s = self._concentration
        slope = digamma(y + s) - digamma(s) - softplus(values - self.own)
        return s * slope - self.score(values, y)

    def expected(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.exp(values.clip(max=LARGEST_EXPONENT))

    def n_informative(self, y: np.ndarray) -> int:
        return int(np.count_nonzero(y))

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        s = self._concentration
        return rng.poisson(rng.gamma(s, self.expected(values, sizes) / s).clip(max=1e18))

    def variables(self, p: Named) -> Labelled:
        return {"concentration": ((), np.exp(p[self.parameter]))}

    def graph(self, values: Any, y: Any) -> None:
        import pymc as pm

        mean = pm.math.exp(pm.math.minimum(values, LARGEST_EXPONENT))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.math.exp(self.own), observed=y, dims="bag")
