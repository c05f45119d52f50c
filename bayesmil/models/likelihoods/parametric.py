"""Likelihoods with a parameter of their own: a spread, a shape, or a vector of cut points."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize

from bayesmil.models.layout import Dims, Labelled, Layout, Named
from bayesmil.models.parts import Likelihood, Normal

LARGEST_EXPONENT = 30.0
"""Beyond this a trial step is hopeless, and need only stay finite."""
_STEP = 1e-3
"""Of a central difference in a logarithm."""


@dataclass(frozen=True, kw_only=True)
class Parametric(Likelihood):
    """`own` is the logarithm of that parameter, as set by `at`. It has a last axis in any case."""

    typical: float = 0.0
    own: Any = 0.0
    parameter: ClassVar[str]
    prior: ClassVar[Normal]

    @property
    def dims(self) -> Dims:
        return {self.parameter: {}}

    @property
    def priors(self) -> Mapping[str, Normal]:
        return dict.fromkeys(self.dims, self.prior)

    def at(self, p: Mapping[str, Any]) -> Self:
        return replace(self, own=p[self.parameter][..., None].astype("float64"))

    def variables(self, p: Named) -> Labelled:
        return {self.parameter.removeprefix("log_"): ((), np.exp(p[self.parameter]))}

    def charge(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        def information(step: np.ndarray) -> float:
            return np.log(replace(self, own=self.own + step).weight(values, y).sum() + 1e-300)

        steps = _STEP * np.eye(np.size(self.own))
        return np.array([information(-step) - information(step) for step in steps]) / (4 * _STEP)

    def baseline(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        def density(point: np.ndarray) -> np.ndarray:
            return replace(self, own=point[1:]).log_density(np.full(len(y), point[0]), y)

        start = np.append(self.typical, np.full(Layout(self.dims).size, self.prior.mean))
        shares = weights / weights.sum()
        bounds = np.column_stack([start - 12, start + 8])
        return density(minimize(lambda point: -density(point) @ shares, start, bounds=bounds).x)
