"""What shares, counts and measurements have in common."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.data.wild import refuse_codes
from bayesmil.outcomes.outcome import Picture
from bayesmil.outcomes.reading import numbers
from bayesmil.outcomes.scores import Columns, Predicted, Score, average
from bayesmil.outcomes.valued import Valued

_READING = (
    "Each dot is a {bag}, and the dashed line is a perfect prediction. About {level} of the "
    "strokes should reach it."
)


@dataclass(frozen=True)
class Amount(Valued):
    estimator = "MILRegressor"

    def observed(self, y: Any, bags: Bags) -> np.ndarray:
        return numbers(y, bags)

    def learn(self, y: Any, bags: Bags) -> tuple[Self, np.ndarray]:
        if not np.ptp(y := self.observed(y, bags)):
            raise ValueError(f"y is {y[0]:g} in all {len(y)} samples: there is nothing to learn.")
        return self, self.as_trained(y, bags)

    def as_trained(self, y: np.ndarray, bags: Bags) -> np.ndarray:
        """A share or a count may be many times the others."""
        return refuse_codes(y, bags.ids)

    def predicted(self, model: Any, X: Any, y: np.ndarray) -> Columns:
        return {"mean": np.ravel(model.predict(X))}

    def scores(self, found: Predicted) -> dict[str, Score]:
        y, error = found.y, found.y - found.columns["mean"]
        squared, centred = average(error**2), y - y.mean()

        def explained(weights: np.ndarray) -> np.ndarray:
            variance = average(centred**2)(weights) - average(centred)(weights) ** 2
            return 1 - squared(weights) / variance

        return ({"R²": explained} if np.ptp(y) else {}) | {
            "mean absolute error": average(abs(error)),
            "root mean squared error": lambda weights: np.sqrt(squared(weights)),
            **interval_scores(y, found),
        }

    def pictures(self, found: Predicted) -> list[Picture]:
        return [
            Picture("predicted_vs_observed", (found.y, pd.DataFrame(found.columns)), {}, _READING)
        ]


def interval_scores(y: np.ndarray, found: Predicted) -> dict[str, Score]:
    """Of the bounds on the labels themselves, if there are any."""
    if "new_lower" not in found.columns:
        return {}
    lower, upper = found.columns["new_lower"], found.columns["new_upper"]
    return {
        "interval coverage": average((y >= lower - 1e-9) & (y <= upper + 1e-9)),
        "interval width": average(upper - lower),
    }
