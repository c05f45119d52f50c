"""Bags whose label is the time until an event."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from bayesmil.estimators import graph, weights
from bayesmil.estimators.base import BagEstimator, fit_on_client
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.tables import interval_table
from bayesmil.estimators.transfer import transfer
from bayesmil.metrics.survival import concordance
from bayesmil.outcomes.kinds.survival import Survival
from bayesmil.settings import interval_tails

_STEPS = 50
"""Enough for a smooth curve."""


@dataclass(kw_only=True, eq=False, repr=False)
class MILSurvival(BagEstimator):
    """Proportional hazards with a Weibull baseline, for right-censored times.

    With ``v_i`` the mean or the soft maximum of `MIRVM`'s instance logits in bag i::

        P(no event until t) = exp(-exp(v_i) (t / t_0)^shape)

    ``t_0`` is the geometric mean of the training times. A bag's risk is ``v_i`` less the mean over
    the training bags: its log hazard ratio against an average one.

    `y` is a table with the columns `time` and `event`, or scikit-survival's structured array.
    `event` is 1 where it was observed, and 0 where the time is censored. The parameters and
    attributes are those of `MILRegressor`. `coef_` has log hazard ratios, and `idata_` the `shape`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags = rng.normal(size=(100, 5, 3))
    >>> time = rng.exponential(np.exp(-3 * bags[:, :, 0].mean(axis=1)))
    >>> y = pd.DataFrame({"time": time.clip(max=2), "event": time < 2})
    >>> MILSurvival(random_state=0).fit(bags, y).score(bags, y) > 0.7
    True
    """

    pooling: str = "auto"
    prior: str = "hierarchical"
    bag_size: str | float = "learn"
    kernel: str = "linear"
    n_landmarks: int = 300
    length_scale: float | None = None
    inference: str = "auto"
    precision: ArrayLike | None = None
    draws: int = 1000
    tune: int = 500
    chains: int = 4
    sample_kwargs: Mapping[str, Any] | None = None
    max_iter: int = 500
    tol: float = 1e-4
    progress: bool = True
    random_state: int | np.random.RandomState | None = None

    _kind, _recipe = Survival, Machine

    fit = fit_on_client
    transfer = transfer
    focus_ = weights.focus_
    feature_relevance = weights.feature_relevance
    prototypes = weights.prototypes
    build_model = graph.build_model
    with_posterior = graph.with_posterior
    sample_prior_predictive = graph.sample_prior_predictive

    def predict_survival(
        self, X: Any, times: ArrayLike | None = None, *, prob: float = 0.9
    ) -> pd.DataFrame:
        """The probability of having had no event yet, with a pointwise posterior band.

        By default the `times` are 51 evenly spaced ones, from zero to the longest training time,
        rounded up.

        Returns
        -------
        DataFrame
            A row for each `bag` and `time`, with `mean`, `lower` and `upper`.
        """
        tails, bags = interval_tails(prob), self._new_data(X)
        if times is None:
            times = np.linspace(0, self._horizon, _STEPS + 1)
        grid = np.atleast_1d(np.asarray(times, dtype=float))
        if grid.ndim != 1 or not grid.size or not (np.isfinite(grid) & (grid >= 0)).all():
            raise ValueError(f"times must be one or more numbers of at least 0; got {times!r}.")
        curves = partial(self._outcome.curves, self._posterior, times=grid, tails=tails)
        return interval_table(bags, "bag", self._blockwise(bags, curves), time=grid)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's C-index: how often, of two bags, that with the earlier event has more risk."""
        bags = self._aligned(X)
        weights = np.broadcast_to(1 if sample_weight is None else sample_weight, (1, len(bags)))
        return float(concordance(self._outcome.observed(y, bags), self.predict(bags), weights)[0])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
