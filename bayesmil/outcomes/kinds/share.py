"""How many of a bag's ``K`` instances are positive, or what share of them.

::

    rate ~ Beta(s P, s (1 - P)),    k ~ Binomial(K, rate),    P = sigmoid(value)

The smaller the concentration ``s``, the more bags differ beyond their features. A share ``y`` is
read as ``k = y K``, which the gamma function allows to be a fraction. Labels have the count or
the share, and then ``K``.

Shares of an area are no counts of instances, and may be far finer than one. Binomial noise would
drown them, so each instance is then taken to have several `parts`, which multiply ``K``.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import digamma, expit, gammaln, logit, polygamma

from bayesmil.bags import Bags
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.layout import Named
from bayesmil.models.likelihoods.parametric import LARGEST_EXPONENT, Parametric
from bayesmil.models.maths import LOGISTIC_STRETCH
from bayesmil.models.parts import Normal
from bayesmil.models.poolings.mean import MeanProbability
from bayesmil.outcomes.amounts import Amount
from bayesmil.outcomes.outcome import Form
from bayesmil.outcomes.reading import refuse

_ROUNDING, _FINE = 0.1, 100
"""Shares that lie further from whole instances get so many parts in a typical label, which leaves
a binomial noise of a tenth of it."""


@dataclass(frozen=True)
class BetaBinomial(Parametric):
    as_share: bool
    parts: int = 1

    parameter, prior, stretch = "log_concentration", Normal(3.0, 2.0), LOGISTIC_STRETCH

    def _shapes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = values.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        concentration = np.exp(np.clip(self.own, -LARGEST_EXPONENT, LARGEST_EXPONENT / 2))
        return concentration * expit(values), concentration * expit(-values)

    def _counts(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = self.parts * y[:, 1]
        return y[:, 0] * (size if self.as_share else 1), size

    def _slopes(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        (a, b), (k, size) = self._shapes(values), self._counts(y)
        return a, b, digamma(k + a) - digamma(a), digamma(size - k + b) - digamma(b)

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _log_density(*self._counts(y), *self._shapes(values), gammaln)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        a, b, in_a, in_b = self._slopes(values, y)
        return a * b / (a + b) * (in_a - in_b)

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        a, b, in_a, in_b = self._slopes(values, y)
        in_both = digamma(self.parts * y[:, 1] + a + b) - digamma(a + b)
        return (a * in_a + b * in_b - (a + b) * in_both)[..., None]

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The observed information, as Fisher's has no closed form; but kept above zero."""
        observed, positive = self._curvatures(values, y)
        return np.maximum(observed, positive / 10)

    def search_weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.maximum(*self._curvatures(values, y))

    def _curvatures(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The negative second derivative, and its part that has Fisher's as its mean."""
        (a, b), (k, size) = self._shapes(values), self._counts(y)
        bend = sum(polygamma(1, s) - polygamma(1, s + n) for s, n in ((a, k), (b, size - k)))
        positive = (a * b / (a + b)) ** 2 * np.maximum(bend, 0)
        return positive - self.score(values, y) * (b - a) / (a + b), positive

    def observed(self, y: np.ndarray) -> Named:
        return {"y": y[:, 0]}

    def n_informative(self, y: np.ndarray) -> int:
        k, size = self._counts(y)
        return int(min((k > 0).sum(), (k < size).sum()))

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sizes = self.parts * sizes
        return rng.binomial(sizes, rng.beta(*self._shapes(values))) / (
            sizes if self.as_share else 1
        )

    def graph(self, values: Any, y: Any) -> None:
        """PyMC's own beta-binomial takes no fractions."""
        import pymc as pm
        import pytensor.tensor as pt

        as_share = self.as_share

        def logp(label: Any, n: Any, a: Any, b: Any) -> Any:
            return _log_density(label * n if as_share else label, n, a, b, pt.gammaln)

        def random(n: Any, a: Any, b: Any, rng: Any = None, size: Any = None) -> np.ndarray:
            return rng.binomial(n.astype(int), rng.beta(a, b, size)) / (n if as_share else 1)

        values = values.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        shapes = (pt.exp(self.own) * pt.sigmoid(side) for side in (values, -values))
        size = self.parts * y[:, 1]
        pm.CustomDist("y", size, *shapes, logp=logp, random=random, observed=y[:, 0], dims="bag")


def _log_density(k: Any, n: Any, a: Any, b: Any, log_gamma: Any) -> Any:
    ways = log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1)
    ones, zeros = log_gamma(k + a) - log_gamma(a), log_gamma(n - k + b) - log_gamma(b)
    return ways + ones + zeros - log_gamma(n + a + b) + log_gamma(a + b)


@dataclass(frozen=True)
class Share(Amount):
    flags, quantity = ("scheduler",), "share"
    purpose = "It predicts the share of each {bag} that is positive."
    instance_is_probability = True
    of_instances = (
        "Those say how many of their {instances} are positive, and so the probabilities of "
        "{instances} are chances too."
    )

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        y = super().observed(y, bags)
        refuse(y < 0, bags, y, "A share cannot be negative")
        refuse(y > 1, bags, y, "A share is at most 1 (divide percentages by 100)")
        return y

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        return self, self.as_fitted(super().learn(y, bags)[1], bags.sizes)

    def as_fitted(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.column_stack([y, sizes])

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        counts = np.minimum(y[:, 0], 1 - y[:, 0]) * y[:, 1]
        counts = counts[counts > 0] if counts.any() else np.ones(1)
        whole = np.median(abs(counts - counts.round().clip(min=1))) < _ROUNDING
        parts = 1 if whole else int(np.ceil(_FINE / np.median(counts)).clip(max=1e9))
        return share_form(y[:, 0], True, parts)

    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return expit(values)

    def contributions(self, posterior: Draws, bags: Bags, mean: np.ndarray) -> dict[str, Any]:
        return {"contribution": mean / bags.sizes.repeat(bags.sizes)}


def share_form(shares: np.ndarray, as_share: bool, parts: int = 1) -> Form:
    typical = float(logit(shares.mean().clip(1e-6, 1 - 1e-6)))
    return Form(MeanProbability(), BetaBinomial(as_share, parts, typical=typical))
