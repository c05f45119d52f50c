"""Sub-category classifiers for multiple-instance learning."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.data.access import block_spans, stack
from bayesmil.data.memory import require_memory
from bayesmil.data.segments import Segments
from bayesmil.data.shards import Shards
from bayesmil.data.training import Tasks, Training
from bayesmil.estimators.choices import choices, part
from bayesmil.estimators.classifier import BagClassifier
from bayesmil.estimators.graph import Assembly, GraphEstimator
from bayesmil.estimators.offers import Offers
from bayesmil.estimators.tables import unit_table
from bayesmil.estimators.validation import check_choice, check_count, check_range
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.idata import user_variables
from bayesmil.models.likelihoods.balanced import CrossEntropy, Margin
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood
from bayesmil.models.poolings.generalised_mean import LARGEST_R, GeneralisedMean
from bayesmil.models.predictors.subcategories import Subcategories
from bayesmil.models.priors.anchored import Anchored
from bayesmil.models.priors.damping import Damping
from bayesmil.models.priors.effects import Effects

_INSTANCES_AT_ONCE = 200_000


class SCCMIL(GraphEstimator, BagClassifier):
    """SCC-MIL (Manivannan, Cobb, Burgess and Trucco 2017), with a posterior over regions.

    K sigmoid sub-category classifiers describe each instance, a logistic classifier reads their
    outputs, and a generalised mean pools the bag::

        q_ij = sigmoid(subcategory_coef_ @ x_ij + subcategory_intercept_)
        p_ij = sigmoid(subcategory_weights_ @ q_ij + intercept_)
        P_i  = (mean_j p_ij ** r_) ** (1 / r_)

    The published method is ``SCCMIL(inference="map", loss="margin")``. The default departs from it
    with Gaussian priors on both layers and the unweighted Bernoulli likelihood: see
    docs/models.md.

    Parameters
    ----------
    n_subcategories : int, default 20
        The paper's K.
    loss : {"cross_entropy", "margin"}, default "cross_entropy"
        Under "margin" a posterior is a generalised (Gibbs) one, and probabilities are not
        calibrated.
    margin : float in (0, 0.5], default 0.3
        The paper's gamma.
    r : float in [1, 100], default 1
        1 pools by the mean, and 100 nearly by the maximum. With `learn_r` it is only a start of
        the search.
    learn_r : bool, default True
    C : float, default 100
        The paper's lambda: the weight of the class-balanced loss. The Bernoulli likelihood
        ("cross_entropy", but for "map") has no weight, and ignores it.
    init : {"kmeans", "random"}, default "kmeans"
        Where the sub-categories start, and the centre of their prior.
    inference : {"auto", "laplace", "nuts", "map"}, default "auto"
        A short run of Hamiltonian Monte Carlo; a quicker ensemble of randomised modes, which is
        only an approximation; NUTS on `build_model`; or the point estimate of Algorithm 1.
    n_init : int, optional
        The chains of "auto" (default 4), the modes of "laplace" (16), or the starts of "map" (1),
        which keeps the one of least cost.
    draws : int, default 500
        Posterior draws, which the `n_init` chains share. NUTS has this many in each chain.
    max_iter : int, optional
        The most rounds of Algorithm 1 (default 25), or L-BFGS steps to a mode (default 1000).
    tol : float, default 1e-5
        Stop once the cost falls by less: absolutely under "map", and otherwise relatively.
    tune, chains, sample_kwargs, positive, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    classes_, positive_, n_features_in_, feature_names_in_, n_iter_, idata_
        As in `MIRVM`.
    subcategory_coef_ : ndarray of shape (n_subcategories, n_features)
        In the user's units. Sub-categories swap places between modes and chains, so this and the
        next four describe one point: the draw that fits best.
    subcategory_intercept_, subcategory_weights_ : ndarray of shape (n_subcategories,)
    intercept_, r_ : float
    """

    subcategory_coef_: np.ndarray
    subcategory_intercept_: np.ndarray
    subcategory_weights_: np.ndarray
    _methods = "sccmil inference"

    def __init__(
        self,
        *,
        n_subcategories: int = 20,
        loss: str = "cross_entropy",
        margin: float = 0.3,
        r: float = 1.0,
        learn_r: bool = True,
        C: float = 100.0,
        init: str = "kmeans",
        inference: str = "auto",
        n_init: int | None = None,
        draws: int = 500,
        tune: int = 500,
        chains: int = 4,
        sample_kwargs: Mapping[str, Any] | None = None,
        max_iter: int | None = None,
        tol: float = 1e-5,
        positive: Any = None,
        progress: bool = True,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_subcategories = n_subcategories
        self.loss = loss
        self.margin = margin
        self.r = r
        self.learn_r = learn_r
        self.C = C
        self.init = init
        self.inference = inference
        self.n_init = n_init
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.sample_kwargs = sample_kwargs
        self.max_iter = max_iter
        self.tol = tol
        self.positive = positive
        self.progress = progress
        self.random_state = random_state

    def predict_subcategories(self, X: Any) -> list[np.ndarray]:
        """Each sub-category's response: per bag, an array of shape (instances, n_subcategories)."""
        bags = self._new_data(X)
        logits = self._subcategory_logits(bags)
        return Segments(bags.sizes).split(expit(logits.T))

    def top_instances(self, X: Any, *, top: int = 5) -> pd.DataFrame:
        """The instances that excite each sub-category most.

        Returns
        -------
        DataFrame
            `top` rows per sub-category, strongest first: `subcategory`, its `weight` towards the
            positive class, `bag`, `instance` and `response`.
        """
        check_count("top", top)
        bags = self._new_data(X)
        ends, logits, best = bags.sizes.cumsum(), [], []
        # Only each run's best are kept, so that memory does not grow with the data.
        for span in block_spans(bags.sizes, _INSTANCES_AT_ONCE):
            own = self._subcategory_logits(bags[span])
            first = np.argsort(-own, axis=1, kind="stable")[:, :top]
            logits.append(np.take_along_axis(own, first, axis=1))
            best.append(first + ends[span.stop - 1] - own.shape[1])
        order = np.argsort(-np.hstack(logits), axis=1, kind="stable")[:, :top]
        logit, position = (
            np.take_along_axis(np.hstack(v), order, 1).ravel() for v in (logits, best)
        )
        owners, within = Segments(bags.sizes).locate(position)
        which = np.repeat(np.arange(len(order)), order.shape[1])
        table = unit_table(bags, "bag").iloc[owners].reset_index(drop=True).assign(instance=within)
        if bags.slides is not None:
            table["slide"] = [bags.slides[i][j] for i, j in zip(owners, within, strict=True)]
        table.insert(0, "subcategory", which)
        table.insert(1, "weight", self.subcategory_weights_[which])
        return table.assign(response=expit(logit))

    def _subcategory_logits(self, bags: Bags) -> np.ndarray:
        """Shape (n_subcategories, instances)."""
        scores = self._blockwise(bags, lambda block: (stack(block) @ self.subcategory_coef_.T).T)
        return scores + self.subcategory_intercept_[:, None]

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("loss", self.loss, choices("loss"))
        check_choice("init", self.init, choices("init"))
        check_choice("learn_r", self.learn_r, (False, True))
        check_count("n_subcategories", self.n_subcategories)
        for name in ("n_init", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.margin != 0.5:
            check_range("margin", self.margin, 0, 0.5)
        check_range("r", self.r, 1, LARGEST_R, closed=True)
        check_range("C", self.C, 0, np.inf)

    def _idle_settings(self) -> dict[str, str]:
        idle, likelihood = super()._idle_settings(), self._likelihood(self._method())
        if not isinstance(likelihood, Margin):
            idle["margin"] = f"with loss={self.loss!r}"
        if not likelihood.generalised:
            idle["C"] = f"with loss={self.loss!r} and inference={self.inference!r}"
        return idle

    def _offers(self) -> Offers:
        method = self._method()
        generalised = self._likelihood(method).generalised and not method.point_estimate
        return Offers("subcategories", intervals=not method.point_estimate, generalised=generalised)

    def _likelihood(self, method: Method | None) -> Likelihood:
        """A point estimate minimises the paper's loss. A posterior does only for the margin."""
        if part("loss", self.loss) is Margin:
            return Margin(self.C, self.margin)
        return CrossEntropy(self.C) if method and method.point_estimate else Bernoulli()

    def _check_memory(self, bags: Bags, method: Method) -> None:
        require_memory(
            method.memory(bags, bags.n_features, bags.n_features * self.n_subcategories),
            f"SCC-MIL on {bags.sizes.sum():,} instances with {bags.n_features:,} features",
            "Use fewer features, sub-categories or draws, or a sample of the bags or instances."
            if method.streams
            else 'Use inference="auto", which streams the data.',
        )

    def _assemble(
        self, bags: Bags, y: np.ndarray, method: Method | None = None, client: Any = None
    ) -> Assembly:
        published = method is not None and method.point_estimate
        shards = Shards.of(bags, Tasks(), client)
        predictor, data = Subcategories.learn(shards, y, self.n_subcategories, level=not published)
        pooling = GeneralisedMean()
        layout, varies = BagFunction(predictor, pooling).layout, predictor.scaling.varies[0]
        starts, plain = part("init", self.init), Damping.none(bags.n_features)
        prior = Anchored(
            layout,
            varies,
            starts,
            self.r,
            self.learn_r,
            plain,
            Effects.of(predictor.scaling.coding),
        )
        return Assembly(Model(predictor, pooling, self._likelihood(method), prior), data)

    def _results(self, model: Model[Any], data: Training, fit: Fit) -> dict[str, Any]:
        point = user_variables(model, data, fit.best)
        point.pop("covariate_effect", None)
        return {f"{name}_": v if dims else float(v) for name, (dims, v) in point.items()}
