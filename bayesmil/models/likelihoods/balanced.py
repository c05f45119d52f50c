"""SCC-MIL's two losses, in which each class has the total weight `C`.

They are equations 5 and 7 of Manivannan et al. (2017), with `C` (lambda) on the data. Equation 12
has it on the penalty.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit

from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.maths import sigmoid_slope


@dataclass(frozen=True)
class CrossEntropy(Bernoulli):
    """The Bernoulli log density, weighted."""

    C: float
    counts: tuple[int, ...] | None = field(default=None, kw_only=True)
    """Of each class, if only a part of the bags is given at a time."""

    generalised = True

    @property
    def of_labels(self) -> Bernoulli:
        return Bernoulli()

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._weights(y) * super().log_density(values, y)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._weights(y) * super().score(values, y)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self._weights(y) * super().weight(values, y)

    search_weight = weight

    def graph(self, values: Any, y: Any) -> None:
        import pymc as pm

        weights = self.C / pm.math.where(y, y.sum(), (1 - y).sum()).astype("float64")
        pm.Potential("generalised_likelihood", -weights * self._graph_cost(values, y), dims="bag")

    def within(self, y: np.ndarray) -> Self:
        return replace(self, counts=self.counts or tuple(np.bincount(y).tolist()))

    def powers(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights * np.bincount(y)[y] / np.bincount(y, weights)[y]

    def _weights(self, y: np.ndarray) -> np.ndarray:
        return self.C / (np.bincount(y) if self.counts is None else np.array(self.counts))[y]

    def _graph_cost(self, values: Any, y: Any) -> Any:
        import pytensor.tensor as pt

        return pt.softplus((1 - 2 * y) * values)


@dataclass(frozen=True)
class Margin(CrossEntropy):
    """The squared hinge ``max(0, margin + s (0.5 - P))^2``, with ``s`` the label as -1 or +1."""

    margin: float

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -self._weights(y) * self._shortfall(values, y) ** 2

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        short = self._shortfall(values, y)
        return 2 * self._weights(y) * short * (2 * y - 1) * sigmoid_slope(values)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The Gauss-Newton weight."""
        inside = self._shortfall(values, y) > 0
        return 2 * self._weights(y) * inside * sigmoid_slope(values) ** 2

    search_weight = weight

    def _shortfall(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.maximum(0, self.margin + (2 * y - 1) * (0.5 - expit(values)))

    def _graph_cost(self, values: Any, y: Any) -> Any:
        import pytensor.tensor as pt

        return pt.maximum(self.margin + (2 * y - 1) * (0.5 - pt.sigmoid(values)), 0) ** 2
