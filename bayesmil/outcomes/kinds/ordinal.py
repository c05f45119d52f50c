"""Ordered grades, under a cumulative logit (McCullagh 1980). For the grades 0 to K - 1::

    P(grade > k) = sigmoid(value - cut_k)

The cut points are ordered, as the parameters are the logarithms of the K - 2 gaps between them.
The middle one is zero, and the intercept stands in for it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from bayesmil.bags import Bags
from bayesmil.data.wild import refuse_codes
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.likelihoods.parametric import LARGEST_EXPONENT, Parametric
from bayesmil.models.maths import sigmoid_slope, softplus
from bayesmil.models.parts import Normal
from bayesmil.outcomes.amounts import interval_scores
from bayesmil.outcomes.kinds.classes import READING, confusion_table
from bayesmil.outcomes.outcome import Form, Outcome, Picture, Tails, summary_of
from bayesmil.outcomes.reading import encode_classes, one_per_bag, positions_among, refuse
from bayesmil.outcomes.scores import (
    Columns,
    Predicted,
    Score,
    average,
    log_chance,
)
from bayesmil.outcomes.valued import Valued

_MOST_GRADES = 30
"""More are a measurement or a count, for which one parameter does what these would take."""
_OPEN_END = 1e4
"""Stands for the infinite edges of the first and the last grade."""


@dataclass(frozen=True)
class Cumulative(Parametric):
    """Labels are positions among `count` grades."""

    count: int
    parameter, prior = "log_gaps", Normal(0.5, 1.0)

    @property
    def dims(self) -> Dims:
        return {self.parameter: {"gap": self.count - 2}} if self.count > 2 else {}

    def at(self, p: Mapping[str, Any]) -> Self:
        return replace(self, own=p[self.parameter].astype("float64") if self.dims else np.empty(0))

    @cached_property
    def _spans(self) -> np.ndarray:
        """Shape (gaps, edges): what each gap adds to each edge, the two open ones among them."""
        above = np.arange(self.count - 2)[:, None] < np.arange(self.count - 1)
        return np.pad(1.0 * above - above[:, [_middle(self.count)]], ((0, 0), (1, 1)))

    @cached_property
    def _gaps(self) -> np.ndarray:
        return np.exp(
            np.clip(self.own, -LARGEST_EXPONENT / 2, np.log(_OPEN_END / _MOST_GRADES) - 1)
        )

    @cached_property
    def _edges(self) -> np.ndarray:
        return self._gaps @ self._spans + np.r_[-_OPEN_END, np.zeros(self.count - 1), _OPEN_END]

    def _sides(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """How far each value lies below its grade and above it; and ``1 / (exp(width) - 1)``."""
        lower, upper = self._edges.take(y, axis=-1), self._edges.take(y + 1, axis=-1)
        return lower - values, values - upper, 1 / np.expm1((upper - lower).clip(max=700))

    def proba(self, values: np.ndarray) -> np.ndarray:
        """From (draws, bags) to (draws, grades, bags)."""
        return np.diff(expit(self._edges[..., None] - values[:, None]), axis=1)

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        below, above, narrow = self._sides(values, y)
        return -softplus(below) - softplus(above) - np.log1p(narrow)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        below, above, _ = self._sides(values, y)
        return expit(below) - expit(above)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The observed information, which is positive."""
        below, above, _ = self._sides(values, y)
        return sigmoid_slope(below) + sigmoid_slope(above)

    def _moved(self, lower: np.ndarray, upper: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From amounts at each bag's two edges to amounts in the parameters."""
        at_edges = lower[..., None] * self._spans.T[y] + upper[..., None] * self._spans.T[y + 1]
        return at_edges * self._gaps[..., None, :]

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        below, above, narrow = self._sides(values, y)
        return self._moved(-expit(below) - narrow, expit(above) + narrow, y)

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, above, narrow = self._sides(values, y)
        lower, upper = sigmoid_slope(below), sigmoid_slope(above)
        share = lower / (lower + upper).clip(min=1e-300)
        of_widths = np.bincount(y, share * upper + narrow * (1 + narrow), self.count)[1:-1]
        return -self._moved(share, 1 - share, y), of_widths * self._gaps**2

    def charge(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The gaps widen with the weights, which leaves the information about as it is."""
        return np.zeros(self.count - 2)

    def n_informative(self, y: np.ndarray) -> int:
        return len(y) - int(np.bincount(y).max())

    def baseline(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.bincount(y, weights)[y] / weights.sum())

    def draw(self, values: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        latent = rng.logistic(values)[..., None]
        return (latent > self._edges[..., None, 1:-1]).sum(axis=-1, dtype=np.int8)

    def variables(self, p: Named) -> Labelled:
        return {"cut_points": (("cut",), self.at(p)._edges[..., 1:-1])} if self.dims else {}

    def graph(self, values: Any, y: Any) -> None:
        import pymc as pm

        cuts = pm.math.exp(self.own) @ self._spans[:, 1:-1] if self.dims else np.zeros(1)
        pm.OrderedLogistic("y", values, cuts, compute_p=False, observed=y, dims="bag")


@dataclass(frozen=True)
class Ordinal(Valued):
    """A bag's `mean` is its expected grade, and it has a column for each grade's probability."""

    estimator, quantity, column = "MILOrdinal", "grade", "expected"
    ratio_of = "a higher grade"
    purpose = "It gives each {bag} a probability of each grade, and so an expected grade."
    predict, contributions = Outcome.predict, Outcome.contributions

    of_instances = "Each {instance} is given the grade that a {bag} of such {instances} would get."

    @property
    def steps(self) -> np.ndarray:
        """The grades as numbers: their own if they rise, and otherwise their positions."""
        rise = self.classes.dtype.kind in "iuf" and (np.diff(self.classes.astype(float)) > 0).all()
        return self.classes.astype(float) if rise else np.arange(float(len(self.classes)))

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        kind: Any = getattr(y, "dtype", None)
        if getattr(kind, "ordered", False):
            classes = np.array(kind.categories.tolist())
            classes = classes.astype(str) if classes.dtype == object else classes  # As from pd.cut.
            if not np.ptp(codes := positions_among(classes, y, bags)):
                raise ValueError("y has only one class: at least two grades are needed.")
        else:
            values = one_per_bag(y, bags)
            grades = pd.to_numeric(values, errors="coerce")
            rule = "Unknown label type: grades are whole numbers, or an ordered pandas.Categorical"
            refuse(np.isinf(grades) | (grades != grades.round()), bags, values, rule)
            classes, codes = encode_classes(refuse_codes(grades, bags.ids), bags)
        if len(classes) > _MOST_GRADES:
            raise ValueError(
                f"y has {len(classes)} grades, and the most is {_MOST_GRADES}. Join some, or fit "
                "them as a measurement or a count with MILRegressor."
            )
        return replace(self, classes=classes), codes

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        return positions_among(self.classes, y, bags)

    def for_folds(self, y: Any) -> pd.Categorical:
        """A fold that lacks a rare grade still knows it."""
        return self._ordered(self.observed(y, Bags(np.zeros((len(y), 1, 1)))))

    def _ordered(self, codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, self.classes, ordered=True)

    def strata(self, y: np.ndarray, cv: int) -> np.ndarray:
        return y if np.bincount(y).max() >= cv else super().strata(y, cv)

    def summary(self, y: np.ndarray) -> str:
        counts = zip(self.classes, np.bincount(y, minlength=len(self.classes)), strict=True)
        return ", ".join(f"{name} ({n:,})" for name, n in counts)

    def label(self, y: Any) -> str:
        return str(self.classes[y])

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        above = ((y > _middle(count := len(self.classes))).sum() + 0.5) / (len(y) + 1)
        return self.as_asked(bags, Cumulative(count, typical=float(logit(above))))

    def _chances(self, posterior: Draws, values: np.ndarray) -> np.ndarray:
        likelihood = self.under(posterior)
        return likelihood.averaged(likelihood.plain.proba, values)

    def expected(self, posterior: Draws, values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return self.steps @ self._chances(posterior, values)

    def proba(self, posterior: Draws, bags: Bags) -> np.ndarray:
        return self._chances(posterior, posterior.logits(bags, "bag")).mean(axis=0)

    @property
    def _of_grades(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes]

    def column_names(self, level: Any) -> list[str]:
        return super().column_names(level) + self._of_grades * (level == "bag")

    def of_values(
        self, posterior: Draws, values: np.ndarray, sizes: np.ndarray, tails: Tails
    ) -> np.ndarray:
        proba = (draws := self._chances(posterior, values)).mean(axis=0)
        bounds = self.steps[[(proba.cumsum(axis=0)[:-1] < tail).sum(axis=0) for tail in tails]]
        return np.vstack([summary_of(self.steps @ draws, tails), bounds, proba])

    def log_density(self, posterior: Draws, bags: Bags, y: np.ndarray) -> np.ndarray:
        return log_chance(self.proba(posterior, bags)[y, np.arange(len(y))])

    def predicted(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        return dict(zip(self._of_grades, super().predicted(model, X, y)["mean"].T, strict=True))

    def _table(self, columns: Columns) -> np.ndarray:
        return np.column_stack([columns[name] for name in self._of_grades])

    def scores(self, found: Predicted) -> dict[str, Score]:
        y, called = found.y, (proba := self._table(found.columns)).argmax(axis=1)

        def kappa(weights: np.ndarray) -> np.ndarray:
            """A squared miss, against its mean if the calls were shuffled."""
            across = average(y)(weights) * average(called)(weights)
            return 1 - average((y - called) ** 2)(weights) / (
                average(y**2 + called**2)(weights) - 2 * across
            )

        return ({"quadratic weighted kappa": kappa} if np.ptp(y) else {}) | {
            "log loss": average(-log_chance(proba[np.arange(len(y)), y])),
            "accuracy": average(y == called),
            "mean absolute error": average(abs(self.steps[y] - self.steps[called])),
            **interval_scores(self.steps[y], found),
        }

    def details(self, found: Predicted) -> dict[str, Any]:
        each = np.eye(len(self.classes), dtype=int)
        confusion = each[found.y].T @ each[self._table(found.columns).argmax(axis=1)]
        return {"classes": [*map(str, self.classes)], "confusion": confusion.tolist()}

    def tables(self, details: Mapping[str, Any]) -> dict[str, Any]:
        return confusion_table(details)

    def bag_columns(self, columns: Columns) -> Columns:
        called = self.classes[self._table(columns).argmax(axis=1)]
        return {"prediction": called} | super().bag_columns(columns)

    def verdict(self, columns: Columns) -> str:
        called = self._table(columns).argmax(axis=1)
        return f"Predicted, of {len(called)} bags: {self.summary(called)}"

    def axis(self, columns: Columns) -> tuple[float, float]:
        return self.steps[0], self.steps[-1]

    def pictures(self, found: Predicted) -> list[Picture]:
        called = self.classes[self._table(found.columns).argmax(axis=1)]
        return [Picture("confusion", (self._ordered(found.y), called), {}, READING)]


def _middle(count: int) -> int:
    """The cut point that is zero."""
    return (count - 2) // 2
