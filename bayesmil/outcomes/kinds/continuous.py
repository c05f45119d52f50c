"""A measurement: ``y ~ Normal(center + scale * value, noise^2)``."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.wild import tamed_values
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.likelihoods.parametric import LARGEST_EXPONENT, Parametric
from bayesmil.models.parts import Normal
from bayesmil.outcomes.amounts import Amount
from bayesmil.outcomes.outcome import Form

_LEAST = 1e-3
"""The noise is at least this share of `scale`, so that labels without any can be fitted."""


@dataclass(frozen=True)
class Gaussian(Parametric):
    """`center` and `scale` are the mean and sd of the training labels."""

    center: float
    scale: float

    parameter, prior = "log_noise", Normal(-0.7, 1.0)

    @property
    def unit(self) -> tuple[float, float]:
        return self.center, self.scale

    @property
    def _variance(self) -> np.ndarray:
        """In the units of the values."""
        return np.exp(2 * np.minimum(self.own, LARGEST_EXPONENT)) + _LEAST**2

    def _residual(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y - self.center) / self.scale - values

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        squares = self._residual(values, y) ** 2 / self._variance
        return -(squares + np.log(2 * np.pi * self._variance)) / 2 - np.log(self.scale)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._residual(values, y) / self._variance

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.ones_like(values) / self._variance

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        squares = self._residual(values, y) ** 2 / self._variance
        return ((squares - 1) * (1 - _LEAST**2 / self._variance))[..., None]

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((len(y), 1)), 2 * len(y) * (1 - _LEAST**2 / self._variance)

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.center + self.scale * rng.normal(values, np.sqrt(self._variance))

    def variables(self, p: Named) -> Labelled:
        return {"noise": ((), self.scale * np.sqrt(self.at(p)._variance[..., 0]))}

    def graph(self, values: Any, y: Any) -> None:
        import pymc as pm

        noise = self.scale * pm.math.sqrt(pm.math.exp(2 * self.own) + _LEAST**2)
        pm.Normal("y", self.center + self.scale * values, noise, observed=y, dims="bag")


@dataclass(frozen=True)
class Continuous(Amount):
    quantity, purpose, ratio = "value", "It predicts a measurement for each {bag}.", None

    def as_trained(self, y: np.ndarray, bags: Bags) -> np.ndarray:
        return tamed_values(y, bags.ids)

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        return self.as_asked(bags, Gaussian(float(y.mean()), float(y.std())))

    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return self.likelihood.center + self.likelihood.scale * values
