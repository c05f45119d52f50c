"""How many of a bag's ``K`` instances are positive, or what share of them.

::

    rate ~ Beta(s P, s (1 - P)),    k ~ Binomial(K, rate),    P = sigmoid(value)

The smaller the concentration ``s``, the more bags differ beyond their features. A share ``y`` is
read as ``k = y K``, which the gamma function allows to be a fraction. Labels have the count or
the share, and then ``K``.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import digamma, expit, gammaln, polygamma

from bayesmil.models.layout import Labelled, Named
from bayesmil.models.likelihoods.outcome import LARGEST_EXPONENT, Outcome


@dataclass(frozen=True)
class BetaBinomial(Outcome):
    as_share: bool

    parameter, prior, ratio = "log_concentration", (3.0, 2.0), "odds"

    def _shapes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = values.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT)
        concentration = np.exp(np.clip(self.own, -LARGEST_EXPONENT, LARGEST_EXPONENT / 2))
        return concentration * expit(values), concentration * expit(-values)

    def _counts(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return y[:, 0] * (y[:, 1] if self.as_share else 1), y[:, 1]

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
        return a * in_a + b * in_b - (a + b) * (digamma(y[:, 1] + a + b) - digamma(a + b))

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

    def expected(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return expit(values) * (1 if self.as_share else sizes)

    def labels(self, given: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return np.column_stack([given, sizes]).astype(float)

    def observed(self, y: np.ndarray) -> Named:
        return {"y": y[:, 0]}

    def n_informative(self, y: np.ndarray) -> int:
        k, size = self._counts(y)
        return int(min((k > 0).sum(), (k < size).sum()))

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(sizes, rng.beta(*self._shapes(values))) / (
            sizes if self.as_share else 1
        )

    def variables(self, p: Named) -> Labelled:
        return {"concentration": ((), np.exp(p[self.parameter]))}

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
        pm.CustomDist("y", y[:, 1], *shapes, logp=logp, random=random, observed=y[:, 0], dims="bag")


def _log_density(k: Any, n: Any, a: Any, b: Any, log_gamma: Any) -> Any:
    ways = log_gamma(n + 1) - log_gamma(k + 1) - log_gamma(n - k + 1)
    ones, zeros = log_gamma(k + a) - log_gamma(a), log_gamma(n - k + b) - log_gamma(b)
    return ways + ones + zeros - log_gamma(n + a + b) + log_gamma(a + b)
