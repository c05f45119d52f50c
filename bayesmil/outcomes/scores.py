"""Predictions beside their labels, and the scores that several outcomes share."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.metrics.weighted import resampled
from bayesmil.settings import interval_tails

type Columns = dict[str, np.ndarray]
"""Those of `predict_interval`: each of shape (bags,), or (bags, classes)."""
type Score = Callable[[np.ndarray], np.ndarray]
"""From weights of shape (rows, bags) to a value for each row."""

MEANINGS = {
    "AUC": "How often, of one {bag} from each class, the right one ranks higher. 0.5 is chance, "
    "1 is perfect.",
    "mean AUC": "How often a {bag} of a class ranks above one of the rest. 0.5 is chance, 1 is "
    "perfect.",
    "log loss": "The penalty for confident mistakes. 0 is perfect; 50% for the truth scores 0.69.",
    "accuracy": "The share of {bags} called correctly.",
    "balanced accuracy": "The same within each class, averaged, so rare classes count as much.",
    "kappa": "Agreement with the labels beyond chance. 0 is chance, 1 is perfect.",
    "quadratic weighted kappa": "Agreement beyond chance, where a miss by two steps costs four "
    "times one by one step. 0 is chance, 1 is perfect.",
    "R²": "The share of the labels' variation that is explained. 0 is no better than their "
    "average, 1 is perfect.",
    "mean absolute error": "How far off a prediction is on average, in the label's units.",
    "root mean squared error": "The same, with more weight on large errors.",
    "interval coverage": "How many labels lie in their {level} intervals.",
    "interval width": "The average width of those intervals. Narrower is more useful.",
    "C-index": "How often, of two {bags}, the one with the earlier event has the higher risk. 0.5 "
    "is chance, 1 is perfect.",
    "time-dependent AUC": "How often, at a given time, a {bag} that has had its event was thought "
    "likelier to than one that has not; averaged over time. 0.5 is chance, 1 is perfect.",
    "integrated Brier score": "The squared error of the predicted chance of no event yet, averaged "
    "over time. 0 is perfect; 50% for all scores 0.25.",
}
_SHARES = "accuracy", "interval coverage"
_PROPER = "log loss", "root mean squared error", "integrated Brier score"
"""No model can better these by saying what it does not believe."""


@dataclass(frozen=True)
class Predicted:
    """Intervals hold `prob`, and come from a Bayesian bootstrap of whole `units`."""

    outcome: Any
    columns: Columns
    y: np.ndarray
    units: np.ndarray
    prob: float
    seed: int = 0
    ranks: bool = True
    """False for one guess for all, which differs only by the luck of each fold's training."""

    def __getitem__(self, bags: np.ndarray) -> Self:
        columns = {name: values[bags] for name, values in self.columns.items()}
        return replace(self, columns=columns, y=self.y[bags], units=self.units[bags])

    @property
    def groups(self) -> np.ndarray | None:
        """The `units`, unless each bag is its own."""
        return self.units if len(set(self.units)) < len(self.units) else None

    def by(self, values: np.ndarray | None) -> dict[str, Self]:
        """The bags of each task or site."""
        names = [] if values is None else np.unique(values).tolist()
        return {str(name): self[values == name] for name in names}

    def estimates(self) -> pd.DataFrame:
        return self.outcome.estimates(self)

    def plain(self) -> dict[str, Any]:
        """As ``evaluate --json`` has it."""
        scores = as_plain(self.estimates())
        return {"bags": len(self.y), "scores": scores, **self.outcome.details(self)}

    @cached_property
    def _compared(self) -> dict[str, np.ndarray]:
        """The scores on which models are compared. Two of the same bags have the same resamples."""
        scores = self.outcome.scores(self)
        if not self.ranks:
            of_ranks = [name for name in scores if name.endswith(("AUC", "index"))]
            scores |= dict.fromkeys(of_ranks, lambda weights: np.full(len(weights), 0.5))
        return self._resampled({k: v for k, v in scores.items() if not k.startswith("interval")})

    def compared(self) -> pd.DataFrame:
        """As `estimates`, for the scores that have `gains`."""
        return self._summary(self._compared)

    def gains(self, other: Self) -> pd.DataFrame:
        """As `estimates`, for how much better these predictions are than the `other`'s."""
        ours, theirs = self._compared, other._compared
        return self._summary({k: (-1) ** is_loss(k) * (ours[k] - theirs[k]) for k in ours})

    def bootstrap(self, scores: Mapping[str, Score]) -> pd.DataFrame:
        return self._summary(self._resampled(scores))

    def _resampled(self, scores: Mapping[str, Score]) -> dict[str, np.ndarray]:
        """Each one's value, and then its value in every resample."""
        unit = pd.factorize(self.units)[0]
        batches = chain([np.ones((1, len(unit)))], resampled(unit, self.seed))
        found = np.hstack([[score(weights) for score in scores.values()] for weights in batches])
        return dict(zip(scores, found, strict=True))

    def _summary(self, resamples: Mapping[str, np.ndarray]) -> pd.DataFrame:
        """A share of 1 is the same in every resample, and gets Clopper and Pearson's bound."""
        tails, rows = interval_tails(self.prob), []
        for name, own in resamples.items():
            rows.append([own[0], *np.quantile(own[1:], tails)])
            if name in _SHARES and np.isclose(rows[-1], 1).all():
                rows[-1][1] = tails[0] ** (1 / len(set(self.units)))
        return pd.DataFrame(rows, list(resamples), ["value", "lower", "upper"]).round(12)


def is_loss(name: str) -> bool:
    """Whether less of this score is better."""
    return name.endswith(("loss", "error", "score"))


def deciding(names: Collection[str]) -> str:
    """The score by which models are ranked."""
    return next((name for name in _PROPER if name in names), next(iter(names)))


def judged(names: Collection[str]) -> list[str]:
    """The most telling score, and the `deciding` one."""
    return list(dict.fromkeys([next(iter(names)), deciding(names)]))


def lead(gains: pd.DataFrame) -> int:
    """1 if a `judged` score clearly gains and none clearly loses, -1 if the reverse, or else 0."""
    own = gains.loc[judged(gains.index)]
    return int((own["lower"] > 0).any()) - int((own["upper"] < 0).any())


def key_of(name: str) -> str:
    """Such as "c_index" for "C-index"."""
    return name.lower().translate(str.maketrans(" -²", "__2"))


def columns_of(table: pd.DataFrame) -> Columns:
    """From a table of bags from `predict_interval`."""
    shape = (-1, table["class"].nunique()) if "class" in table else (-1,)
    return {name: own.to_numpy().reshape(shape) for name, own in table.loc[:, "mean":].items()}


def average(values: np.ndarray, among: Any = 1) -> Score:
    return lambda weights: (weights * among) @ values / (weights * among).sum(axis=1)


def mean_of(scores: Sequence[Score]) -> Score:
    return lambda weights: np.mean([score(weights) for score in scores], axis=0)


def log_chance(proba: np.ndarray) -> np.ndarray:
    """With the floor of ``sklearn.metrics.log_loss``."""
    return np.log(np.maximum(proba, np.finfo(float).eps))


def as_plain(estimates: pd.DataFrame, keys: bool = True) -> dict[str, Any]:
    """For JSON. With `keys`, each name becomes its `key_of`."""
    return {
        key_of(name) if keys else name: {
            part: float(value) if math.isfinite(value) else None for part, value in row.items()
        }
        for name, row in estimates.iterrows()
    }


def as_text(estimate: Mapping[str, float | None], sign: str = "") -> str:
    """One entry of `as_plain`."""
    if estimate["value"] is None:
        return "-"
    if estimate["lower"] == estimate["upper"]:
        return f"{estimate['value']:{sign}.3f}"
    return "{} ({} to {})".format(*(f"{part:{sign}.3f}" for part in estimate.values()))


def chance(probability: float) -> str:
    """A whole percentage that never rounds to certainty."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def chance_within(columns: Columns, at: Any) -> str:
    """One probability, with its interval unless the model is a point estimate."""
    interval = f" ({chance(columns['lower'][at])} to {chance(columns['upper'][at])})"
    return chance(columns["mean"][at]) + interval * bool(
        (columns["lower"] < columns["upper"]).any()
    )
