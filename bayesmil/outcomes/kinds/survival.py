"""Right-censored times. Labels have the columns time and event, which is 0 where it is censored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from bayesmil.bags import Bags
from bayesmil.bags.covariates import spelled_keys
from bayesmil.bags.events import event_values, meaning, time_and_status
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import normalise
from bayesmil.data.wild import refuse_codes
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.metrics.survival import OverTime, concordance, risk_groups, survival_curve
from bayesmil.models.likelihoods.weibull import Weibull, named_strata
from bayesmil.outcomes.kinds.labels import Labels
from bayesmil.outcomes.outcome import Form, Picture, Tails, kept, summary_of
from bayesmil.outcomes.reading import (
    check_order,
    has_columns,
    numbers,
    one_per_bag,
    refuse,
)
from bayesmil.outcomes.scores import Columns, Predicted, Score, as_plain, as_text
from bayesmil.outcomes.valued import Valued
from bayesmil.runtime import warn

_ROUND = np.array([1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 12])
"""Times a power of ten, these end an axis well."""
_PIECES, _EVENTS = (3, 6), 10
"""A flexible baseline has so many pieces, with at least so many events in each."""
_FOLLOWED, _STEPS, _SHOWN = 0.8, 20, 4
"""Later, the few bags that are left would stand for too many. So many times, at most, are scored
and shown."""
_READING = (
    "The Kaplan-Meier curves show what was observed in each third. The further apart they lie, the "
    "more the risk tells. Below them is how many {bags} were still followed, without the event."
)


@dataclass(frozen=True)
class Survival(Valued):
    """`horizon` is the longest training time, rounded up."""

    flags = (*Valued.flags, "baseline", "strata", "event")
    estimator, has_columns, quantity, column, ratio = "MILSurvival", True, "risk", "risk", "hazard"
    ratio_of = "the bag's event"
    purpose = (
        "It gives each {bag} a risk: the log of its hazard ratio against an average training {bag}."
    )

    horizon: Any = kept("_horizon")
    baseline: Any = kept("baseline")
    stratified_by: Any = kept("strata")

    @staticmethod
    def suits(y: np.ndarray) -> bool:
        names = y.dtype.names or ()
        named = set(map(normalise, names)) == {"time", "event"} or -1 in map(meaning, names)
        return len(names) == 2 and named and not Labels.suits(y)

    @property
    def usual_columns(self) -> list[str]:
        return ["time", "event"]

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        time, _, status, events = _time_and_event(y, bags)
        time = numbers(time, bags, "time")
        refuse(time < 0, bags, time, "A time cannot be negative")
        return np.column_stack([time, pd.Series(status).isin(events)])

    def understood(self, y: Any, bags: Bags, event: Any = None) -> str:
        _, name, _, events = _time_and_event(y, bags)
        found = (
            f"{name} is {' or '.join(map(str, events))}"
            if event is None
            else f"the status is {' or '.join(event)}"
        )
        return super().understood(y, bags) + f"; an event is where {found}" * bool(events)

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
        outcome, y = self._prepared(y, bags, 0)
        weibull = self._weibull(bags, y)
        return outcome, weibull.labels(y, weibull.known(bags))

    def adopt(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        if self.stratified_by is not None:
            stratum_column(bags, self.stratified_by)
        outcome, y = super().adopt(y, bags)
        return outcome._prepared(y, bags, self.horizon)

    def _prepared(self, y: np.ndarray, bags: Bags, longest: float) -> tuple[Self, np.ndarray]:
        refuse_codes(y[:, 0], bags.ids)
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
        """Each of the `_PIECES` needs enough events with different times, in an average stratum."""
        weibull, times = self._weibull(bags, y), np.log(np.unique(y[y[:, 1] > 0, 0]))
        between = (times[1:] + times[:-1]) / 2 - np.log(weibull.reference)  # No one's own time.
        most = len(times) // _EVENTS // (len(weibull.strata) or 1)
        counts = [] if self.baseline == "weibull" else [n for n in _PIECES if n <= most]
        if self.baseline == "flexible" and not counts:
            raise ValueError(
                f"baseline='flexible' needs {_PIECES[0] * _EVENTS} different times of events for "
                f"each stratum, but there are {len(times)} in all."
            )
        knots = (between[len(between) * np.arange(1, n) // n] for n in counts)
        first, *rivals = [weibull] * (self.baseline != "flexible") + [
            replace(weibull, knots=tuple(own.tolist())) for own in knots
        ]
        return self.as_asked(bags, first)._replace(rivals=tuple(rivals))

    def _weibull(self, bags: Bags, y: np.ndarray) -> Weibull:
        reference = float(np.exp(np.log(y[:, 0]).mean()))
        typical = float(np.log(y[:, 1].sum() * reference / y[:, 0].sum()))
        if self.stratified_by is None:
            return Weibull(reference, typical=typical)
        names = named_strata(values := stratum_column(bags, self.stratified_by))
        strata = tuple(names[np.unique(spelled_keys(values), return_index=True)[1]].tolist())
        return Weibull(reference, (), strata * (len(strata) > 1), values.name, typical=typical)

    def as_fitted(self, y: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return self.likelihood.labels(y, sizes)

    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return values - self.reference[:, None]

    @np.errstate(divide="ignore")
    def curves(self, posterior: Draws, bags: Bags, times: np.ndarray, tails: Tails) -> np.ndarray:
        """The probability of no event yet: its mean and bounds, by time and bag."""
        values, likelihood = posterior.logits(bags, "bag"), self.under(posterior)
        stratum = self.likelihood.known(bags)

        def survives(time: float, values: np.ndarray) -> np.ndarray:
            y = self.as_fitted(np.tile([time, 0], (len(bags), 1)), stratum)
            return np.exp(-likelihood.plain.cumulative_hazard(values, y))

        curves = (likelihood.averaged(partial(survives, time), values) for time in times)
        return np.stack([summary_of(draws, tails) for draws in curves], axis=1)

    def predicted(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        return {"mean": model.predict(X)} | self.for_scores(model, X, y)

    def for_scores(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        """The curves at round times, until four in five bags have had their event or have left."""
        step = horizon((last := np.quantile(y[:, 0], _FOLLOWED) or 1.0) / _STEPS)
        times, model = (
            np.arange(1, last // step + 1) * step,
            getattr(model, "best_estimator_", model),
        )
        if isinstance(model, Pipeline):
            X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
        curves = model.predict_survival(X, times)["mean"].to_numpy().reshape(-1, len(times))
        return {"survival": curves, "times": np.broadcast_to(times, curves.shape)}

    def _over_time(self, found: Predicted) -> OverTime | None:
        if "survival" not in found.columns:
            return None
        return OverTime.of(found.y, found.columns["times"][0], found.columns["survival"])

    def scores(self, found: Predicted) -> dict[str, Score]:
        scores: dict[str, Score] = {"C-index": partial(concordance, found.y, found.columns["mean"])}
        if curves := self._over_time(found):
            scores["time-dependent AUC"] = curves.mean_auc
            scores["integrated Brier score"] = curves.integrated_brier
        return scores

    def details(self, found: Predicted) -> dict[str, Any]:
        thirds = {}
        for name, own in risk_groups(found.y, found.columns["mean"]).items():
            curve = survival_curve(own)
            median = min(curve.quantiles[curve.probabilities <= 0.5 + 1e-12].tolist(), default=None)
            thirds[name] = {"bags": len(own), "events": int(own[:, 1].sum()), "median_time": median}
        by_time = {}
        if curves := self._over_time(found):
            for k in range(len(curves.times))[:: -(len(curves.times) // _SHOWN or 1)][
                _SHOWN - 1 :: -1
            ]:
                scores = {"AUC": partial(curves.auc, k), "Brier score": partial(curves.brier, k)}
                by_time[f"{curves.times[k]:g}"] = as_plain(found.bootstrap(scores))
        return {
            "risk_groups": thirds,
            "by_time": by_time,
            "scored_times": curves and curves.times.tolist(),
        }

    def tables(self, details: Mapping[str, Any]) -> dict[str, Any]:
        table = pd.DataFrame(details["risk_groups"], dtype=float).T.rename_axis("Third")
        table = table.map("{:.5g}".format).replace("nan", "not reached")
        caption = "By thirds of predicted risk, with Kaplan-Meier's median"
        tables = {caption: table.rename(columns={"median_time": "median time"})}
        if times := details["scored_times"]:
            rows = pd.DataFrame(details["by_time"]).T.map(as_text).rename_axis("Time")
            caption = f"At some times; the scores over time span {times[0]:g} to {times[-1]:g}"
            tables[caption] = rows.set_axis(["AUC", "Brier score"], axis=1)
        return tables

    def pictures(self, found: Predicted) -> list[Picture]:
        given = pd.DataFrame(found.y, columns=self.usual_columns), found.columns["mean"]
        return [Picture("kaplan_meier", given, {"prob": found.prob}, _READING)]


def stratum_column(bags: Bags, name: str) -> pd.Series:
    """The covariate of this `name`, in any letter case."""
    columns = {} if bags.covariates is None else dict(bags.covariates.items())
    if found := [own for key, own in columns.items() if key.casefold() == name.casefold()]:
        return found[0]
    raise ValueError(
        f"strata must name a covariate, but the bags have {listing([*columns]) or 'none'}; got "
        f"{name!r}. Pass it as Bags(..., covariates=...)."
    )


def horizon(longest: float) -> float:
    """The next round number, which is no one's own time."""
    candidates = _ROUND * 10 ** np.floor(np.log10(longest))
    return float(candidates[candidates > longest][0])


def _time_and_event(y: Any, bags: Bags) -> tuple[Any, Any, np.ndarray, list[Any]]:
    """The times, the name and the values of the status, and those of them that are an event."""
    y = pd.DataFrame(y) if isinstance(y, Mapping) else y
    if not has_columns(y):
        time = one_per_bag(y, bags)
        warn("y has no event column, so no time counts as censored.")
        return time, "event", np.ones(len(time)), [1]
    table = y if isinstance(y, pd.DataFrame) else pd.DataFrame(np.asarray(y))
    check_order(table, bags)
    time, status = time_and_status(table)
    name, values = status.name, one_per_bag(status, bags, "event").astype(object)
    if table is not y and table.dtypes.iloc[0] == "bool" and not meaning(name):
        name = "event"  # In scikit-survival's arrays it is, even if it is named `cens`.
    return time, name, values, event_values(name, pd.unique(values).tolist())
