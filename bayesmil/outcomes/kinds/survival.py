"""Right-censored times, under proportional hazards with a Weibull baseline.

::

    H(t) = exp(value) (t / reference)^shape,    P(no event until t) = exp(-H(t))

Labels have the columns time and event, which is 0 where the time is censored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import normalise
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.metrics.survival import concordance, risk_groups, survival_curve
from bayesmil.models.layout import Named
from bayesmil.models.likelihoods.parametric import LARGEST_EXPONENT, Parametric
from bayesmil.models.parts import Normal
from bayesmil.outcomes.kinds.labels import Labels
from bayesmil.outcomes.outcome import Form, Picture, Tails, kept, summary_of
from bayesmil.outcomes.reading import check_order, flags, has_columns, numbers, one_per_bag, refuse
from bayesmil.outcomes.scores import Predicted, Score
from bayesmil.outcomes.valued import Valued
from bayesmil.runtime import warn

_ROUND = np.array([1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12])
"""Times a power of ten, these end an axis well."""
_READING = (
    "The Kaplan-Meier curves show what was observed in each third. The further apart they lie, the "
    "more the risk tells."
)


@dataclass(frozen=True)
class Weibull(Parametric):
    """`reference` is the geometric mean of the training times."""

    reference: float

    parameter, prior = "log_shape", Normal(0.0, 1.0)

    def _ageing(self, time: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(self.own, LARGEST_EXPONENT)) * np.log(time / self.reference)

    def cumulative_hazard(self, values: np.ndarray, time: np.ndarray) -> np.ndarray:
        return np.exp((values + self._ageing(time)).clip(max=10 * LARGEST_EXPONENT))

    def survives(self, time: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.exp(-self.cumulative_hazard(values, time))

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
        return (y[:, 1] + self.score(values, y) * self._ageing(y[:, 0]))[..., None]

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._ageing(y[:, 0])[:, None], y[:, 1:].sum(axis=0)

    def charge(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """At a mode the weights add up to the number of events, whatever the shape."""
        return np.zeros(1)

    def observed(self, y: np.ndarray) -> Named:
        return {"y": y[:, 0], "event": y[:, 1].astype(np.int8)}

    def n_informative(self, y: np.ndarray) -> int:
        return int(y[:, 1].sum())

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Times that are not censored."""
        ageing = np.log(rng.exponential(size=values.shape)) - values
        return self.reference * np.exp((ageing / np.exp(self.own)).clip(max=LARGEST_EXPONENT))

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


@dataclass(frozen=True)
class Survival(Valued):
    """`horizon` is the longest training time, rounded up."""

    estimator, has_columns, quantity, column, ratio = "MILSurvival", True, "risk", "risk", "hazard"
    ratio_of = "the bag's event"
    purpose = (
        "It gives each {bag} a risk: the log of its hazard ratio against an average training {bag}."
    )

    horizon: Any = kept("_horizon")

    @staticmethod
    def suits(y: np.ndarray) -> bool:
        return set(map(normalise, y.dtype.names or ())) == {"time", "event"} and not Labels.suits(y)

    @property
    def usual_columns(self) -> list[str]:
        return ["time", "event"]

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        time, event = _time_and_event(y, bags)
        time = numbers(time, bags, "time")
        refuse(time < 0, bags, time, "A time cannot be negative")
        return np.column_stack([time, flags(event, bags, "event")])

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        if not (y := self.observed(y, bags))[:, 1].any():
            raise ValueError(
                f"There are no events: every time is censored, as for bag {listing(bags.ids, 3)}. "
                "event must be 1 where it was observed."
            )
        if len(np.unique(y[y[:, 0] > 0, 0])) < 2:
            raise ValueError(
                f"Times must differ, but all {len(y)} samples above zero have the same."
            )
        return self._prepared(y, bags, 0)

    def adopt(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        outcome, y = super().adopt(y, bags)
        return outcome._prepared(y, bags, self.horizon)

    def _prepared(self, y: np.ndarray, bags: Bags, longest: float) -> tuple[Self, np.ndarray]:
        if (zero := y[:, 0] == 0).any():  # It has no logarithm.
            y[zero, 0] = y[~zero, 0].min(initial=longest or np.inf) / 2
            warn(f"Bag {listing(bags.ids[zero])} has a time of 0, taken as {y[zero, 0][0]:g}.")
        return replace(self, horizon=max(horizon(y[:, 0].max()), longest)), y

    def summary(self, y: np.ndarray) -> str:
        events, times = y[:, 1].sum(), super().summary(y[:, 0])
        return f"{events:,.0f} events and {len(y) - events:,.0f} censored; times {times}"

    def label(self, y: Any) -> str:
        return f"{'event' if y[1] else 'censored'} at {y[0]:.4g}"

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        reference = float(np.exp(np.log(y[:, 0]).mean()))
        typical = float(np.log(y[:, 1].sum() * reference / y[:, 0].sum()))
        return self.as_asked(bags, Weibull(reference, typical=typical))

    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return values - self.reference[:, None]

    def weight(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """If the bag is followed until its event."""
        return np.ones(len(sizes))

    @np.errstate(divide="ignore")
    def curves(self, posterior: Draws, bags: Bags, times: np.ndarray, tails: Tails) -> np.ndarray:
        """The probability of no event yet: its mean and bounds, by time and bag."""
        values, likelihood = posterior.logits(bags, "bag"), self.under(posterior)
        curves = (likelihood.averaged(partial(likelihood.plain.survives, t), values) for t in times)
        return np.stack([summary_of(draws, tails) for draws in curves], axis=1)

    def scores(self, found: Predicted) -> dict[str, Score]:
        return {"C-index": partial(concordance, found.y, found.columns["mean"])}

    def details(self, found: Predicted) -> dict[str, Any]:
        thirds = {}
        for name, own in risk_groups(found.y, found.columns["mean"]).items():
            curve = survival_curve(own)
            median = min(curve.quantiles[curve.probabilities <= 0.5 + 1e-12].tolist(), default=None)
            thirds[name] = {"bags": len(own), "events": int(own[:, 1].sum()), "median_time": median}
        return {"risk_groups": thirds}

    def tables(self, details: Mapping[str, Any]) -> dict[str, Any]:
        table = pd.DataFrame(details["risk_groups"], dtype=float).T.rename_axis("Third")
        table = table.map("{:.5g}".format).replace("nan", "not reached")
        caption = "By thirds of predicted risk, with Kaplan-Meier's median"
        return {caption: table.rename(columns={"median_time": "median time"})}

    def pictures(self, found: Predicted) -> list[Picture]:
        given = pd.DataFrame(found.y, columns=self.usual_columns), found.columns["mean"]
        return [Picture("kaplan_meier", given, {"prob": found.prob}, _READING)]


def horizon(longest: float) -> float:
    """The next round number, which is no one's own time."""
    candidates = _ROUND * 10 ** np.floor(np.log10(longest))
    return float(candidates[candidates > longest][0])


def _time_and_event(y: Any, bags: Bags) -> tuple[Any, Any]:
    """By name; or of two columns, as in scikit-survival, the one of booleans is the event."""
    y = pd.DataFrame(y) if isinstance(y, Mapping) else y
    if not has_columns(y):
        time = one_per_bag(y, bags)
        warn("y has no event column, so no time counts as censored.")
        return time, np.ones(len(time))
    table = y if isinstance(y, pd.DataFrame) else pd.DataFrame(np.asarray(y))
    check_order(table, bags)
    names = [normalise(str(name)) for name in table]
    if names.count("time") == names.count("event") == 1:
        return table.iloc[:, names.index("time")], table.iloc[:, names.index("event")]
    if len(names) == 2:
        is_event = [pd.api.types.is_bool_dtype(kind) for kind in table.dtypes]
        if sum(is_event) != 1:
            is_event = [own.dropna().nunique() <= 2 for _, own in table.items()]
        if sum(is_event) == 1:
            return table.iloc[:, is_event.index(False)], table.iloc[:, is_event.index(True)]
    raise ValueError(f"y needs the columns time and event, but it has {listing(list(table))}.")
