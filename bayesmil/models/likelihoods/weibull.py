"""Right-censored times, under proportional hazards with a Weibull baseline.

::

    H(t) = exp(value) (t / reference)^shape,    P(no event until t) = exp(-H(t))

Labels have the columns time and event, which is 0 where the time is censored.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmil.models.layout import Labelled, Named
from bayesmil.models.likelihoods.outcome import LARGEST_EXPONENT, Outcome


@dataclass(frozen=True)
class Weibull(Outcome):
    """`reference` is the geometric mean of the training times."""

    reference: float

    parameter, prior, ratio = "log_shape", (0.0, 1.0), "hazard"

    def _ageing(self, time: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.own, LARGEST_EXPONENT)) * np.log(time / self.reference)

    def cumulative_hazard(self, values: np.ndarray, time: np.ndarray) -> np.ndarray:
        return np.exp((values + self._ageing(time)).clip(max=10 * LARGEST_EXPONENT))

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        time, event = y.T
        log_hazard = values + self._ageing(time) + self.own - np.log(time)
        return event * log_hazard - self.cumulative_hazard(values, time)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y[:, 1] - self.cumulative_hazard(values, y[:, 0])

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The observed information, whose mean is Fisher's under any censoring."""
        return self.cumulative_hazard(values, y[:, 0])

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y[:, 1] + self.score(values, y) * self._ageing(y[:, 0])

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
        return self._ageing(y[:, 0]), float(y[:, 1].sum())

    def charge(self, values: np.ndarray, y: np.ndarray) -> float:
        """At a mode the weights add up to the number of events, whatever the shape."""
        return 0.0

    def expected(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return values

    def information(self, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """If the bag is followed until its event."""
        return np.ones_like(values)

    def observed(self, y: np.ndarray) -> Named:
        return {"y": y[:, 0], "event": y[:, 1].astype(np.int8)}

    def n_informative(self, y: np.ndarray) -> int:
        return int(y[:, 1].sum())

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Times that are not censored."""
        ageing = np.log(rng.exponential(size=values.shape)) - values
        return self.reference * np.exp((ageing / np.exp(self.own)).clip(max=LARGEST_EXPONENT))

    def variables(self, p: Named) -> Labelled:
        return {"shape": ((), np.exp(p[self.parameter]))}

    def graph(self, values: Any, y: Any) -> None:
        """Its density allows for censoring, and its draws are not censored."""
        import pymc as pm
        import pytensor.tensor as pt

        reference = self.reference

        def logp(time: Any, value: Any, shape: Any, event: Any) -> Any:
            log_total = value + shape * pt.log(time / reference)
            return event * (log_total + pt.log(shape / time)) - pt.exp(log_total)

        def random(value: Any, shape: Any, event: Any, rng: Any = None, size: Any = None) -> Any:
            return reference * (rng.exponential(size=size) * np.exp(-value)) ** (1 / shape)

        given = values, pt.exp(self.own), y[:, 1]
        pm.CustomDist("y", *given, logp=logp, random=random, observed=y[:, 0], dims="bag")
