"""Bags whose label is an ordered grade."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from bayesmil.estimators import graph, weights
from bayesmil.estimators.base import BagEstimator, fit_on_client, predict_proba
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.transfer import transfer
from bayesmil.outcomes.kinds.ordinal import Ordinal


@dataclass(kw_only=True, eq=False, repr=False)
class MILOrdinal(ClassifierMixin, BagEstimator):
    """Proportional odds, for grades such as ISUP 0 to 5.

    With ``v_i`` the mean or the soft maximum of `MIRVM`'s instance logits in bag i::

        P(grade of bag i > k) = sigmoid(v_i - cut_k)

    The middle cut point is zero, and each gap between two is ``LogNormal(0.5, 1)`` a priori.

    `y` has whole numbers, or is an ordered ``pandas.Categorical``, all of whose categories are
    grades. `predict` gives the likeliest grade. `predict_interval` has the expected one, for which
    words count from 0, and each grade's probability. The parameters are those of `MILRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_grades,)
        From the lowest to the highest, as are the columns of `predict_proba`.
    coef_ : ndarray of shape (n_features,)
        Log odds ratios of a higher grade.
    idata_ : xarray.DataTree
        Its posterior has the `cut_points`, and its labels are positions in `classes_`.

    The others are those of `MILRegressor`.

    Examples
    --------
    >>> bags = np.random.default_rng(0).normal(size=(100, 5, 3))
    >>> grades = np.digitize(bags[:, :, 0].max(axis=1), [0.5, 1, 1.5])
    >>> MILOrdinal(random_state=0).fit(bags, grades).score(bags, grades) > 0.8
    True
    """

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

    _kind, _recipe = Ordinal, Machine

    fit = fit_on_client
    transfer = transfer
    predict_proba = predict_proba
    focus_ = weights.focus_
    feature_relevance = weights.feature_relevance
    prototypes = weights.prototypes
    build_model = graph.build_model
    with_posterior = graph.with_posterior
    sample_prior_predictive = graph.sample_prior_predictive

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of bags whose likeliest grade is their own."""
        right = self.predict_proba(X).argmax(axis=1) == self._outcome.observed(y, self._aligned(X))
        return float(np.average(right, weights=sample_weight))
