"""Two classes, of which a single instance can cause one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import positive_index
from bayesmil.inference.checks.calibration import beats_base_rate
from bayesmil.inference.posteriors.draws import Level, Posterior
from bayesmil.metrics.clinical import rates
from bayesmil.metrics.scores import bag_scores
from bayesmil.metrics.weighted import weighted_auc, weighted_log_loss
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.poolings.focused import Focused
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.priors.shrinkage import SIZE_MEAN
from bayesmil.outcomes.outcome import Form, Outcome, Picture, Tails, bounds_of, kept
from bayesmil.outcomes.reading import encode_classes, has_columns, one_per_bag, positions_among
from bayesmil.outcomes.scores import (
    Columns,
    Predicted,
    Score,
    as_plain,
    as_text,
    chance,
    chance_within,
    log_chance,
)

_BINS = 5
"""Of equal width. With more, a test set of a hundred bags would leave most of them empty."""


@dataclass(frozen=True)
class Binary(Outcome):
    """`index` is the positive class's among `classes`. Labels are 1 for it, and 0 for the other."""

    flags = (
        *("model", "scheduler", "sensitivity", "positive"),
        *("task", "compare", "share_mean"),
    )
    has_positive, quantity, template = True, "probability", "binary.html"

    asked: Any = kept("positive")
    focus: Any = kept("focus")
    index: Any = kept("_positive")
    file_names: Any = kept("class_names_")
    chosen_threshold: Any = kept("threshold_")

    @property
    def names(self) -> np.ndarray:
        """What to call the negative and the positive class."""
        own = self.classes if self.file_names is None else self.file_names
        return own[[1 - self.index, self.index]]

    @property
    def threshold(self) -> float:
        return 0.5 if self.chosen_threshold is None else self.chosen_threshold

    def called(self, columns: Columns) -> np.ndarray:
        """1 or 0. Held-out bags have their own fold's threshold."""
        return (columns["mean"] > columns.get("threshold", self.threshold)).astype(int)

    @staticmethod
    def suits(y: np.ndarray) -> bool:
        return not y.dtype.names and len(set(y.tolist())) <= 2

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        if has_columns(y):
            raise ValueError(
                "y should be a 1d array, but it has several columns. For several labels on the "
                "same bags use MultiClassMIL; for tasks with bags of their own, Bags.from_tasks."
            )
        classes, codes = encode_classes(y, bags)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has the classes {listing(classes)}"
                ". Wrap the estimator in MultiClassMIL; for grades use MILOrdinal, and for "
                "amounts MILRegressor."
            )
        index = self._positive_of(classes.tolist())
        return replace(self, classes=classes, index=index), codes if index else 1 - codes

    def adopt(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        """Labels may have the names of the source's file. Other names are a new task's own."""
        given, own = one_per_bag(y, bags), replace(self, chosen_threshold=None)
        keys, names = level_keys(given), self.names
        for known in (own, own.by_name):
            if np.isin(keys, level_keys(known.classes)).all():
                return known, known.observed(y, bags)
        if len(set(keys)) != 2:
            raise ValueError(
                f"The labels are {listing(pd.unique(given))}, and the source's {listing(names)}."
                " Use those, or two classes of your own."
            )
        same = [name for name in given[keys == level_keys(names)[1]].tolist() if type(name) is str]
        return replace(own, asked=next(iter(same), None), file_names=None).learn(y, bags)

    @property
    def by_name(self) -> Self:
        """The same, for labels that are its `names`."""
        index = int(self.names[0] < self.names[1])
        return replace(self, classes=np.sort(self.names), index=index, file_names=None)

    def _positive_of(self, names: list[Any]) -> int:
        if self.asked is not None:
            if np.ndim(self.asked) or self.asked not in names:
                raise ValueError(
                    f"positive must be one of the labels {listing(names)}; got {self.asked!r}."
                )
            return names.index(self.asked)
        return 1 if (known := positive_index(names)) is None else known

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        return (positions_among(self.classes, y, bags) == self.index).astype(int)

    def strata(self, y: np.ndarray, cv: int) -> np.ndarray:
        """Whichever class is positive, so that all models get the same folds."""
        return y if self.index else 1 - y

    def summary(self, y: np.ndarray) -> str:
        return f"{y.sum():,} {self.positive}, {len(y) - y.sum():,} {self.negative}"

    def label(self, y: Any) -> str:
        return self._shown[y].strip("“”")

    def form(self, bags: Bags, y: np.ndarray) -> Form:
        """Bags of one say nothing of the focus, which is then that of the plain noisy-OR."""
        learned = self.focus == "learn"
        if self.focus == 1 or (learned and bags.sizes.max() == 1):
            return Form(NoisyOr(), Bernoulli(), SIZE_MEAN)
        return Form(
            Focused(NoisyOr(), None if learned else float(self.focus)), Bernoulli(), SIZE_MEAN
        )

    def draws(self, posterior: Posterior, bags: Bags, level: Level) -> np.ndarray:
        return expit(posterior.logits(bags, level))

    def summarise(self, posterior: Posterior, bags: Bags, level: Level, tails: Tails) -> np.ndarray:
        bounds = bounds_of(logits := posterior.logits(bags, level), tails)
        return np.vstack([posterior.proba(bags, level, logits), expit(bounds)])

    def proba(self, posterior: Posterior, bags: Bags) -> np.ndarray:
        positive = posterior.proba(bags, "bag")
        return np.array([1 - positive, positive] if self.index else [positive, 1 - positive])

    def predict(self, posterior: Posterior, bags: Bags) -> np.ndarray:
        if self.chosen_threshold is None:
            return super().predict(posterior, bags)
        called = self.called({"mean": posterior.proba(bags, "bag")})
        return self.classes[called if self.index else 1 - called]

    def log_density(self, posterior: Posterior, bags: Bags, y: np.ndarray) -> np.ndarray:
        return log_chance(abs(1 - y - posterior.proba(bags, "bag")))

    def predicted(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        return {"mean": super().predicted(model, X, y)["mean"][:, self.index]}

    def scores(self, found: Predicted) -> dict[str, Score]:
        given = found.y, found.columns["mean"]
        return {
            "AUC": partial(weighted_auc, *given),
            "log loss": partial(weighted_log_loss, *given),
        }

    def estimates(self, found: Predicted) -> pd.DataFrame:
        threshold = found.columns.get("threshold", self.threshold)
        given = found.y, found.columns["mean"], found.groups
        return bag_scores(*given, prob=found.prob, random_state=found.seed, threshold=threshold)

    def held_out(self, columns: Columns, fitted: Any) -> dict[str, Any]:
        """A fold may have settled on the other class."""
        mean = columns["mean"] if fitted.index == self.index else 1 - columns["mean"]
        return {"mean": mean, "threshold": fitted.threshold}

    def rates(self, found: Predicted) -> pd.DataFrame:
        return rates(found.y, self.called(found.columns) == 1, found.groups, found.prob)

    def confusion(self, found: Predicted) -> np.ndarray:
        """A row for each true class."""
        return np.bincount(2 * found.y + self.called(found.columns), minlength=4).reshape(2, 2)

    def bins(self, found: Predicted) -> pd.DataFrame:
        """How many bags are positive, of those that got about the same probability."""
        y, proba, rows = found.y, found.columns["mean"], {}
        for k in np.unique(bins := np.minimum((proba * _BINS).astype(int), _BINS - 1)):
            own = bins == k
            rows[f"{k / _BINS:.0%} to {(k + 1) / _BINS:.0%}"] = {
                "Expected": chance(proba[own].mean()),
                "Observed": f"{y[own].mean():.0%} ({y[own].sum()} of {own.sum()})",
            }
        return pd.DataFrame(rows).T.rename_axis("Probability given")

    def details(self, found: Predicted) -> dict[str, Any]:
        return {
            "classes": dict(zip(("negative", "positive"), map(str, self.names), strict=True)),
            "positive_bags": int(found.y.sum()),
            "rates": as_plain(self.rates(found)),
            "beats_base_rate": beats_base_rate(found.columns["mean"], found.y),
        }

    def tables(self, details: Mapping[str, Any]) -> dict[str, Any]:
        caption = f"Calling positive whatever is above {self.threshold:.3g}"
        if (wanted := details.get("sensitivity_wanted")) is not None:
            caption = (
                f"At thresholds from {min(details['thresholds']):.3g} to "
                f"{max(details['thresholds']):.3g}, which each fold's training bags chose for a "
                f"sensitivity of {wanted:g}"
            )
        return {caption: pd.Series({key: as_text(own) for key, own in details["rates"].items()})}

    def bag_columns(self, columns: Columns) -> Columns:
        own = {"probability" if name == "mean" else name: v for name, v in columns.items()}
        return {"prediction": self.names[self.called(columns)]} | own

    def verdict(self, columns: Columns) -> str:
        called = self.called(columns)
        why = (
            f"\nThat is where its probability is above the model's threshold, {self.threshold:.3g}"
        )
        found = f"positive: {self.names[1]}, predicted for {called.sum()} of {len(called)} bags"
        return found + why * (self.threshold != 0.5)

    def pictures(self, found: Predicted) -> list[Picture]:
        given, level = (found.y, found.columns["mean"]), {"prob": found.prob}
        both = (
            Picture("roc", given, level | {"groups": found.groups}),
            Picture("calibration", given, level),
        )
        return [*both] if np.ptp(found.y) else []

    @property
    def _shown(self) -> list[str]:
        names = [str(name) for name in self.names]
        return ["negative", "positive"] if names == ["0", "1"] else [f"“{n}”" for n in names]

    @property
    def negative(self) -> str:
        return self._shown[0]

    @property
    def positive(self) -> str:
        return self._shown[1]

    @property
    def target(self) -> str:
        return f"the probability of being {self.positive}"

    def ranking(self, columns: Columns) -> tuple[np.ndarray, str]:
        return columns["mean"], "most probable"

    def doubt(self, columns: Columns) -> tuple[np.ndarray, str]:
        return -abs(columns["mean"] - self.threshold), f"nearest to {chance(self.threshold)}"

    def estimate(self, columns: Columns, k: int) -> str:
        return chance_within(columns, k)

    def cells(self, columns: Columns, k: int) -> dict[str, Any]:
        text, ends = self.estimate(columns, k), (columns[n][k] for n in ("mean", "lower", "upper"))
        return {"Probability" + " (interval)" * ("(" in text): text, "0 to 100%": tuple(ends)}
