"""The subject of a report whose labels are beyond yes and no, and how well it is predicted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmil import plots
from bayesmil.data.units import fold_units
from bayesmil.estimators.findings import BAG_QUANTITY, of_class
from bayesmil.metrics.outcomes import Predicted, risk_table, summary_of_labels
from bayesmil.report.parts import Bar, Table, embedded, plural
from bayesmil.report.performance import Score, shown_scores
from bayesmil.report.subject import Subject


@dataclass(frozen=True)
class Performance:
    """Of the `count` held-out bags if there are any, and otherwise of all."""

    held_out: bool
    count: int
    scores: list[Score]
    table: Table | None
    picture: str | None


class OutcomeSubject(Subject):
    """`classes` are the model's, or None. `y` is from `bayesmil.metrics.outcomes.observed`."""

    @property
    def outcome(self) -> str:
        return self.offers.outcome

    @property
    def quantity(self) -> str:
        return BAG_QUANTITY.get(self.outcome, "class").capitalize()

    @property
    def positive(self) -> str:
        return "positive" if self.classes is None else "of that class"

    @property
    def target(self) -> str:
        return (
            f"the {self.quantity.lower()}" if self.classes is None else "that class's probability"
        )

    @property
    def annotated(self) -> int:
        return 0

    @property
    def labels(self) -> str:
        assert self.y is not None
        return summary_of_labels(self.y, self.classes)

    @property
    def proba(self) -> np.ndarray:
        """What ranks the bags: the prediction, or the likeliest class but the background."""
        return self._means.max(axis=1, where=self._caused, initial=-np.inf)

    @property
    def by_doubt(self) -> np.ndarray:
        if self.classes is None:
            sureness = (self.predictions["lower"] - self.predictions["upper"]).to_numpy()
        elif self.outcome == "classes":
            sureness = self._means.max(axis=1)
        else:
            sureness = abs(self._means - 0.5).min(axis=1)
        return np.argsort(sureness, kind="stable")

    @property
    def orders(self) -> tuple[str, str]:
        if self.classes is None:
            return "highest", "with the widest intervals"
        return "most probable", "closest calls"

    def class_of(self, k: int) -> Any:
        if self.classes is None:
            return None
        return self.classes.tolist()[np.where(self._caused, self._means[k], -1).argmax()]

    def instance_scores(self, k: int) -> np.ndarray:
        table = self.model.predict_interval(self.bags[[k]], "instance")
        return of_class(table, self.class_of(k))["mean"].to_numpy()

    def cells(self, k: int) -> dict[str, object]:
        if self.classes is None:
            low, high = self.predictions["lower"].min(), self.predictions["upper"].max()
            ends = self.predictions.iloc[k][["mean", "lower", "upper"]]
            bar = Bar(*((ends - low) / (high - low or 1)))
            return {
                f"{self.quantity} (interval)": self.estimate(k),
                f"{low:.3g} to {high:.3g}": bar,
            }
        own = self._rows(k)
        if self.outcome == "labels":
            return {"Least certain": self._named(own.iloc[abs(self._means[k] - 0.5).argmin()])}
        first, second = (row for _, row in own.nlargest(2, "mean").iterrows())
        return {"Likeliest class": self._named(first), "Next": self._named(second)}

    def estimate(self, k: int) -> str:
        if self.classes is not None:
            return self._named(of_class(self._rows(k), self.class_of(k)).iloc[0])
        return "{mean:.3g} ({lower:.3g} to {upper:.3g})".format(**self.predictions.iloc[k])

    def label(self, k: int) -> str | None:
        if self.y is None:
            return None
        if self.classes is not None:
            return ", ".join(map(str, self.classes[self.y[k] == 1])) or "none"
        if self.outcome == "survival":
            return f"{'event' if self.y[k, 1] else 'censored'} at {self.y[k, 0]:.4g}"
        return f"{self.y[k]:.4g}"

    def performance(self) -> Performance | None:
        """None if the bags have no labels."""
        if self.y is None:
            return None
        held_out = bool(self.held_out.any())
        scored = self.held_out if held_out else np.ones(len(self.y), dtype=bool)
        found = Predicted(self.outcome, self.predictions, self.y).of(scored)
        units, table, figure = fold_units(self.bags)[scored], None, None
        if self.classes is not None:
            table = self._by_class(found, units)
            if self.outcome == "classes":
                pair = (self.classes[each.argmax(axis=1)] for each in (found.y, found.mean))
                figure = plots.confusion(*pair)
        elif self.outcome == "survival":
            table, given = self._by_risk(found), pd.DataFrame(found.y, columns=["time", "event"])
            figure = plots.kaplan_meier(given, found.mean, prob=self.prob)
        else:
            figure = plots.predicted_vs_observed(found.y, found.table)
        scores = shown_scores(found.scores(units, self.prob).dropna())
        picture = None if figure is None else embedded(figure)
        return Performance(held_out, len(units), scores, table, picture)

    def _by_class(self, found: Predicted, units: np.ndarray) -> Table:
        aucs = found.class_aucs(units, self.prob).apply(list, axis=1).to_dict()
        rows = [
            {
                "Class": name,
                plural(self.bag).capitalize(): count,
                "AUC": "{:.3f} ({:.3f} to {:.3f})".format(*aucs[name]) if name in aucs else "-",
            }
            for name, count in zip(found.classes, found.y.sum(axis=0), strict=True)
        ]
        return Table("Each against the rest", rows)

    def _by_risk(self, found: Predicted) -> Table:
        rows = [
            {
                "Third": name,
                plural(self.bag).capitalize(): count,
                "Events": events,
                "Median time": "not reached" if np.isnan(median) else f"{median:.4g}",
            }
            for name, count, events, median in risk_table(found.y, found.mean).itertuples()
        ]
        return Table("By predicted risk", rows)

    @property
    def _means(self) -> np.ndarray:
        return self.predictions["mean"].to_numpy().reshape(len(self.bags), -1)

    @property
    def _caused(self) -> Any:
        return True if self.classes is None else np.isin(self.classes, self.model._caused)

    def _rows(self, k: int) -> pd.DataFrame:
        return self.predictions.iloc[k * len(self.classes) : (k + 1) * len(self.classes)]

    def _named(self, row: pd.Series) -> str:
        return f"{row['class']}: {self._chance(row)}"
