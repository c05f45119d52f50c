"""A linear or kernel predictor under a prior that learns which weights matter, for any label."""

from dataclasses import replace
from functools import partial
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.utils import check_array

from bayesmil.bags import Bags
from bayesmil.data.access import is_large
from bayesmil.data.memory import require_memory
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.recipe import Assembly, Problem, Recipe
from bayesmil.estimators.weights import linear_results
from bayesmil.inference.borrowing import Borrowing
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.landmarks import Landmarks, check_kernel_memory
from bayesmil.inference.modes import best_mode
from bayesmil.inference.screening import Screen
from bayesmil.inference.smoothing import with_smoothing
from bayesmil.models.grouped import with_group_effects
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood
from bayesmil.models.poolings.focused import FEW
from bayesmil.models.poolings.mean import Mean
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.predictors.rbf import RBF, held_width
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.hierarchical import Hierarchical
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import Shrinkage, linear_terms
from bayesmil.outcomes.outcome import Form
from bayesmil.outcomes.valued import POOLING_NAMES, POOLINGS
from bayesmil.runtime import progress_bar, quietly
from bayesmil.settings import check_choice, check_count, check_range

_SELECT_ABOVE = 2.5
"""In posterior sds from zero. About one in a hundred useless weights lies further out. A skewed
posterior, as of a feature that separates the classes, need only have as few draws across zero."""
_LEAST_TO_SELECT = 10
"""Fewer draws do not give an sd."""


class Machine(Recipe):
    """The settings are explained in `MIRVM`."""

    efforts = "mirvm inference"

    def check(self) -> None:
        check_choice("prior", self.settings.prior, choices("prior"))
        if isinstance(self.settings.bag_size, Real) and not isinstance(
            self.settings.bag_size, bool
        ):
            check_range("bag_size", self.settings.bag_size, -np.inf, np.inf)
        else:
            check_choice("bag_size, unless a number,", self.settings.bag_size, ("learn", "ignore"))
        check_choice("kernel", self.settings.kernel, choices("kernel"))
        check_count("n_landmarks", self.settings.n_landmarks)
        if self.settings.length_scale is not None:
            check_range("length_scale", self.settings.length_scale, 0, np.inf)
        super().check()
        check_count("max_iter", self.settings.max_iter)
        for name, allowed in {"borrow": ("all", "learn"), "pooling": ("auto", *POOLINGS)}.items():
            check_choice(name, getattr(self.settings, name, allowed[0]), allowed)
        if self._given("prior_mean") is not None and self.settings.precision is None:
            raise ValueError("prior_mean needs fixed precisions: pass precision too.")

    def idle(self) -> dict[str, str]:
        idle = super().idle()
        if not self._has_kernel:
            idle |= dict.fromkeys(
                ("n_landmarks", "landmarks", "length_scale"), "with kernel='linear'"
            )
        elif self._given("landmarks") is not None:
            idle["n_landmarks"] = "beside landmarks"
        if self._has_kernel and self._given("smoothing"):
            idle["smoothing"] = "with kernel='rbf'"
        if (
            self.settings.precision is None
            and part("prior", self.settings.prior).prunes
            and self.settings.inference == "auto"
        ):
            idle |= dict.fromkeys(
                ("tune", "sample_kwargs"), "with prior='ard', which is not sampled"
            )
        if not self.offers().tasks and self.settings.precision is None:
            idle["borrow"] = "without precision"
        elif self.settings.precision is not None and (
            self.offers().tasks or self._given("borrow") != "learn"
        ):
            idle["prior"] = "beside a fixed precision"
        if "pooling" not in (outcome := self.settings._outcome).flags:
            idle["pooling"] = f"on a {outcome.name}"
        return idle

    def _given(self, name: str) -> Any:
        """A setting that only some estimators have."""
        return getattr(self.settings, name, None)

    def is_taught(self, data: Training) -> bool:
        """Whether the prior comes from other bags than a task's own, and is to be doubted."""
        return self.settings.precision is not None and self._given("borrow") == "learn"

    def around(self, effort: Effort, data: Training) -> Effort:
        if not self.is_taught(data):
            return effort
        return Borrowing(effort, part("prior", self.settings.prior), self.settings.progress)

    @property
    def _has_kernel(self) -> bool:
        check_choice("kernel", self.settings.kernel, choices("kernel"))
        return part("kernel", self.settings.kernel) is RBF

    def offers(self) -> Offers:
        return Offers("kernel" if self._has_kernel else "linear")

    def tasks(self, bags: Bags) -> Tasks:
        return Tasks()

    def check_memory(self, bags: Bags, effort: Effort) -> None:
        n_instances = int(bags.sizes.sum())
        width = min(self.settings.n_landmarks, n_instances) if self._has_kernel else bags.n_features
        if self._has_kernel and self._given("landmarks") is None:
            check_kernel_memory(bags, width)  # Before the screening, which takes long.
        with quietly():  # The fit itself will warn.
            tasks = self.tasks(bags)
        shared = 5 * len(bags) * width * bool(tasks.alike)  # The dense root of a `JointCovariance`.
        require_memory(
            effort.memory(bags, width, width * len(tasks)) + shared,
            f"A fit to {len(bags):,} bags, {n_instances:,} instances and {width:,} features",
            "Use fewer features, bags or draws."
            if effort.streams
            else 'Use inference="laplace", which streams the data and suits many bags.',
        )

    def assemble(
        self, problem: Problem, effort: Effort | None = None, group_effects: bool = True
    ) -> Assembly:
        bags, y, outcome, client = problem
        kind, shards = part("prior", self.settings.prior), Shards.of(bags, self.tasks(bags), client)
        form = outcome.form(bags, y)
        plain = form.likelihood
        if group_effects:
            form = form._replace(likelihood=with_group_effects(plain, bags, y, shards.tasks))
        found: dict[str, Any] = {}
        if not self._has_kernel and (smoothing := self._given("smoothing")):
            shards = with_smoothing(shards, y, smoothing, self.settings.progress)
        if self._has_kernel:
            landmarks, scale = self._kernel_on(shards, y, form._replace(pooling=form.pooling.plain))
            found = {"landmarks_": landmarks.values, "_origins": landmarks.origins}
            found |= {"length_scale_": scale, "_averaged": landmarks.averaged}
        predictor, data = landmarks.predictor(scale, y) if found else Linear.learn(shards, y)
        model = self._model(predictor, form, kind, bool(shards.tasks.alike))
        if form.rivals:
            best = self._best_likelihood(model, data, [plain, *form.rivals])
            with quietly():  # The first has warned.
                best = with_group_effects(best, bags, y, shards.tasks) if group_effects else best
            model = self._model(predictor, form._replace(likelihood=best), kind)
        if isinstance(model.prior, Hierarchical) and not (effort and effort.streams):
            with progress_bar(self.settings.progress, "Choosing the prior's tails") as bar:
                tails = best_mode(model, data, on_step=bar.update, **ROUGH).attrs["tails"]
            model = replace(model, prior=replace(model.prior, tails=tails))
        return Assembly(model, data, found)

    def _best_likelihood(
        self, model: Model[Shrinkage], data: Training, candidates: list[Likelihood]
    ) -> Likelihood:
        """By the evidence of a regression on the bags' values, as `model` finds them."""
        with progress_bar(self.settings.progress, "Choosing the baseline") as bar:
            (values,) = best_mode(model, data, on_step=bar.update, **ROUGH).point.values
        bags = data.bags._with_values(values[:, None, None])
        bags.groups = data.bags.groups
        line, own = Linear.learn(Shards.of(bags, Tasks()), data.y)
        simple = Machine(SimpleNamespace(bag_size="ignore", precision=1.0))
        models = (simple._model(line, Form(Mean(), each), Ridge) for each in candidates)
        return candidates[np.argmax([best_mode(m, own, **ROUGH).log_evidence for m in models])]

    def _kernel_on(self, shards: Shards, y: np.ndarray, form: Form) -> tuple[Landmarks, float]:
        """With the length scale. Large data are screened, and that is chosen on what stands out."""
        bags, screen = shards.bags, None
        own = (
            self._given("landmarks") is None
            and self.settings.precision is None
            and len(shards.tasks) == 1
        )
        if own and is_large(
            bags, width=max(bags.n_features, held_width(self.settings.n_landmarks))
        ):
            linear, data = Linear.learn(shards, y)
            with progress_bar(self.settings.progress, "Screening the features") as bar:
                screen = Screen.of(self._model(linear, form, Hierarchical), data, bar.update)
        landmarks = judged = self._landmarks(shards, screen)
        if self.settings.length_scale:
            return landmarks, self.settings.length_scale
        if screen and form.pooling.selective:
            cut, positions = screen.highest(shards)
            judged, y = replace(landmarks, shards=Shards.of(cut, shards.tasks)), y[positions]
        return landmarks, judged.best_length_scale(y, partial(self._model, form=form, kind=Ridge))

    def _landmarks(self, shards: Shards, screen: Screen | None) -> Landmarks:
        if self._given("landmarks") is None:
            return Landmarks.among(
                shards, self.settings.n_landmarks, None if screen is None else screen.emphasis
            )
        values = check_array(self._given("landmarks"), dtype=np.float64, input_name="landmarks")
        if values.shape[1] != (width := shards.bags.n_features):
            raise ValueError(f"landmarks needs a column for each of {width} features.")
        return Landmarks.given(shards, values)

    def _model(
        self, predictor: Linear, form: Form, kind: type[Shrinkage], alike: bool = False
    ) -> Model[Shrinkage]:
        """With a prior of this `kind`, unless the precisions are fixed."""
        pooling, likelihood, scaling = form.pooling, form.likelihood, predictor.scaling
        named = {"learn": form.size_mean, "ignore": None}
        size_mean = (
            named[self.settings.bag_size]
            if isinstance(self.settings.bag_size, str)
            else self.settings.bag_size
        )
        neutral = pooling.neutral(scaling.log_size) + likelihood.plain.typical
        others = {**linear_terms(neutral, size_mean), **pooling.priors, **likelihood.priors}
        shape = (
            BagFunction(predictor, pooling, likelihood.dims).layout,
            scaling.varies,
            others,
            Effects.of(scaling.coding, self.scales),
        )
        how: dict[str, Any] = {"share_mean": alike, "scales": self.scales}
        if self.settings.precision is None:
            return Model(predictor, pooling, likelihood, kind.initial(*shape, **how))
        n_features = scaling.varies.shape[1]
        precision = _per_feature("precision", self.settings.precision, n_features)
        if not (precision > 0).all():
            raise ValueError(f"precision must be positive; got {self.settings.precision!r}.")
        mean = 0.0 if self._given("prior_mean") is None else self._given("prior_mean")
        fixed = Fixed.initial(*shape, **how)
        fixed = fixed.at(precision, _per_feature("prior_mean", mean, n_features))
        return Model(predictor, pooling, likelihood, fixed)

    def results(self, model: Model[Shrinkage], data: Training, fit: Result) -> dict[str, Any]:
        mean, sd = map(model.layout.split, fit.given_focus or fit.mean_and_sd)
        known = fit.moments is not None or fit.logits[..., 0].size >= _LEAST_TO_SELECT
        clear = known and not fit.attrs.get("unclear_signal")
        support = np.abs(mean["w"]) > _SELECT_ABOVE * sd["w"]
        if fit.moments is None:
            draws = model.layout.split(fit.posterior.theta)["w"]
            across = (draws * np.sign(mean["w"]).astype(draws.dtype) <= 0).sum(axis=(0, 1))
            support |= across + 1 < ndtr(-_SELECT_ABOVE) * np.prod(fit.posterior.shape)
        support &= clear
        support = sd["w"] > 0 if fit.attrs.get("pruned") else support
        return (
            super().results(model, data, fit)
            | linear_results(model, data, fit)
            | self._of_outcome(model, data, fit)
            | ({} if fit.borrowed is None else {"borrowing_": float(fit.borrowed.mean())})
            | {
                "support_": data.tasks.shown(support & model.prior.varies, 0),
                "precision_": np.median(fit.hyperparameters["precision"][1], axis=(0, 1)),
            }
        )

    def _of_outcome(self, model: Model[Any], data: Training, fit: Result) -> dict[str, Any]:
        """What its predictions need beside the posterior."""
        if model.likelihood.plain.binary:
            return {}
        as_mean = model.pooling.plain is not model.pooling and fit.posterior.focus[0] < FEW
        return {
            "pooling_": "mean" if as_mean else POOLING_NAMES[type(model.pooling.plain)],
            "_likelihood": model.likelihood.plain,
            "_reference": np.average(fit.logits, -1, data.weights[data.kept]).ravel(),
        }


def _per_feature(name: str, values: ArrayLike, n_features: int) -> np.ndarray:
    if isinstance(values, pd.Series):
        raise ValueError(f"{name} is matched by position: pass an array in the features' order.")
    array = np.asarray(values, dtype=np.float64)
    if array.shape not in ((), (n_features,)) or np.isnan(array).any():
        raise ValueError(f"{name} must be one number, or one for each of {n_features} features.")
    return np.broadcast_to(array, n_features)
