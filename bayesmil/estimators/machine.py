"""A linear or kernel predictor under a prior that learns which weights matter, for any label."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.utils import check_array

from bayesmil.bags import Bags
from bayesmil.data.access import is_large
from bayesmil.data.memory import require_memory
from bayesmil.data.shards import Shards
from bayesmil.data.training import Tasks, Training
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.graph import Assembly, GraphEstimator
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.validation import check_choice, check_count, check_range
from bayesmil.estimators.weights import Weighted, linear_results
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.landmarks import Landmarks, check_kernel_memory
from bayesmil.inference.screening import Screen
from bayesmil.inference.starts import best_mode
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood, Pooling
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.predictors.rbf import RBF, held_width
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.hierarchical import Hierarchical
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import Normal, Shrinkage, linear_terms
from bayesmil.runtime import progress_bar, warn

_CLEAR_GAIN = 1.0
"""In log evidence. Of forms that do about as well, the first is kept."""
_SELECT_ABOVE = 2.5
"""In posterior sds from zero. About one in a hundred useless weights lies further out. A skewed
posterior, as of a feature that separates the classes, need only have as few draws across zero."""
_LEAST_TO_SELECT = 10
"""Fewer draws do not give an sd."""


class Form(NamedTuple):
    """A way from instance logits to labels, with the priors that go with it.

    `size_mean` is that of the bag-size coefficient, and `typical` a typical bag's value. `own` has
    the priors of the pooling's and the likelihood's parameters.
    """

    pooling: Pooling
    likelihood: Likelihood
    size_mean: float = 0.0
    typical: float = 0.0
    own: Mapping[str, Normal] = {}


class RelevanceMachine(GraphEstimator, Weighted):
    """The settings are explained in `MIRVM`."""

    prior: str
    bag_size: str | float
    kernel: str
    n_landmarks: int
    landmarks: ArrayLike | None = None
    length_scale: float | None
    precision: ArrayLike | None
    prior_mean: ArrayLike | None = None
    max_iter: int
    n_iter_: int
    landmarks_: np.ndarray
    length_scale_: float
    _origins: dict[str, np.ndarray] | None = None
    _methods = "mirvm inference"

    def _forms(self, bags: Bags, y: np.ndarray) -> list[Form]:
        """Those among which the evidence chooses."""
        raise NotImplementedError

    def prototypes(self, *, prob: float = 0.9) -> pd.DataFrame:
        """A kernel model's landmarks, those that matter most first.

        Returns
        -------
        DataFrame
            The `landmark`'s row in `landmarks_`, the training `bag` and `instance` that are an
            example of it, and the columns of `feature_relevance`. Instances near a landmark with a
            positive `z` tend to be positive. A file has the examples only by `include_training`.
        """
        table = self.feature_relevance(prob=prob)
        if not isinstance(self._posterior.function.predictor, RBF):
            raise ValueError('Only a model fitted with kernel="rbf" has prototypes.')
        rows = np.arange(len(table)) % len(self.landmarks_)
        if self._origins is None:
            warn("The examples are left out, as this model was saved without include_training.")
        origins = pd.DataFrame(self._origins, index=range(len(self.landmarks_)))
        origins = origins.iloc[rows].reset_index(names="landmark")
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
            idle |= dict.fromkeys(
                ("n_landmarks", "landmarks", "length_scale"), "with kernel='linear'"
            )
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
        if self._has_kernel and self.landmarks is None:
            check_kernel_memory(bags, width)  # Before the screening, which takes long.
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
        kind, forms = part("prior", self.prior), self._forms(bags, y)
        shards = Shards.of(bags, self._tasks(bags), client)
        found: dict[str, Any] = {}
        if self._has_kernel:
            landmarks, scale = self._kernel_on(shards, y, forms[-1])
            found = {"landmarks_": landmarks.values, "_origins": landmarks.origins}
            found |= {"length_scale_": scale, "_averaged": landmarks.averaged}
        predictor, data = landmarks.predictor(scale, y) if found else Linear.learn(shards, y)
        models = [self._model(predictor, form, kind) for form in forms]
        if len(models) == 1:
            return Assembly(models[0], data, found)
        with progress_bar(self.progress, "Choosing the pooling") as bar:
            scores = [best_mode(m, data, on_step=bar.update, **ROUGH).log_evidence for m in models]
        scores[0] += _CLEAR_GAIN
        return Assembly(models[np.argmax(scores)], data, found)

    def _kernel_on(self, shards: Shards, y: np.ndarray, form: Form) -> tuple[Landmarks, float]:
        """With the length scale. Large data are screened, and that is chosen on what stands out."""
        bags, screen = shards.bags, None
        own = self.landmarks is None and self.precision is None and len(shards.tasks) == 1
        if own and is_large(bags, width=max(bags.n_features, held_width(self.n_landmarks))):
            linear, data = Linear.learn(shards, y)
            with progress_bar(self.progress, "Screening the features") as bar:
                screen = Screen.of(self._model(linear, form, Hierarchical), data, bar.update)
        landmarks = judged = self._landmarks(shards, screen)
        if self.length_scale:
            return landmarks, self.length_scale
        if screen and form.pooling.selective:
            cut, positions = screen.highest(shards)
            judged, y = replace(landmarks, shards=Shards.of(cut, shards.tasks)), y[positions]
        return landmarks, judged.best_length_scale(y, partial(self._model, form=form, kind=Ridge))

    def _landmarks(self, shards: Shards, screen: Screen | None) -> Landmarks:
        if self.landmarks is None:
            return Landmarks.among(
                shards, self.n_landmarks, None if screen is None else screen.emphasis
            )
        values = check_array(self.landmarks, dtype=np.float64, input_name="landmarks")
        if values.shape[1] != (width := shards.bags.n_features):
            raise ValueError(f"landmarks needs a column for each of {width} features.")
        return Landmarks.given(shards, values)

    def _model(self, predictor: Linear, form: Form, kind: type[Shrinkage]) -> Model[Shrinkage]:
        """With a prior of this `kind`, unless the precisions are fixed."""
        pooling, likelihood, scaling = form.pooling, form.likelihood, predictor.scaling
        named = {"learn": form.size_mean, "ignore": None}
        size_mean = named[self.bag_size] if isinstance(self.bag_size, str) else self.bag_size
        neutral = pooling.neutral(scaling.log_size) + form.typical
        others = {**linear_terms(neutral, size_mean), **form.own}
        shape = (
            BagFunction(predictor, pooling, likelihood.parameter).layout,
            scaling.varies,
            others,
            Effects.of(scaling.coding),
        )
        if self.precision is None:
            prior = kind.initial(*shape, share_mean=self._shares_mean())
            return Model(predictor, pooling, likelihood, prior)
        n_features = scaling.varies.shape[1]
        precision = _per_feature("precision", self.precision, n_features)
        if not (precision > 0).all():
            raise ValueError(f"precision must be positive; got {self.precision!r}.")
        mean = 0.0 if self.prior_mean is None else self.prior_mean
        fixed = Fixed.initial(*shape).at(precision, _per_feature("prior_mean", mean, n_features))
        return Model(predictor, pooling, likelihood, fixed)

    def _shares_mean(self) -> bool:
        return False

    def _results(self, model: Model[Shrinkage], data: Training, fit: Fit) -> dict[str, Any]:
        mean, sd = map(model.layout.split, fit.mean_and_sd)
        known = fit.moments is not None or fit.logits[..., 0].size >= _LEAST_TO_SELECT
        clear = known and not fit.attrs.get("unclear_signal")
        support = np.abs(mean["w"]) > _SELECT_ABOVE * sd["w"]
        if fit.moments is None:
            draws = model.layout.split(fit.posterior.theta)["w"]
            across = (draws * np.sign(mean["w"]).astype(draws.dtype) <= 0).sum(axis=(0, 1))
            support |= across + 1 < ndtr(-_SELECT_ABOVE) * np.prod(fit.posterior.shape)
        support &= clear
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
