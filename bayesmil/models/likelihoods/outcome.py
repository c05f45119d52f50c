"""What the likelihoods of labels other than 0 and 1 share: one parameter of their own."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import minimize

from bayesmil.models.parts import Likelihood

LARGEST_EXPONENT = 30.0
"""Beyond this a trial step is hopeless, and need only stay finite."""
_STEP = 1e-3


@dataclass(frozen=True, kw_only=True)
class Outcome(Likelihood):
    """`own` is the logarithm of a spread or a shape, as set by `at`.

    `typical` is the value of a typical training bag, on which the intercept's prior is centred.
    """

    typical: float = 0.0
    own: Any = 0.0

    parameter: ClassVar[str]
    prior: ClassVar[tuple[float, float]]
    """The mean and sd of the Normal prior on `own`."""
    ratio: ClassVar[str | None]
    """What a difference of instance logits is the log ratio of, if anything."""

    def at(self, p: Mapping[str, Any]) -> Self:
        return replace(self, own=p[self.parameter][..., None].astype("float64"))

    @abstractmethod
    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The derivative of `log_density` in `own`, by bag."""

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
        """How far `own` acts as a change of each value; and the information on it beyond that."""
        return np.zeros_like(values), float((self.own_score(values, y) ** 2).sum())

    def charge(self, values: np.ndarray, y: np.ndarray) -> float:
        """The slope of the log evidence in `own` that each determined parameter adds."""
        less, more = (
            replace(self, own=self.own + step).weight(values, y).sum() for step in (-_STEP, _STEP)
        )
        return float(np.log(less / more) / (4 * _STEP)) if min(less, more) > 0 else 0.0

    @abstractmethod
    def expected(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """What is predicted of bags with these values, in the user's units."""

    def of_instances(self, logits: np.ndarray) -> np.ndarray:
        """The same for each instance by itself."""
        return self.expected(logits, np.ones(1))

    def information(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """About what one more label would say of each value."""
        return self.weight(values, self.labels(self.expected(values, sizes), sizes))

    def labels(self, given: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """`y` as the other methods take it."""
        return given

    def n_informative(self, y: np.ndarray) -> int:
        """How many bags say much about the weights."""
        return len(y)

    def baseline(self, y: np.ndarray) -> np.ndarray:
        """The log density of each label under the best value that is the same for all bags."""

        def density(point: np.ndarray) -> np.ndarray:
            return replace(self, own=point[1]).log_density(np.full(len(y), point[0]), y)

        start = np.array([self.typical, self.prior[0]])
        bounds = np.column_stack([start - 12, start + 8])
        return density(minimize(lambda point: -density(point).mean(), start, bounds=bounds).x)
