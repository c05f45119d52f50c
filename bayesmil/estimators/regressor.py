"""Bags whose label is a share, a count or a measurement."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.base import RegressorMixin

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from bayesmil.estimators.machine import Form
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.outcome_labels import amounts
from bayesmil.estimators.outcomes import OutcomeEstimator, form
from bayesmil.estimators.validation import check_choice
from bayesmil.models.likelihoods.beta_binomial import BetaBinomial
from bayesmil.models.likelihoods.negative_binomial import NegativeBinomial
from bayesmil.models.likelihoods.normal import Gaussian
from bayesmil.models.poolings.log_sum_exp import LogSumExp
from bayesmil.models.poolings.mean import MeanProbability


class MILRegressor(RegressorMixin, OutcomeEstimator):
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
        soft maximum is ``log(mean_j exp(r z_ij)) / r``, with r learned. "auto" goes by evidence.
    precision : float or array-like of shape (n_features,), optional
        As in `MIRVM`. A measurement is standardised too.

    All other parameters are those of `MIRVM`. The bag-size coefficient's prior mean is zero.

    Attributes
    ----------
    pooling_ : {"mean", "softmax", "sum"}
    coef_, intercept_, bag_size_coef_
        As in `MIRVM`; for a measurement, in its units.
    precision_, support_, log_evidence_, n_iter_, n_features_in_, feature_names_in_, idata_
        As in `MIRVM`. The posterior also has `noise` or `concentration`, and any `r`.

    Examples
    --------
    >>> bags = np.random.default_rng(0).normal(size=(100, 5, 3))
    >>> MILRegressor(random_state=0).fit(bags, bags[:, :, 0].max(axis=1)).pooling_
    'softmax'
    """

    def __init__(
        self,
        outcome: str = "continuous",
        *,
        pooling: str = "auto",
        prior: str = "hierarchical",
        bag_size: str | float = "learn",
        kernel: str = "linear",
        n_landmarks: int = 300,
        length_scale: float | None = None,
        inference: str = "auto",
        precision: ArrayLike | None = None,
        draws: int = 1000,
        tune: int = 500,
        chains: int = 4,
        sample_kwargs: Mapping[str, Any] | None = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.outcome = outcome
        self.pooling = pooling
        self.prior = prior
        self.bag_size = bag_size
        self.kernel = kernel
        self.n_landmarks = n_landmarks
        self.length_scale = length_scale
        self.inference = inference
        self.precision = precision
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.sample_kwargs = sample_kwargs
        self.max_iter = max_iter
        self.tol = tol
        self.progress = progress
        self.random_state = random_state

    def predict_instance_proba(self, X: Any) -> list[np.ndarray]:
        """Each instance's probability of being positive, which shares and counts do identify."""
        bags = self._new_data(X)
        if not isinstance(self._outcome, BetaBinomial):
            raise ValueError(
                'These instances have no probabilities: see predict_interval(X, "instance").'
            )
        proba = self._blockwise(bags, lambda b: self._posterior.proba(b, "instance"), "instance")
        return Segments(bags.sizes).split(proba)

    def _check_settings(self) -> None:
        check_choice("outcome", self.outcome, ("continuous", "count", "share"))
        super()._check_settings()

    def _idle_settings(self) -> dict[str, str]:
        idle = {} if self.outcome == "continuous" else {"pooling": f"on a {self.outcome}"}
        return super()._idle_settings() | idle

    def _offers(self) -> Offers:
        return super()._offers()._replace(outcome=self.outcome)

    def _encode(self, y: Any, bags: Bags) -> tuple[np.ndarray, dict[str, Any]]:
        values = amounts(y, bags, self.outcome)
        if not np.ptp(values):
            raise ValueError(
                f"y is {values[0]:g} in all {len(values)} samples: there is nothing to learn."
            )
        if self.outcome == "continuous":
            return values, {}
        if (values > bags.sizes).any():
            return values.astype(np.int64), {}
        return np.column_stack([values, bags.sizes]), {}

    def _forms(self, bags: Bags, y: np.ndarray) -> list[Form]:
        if self.outcome == "continuous":
            return self._either_pooling(bags, Gaussian(float(y.mean()), float(y.std())))
        if y.ndim == 1:
            return [form(LogSumExp(), NegativeBinomial(typical=float(np.log(y.mean()))))]
        as_share = self.outcome == "share"
        usual = np.mean(y[:, 0] / (1 if as_share else y[:, 1])).clip(1e-6, 1 - 1e-6)
        return [form(MeanProbability(), BetaBinomial(as_share, typical=float(logit(usual))))]
