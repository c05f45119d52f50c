"""`AutoMIL`'s member for labels that show in the whole bag, and not in a few of its instances."""

from typing import Any, Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.shards import Shards
from bayesmil.data.training import Tasks
from bayesmil.estimators.classifier import BagClassifier
from bayesmil.estimators.offers import Offers
from bayesmil.inference.idata import tree_of
from bayesmil.inference.landmarks import Landmarks
from bayesmil.inference.laplace import Laplace
from bayesmil.inference.posteriors.draws import Level
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.poolings.mean import Mean
from bayesmil.models.predictors.set_kernel import SetKernel
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.shrinkage import linear_terms

_LANDMARKS, _LENGTH_SCALE = 400, 0.5
_LOGIT_SD = 5.0
"""It is not learned: Laplace's evidence shrinks it far below what predicts best."""


class SetKernelMIL(BagClassifier):
    """A Gaussian process on the normalised set kernel.

    Its logit is linear in the weights, so Laplace's Gaussian suits it. It scores no instances.
    """

    def __init__(
        self, *, draws: int = 500, progress: bool = True, random_state: Any = None
    ) -> None:
        self.draws = draws
        self.progress = progress
        self.random_state = random_state

    positive = None

    def _check_settings(self) -> None:
        """`AutoMIL` has checked them."""

    def _offers(self) -> Offers:
        return Offers("kernel")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, client: Any = None) -> Self:
        """As `MIRVM.fit`."""
        return self._fit_with(self._fit, X, y, sample_weight, streamed=True, client=client)

    def _fit(
        self, bags: Bags, y: np.ndarray, rng: np.random.Generator, *, client: Any = None
    ) -> dict[str, Any]:
        landmarks = Landmarks.among(Shards.of(bags, Tasks(), client), _LANDMARKS)
        predictor, data = landmarks.predictor(_LENGTH_SCALE, y, SetKernel)
        layout, scaling = BagFunction(predictor, Mean()).layout, predictor.scaling
        others = linear_terms(np.zeros(1), None)
        prior = Fixed.initial(layout, scaling.varies, others, Effects.of(scaling.coding))
        prior = prior.at(np.full(len(prior.local), prior.n_used / _LOGIT_SD**2), 0 * prior.local)
        model = Model(predictor, Mean(), Bernoulli(), prior)
        fit = Laplace(self.draws, 100, 1e-4, self.progress).fit(model, data, rng)
        idata = tree_of(model, data, fit, rng)
        idata.attrs["inference"] = "set kernel"
        return {"_posterior": fit.posterior, "idata_": idata, "_averaged": True}

    def _blockwise(self, bags: Bags, predict: Any, level: Level = "bag") -> np.ndarray:
        if level == "instance":
            raise ValueError("This member judges whole bags, and gives instances no probability.")
        return super()._blockwise(bags, predict, level)
