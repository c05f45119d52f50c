"""Bags whose label is a share, a count or a measurement."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from bayesmil.estimators import graph, two_classes, weights
from bayesmil.estimators.base import BagEstimator, fit_on_client
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.transfer import transfer
from bayesmil.outcomes import kind_of
from bayesmil.settings import check_choice


@dataclass(eq=False, repr=False)
class MILRegressor(RegressorMixin, BagEstimator):
    """`MIRVM`'s instance logits ``z_ij`` and priors, for a label that is a number.

    In a bag of ``K`` instances::

        "share"       K y ~ BetaBinomial(K, mean_j sigmoid(z_ij), concentration)
        "count"         y ~ BetaBinomial(K, mean_j sigmoid(z_ij), concentration)
        "continuous"    y ~ Normal(mean_j z_ij, or their soft maximum, noise)

    If some training count exceeds its bag's size, an instance can add more than one. Then
    ``y ~ NegativeBinomial(sum_j exp(z_ij), concentration)``, and `pooling_` is "sum".

    Parameters
    ----------
    outcome : {"continuous", "count", "share"}, default "continuous"
        A share lies between 0 and 1, both included.
    pooling : {"auto", "mean", "softmax"}, default "auto"
        For a measurement: whether it is that of the average instance, or of the highest few. The
        soft maximum is ``log(mean_j exp(r z_ij)) / r``, with r learned. "auto" learns a focus
        between the two: the soft maximum is then that of ``m_i + focus_ * (z_ij - m_i)``, where
        ``m_i`` is the bag's mean.
    precision : float or array-like of shape (n_features,), optional
        As in `MIRVM`. A measurement is standardised too.

    All other parameters are those of `MIRVM`. The bag-size coefficient's prior mean is zero.

    Attributes
    ----------
    pooling_ : {"mean", "softmax", "sum"}
        Under "auto", the one that `focus_` is nearer to.
    focus_ : float
        0 for the mean, and 1 for the soft maximum or the sum.
    coef_, intercept_, bag_size_coef_
        As in `MIRVM`; for a measurement, in its units.
    precision_, support_, log_evidence_, n_iter_, n_features_in_, feature_names_in_, idata_
        As in `MIRVM`. The posterior also has `noise` or `concentration`, and any `r` and `focus`.

    Examples
    --------
    >>> bags = np.random.default_rng(0).normal(size=(100, 5, 3))
    >>> MILRegressor(random_state=0).fit(bags, bags[:, :, 0].max(axis=1)).pooling_
    'softmax'
    """

    outcome: str = "continuous"
    _: KW_ONLY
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

    _recipe = Machine

    fit = fit_on_client
    transfer = transfer
    focus_ = weights.focus_
    feature_relevance = weights.feature_relevance
    prototypes = weights.prototypes
    build_model = graph.build_model
    with_posterior = graph.with_posterior
    sample_prior_predictive = graph.sample_prior_predictive

    def predict_instance_proba(self, X: Any) -> list[np.ndarray]:
        """Each instance's probability of being positive, which shares and counts do identify."""
        check_is_fitted(self)
        if not self._outcome.instance_is_probability:
            raise ValueError(
                'These instances have no probabilities: see predict_interval(X, "instance").'
            )
        return two_classes.predict_instance_proba(self, X)

    @property
    def _kind(self) -> Any:
        check_choice("outcome", self.outcome, ("continuous", "count", "share"))
        return kind_of(self.outcome)
