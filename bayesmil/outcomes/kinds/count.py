"""A count for each bag."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import digamma, expit, gammaln

from bayesmil.bags import Bags
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.likelihoods.parametric import LARGEST_EXPONENT, Parametric
from bayesmil.models.maths import sigmoid_slope, softplus
from bayesmil.models.parts import Normal
from bayesmil.models.poolings.log_sum_exp import LogSumExp
from bayesmil.outcomes.amounts import Amount
from bayesmil.outcomes.kinds.share import Share, share_form
from bayesmil.outcomes.outcome import Form
from bayesmil.outcomes.reading import refuse

_WHOLE = 1e-6
"""A count that was computed as a share times a size may be this far from a whole number."""


@dataclass(frozen=True)
class NegativeBinomial(Parametric):
    """With the mean ``m = exp(value)`` and the variance ``m + m^2 / concentration``."""

    parameter, prior, drop = "log_concentration", Normal(2.0, 2.0), 0.5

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
        return (s * slope - self.score(values, y))[..., None]

    def n_informative(self, y: np.ndarray) -> int:
        return int(np.count_nonzero(y))

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        s = self._concentration
        return rng.poisson(rng.gamma(s, _rate(values) / s).clip(max=1e18))

    def graph(self, values: Any, y: Any) -> None:
        import pymc as pm

        mean = pm.math.exp(pm.math.minimum(values, LARGEST_EXPONENT))
        pm.NegativeBinomial("y", mu=mean, alpha=pm.math.exp(self.own), observed=y, dims="bag")


def _rate(values: np.ndarray) -> np.ndarray:
    return np.exp(values.clip(max=LARGEST_EXPONENT))


@dataclass(frozen=True)
class Count(Amount):
    """Of positive instances, as a share is; or, if one exceeds its bag's size, of anything."""

    flags, quantity, purpose = ("scheduler",), "count", "It predicts a count for each {bag}."

    @property
    def instance_is_probability(self) -> bool:
        return not isinstance(self.likelihood, NegativeBinomial)

    @property
    def ratio(self) -> str:
        return "odds" if self.instance_is_probability else "rate"

    @property
    def ratio_of(self) -> str:
        if self.instance_is_probability:
            return super().ratio_of
        return "what each instance adds to the count"

    @property
    def of_instances(self) -> str:
        return Share.of_instances if self.instance_is_probability else super().of_instances

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        y = super().observed(y, bags)
        refuse(y < 0, bags, y, "A count cannot be negative")
        refuse(abs(y - y.round()) > _WHOLE, bags, y, "A count is a whole number")
        return y.round()

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        y = super().learn(y, bags)[1]
        return self, y.astype(np.int64) if (y > bags.sizes).any() else np.c_[y, bags.sizes]

    def as_fitted(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.c_[y, sizes] if self.instance_is_probability else y

    def adopt(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        outcome, y = super().adopt(y, bags)
        if y.ndim == 2:
            refuse(y[:, 0] > y[:, 1], bags, y[:, 0], "The source's counts are at most a bag's size")
        return outcome, y if y.ndim == 2 else y.astype(np.int64)

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        if y.ndim == 1:
            return Form(LogSumExp(), NegativeBinomial(typical=float(np.log(y.mean()))))
        return share_form(y[:, 0] / y[:, 1], as_share=False)

    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return expit(values) * sizes if self.instance_is_probability else _rate(values)

    def contributions(self, posterior: Draws, bags: Bags, mean: np.ndarray) -> dict[str, Any]:
        return {"contribution": mean}

    def baseline_sizes(self, bags: Bags) -> np.ndarray:
        return bags.sizes
