"""What the command line adds to a fit of two classes: a threshold."""

from typing import Any, NamedTuple

import numpy as np

from bayesmil.bags import Bags
from bayesmil.estimators.folds import INNER_FOLDS, inner_folds
from bayesmil.estimators.held_out import held_out_proba
from bayesmil.estimators.recipes.recipe import Problem
from bayesmil.metrics.clinical import positives_needed, threshold_for


class Decision(NamedTuple):
    """An `Extra`."""

    sensitivity: float | None = None
    seed: int = 0
    progress: bool = True

    def __call__(self, estimator: Any, problem: Problem, fitted: Any) -> dict[str, Any]:
        if self.sensitivity is None:
            return {}
        return {"threshold_": self._threshold(estimator, problem.bags, problem.y, self.sensitivity)}

    def _threshold(self, estimator: Any, bags: Bags, y: np.ndarray, wanted: float) -> float:
        if (count := int(y.sum())) < (needed := positives_needed(wanted)):
            raise ValueError(
                f"a sensitivity of {wanted:g} needs {needed} positive bags to train on, but there "
                f"are {count}; those allow --sensitivity {100 * count // (count + 1) / 100:g}"
            )
        if not (folds := inner_folds(bags, y, INNER_FOLDS, self.seed)):
            raise ValueError(
                "--sensitivity needs at least two bags, or groups, of each class to train on"
            )
        proba = held_out_proba(estimator, bags, y, folds, self.progress)
        return threshold_for(proba[(y == 1) & ~np.isnan(proba)], wanted)
