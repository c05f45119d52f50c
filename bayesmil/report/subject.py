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
from bayesmil.estimators.base import quiet_triage
from bayesmil.estimators.offers import Offers, offers
from bayesmil.estimators.recognition import seen_in_training, training_names
from bayesmil.report.parts import Bar, chance


@dataclass(frozen=True)
class Subject:
    """A fitted estimator and the bags to report on.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        The user's names for the negative and the positive class.
    y : ndarray of shape (n_bags,), optional
        1 where a bag's label is ``classes[1]``, else 0.
    images : mapping, optional
        The picture that boxes refer to, by the id of a bag or of one of its `slides`.
    prob : float
        The probability within every interval.
    ids_name : {"bags", "patients", "nothing"}
        What an id is known to name. Ids that only count the bags are no patients' by default.
    """

    model: Any
    bags: Bags
    classes: Any
    y: np.ndarray | None = None
    images: Mapping[str, Path] | None = None
    prob: float = 0.9
    ids_name: Literal["bags", "patients", "nothing"] = "bags"

    @property
    def quantity(self) -> str:
        """What `estimate` is of."""
        return "Probability"

    @cached_property
    def predictions(self) -> pd.DataFrame:
        return self.model.predict_interval(self.bags, prob=self.prob)

    @property
    def proba(self) -> np.ndarray:
        return self.predictions["mean"].to_numpy()

    @property
    def threshold(self) -> float:
        return getattr(self.model, "threshold_", 0.5)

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
            names = training_names(self.model)
            related |= of_training_patients(names, self.bags, ids_are_patients=sure)
        return ~np.isin(self.units, self.units[related])

    @cached_property
    def units(self) -> np.ndarray:
        return fold_units(self.bags)

    @cached_property
    def namesakes(self) -> int:
        """How many held-out bags have the number of a training bag: a hint, and no more."""
        return int(namesakes(training_names(self.model), self.bags)[self.held_out].sum())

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
    def negative(self) -> str:
        return self._class_names[0]

    @property
    def positive(self) -> str:
        return self._class_names[1]

    @property
    def _class_names(self) -> list[str]:
        names = [str(name) for name in self.classes]
        return ["negative", "positive"] if names == ["0", "1"] else [f"“{n}”" for n in names]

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

    def label(self, k: int) -> str | None:
        return None if self.y is None else self._class_names[self.y[k]].strip("“”")

    @property
    def target(self) -> str:
        """What a feature raises or lowers."""
        return f"the probability of being {self.positive}"

    @property
    def by_doubt(self) -> np.ndarray:
        """The bags' positions, the closest calls first."""
        return np.argsort(np.abs(self.proba - self.threshold), kind="stable")

    @property
    def orders(self) -> tuple[str, str]:
        """The words for the first bags by `proba`, and `by_doubt`."""
        return "most probable", f"nearest to {chance(self.threshold)}"

    def class_of(self, k: int) -> Any:
        """The class whose map is shown for bag `k`, if there are several."""
        return None

    def instance_scores(self, k: int) -> np.ndarray:
        return self.model.predict_instance_proba(self.bags[[k]])[0]

    def cells(self, k: int) -> dict[str, object]:
        """Bag `k`'s prediction in a table."""
        return {
            "Probability" + " (interval)" * self.has_intervals: self.estimate(k),
            "0 to 100%": Bar(*self.predictions.iloc[k][["mean", "lower", "upper"]]),
        }

    def estimate(self, k: int) -> str:
        """Bag `k`'s probability, with its interval if there is one."""
        return self._chance(self.predictions.iloc[k])

    def _chance(self, row: pd.Series) -> str:
        interval = f" ({chance(row['lower'])} to {chance(row['upper'])})"
        return chance(row["mean"]) + interval * self.has_intervals
