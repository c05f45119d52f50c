"""Bags whose label is the time until an event."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayesmil.bags.container import as_bags
from bayesmil.estimators import graph, weights
from bayesmil.estimators.base import BagEstimator, fit_on_client
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.recipes.recipe import Problem
from bayesmil.estimators.tables import interval_table
from bayesmil.estimators.transfer import transfer
from bayesmil.metrics.survival import concordance
from bayesmil.outcomes.kinds.survival import Survival, stratum_column
from bayesmil.settings import check_choice, interval_tails

_STEPS = 50
"""Enough for a smooth curve."""
_MOST_STRATA = 50
"""More are a measurement, or groups."""


@dataclass(kw_only=True, eq=False, repr=False)
class MILSurvival(BagEstimator):
    """Proportional hazards with a Weibull or a flexible baseline, for right-censored times.

    With ``v_i`` the mean or the soft maximum of `MIRVM`'s instance logits in bag i::

        P(no event until t) = exp(-exp(v_i) (t / t_0)^shape)

    ``t_0`` is the geometric mean of the training times. Under a flexible baseline the shape changes
    at some times, so that the hazard can both rise and fall. A bag's risk is ``v_i`` less the mean
    over the training bags: its log hazard ratio against an average one.

    `y` is a table with the columns `time` and `event`, or scikit-survival's structured array.
    `event` is 1 where it was observed, and 0 where the time is censored.

    Parameters
    ----------
    baseline : {"auto", "weibull", "flexible"}, default "auto"
        A flexible one has three or six pieces, with equally many events and at least ten in each.
        The evidence chooses between those, and under "auto" the Weibull too.
    strata : str, optional
        A covariate, each of whose levels has a baseline of its own. A risk then includes its
        stratum's log cumulative hazard at ``t_0``.

    All other parameters are those of `MILRegressor`.

    Attributes
    ----------
    baseline_ : {"weibull", "flexible"}
    coef_ : ndarray of shape (n_features,)
        Log hazard ratios.
    idata_ : xarray.DataTree
        Its posterior has the `shape`, by any `stratum` and `piece`.

    The others are those of `MILRegressor`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags = rng.normal(size=(100, 5, 3))
    >>> time = rng.exponential(np.exp(-3 * bags[:, :, 0].mean(axis=1)))
    >>> y = pd.DataFrame({"time": time.clip(max=2), "event": time < 2})
    >>> MILSurvival(random_state=0).fit(bags, y).score(bags, y) > 0.7
    True
    """

    baseline: str = "auto"
    strata: str | None = None
    pooling: str = "auto"
    prior: str = "hierarchical"
    prior_scales: Mapping[str, float] | None = None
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

    @property
    def baseline_(self) -> str:
        check_is_fitted(self)
        return "flexible" if self._likelihood.knots else "weibull"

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

    def _problem(self, X: Any, y: Any) -> Problem:
        """A stratum's number is a name."""
        check_choice("baseline", self.baseline, ("auto", "weibull", "flexible"))
        if not isinstance(self.strata, str | None):
            raise ValueError(f"strata must be the name of one covariate; got {self.strata!r}.")
        if self.strata is not None:
            values = stratum_column(X := as_bags(X)[:], self.strata)
            if values.nunique() > _MOST_STRATA:
                raise ValueError(
                    f"{values.name!r} has {values.nunique()} values, and the most strata are "
                    f"{_MOST_STRATA}. Join some, as with pandas.cut."
                )
            assert X.covariates is not None
            X.covariates = X.covariates.assign(**{values.name: values.astype("category")})
        return super()._problem(X, y)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags
