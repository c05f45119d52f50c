"""`AutoMIL`'s member for labels that show in the whole bag, and not in a few of its instances."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from bayesmil.bags import Bags
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.data.training import Training
from bayesmil.estimators import two_classes
from bayesmil.estimators.base import BagEstimator, fit_on_client, predict_proba
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.recipes.recipe import Assembly, Problem, Recipe
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.landmarks import Landmarks
from bayesmil.inference.laplace import Laplace
from bayesmil.inference.posteriors.draws import Level
from bayesmil.models.grouped import with_group_effects
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.poolings.mean import Mean
from bayesmil.models.predictors.set_kernel import SetKernel
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.shrinkage import linear_terms
from bayesmil.outcomes.kinds.binary import Binary

_LANDMARKS, _LENGTH_SCALE = 400, 0.5
"""A bag is one row, so landmarks are cheap; the width is amid those that `MIRVM` tries."""
_LOGIT_SD = 5.0
"""It is not learned: Laplace's evidence shrinks it far below what predicts best."""


class _Gaussian(Laplace):
    def fit(self, model: Model[Any], data: Training, rng: np.random.Generator) -> Result:
        result = super().fit(model, data, rng)
        return replace(result, attrs={**result.attrs, "inference": "set kernel"})


class _WholeBags(Recipe):
    def check(self) -> None:
        """`AutoMIL` has checked the settings."""

    def check_memory(self, bags: Bags, effort: Effort) -> None:
        """And the memory."""

    def idle(self) -> dict[str, str]:
        return {}

    def offers(self) -> Offers:
        return Offers("kernel")

    def effort(self) -> Effort:
        return _Gaussian(self.settings.draws, 100, 1e-4, self.settings.progress)

    def assemble(self, problem: Problem, effort: Effort | None = None) -> Assembly:
        bags, y, _, client = problem
        landmarks = Landmarks.among(Shards.of(bags, Tasks(), client), _LANDMARKS)
        predictor, data = landmarks.predictor(_LENGTH_SCALE, y, SetKernel)
        likelihood = with_group_effects(Bernoulli(), bags, y, data.tasks)
        layout, scaling = BagFunction(predictor, Mean(), likelihood.dims).layout, predictor.scaling
        others = linear_terms(np.zeros(1), None) | {**likelihood.priors}
        prior = Fixed.initial(layout, scaling.varies, others, Effects.of(scaling.coding))
        prior = prior.at(np.full(len(prior.local), prior.n_used / _LOGIT_SD**2), 0 * prior.local)
        return Assembly(Model(predictor, Mean(), likelihood, prior), data)

    def results(self, model: Model[Any], data: Training, result: Result) -> dict[str, Any]:
        return {"_averaged": True}


@dataclass(kw_only=True, eq=False, repr=False)
class SetKernelMIL(ClassifierMixin, BagEstimator):
    """A Gaussian process on the normalised set kernel.

    Its logit is linear in the weights, so Laplace's Gaussian suits it. It scores no instances.
    """

    draws: int = 500
    progress: bool = True
    random_state: Any = None

    _kind, _recipe = Binary, _WholeBags

    fit = fit_on_client
    predict_proba = predict_proba
    predict_instance_proba = two_classes.predict_instance_proba
    predict_exceedance = two_classes.predict_exceedance
    predict_share = two_classes.predict_share
    calibrate_instances = two_classes.calibrate_instances
    positive_ = two_classes.positive_
    __sklearn_tags__ = two_classes.tags

    def _blockwise(self, bags: Bags, predict: Any, level: Level = "bag") -> np.ndarray:
        if level == "instance":
            raise ValueError("This member judges whole bags, and gives instances no probability.")
        return super()._blockwise(bags, predict, level)
