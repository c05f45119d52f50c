"""Several classes that exclude each other: labels of which each bag has one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import side
from bayesmil.inference.posteriors.classes import Joined
from bayesmil.outcomes.kinds.labels import Labels
from bayesmil.outcomes.outcome import Outcome, Picture
from bayesmil.outcomes.reading import encode_classes, positions_among
from bayesmil.outcomes.scores import (
    Columns,
    Predicted,
    Score,
    average,
    log_chance,
    mean_of,
)
from bayesmil.runtime import warn

CONFUSION = "Labels (rows) against what they were called (columns)"
READING = (
    "The confusion table counts the {bags} of each label by what they were called. Those on its "
    "diagonal are right."
)


@dataclass(frozen=True)
class Classes(Labels):
    flags, has_columns = ("model", "background"), False
    purpose = "It gives each {bag} a probability of being of each class."
    predict = Outcome.predict

    @staticmethod
    def suits(y: np.ndarray) -> bool:
        """Unless most are numbers: a slip or a per cent sign must not make a class of each."""
        if y.dtype.names or len(set(y.tolist())) <= 2:
            return False
        text = pd.Series(y).astype(str).str.rstrip("% ").str.replace(",", ".")
        return bool(pd.to_numeric(text, errors="coerce").notna().mean() <= 0.5)

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        classes, codes = encode_classes(y, bags)
        learned = self._checked(classes, np.eye(len(classes), dtype=int)[codes], bags)
        names, given = classes.tolist(), self.background
        if given is None and (likely := usual_background(names)) is not None:
            warn(f"If no instance causes the class {likely!r}, pass background={likely!r}.")
        if given is not None and (np.ndim(given) or given not in names):
            raise ValueError(f"background must be one of {listing(names)}; got {given!r}.")
        return learned

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        return np.eye(len(self.classes), dtype=int)[positions_among(self.classes, y, bags)]

    def log_density(self, posterior: Joined, bags: Bags, y: np.ndarray) -> np.ndarray:
        return log_chance(np.vecdot(y, self.proba(posterior, bags).T))

    def called(self, columns: Columns) -> np.ndarray:
        return np.eye(len(self.classes), dtype=int)[columns["mean"].argmax(axis=1)]

    def scores(self, found: Predicted) -> dict[str, Score]:
        y, right = found.y, np.vecdot(found.y, self.called(found.columns))
        return {
            "accuracy": average(right),
            "balanced accuracy": mean_of([average(right, among=own) for own in y.T if own.any()]),
            "log loss": average(-log_chance(np.vecdot(y, found.columns["mean"]))),
        } | self._mean_auc(found)

    def details(self, found: Predicted) -> dict[str, Any]:
        confusion = found.y.T @ self.called(found.columns)
        return super().details(found) | {"confusion": confusion.tolist()}

    def tables(self, details: Mapping[str, Any]) -> dict[str, Any]:
        return super().tables(details) | confusion_table(details)

    def bag_columns(self, columns: Columns) -> Columns:
        called = self.classes[columns["mean"].argmax(axis=1)]
        return {"prediction": called} | super().bag_columns(columns)

    def pictures(self, found: Predicted) -> list[Picture]:
        pair = (self.classes[each.argmax(axis=1)] for each in (found.y, found.columns["mean"]))
        return [Picture("confusion", tuple(pair), {}, READING)]

    @property
    def mapped(self) -> list[Any]:
        return [name for name in self.classes.tolist() if name != self.background]

    def doubt(self, columns: Columns) -> tuple[np.ndarray, str]:
        return -columns["mean"].max(axis=1), "closest calls"

    def cells(self, columns: Columns, k: int) -> dict[str, Any]:
        first, second = np.argsort(-columns["mean"][k], kind="stable")[:2]
        pairs = {"Likeliest class": first, "Next": second}.items()
        return {heading: self._named(columns, k, which) for heading, which in pairs}


def confusion_table(details: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    names = details["classes"]
    return {CONFUSION: pd.DataFrame(details["confusion"], names, names).rename_axis("Label")}


def usual_background(names: list[Any]) -> Any:
    """The one class whose name means negative, such as "normal"; or None."""
    found = [name for name in names if isinstance(name, str) and side(name) < 0]
    return found[0] if len(found) == 1 else None
