"""What a report is about: a model, its predictions for some bags, and the words for both."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.data.seen import namesakes, of_training_patients
from bayesmil.data.units import fold_units
from bayesmil.estimators.annotated import calibrated
from bayesmil.estimators.findings import of_class, quiet_triage
from bayesmil.estimators.offers import Offers, offers, outcome_of
from bayesmil.estimators.recognition import seen_in_training
from bayesmil.outcomes.scores import Columns, columns_of
from bayesmil.report.parts import Bar, plural
from bayesmil.runtime import quietly


@dataclass(frozen=True)
class Subject:
    """A fitted estimator and the bags to report on.

    Attributes
    ----------
    y : ndarray, optional
        The labels, as the model's outcome has `observed` them.
    images : mapping, optional
        The picture that boxes refer to, by the id of a bag or of one of its `slides`.
    prob : float
        The probability within every interval.
    ids_name : {"bags", "patients", "nothing"}
        What an id is known to name. Ids that only count the bags are no patients' by default.
    """

    model: Any
    bags: Bags
    y: np.ndarray | None = None
    images: Mapping[str, Path] | None = None
    prob: float = 0.9
    ids_name: Literal["bags", "patients", "nothing"] = "bags"

    @cached_property
    def outcome(self) -> Any:
        return outcome_of(self.model)

    @cached_property
    def columns(self) -> Columns:
        columns = columns_of(self.model.predict_interval(self.bags, prob=self.prob))
        if self.y is None:
            return columns
        with quietly():  # That prediction has warned.
            return columns | self.outcome.for_scores(self.model, self.bags, self.y[self.scored])

    @property
    def scored(self) -> np.ndarray:
        """The held-out bags if there are any, and otherwise all."""
        return self.held_out | ~self.held_out.any()

    @cached_property
    def triage(self) -> pd.DataFrame:
        return quiet_triage(self.model, self.bags)

    @cached_property
    def seen(self) -> np.ndarray:
        """The bags that the model is known to have been fitted on."""
        return seen_in_training(self.model, self.bags)

    @cached_property
    def held_out(self) -> np.ndarray:
        """The other bags, less those of a patient who has a training bag."""
        related = self.seen.copy()
        if self.ids_name != "nothing":
            sure = self.ids_name == "patients" or self.bags.slides is not None
            related |= of_training_patients(self.model._names, self.bags, ids_are_patients=sure)
        return ~np.isin(self.units, self.units[related])

    @cached_property
    def units(self) -> np.ndarray:
        return fold_units(self.bags)

    @cached_property
    def namesakes(self) -> int:
        """How many held-out bags have the number of a training bag: a hint, and no more."""
        return int(namesakes(self.model._names, self.bags)[self.held_out].sum())

    @cached_property
    def offers(self) -> Offers:
        return offers(self.model)

    @cached_property
    def annotated(self) -> int:
        """How many annotated positive bags calibrated the model, if that covers all these tasks."""
        covered = calibrated(self.model, self.bags).all()
        return int(self.model._calibration.n_bags.sum()) if covered else 0

    @property
    def has_intervals(self) -> bool:
        return self.offers.intervals

    @property
    def generalised(self) -> bool:
        return self.offers.generalised

    @property
    def bag(self) -> str:
        if self.bags.slides is not None:
            return "patient"
        if self.images is not None:
            return "image"
        return "bag" if self.bags.boxes is None else "slide"

    @property
    def instance(self) -> str:
        return "instance" if self.bags.boxes is None else "patch"

    def name(self, k: int) -> str:
        """Bag `k`'s id, with its task if it has one."""
        task = "" if self.bags.tasks is None else f" ({self.bags.tasks[k]})"
        return f"{self.bags.ids[k]}{task}"

    @property
    def level(self) -> str:
        return f"{100 * self.prob:g}%"

    def say(self, text: str) -> str:
        """One of the outcome's texts, in the words for these bags."""
        nouns = {"bag": self.bag, "instance": self.instance}
        return text.format(
            **nouns, **{f"{k}s": plural(v) for k, v in nouns.items()}, level=self.level
        )

    def label(self, k: int) -> str | None:
        return None if self.y is None else self.outcome.label(self.y[k])

    @property
    def by_doubt(self) -> np.ndarray:
        """The bags' positions, the least certain first."""
        return np.argsort(-self.outcome.doubt(self.columns)[0], kind="stable")

    def class_of(self, k: int) -> Any:
        return self.outcome.class_of(self.columns, k)

    def instance_scores(self, k: int) -> np.ndarray:
        table = self.model.predict_interval(self.bags[[k]], "instance")
        return of_class(table, self.class_of(k))["mean"].to_numpy()

    def cells(self, k: int) -> dict[str, object]:
        """Bag `k`'s prediction in a table."""
        cells = self.outcome.cells(self.columns, k).items()
        return {name: Bar(*cell) if isinstance(cell, tuple) else cell for name, cell in cells}

    def estimate(self, k: int) -> str:
        return self.outcome.estimate(self.columns, k)
