"""Labels of 0 and 1, whose logit is the bag's value."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bayesmil.models.maths import LOGISTIC_STRETCH, sigmoid_slope, softplus
from bayesmil.models.parts import Likelihood


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    binary, stretch = True, LOGISTIC_STRETCH

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -softplus((1 - 2 * y) * values)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y - expit(values)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sigmoid_slope(values)

    def search_weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Fisher's weight for positive bags, and ``P^2 / S`` for negative ones, whose loss is S.

        Fisher's weight vanishes for a negative bag that is confidently called positive, although
        its loss is steep there. ``P^2 / S`` is the Gauss-Newton weight with ``log S`` as the link.
        """
        negative = expit(values) ** 2 / np.maximum(softplus(values), np.finfo(float).tiny)
        return np.where(y == 1, sigmoid_slope(values), negative)

    def n_informative(self, y: np.ndarray) -> int:
        return int(np.bincount(y, minlength=2).min())

    def baseline(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(y, weights)[y] / weights.sum())

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        proba = expit(values.astype(np.float32))
        return (rng.random(values.shape, dtype=np.float32) < proba).astype(np.int8)

    def graph(self, values: Any, y: Any) -> None:
        import pymc as pm

        pm.Bernoulli("y", logit_p=values, observed=y, dims="bag")
