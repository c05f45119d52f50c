"""The multiple-instance relevance vector machine."""

from collections.abc import Mapping
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmil.bags import Bags
from bayesmil.data.memory import require_memory
from bayesmil.data.training import Tasks, Training
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.graph import Assembly, GraphClassifier
from bayesmil.estimators.noisy_or import NoisyOrClassifier, linear_results
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.validation import check_choice, check_count, check_range
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.landmarks import Landmarks
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.predictors.rbf import RBF
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import SIZE_MEAN, Shrinkage, linear_terms

_SIZE_MEANS = {"learn": SIZE_MEAN, "ignore": None}
_SELECT_ABOVE = 2.5
"""In posterior sds from zero. About one in a hundred useless weights lies further out."""
_LEAST_TO_SELECT = 10
"""Fewer draws do not give an sd."""


class MIRVM(GraphClassifier, NoisyOrClassifier):
    """Multiple-instance relevance vector machine (Raykar et al. 2008).

    A logistic model of instances, joined into bags by noisy-OR::

        p_ij = sigmoid(coef_ @ x_ij + intercept_ + bag_size_coef_ * (log K_i - mean log K))
        P(bag i is positive) = 1 - prod_j (1 - p_ij)

    ``K_i`` is the size of bag i. On standardised features, weight k has the prior
    ``Normal(0, 1 / precision_[k])``, and the precisions are learned. The published model is
    ``MIRVM(prior="ard", bag_size="ignore")``; the defaults depart from it in both settings.

    Parameters
    ----------
    prior : {"hierarchical", "ard", "ridge"}, default "hierarchical"
        "hierarchical" gives each feature a precision under a Gamma hyperprior with a learned common
        scale. "ard" has a flat hyperprior and prunes features. "ridge" has one precision.
    bag_size : {"learn", "ignore"} or float, default "learn"
        Plain noisy-OR ("ignore") calls a large bag positive because it is large. "learn" adds the
        last term above, so an instance's probability then depends on the size of its bag. A
        float learns it too, with that prior mean in place of -0.5.
    kernel : {"linear", "rbf"}, default "linear"
        "rbf" replaces the features with one RBF function per landmark instance. `coef_`,
        `precision_` and `support_` then describe the landmarks, and a saved model holds their
        values.
    n_landmarks : int, default 300
        The most landmarks. They are a fixed random sample of the training instances.
    length_scale : float, optional
        The RBF's width, as a multiple of the median distance between landmarks. By default the
        evidence chooses among 0.2, 0.4 and 0.8.
    inference : {"auto", "laplace", "nuts"}, default "auto"
        "laplace" is a Gaussian at the mode, with the precisions of greatest evidence. "auto" goes
        on to sample weights and precisions from there, unless the data are large (docs/mirvm.md
        has the rule) or the prior is "ard". "nuts" samples `build_model`; there "ard" has the
        proper hyperprior ``Gamma(1, rate=1 / n_features)`` and prunes nothing.
    precision : float or array-like of shape (n_features,), optional
        Fix the precisions, on standardised features, instead of learning them under `prior`.
    prior_mean : array-like of shape (n_features,), optional
        The weights' prior mean, on standardised features. It needs `precision`.
    draws : int, default 1000
        Posterior draws, over which every probability is averaged. NUTS has this many in each chain.
    tune, chains : int, default 500 and 4
        NUTS's warm-up steps and chains.
    sample_kwargs : dict, optional
        Passed to ``nutpie.sample``, for instance ``{"target_accept": 0.99, "cores": 2}``.
    max_iter : int, default 500
        The most Newton steps towards the mode.
    tol : float, default 1e-4
        Stop once the squared distance to the mode, in posterior standard deviations, is smaller.
        With 500 bags and 100,000 instances or more, where steps are dear, 100 times this may do.
    positive : label, optional
        The class that a single instance can cause. By default the larger number, or the word that
        `read_bags` knows as positive, such as "cancer" beside "normal". Of other words it is the
        later in sorted order, with a warning.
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
    intercept_, bag_size_coef_ : float
    precision_ : ndarray of shape (n_features,)
        Posterior medians, on standardised features; infinite where pruned or constant.
    support_ : boolean ndarray of shape (n_features,)
        The features that "ard" kept; otherwise those with ``|mean| > 2.5 sd``.
    log_evidence_ : float
        Laplace's approximation of ``log p(y | precisions)``, at the mode. NUTS has none.
    n_iter_ : int
    landmarks_ : ndarray of shape (n_landmarks, n_features), with a kernel
    length_scale_ : float, with a kernel
    idata_ : xarray.DataTree
        For ArviZ. Its posterior holds `coef`, `intercept`, `bag_size_coef` and `precision`.

    Examples
    --------
    >>> from bayesmil.datasets import make_bags
    >>> data = make_bags(random_state=0)
    >>> model = MIRVM(random_state=0).fit(data.bags, data.y)
    >>> bool(model.support_[data.coef != 0].all())
    True
    """

    max_iter: int
    n_iter_: int
    landmarks_: np.ndarray
    _origins: dict[str, np.ndarray]
    _methods = "mirvm inference"

    def __init__(
        self,
        *,
        prior: str = "hierarchical",
        bag_size: str | float = "learn",
        kernel: str = "linear",
        n_landmarks: int = 300,
        length_scale: float | None = None,
        inference: str = "auto",
        precision: ArrayLike | None = None,
        prior_mean: ArrayLike | None = None,
        draws: int = 1000,
        tune: int = 500,
        chains: int = 4,
        sample_kwargs: Mapping[str, Any] | None = None,
        max_iter: int = 500,
        tol: float = 1e-4,
        positive: Any = None,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.prior = prior
        self.bag_size = bag_size
        self.kernel = kernel
        self.n_landmarks = n_landmarks
        self.length_scale = length_scale
        self.inference = inference
        self.precision = precision
        self.prior_mean = prior_mean
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.sample_kwargs = sample_kwargs
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.progress = progress
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, *, client: Any = None) -> Self:
        """Learn from bags `X` and one label per bag.

        Large data are streamed, not copied. A fit that fails or is interrupted leaves the estimator
        as it was.

        Parameters
        ----------
        client : distributed.Client, optional
            Shard the bags over this cluster's workers. For linear fits, and not NUTS. The mode is
            found there; data that are small enough to sample are then sampled here.
        """
        streamed = self._method().streams and not self._has_kernel
        if client is not None and not streamed:
            raise ValueError('A fit on a cluster needs kernel="linear", and cannot use NUTS.')
        return self._fit_with(partial(self._fit, client=client), X, y, streamed=streamed)

    def prototypes(self, *, prob: float = 0.9) -> pd.DataFrame:
        """A kernel model's landmarks, those that matter most first.

        Returns
        -------
        DataFrame
            The `landmark`'s row in `landmarks_`, its training `bag` and `instance`, and the columns
            of `feature_relevance`. Instances near a landmark with a positive `z` tend to be
            positive.
        """
        table = self.feature_relevance(prob=prob)
        if not isinstance(self._posterior.function.predictor, RBF):
            raise ValueError('Only a model fitted with kernel="rbf" has prototypes.')
        rows = np.arange(len(table)) % len(self.landmarks_)
        origins = pd.DataFrame(self._origins).iloc[rows].reset_index(names="landmark")
        table = origins.join(table.reset_index().drop(columns="feature"))
        return table.sort_values("z", key=np.abs, ascending=False, ignore_index=True)

    def _check_settings(self) -> None:
        check_choice("prior", self.prior, choices("prior"))
        if isinstance(self.bag_size, Real) and not isinstance(self.bag_size, bool):
            check_range("bag_size", self.bag_size, -np.inf, np.inf)
        else:
            check_choice("bag_size, unless a number,", self.bag_size, ("learn", "ignore"))
        check_choice("kernel", self.kernel, choices("kernel"))
        check_count("n_landmarks", self.n_landmarks)
        if self.length_scale is not None:
            check_range("length_scale", self.length_scale, 0, np.inf)
        super()._check_settings()
        check_count("max_iter", self.max_iter)
        if self.prior_mean is not None and self.precision is None:
            raise ValueError("prior_mean needs fixed precisions: pass precision too.")

    def _idle_settings(self) -> dict[str, str]:
        idle = super()._idle_settings()
        if not self._has_kernel:
            idle |= dict.fromkeys(("n_landmarks", "length_scale"), "with kernel='linear'")
        if self.precision is not None:
            idle["prior"] = "beside a fixed precision"
        return idle

    @property
    def _has_kernel(self) -> bool:
        check_choice("kernel", self.kernel, choices("kernel"))
        return part("kernel", self.kernel) is RBF

    def _offers(self) -> Offers:
        return Offers("kernel" if self._has_kernel else "linear")

    def _tasks(self, bags: Bags) -> Tasks:
        return Tasks()

    def _check_memory(self, bags: Bags, method: Method) -> None:
        n_instances = int(bags.sizes.sum())
        width = min(self.n_landmarks, n_instances) if self._has_kernel else bags.n_features
        require_memory(
            method.memory(bags, width, width * len(self._tasks(bags))),
            f"A fit to {len(bags):,} bags, {n_instances:,} instances and {width:,} features",
            "Use fewer features, bags or draws."
            if method.streams
            else 'Use inference="laplace", which streams the data and suits many bags.',
        )

    def _assemble(
        self, bags: Bags, y: np.ndarray, method: Method | None = None, client: Any = None
    ) -> Assembly:
        tasks, kind = self._tasks(bags), part("prior", self.prior)
        if not self._has_kernel:
            linear, data = Linear.learn(bags, y, tasks, client)
            return Assembly(self._model(linear, kind), data)
        landmarks = Landmarks.among(bags, tasks, self.n_landmarks)
        scale = self.length_scale or landmarks.best_length_scale(y, self._model)
        rbf, data = landmarks.predictor(scale, y)
        found = {"landmarks_": landmarks.values, "_origins": landmarks.origins}
        return Assembly(self._model(rbf, kind), data, found | {"length_scale_": scale})

    def _model(self, predictor: Linear, kind: type[Shrinkage] = Ridge) -> Model[Shrinkage]:
        """With a prior of this `kind`, unless the precisions are fixed."""
        pooling, scaling = NoisyOr(), predictor.scaling
        size_mean = _SIZE_MEANS[self.bag_size] if isinstance(self.bag_size, str) else self.bag_size
        others = linear_terms(pooling.neutral(scaling.log_size), size_mean)
        shape = (
            BagFunction(predictor, pooling).layout,
            scaling.varies,
            others,
            Effects.of(scaling.coding),
        )
        if self.precision is None:
            prior = kind.initial(*shape, share_mean=self._shares_mean())
            return Model(predictor, pooling, Bernoulli(), prior)
        n_features = scaling.varies.shape[1]
        precision = _per_feature("precision", self.precision, n_features)
        if not (precision > 0).all():
            raise ValueError(f"precision must be positive; got {self.precision!r}.")
        mean = 0.0 if self.prior_mean is None else self.prior_mean
        fixed = Fixed.initial(*shape).at(precision, _per_feature("prior_mean", mean, n_features))
        return Model(predictor, pooling, Bernoulli(), fixed)

    def _shares_mean(self) -> bool:
        return False

    def _results(self, model: Model[Shrinkage], data: Training, fit: Fit) -> dict[str, Any]:
        mean, sd = map(model.layout.split, fit.mean_and_sd)
        known = fit.moments is not None or fit.logits[..., 0].size >= _LEAST_TO_SELECT
        clear = known and not fit.attrs.get("unclear_signal")
        support = (np.abs(mean["w"]) > _SELECT_ABOVE * sd["w"]) & clear
        support = sd["w"] > 0 if fit.attrs.get("pruned") else support
        return linear_results(model, data, fit) | {
            "support_": data.tasks.shown(support & model.prior.varies, 0),
            "precision_": np.median(fit.hyperparameters["precision"][1], axis=(0, 1)),
        }


def _per_feature(name: str, values: ArrayLike, n_features: int) -> np.ndarray:
    if isinstance(values, pd.Series):
        raise ValueError(f"{name} is matched by position: pass an array in the features' order.")
    array = np.asarray(values, dtype=np.float64)
    if array.shape not in ((), (n_features,)) or np.isnan(array).any():
        raise ValueError(f"{name} must be one number, or one for each of {n_features} features.")
    return np.broadcast_to(array, n_features)
