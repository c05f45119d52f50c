"""How many features to keep: cross-validation, with the reference and the search in each fold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.modes import best_mode
from bayesmil.inference.selection.projection import Exact
from bayesmil.inference.selection.reference import Reference
from bayesmil.inference.selection.search import forward
from bayesmil.inference.selection.submodels import along
from bayesmil.models.model import Model
from bayesmil.models.priors.shrinkage import Shrinkage

_PAIRS = 32
"""Of mirrored draws from a fold's Gaussian, over which its probabilities are averaged."""
_AS_GOOD = 0.01
"""What a submodel may lose in log score, for each bag, even one standard error lower."""
_FULL_ERRORS, _SUBMODEL_ERRORS = 1.3, 2.0
"""By how many standard errors a model must beat none. Submodels are many, so they need more."""
SUREST = 1e-6
"""The floor on a held-out probability, so that one bag cannot decide the size."""


def search_and_predict(
    model: Model[Shrinkage], data: Training, test: Bags, size: int
) -> tuple[list[int], np.ndarray]:
    """The order of features in a quick Laplace fit to `data`; and probabilities of `test`.

    Those have a row for each size from none on, then one for the model with all features.
    """
    mode = best_mode(model, data, **ROUGH)
    half = mode.covariance.sample(np.random.default_rng(0), _PAIRS)
    draws = mode.point.theta + np.concatenate([half, -half])
    tasks = [Reference.of(model, source, t, draws[:, t]) for t, source in enumerate(data.sources)]
    usable = model.prior.varies.any(axis=0)
    order = forward(model.function, mode.point.theta, data, min(size, int(usable.sum()))).order
    proba = np.empty((size + 2, len(test)))
    for t, (task, index) in enumerate(zip(tasks, data.tasks.members(test), strict=True)):
        if not len(index):
            continue
        parts, full = [], []
        for block in model.predictor.blocks(test[index], t):
            at = model.function.at(block, mode.point.theta[t])
            full.append(expit(at.values + (draws - mode.point.theta)[:, t] @ at.jacobian.T).mean(0))
            parts.append(Exact.of(block, order, *task.focus))
        new, fits = Exact.joined(parts), along(task, order, task.exact(order))
        own = [expit(new.first(k).values(fit.theta)) for k, fit in enumerate(fits)]
        proba[:, index] = [*own, *[own[-1]] * (size - len(order)), np.concatenate(full)]
    return order, proba


@dataclass(frozen=True)
class Scores:
    """Held-out log scores, per bag, with the same rows. Errors count each group once."""

    pointwise: np.ndarray
    units: np.ndarray

    def table(self) -> np.ndarray:
        """For each size: its score and the error of that; then the same for its gap to the full."""
        submodels, full = self.pointwise[:-1], self.pointwise[-1]
        return np.column_stack([*self._mean(submodels), *self._mean(submodels - full)])

    def chosen_size(self, enough: int) -> int:
        """`enough`, unless fewer are shown to predict as well. Zero if no model beats none."""
        gain, unsure = self._mean(self.pointwise[1:] - self.pointwise[0])
        needed = np.append(np.full(len(gain) - 1, _SUBMODEL_ERRORS), _FULL_ERRORS)
        if len(gain) == 1 or not (gain > needed * unsure + SUREST).any():
            return 0
        gap, error = self.table()[1:enough, 2:].T
        return int(min([enough, *(1 + np.flatnonzero(gap - error >= -_AS_GOOD))]))

    def _mean(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, unit = values.mean(axis=1), np.unique(self.units, return_inverse=True)[1]
        totals = np.array([np.bincount(unit, row) for row in values - mean[:, None]])
        return mean, totals.std(axis=1, ddof=1) * np.sqrt(totals.shape[1]) / len(unit)
