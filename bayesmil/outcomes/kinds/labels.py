"""Several labels, of which a bag may have any number. They are a 0/1 column for each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.matrices import listing
from bayesmil.inference.posteriors.classes import Joined
from bayesmil.inference.posteriors.draws import Level
from bayesmil.metrics.scores import least_auc
from bayesmil.metrics.weighted import weighted_auc, weighted_log_loss
from bayesmil.outcomes.outcome import Outcome, Picture, kept
from bayesmil.outcomes.reading import check_order, flags, has_columns
from bayesmil.outcomes.scores import (
    Columns,
    Predicted,
    Score,
    as_plain,
    as_text,
    chance_within,
    log_chance,
    mean_of,
)


@dataclass(frozen=True)
class Labels(Outcome):
    estimator, has_columns, quantity = "MultiClassMIL", True, "class"
    flags: ClassVar[tuple[str, ...]] = ("model",)
    purpose = "It gives each {bag} a probability of having each label."
    of_instances = (
        "One {instance} is enough to explain a label, so the probabilities of {instances} rank "
        "them, but do not say how much of each {bag} is of a class."
    )
    positive, target = "of that class", "that class's probability"

    background: Any = kept("background")

    @staticmethod
    def suits(y: np.ndarray) -> bool:
        names = y.dtype.names or ()
        return bool(names) and all(len(set(y[name].tolist())) <= 2 for name in names)

    @property
    def usual_columns(self) -> list[str]:
        return [] if self.classes is None or not self.has_columns else [*map(str, self.classes)]

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        if self.background is not None:
            raise ValueError(
                "background is for class names. In columns of labels, it is a row of 0."
            )
        return self._checked(*_columns(y, bags), bags)

    def _checked(self, classes: np.ndarray, y: np.ndarray, bags: Bags) -> tuple[Self, np.ndarray]:
        for name, own in zip(classes.tolist(), y.T, strict=True):
            if (count := own.sum()) < 2:
                whose = f"only bag {listing(bags.ids[own > 0])}" if count else "no bag"
                raise ValueError(
                    f"The class {name!r} has {whose}, and 1 sample or none is too few to learn "
                    "from. Mend its spelling, merge it with another class, or leave it out."
                )
            if own.all():
                raise ValueError(f"Every bag has the label {name!r}: there is nothing to learn.")
        return replace(self, classes=classes), y

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        names, columns = _columns(y, bags) if has_columns(y) else (np.empty(0), np.empty(0))
        if not set(keys := level_keys(names).tolist()) >= set(level_keys(self.classes)):
            raise ValueError(
                f"The model needs a column for each of the labels {listing(self.classes)}."
            )
        return columns[:, [keys.index(key) for key in level_keys(self.classes)]]

    def strata(self, y: np.ndarray, cv: int) -> np.ndarray:
        """Each bag's rarest label, if those can fill the folds."""
        strata = np.zeros(len(y), int)
        for k in np.argsort(-y.sum(axis=0), kind="stable"):
            strata[y[:, k] == 1] = k + 1
        return (
            strata if np.ptp(strata) and np.bincount(strata).max() >= cv else super().strata(y, cv)
        )

    def summary(self, y: np.ndarray) -> str:
        return ", ".join(f"{name} ({n:,})" for name, n in zip(self.classes, y.sum(0), strict=True))

    def label(self, y: Any) -> str:
        return ", ".join(map(str, self.classes[y == 1])) or "none"

    def draws(self, posterior: Joined, bags: Bags, level: Level) -> np.ndarray:
        return posterior.draws(bags, level)

    def predict(self, posterior: Joined, bags: Bags) -> np.ndarray:
        return (self.proba(posterior, bags) > 0.5).astype(int)

    def log_density(self, posterior: Joined, bags: Bags, y: np.ndarray) -> np.ndarray:
        return log_chance(abs(1 - y.T - posterior.draws(bags, "bag")).prod(axis=1).mean(axis=0))

    def scores(self, found: Predicted) -> dict[str, Score]:
        pairs = zip(found.y.T, found.columns["mean"].T, strict=True)
        losses = [partial(weighted_log_loss, *pair) for pair in pairs]
        return self._mean_auc(found) | {"log loss": mean_of(losses)}

    def _aucs(self, found: Predicted) -> dict[str, Score]:
        """Of each class that has bags on both sides."""
        each = zip(map(str, self.classes), found.y.T, found.columns["mean"].T, strict=True)
        return {name: partial(weighted_auc, y, p) for name, y, p in each if np.ptp(y)}

    def _mean_auc(self, found: Predicted) -> dict[str, Score]:
        return {"mean AUC": mean_of([*aucs.values()])} if (aucs := self._aucs(found)) else {}

    def details(self, found: Predicted) -> dict[str, Any]:
        names, table = [*map(str, self.classes)], found.bootstrap(self._aucs(found))
        for name in table.index[table["value"] == 1]:
            own = found.y[:, names.index(name)]
            counts = (len(set(found.units[own == side])) for side in (0, 1))
            table.loc[name, "lower"] = least_auc(*counts, prob=found.prob)
        return {"classes": names, "class_auc": as_plain(table, keys=False)}

    def tables(self, details: Mapping[str, Any]) -> dict[str, Any]:
        aucs = {name: as_text(own) for name, own in details["class_auc"].items()}
        return {"Each against the rest": pd.DataFrame({"AUC": aucs}).rename_axis("Class")}

    def bag_columns(self, columns: Columns) -> Columns:
        parts = {"probability": "mean", "lower": "lower", "upper": "upper"}
        return {
            f"{part}_{name}": columns[own][:, k]
            for k, name in enumerate(self.classes)
            for part, own in parts.items()
        }

    def called(self, columns: Columns) -> np.ndarray:
        return (columns["mean"] > 0.5).astype(int)

    def verdict(self, columns: Columns) -> str:
        return f"Predicted, of {len(called := self.called(columns))} bags: {self.summary(called)}"

    def pictures(self, found: Predicted) -> list[Picture]:
        return []

    @property
    def mapped(self) -> list[Any]:
        return self.classes.tolist()

    def _caused(self, columns: Columns) -> np.ndarray:
        return np.where(
            [name in self.mapped for name in self.classes.tolist()], columns["mean"], -1
        )

    def class_of(self, columns: Columns, k: int) -> Any:
        return self.classes.tolist()[self._caused(columns)[k].argmax()]

    def ranking(self, columns: Columns) -> tuple[np.ndarray, str]:
        return self._caused(columns).max(axis=1), "most probable"

    def doubt(self, columns: Columns) -> tuple[np.ndarray, str]:
        return -abs(columns["mean"] - 0.5).min(axis=1), "closest calls"

    def _named(self, columns: Columns, k: int, which: Any) -> str:
        return f"{self.classes[which]}: {chance_within(columns, (k, which))}"

    def estimate(self, columns: Columns, k: int) -> str:
        return self._named(columns, k, self._caused(columns)[k].argmax())

    def cells(self, columns: Columns, k: int) -> dict[str, Any]:
        return {"Least certain": self._named(columns, k, abs(columns["mean"][k] - 0.5).argmin())}


def _columns(y: Any, bags: Bags) -> tuple[np.ndarray, np.ndarray]:
    """The names and the columns of a table or matrix of 1 and 0."""
    if not isinstance(y, pd.DataFrame):
        y = pd.DataFrame(y.toarray() if sparse.issparse(y) else np.asarray(y))
    check_order(y, bags)
    if not y.columns.astype(str).is_unique:
        raise ValueError(f"The labels' names must differ, but they are {listing(list(y))}.")
    columns = [flags(own, bags, f"The label {name!r}") for name, own in y.items()]
    return np.array(y.columns.tolist()), np.column_stack(columns)
