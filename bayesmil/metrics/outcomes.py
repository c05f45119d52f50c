"""Scores for labels beyond yes and no, as the commands and the report show them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.matrices import listing
from bayesmil.estimators.class_labels import label_columns
from bayesmil.estimators.outcome_labels import amounts, times
from bayesmil.estimators.validation import has_columns, one_per_bag
from bayesmil.inference.checks.concordance import concordance
from bayesmil.metrics.scores import least_auc
from bayesmil.metrics.weighted import resampled, weighted_auc, weighted_log_loss

type Score = Callable[[np.ndarray], np.ndarray]
"""From weights of shape (rows, bags) to a value for each row."""

LOSSES = ("log loss", "mean absolute error", "root mean squared error")
"""The scores of which less is better."""
_RISK_GROUPS = ("low risk", "middle risk", "high risk")


def observed(outcome: str, y: Any, bags: Bags, classes: np.ndarray | None = None) -> np.ndarray:
    """Labels as numbers: a 0/1 column for each of `classes`, an amount, or time and event."""
    if outcome == "survival":
        return times(y, bags)
    if classes is None:
        return amounts(y, bags, outcome)
    if outcome == "classes":
        given = one_per_bag(y, bags)
        columns = level_keys(given)[:, None] == level_keys(classes)
        if (other := ~columns.any(axis=1)).any():
            raise ValueError(
                f"Bag {listing(bags.ids[other])} has the class {listing(pd.unique(given[other]))}, "
                f"but the model knows {listing(classes)}."
            )
        return columns.astype(int)
    found = label_columns(y, bags) if has_columns(y) else None
    keys = [] if found is None else level_keys(found.classes).tolist()
    if found is None or not set(keys) >= set(level_keys(classes)):
        raise ValueError(f"The model needs a column for each of the labels {listing(classes)}.")
    return found.columns[:, [keys.index(key) for key in level_keys(classes)]]


def checked(model: Any, outcome: str, y: Any, bags: Bags) -> tuple[np.ndarray, np.ndarray | None]:
    """Training labels as from `observed`, and any classes, if an unfitted `model` accepts them."""
    classes = model._encode(y, bags)[1].get("classes_")
    return observed(outcome, y, bags, classes), classes


def summary_of_labels(y: np.ndarray, classes: np.ndarray | None) -> str:
    """A line on labels from `observed`."""
    if classes is not None:
        return ", ".join(f"{name} ({n:,})" for name, n in zip(classes, y.sum(axis=0), strict=True))
    values = y if y.ndim == 1 else y[:, 0]
    spread = "{:.4g} to {:.4g}, median {:.4g}".format(*np.quantile(values, [0, 1, 0.5]))
    if y.ndim == 1:
        return spread
    return f"{y[:, 1].sum():,.0f} events and {(1 - y[:, 1]).sum():,.0f} censored; times {spread}"


@dataclass(frozen=True)
class Predicted:
    """A `table` from `predict_interval`, beside the bags' labels `y` from `observed`."""

    outcome: str
    table: pd.DataFrame
    y: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        """By bag, with a column for each class if there are classes."""
        mean = self.table["mean"].to_numpy()
        return mean.reshape(self.y.shape) if "class" in self.table else mean

    @property
    def classes(self) -> list[str]:
        return self.table["class"].head(self.y.shape[1]).astype(str).tolist()

    def of(self, chosen: np.ndarray) -> "Predicted":
        """For the bags where `chosen` is true."""
        rows = chosen.repeat(len(self.table) // len(chosen))
        return Predicted(self.outcome, self.table[rows], self.y[chosen])

    def scores(self, units: np.ndarray, prob: float, seed: int = 0) -> pd.DataFrame:
        """Each one's `value`, `lower` and `upper`, by a Bayesian bootstrap of whole `units`.

        A share of 1 is the same in every resample, and gets Clopper and Pearson's bound instead.
        """
        table = _estimates(self._scores(), units, prob, seed)
        whole = table.index.isin(["accuracy", "interval coverage"]) & (table["value"] == 1)
        table.loc[whole, "lower"] = ((1 - prob) / 2) ** (1 / len(set(units)))
        return table

    def class_aucs(self, units: np.ndarray, prob: float, seed: int = 0) -> pd.DataFrame:
        """As `scores`, for each class against the rest that has bags on both sides."""
        table = _estimates(self._aucs(), units, prob, seed)
        for name in table.index[table["value"] == 1]:
            own = self.y[:, self.classes.index(name)]
            counts = (len(set(units[own == side])) for side in (0, 1))
            table.loc[name, "lower"] = least_auc(*counts, prob=prob)
        return table

    def gains(self, other: "Predicted", units: np.ndarray, prob: float, seed: int) -> pd.DataFrame:
        """As `scores`, for how much better these predictions are than the `other`'s."""
        ours, theirs = self._scores(), other._scores()

        def gain(name: str, weights: np.ndarray) -> np.ndarray:
            return (ours[name](weights) - theirs[name](weights)) * (-1 if name in LOSSES else 1)

        names = [name for name in ours if not name.startswith("interval")]
        return _estimates({name: partial(gain, name) for name in names}, units, prob, seed)

    def confusion(self) -> pd.DataFrame:
        """A row for each true class, and a column for each one that was called."""
        called = np.eye(len(self.classes), dtype=int)[self.mean.argmax(axis=1)]
        return pd.DataFrame(self.y.T @ called, self.classes, self.classes)

    def _aucs(self) -> dict[str, Score]:
        columns = zip(self.classes, self.y.T, self.mean.T, strict=True)
        return {name: partial(weighted_auc, y, p) for name, y, p in columns if np.ptp(y)}

    def _scores(self) -> dict[str, Score]:
        y, mean = self.y, self.mean
        if self.outcome == "survival":
            return {"C-index": partial(concordance, y, mean)}
        if "class" not in self.table:
            return _of_amounts(y, mean, *self.table[["new_lower", "new_upper"]].to_numpy().T)
        aucs = {"mean AUC": _mean_of([*self._aucs().values()])} if np.ptp(y, axis=0).any() else {}
        if self.outcome == "labels":
            losses = [partial(weighted_log_loss, *pair) for pair in zip(y.T, mean.T, strict=True)]
            return aucs | {"log loss": _mean_of(losses)}
        right = y.argmax(axis=1) == mean.argmax(axis=1)
        recalls = [_average(right, among=own) for own in y.T if own.any()]
        called: dict[str, Score] = {
            "accuracy": _average(right),
            "balanced accuracy": _mean_of(recalls),
            "log loss": partial(weighted_log_loss, np.ones(len(y)), (y * mean).sum(axis=1)),
        }
        return called | aucs


def risk_groups(y: np.ndarray, risk: np.ndarray) -> dict[str, np.ndarray]:
    """The times and events of each third of the bags, by their risk. Equal risks stay together."""
    third = np.searchsorted(np.quantile(risk, [1 / 3, 2 / 3]), risk)
    return {name: y[third == k] for k, name in enumerate(_RISK_GROUPS) if (third == k).any()}


def survival_curve(y: np.ndarray) -> Any:
    """The Kaplan-Meier estimate, as SciPy's empirical distribution function."""
    return stats.ecdf(stats.CensoredData.right_censored(y[:, 0], y[:, 1] == 0)).sf


def risk_table(y: np.ndarray, risk: np.ndarray) -> pd.DataFrame:
    """For each of `risk_groups`: its bags, its events and its median time, NaN if not reached."""
    rows = {}
    for name, own in risk_groups(y, risk).items():
        curve = survival_curve(own)
        median = min(curve.quantiles[curve.probabilities <= 0.5 + 1e-12], default=np.nan)
        rows[name] = {"bags": len(own), "events": int(own[:, 1].sum()), "median time": median}
    return pd.DataFrame(list(rows.values()), list(rows))


def _of_amounts(
    y: np.ndarray, mean: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> dict[str, Score]:
    squared, centred = _average((y - mean) ** 2), y - y.mean()

    def explained(weights: np.ndarray) -> np.ndarray:
        return 1 - squared(weights) / (
            _average(centred**2)(weights) - _average(centred)(weights) ** 2
        )

    return ({"R²": explained} if np.ptp(y) else {}) | {
        "mean absolute error": _average(abs(y - mean)),
        "root mean squared error": lambda weights: np.sqrt(squared(weights)),
        "interval coverage": _average((y >= lower - 1e-9) & (y <= upper + 1e-9)),
        "interval width": _average(upper - lower),
    }


def _average(values: np.ndarray, among: Any = 1) -> Score:
    return lambda weights: (weights * among) @ values / (weights * among).sum(axis=1)


def _mean_of(scores: Sequence[Score]) -> Score:
    return lambda weights: np.mean([score(weights) for score in scores], axis=0)


def _estimates(scores: dict[str, Score], units: np.ndarray, prob: float, seed: int) -> pd.DataFrame:
    unit, rows = pd.factorize(units)[0], []
    for score in scores.values():
        draws = [score(weights) for weights in resampled(unit, seed)]
        ends = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2])
        rows.append([score(np.ones((1, len(unit))))[0], *ends])
    return pd.DataFrame(rows, list(scores), ["value", "lower", "upper"]).round(12)
