"""What a kind of label must know. Readers, estimators, commands and the report ask nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.covariates import spelled_keys
from bayesmil.inference.posteriors.draws import Level
from bayesmil.models.parts import Likelihood, Pooling
from bayesmil.outcomes.scores import Columns, Predicted, Score

type Tails = tuple[float, float]

_MOST_STRATA = 5
"""Enough to give every fold low and high labels."""


class Form(NamedTuple):
    """A way from instance logits to labels. `size_mean` is the bag-size coefficient's a priori.

    The evidence may choose one of the `rivals` in the likelihood's place.
    """

    pooling: Pooling
    likelihood: Likelihood
    size_mean: float = 0.0
    rivals: tuple[Likelihood, ...] = ()


class Picture(NamedTuple):
    """A call of the function in `bayesmil.plots` that has this `name`, and how to read it."""

    name: str
    arguments: tuple[Any, ...]
    options: Mapping[str, Any] = {}
    reading: str = ""


def kept(attribute: str) -> Any:
    """A field of an outcome that is a setting of its estimator, or that a fit leaves there."""
    return field(default=None, metadata={"attribute": attribute})


@dataclass(frozen=True)
class Outcome(ABC):
    """Its fields are what a fit learns of the labels. Texts may name {bag}, {bags}, {instance},
    {instances} and {level}, for which the report has its own words."""

    estimator: ClassVar[str | None] = None
    """The public class for it, unless ``--model`` chooses one."""
    flags: ClassVar[tuple[str, ...]]
    """Of the command's flags that suit only some outcomes."""
    has_positive: ClassVar[bool] = False
    """Whether readers give its labels as 0 and 1, and not as they are written."""
    has_columns: ClassVar[bool] = False
    quantity: ClassVar[str]
    """What is predicted of a bag."""
    drawn: ClassVar[str] = "probability"
    """The name of the array of its `draws`."""
    purpose: ClassVar[str]
    template: ClassVar[str] = "outcome.html"

    classes: Any = kept("classes_")

    @classmethod
    def of(cls, estimator: Any, *, fitted: bool = True) -> Self:
        """From its settings and, if `fitted`, from any results."""
        names = {f.name: f.metadata["attribute"] for f in fields(cls)}
        wanted = {k: name for k, name in names.items() if fitted or name == name.strip("_")}
        return cls(**{k: getattr(estimator, name, None) for k, name in wanted.items()})

    @property
    def results(self) -> dict[str, Any]:
        """The fitted attributes from which `of` makes it again."""
        pairs = ((f.metadata["attribute"], getattr(self, f.name)) for f in fields(self))
        return {k: value for k, value in pairs if k != k.strip("_") and value is not None}

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    # Labels

    @staticmethod
    def suits(y: np.ndarray) -> bool:
        """Whether a file's labels are of this kind, if the user does not say."""
        return False

    @property
    def usual_columns(self) -> list[str]:
        """Where a file has them, if they take several columns."""
        return []

    @abstractmethod
    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        """Check training labels. Return what they settle, and the labels as a fit takes them."""

    @abstractmethod
    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        """Check any labels, and return them as all methods below take them."""

    def adopt(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        """As `learn`, for a fit that goes on from the one that settled this. Any labels will do."""
        return self, self.observed(y, bags)

    def for_folds(self, y: Any) -> Any:
        """Training labels, such that any part of them settles the same."""
        return y

    def strata(self, y: np.ndarray, cv: int) -> np.ndarray:
        """What each of `cv` folds is to have its share of."""
        ranks = np.lexsort(y.reshape(len(y), -1).T).argsort()
        return ranks * np.clip(len(y) // cv, 2, _MOST_STRATA) // len(y)

    def understood(self, y: Any, bags: Bags, event: Any = None) -> str:
        """What a command says of the labels that it has read, with any ``--event``."""
        return self.summary(self.observed(y, bags))

    @abstractmethod
    def summary(self, y: np.ndarray) -> str:
        """A line on all labels."""

    @abstractmethod
    def label(self, y: Any) -> str:
        """One bag's."""

    # The model, and its predictions for a block of bags

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        """If one `Model` fits it."""
        raise NotImplementedError

    @property
    def ratio(self) -> str | None:
        """What a difference of instance logits is the log ratio of, if anything."""
        return "odds"

    @property
    def ratio_of(self) -> str:
        return "each instance being positive"

    @property
    def instance_is_probability(self) -> bool:
        return True

    @abstractmethod
    def draws(self, posterior: Any, bags: Bags, level: Level) -> np.ndarray:
        """Of what `predict_interval` summarises: (draws, units), or (draws, classes, units)."""

    def column_names(self, level: Level) -> list[str]:
        return ["mean", "lower", "upper"]

    def summarise(self, posterior: Any, bags: Bags, level: Level, tails: Tails) -> np.ndarray:
        """Those columns, in the place of the draws."""
        return summary_of(self.draws(posterior, bags, level), tails)

    def contributions(self, posterior: Any, bags: Bags, mean: np.ndarray) -> Columns:
        """Each instance's part of its bag's prediction, given the `mean` of its own."""
        return {}

    def proba(self, posterior: Any, bags: Bags) -> np.ndarray:
        """If it has `classes`: shape (classes, bags)."""
        return self.draws(posterior, bags, "bag").mean(axis=0)

    def predict(self, posterior: Any, bags: Bags) -> np.ndarray:
        """With the bags along the last axis."""
        return self.classes[self.proba(posterior, bags).argmax(axis=0)]

    @abstractmethod
    def log_density(self, posterior: Any, bags: Bags, y: np.ndarray) -> np.ndarray:
        """Of each label, under the posterior predictive distribution."""

    # Scores, from the columns of `predict_interval` by bag

    def predicted(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        """What `scores` needs from any library's estimator. `y` has all labels that are scored."""
        proba, keys = model.predict_proba(X), spelled_keys(model.classes_, self.classes)
        if isinstance(proba, list):  # For each label, a column for 0 and one for 1.
            return {"mean": np.column_stack([own[:, -1] for own in proba])}
        if self.has_columns or np.array_equal(model.classes_, self.classes):
            return {"mean": proba}
        return {"mean": proba @ (keys[:, None] == spelled_keys(self.classes, self.classes))}

    def for_scores(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        """Those of the same that `predict_interval` lacks."""
        return {}

    @abstractmethod
    def scores(self, found: Predicted) -> dict[str, Score]:
        """The most telling first."""

    def estimates(self, found: Predicted) -> pd.DataFrame:
        """Each score's `value`, `lower` and `upper`."""
        return found.bootstrap(self.scores(found))

    def details(self, found: Predicted) -> dict[str, Any]:
        """What else ``evaluate --json`` has."""
        return {}

    def tables(self, details: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
        """The same as text, by caption."""
        return {}

    def held_out(self, columns: Columns, fitted: Self) -> dict[str, Any]:
        """What a cross-validation keeps of one fold's predictions, whose outcome is `fitted`."""
        return columns

    def baseline_sizes(self, bags: Bags) -> np.ndarray:
        """Of the bags on which simple models are judged."""
        return np.ones(len(bags), int)

    @abstractmethod
    def bag_columns(self, columns: Columns) -> Columns:
        """For the commands' tables."""

    @abstractmethod
    def verdict(self, columns: Columns) -> str:
        """A line on all predictions."""

    # The report

    @abstractmethod
    def pictures(self, found: Predicted) -> list[Picture]: ...

    @property
    def positive(self) -> str:
        """What an instance may be."""
        return "positive"

    @property
    def target(self) -> str:
        """What a feature raises or lowers."""
        return f"the {self.quantity}"

    @property
    def of_instances(self) -> str:
        """What the instances' predictions can be taken to mean, for the usual template."""
        return ""

    @property
    def mapped(self) -> list[Any]:
        """The classes that each have a map, or only None."""
        return [None]

    def class_of(self, columns: Columns, k: int) -> Any:
        """Which of those is shown for bag `k`."""
        return None

    def ranking(self, columns: Columns) -> tuple[np.ndarray, str]:
        """What ranks the bags, and the words for the first."""
        return columns["mean"], "highest"

    def doubt(self, columns: Columns) -> tuple[np.ndarray, str]:
        """The same for those that deserve a second look."""
        return columns["upper"] - columns["lower"], "with the widest intervals"

    @abstractmethod
    def estimate(self, columns: Columns, k: int) -> str:
        """Bag `k`'s prediction, with its interval if that has any width."""

    @abstractmethod
    def cells(self, columns: Columns, k: int) -> dict[str, Any]:
        """The same in a table: text, or a point and two ends on an axis from 0 to 1."""

    def headline(self, row: pd.Series) -> str:
        """For a plot, from a bag's row of `predict_interval`."""
        name = row.get("class", self.positive.strip("“”"))
        return "P({}) = {mean:.2f} ({lower:.2f} to {upper:.2f})".format(name, **row)


def summary_of(draws: np.ndarray, tails: Tails) -> np.ndarray:
    """The mean and the two bounds over the first axis, which they replace."""
    return np.stack([draws.mean(axis=0), *bounds_of(draws, tails)])


def bounds_of(draws: np.ndarray, tails: Tails) -> np.ndarray:
    """Quantiles over the first axis. Sorting contiguous rows first takes less time in all."""
    ordered = np.moveaxis(draws, 0, -1).copy()
    ordered.sort()
    return np.quantile(ordered, tails, axis=-1, overwrite_input=True)
