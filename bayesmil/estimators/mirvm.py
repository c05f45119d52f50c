"""The multiple-instance relevance vector machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from bayesmil.estimators import graph, two_classes, weights
from bayesmil.estimators.base import BagEstimator, fit_on_client, predict_proba
from bayesmil.estimators.kinds import instance_summary
from bayesmil.estimators.recipes.machine import Machine
from bayesmil.estimators.transfer import transfer
from bayesmil.outcomes.kinds.binary import Binary


@dataclass(kw_only=True, eq=False, repr=False)
class MIRVM(ClassifierMixin, BagEstimator):
    """Multiple-instance relevance vector machine (Raykar et al. 2008).

    A logistic model of instances, joined into bags by noisy-OR::

        z_ij = coef_ @ x_ij + intercept_ + bag_size_coef_ * (log K_i - mean log K)
        p_ij = sigmoid(m_i + focus_ * (z_ij - m_i)),    with m_i = mean_j z_ij
        P(bag i is positive) = 1 - prod_j (1 - p_ij)

    ``K_i`` is the size of bag i. On standardised features, weight k has the prior
    ``Normal(0, 1 / precision_[k])``, and the precisions are learned. The published model is
    ``MIRVM(prior="ard", bag_size="ignore", focus=1)``; the defaults depart from it in all three,
    and smooth over any neighbouring regions.

    Parameters
    ----------
    prior : {"hierarchical", "ard", "ridge"}, default "hierarchical"
        "hierarchical" gives each feature a precision under a Gamma hyperprior with a learned common
        scale; the evidence chooses how heavy its tails are. "ard" has a flat hyperprior and prunes
        features. "ridge" has one precision.
    prior_scales : dict, optional
        Other scales for the priors of named parameters and covariates, such as
        ``{"intercept": 2, "scale": 0.1, "age": 1}``. `priors` lists the names and what each
        scale is of. A covariate's is per standard deviation.
    bag_size : {"learn", "ignore"} or float, default "learn"
        Plain noisy-OR ("ignore") calls a large bag positive because it is large. "learn" adds the
        last term above, so an instance's probability then depends on the size of its bag. A
        float learns it too, with that prior mean in place of -0.5.
    focus : "learn" or float from 0 to 1, default "learn"
        At 1 a single instance can make a bag positive, as published. At 0 only the bag's mean
        counts. "learn" samples it with the weights; Laplace weighs a few values by evidence.
    smoothing : "learn" or float from 0 to 1, default "learn"
        Where bags have `boxes`: how far each ``z_ij`` is drawn towards the mean over it and its
        neighbours on the same image. "learn" weighs a few values by evidence. A kernel has none.
    kernel : {"linear", "rbf"}, default "linear"
        "rbf" replaces the features with one RBF function per landmark. `coef_`, `precision_` and
        `support_` then describe the landmarks.
    n_landmarks : int, default 300
        The most landmarks. Each is the mean of three near instances, of different patients.
    landmarks : array-like of shape (n_landmarks, n_features), optional
        Your own, in their place.
    length_scale : float, optional
        The RBF's width, as a multiple of the median distance between instances, or between given
        `landmarks`. By default the evidence chooses among 0.2, 0.4 and 0.8, and a wider one if many
        bags have outliers.
    inference : {"auto", "laplace", "nuts"}, default "auto"
        "laplace" is a Gaussian at the mode, with the precisions of greatest evidence. "auto" goes
        on to sample weights and precisions from there, unless the data are large and the Gaussian
        passes its checks (docs/models.md has the rule), or the prior is "ard". "nuts" samples
        `build_model`; there "ard" has the proper hyperprior ``Gamma(1, rate=1 / n_features)`` and
        prunes nothing.
    precision : float or array-like of shape (n_features,), optional
        Fix the precisions, on standardised features, instead of learning them under `prior`.
    prior_mean : array-like of shape (n_features,), optional
        The weights' prior mean, on standardised features. It needs `precision`.
    borrow : {"all", "learn"}, default "all"
        With `precision`: take that prior as it is; or, by the evidence, average the fit under it
        with one under `prior`.
    draws : int, default 1000
        Posterior draws in each chain, over which every probability is averaged. "auto" runs on
        until its ESS is 400 and its R-hat 1.02, and thins to this many; with more than 1,000
        weights, to fewer. "laplace" has one chain.
    tune, chains : int, default 500 and 4
        A sampler's warm-up steps and chains.
    sample_kwargs : dict, optional
        For "auto", `target_accept` (0.92), and `max_length` (10), the longest run as a multiple of
        the draws kept. For "nuts", passed to ``nutpie.sample``, as in ``{"cores": 2}``.
    max_iter : int, default 500
        The most Newton steps towards the mode.
    tol : float, default 1e-4
        Stop once the squared distance to the mode, in posterior standard deviations, is smaller.
        With 500 bags and 100,000 instances or more, where steps are dear, 100 times this may do.
    positive : label, optional
        The class that a single instance can cause. By default the larger number, or the word that
        `read_bags` knows as positive, such as "cancer" beside "normal", unless the evidence is
        clearly for the other. Between other words the evidence decides. Either gives a warning.
    progress : bool, default True
        Show a progress bar for work that lasts more than a few seconds.
    random_state : int, RandomState or None
        Seeds the draws.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        Sorted, as are the columns of `predict_proba`.
    positive_ : label
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if the features were named
    coef_ : ndarray of shape (n_features,)
        Posterior means, in the user's units; zero for a pruned or constant feature.
    intercept_, bag_size_coef_, focus_, smoothing_ : float
    precision_ : ndarray of shape (n_features,)
        Posterior medians, on standardised features; infinite where pruned or constant.
    support_ : boolean ndarray of shape (n_features,)
        The features that "ard" kept; otherwise those with ``|mean| > 2.5 sd``, or with 99.4% of
        their draws on one side of zero.
    log_evidence_ : float
        Laplace's approximation of ``log p(y | precisions)``, at the mode. NUTS has none.
    n_iter_ : int
    borrowing_ : float, after `transfer`, or with `precision` and ``borrow="learn"``
        The share of the draws that come from that prior, times any correlation with the source.
    landmarks_ : ndarray of shape (n_landmarks, n_features), with a kernel
    length_scale_ : float, with a kernel
    idata_ : xarray.DataTree
        For ArviZ. Its posterior holds `coef`, `intercept`, `bag_size_coef`, a learned `focus`,
        `precision` and the prior's common `scale`.

    Examples
    --------
    >>> from bayesmil.datasets import make_bags
    >>> data = make_bags(random_state=0)
    >>> model = MIRVM(random_state=0).fit(data.bags, data.y)
    >>> bool(model.support_[data.coef != 0].all())
    True
    """

    prior: str = "hierarchical"
    prior_scales: Mapping[str, float] | None = None
    bag_size: str | float = "learn"
    focus: str | float = "learn"
    smoothing: str | float = "learn"
    kernel: str = "linear"
    n_landmarks: int = 300
    landmarks: ArrayLike | None = None
    length_scale: float | None = None
    inference: str = "auto"
    precision: ArrayLike | None = None
    prior_mean: ArrayLike | None = None
    borrow: str = "all"
    draws: int = 1000
    tune: int = 500
    chains: int = 4
    sample_kwargs: Mapping[str, Any] | None = None
    max_iter: int = 500
    tol: float = 1e-4
    positive: Any = None
    progress: bool = True
    random_state: int | np.random.RandomState | None = None

    _kind, _recipe = Binary, Machine

    fit = fit_on_client
    transfer = transfer
    predict_proba = predict_proba
    predict_instance_proba = two_classes.predict_instance_proba
    predict_exceedance = two_classes.predict_exceedance
    instance_summary = instance_summary
    predict_share = two_classes.predict_share
    calibrate_instances = two_classes.calibrate_instances
    positive_ = two_classes.positive_
    __sklearn_tags__ = two_classes.tags
    predict_responsibility = two_classes.predict_responsibility
    focus_ = weights.focus_
    smoothing_ = weights.smoothing_
    feature_relevance = weights.feature_relevance
    prototypes = weights.prototypes
    build_model = graph.build_model
    with_posterior = graph.with_posterior
    sample_prior_predictive = graph.sample_prior_predictive
