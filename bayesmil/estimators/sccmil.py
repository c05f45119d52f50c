"""Sub-category classifiers for multiple-instance learning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin

from bayesmil.bags import Bags
from bayesmil.data.access import block_spans, stack
from bayesmil.data.neighbours import smoothed
from bayesmil.data.segments import Segments
from bayesmil.estimators import graph, two_classes, weights
from bayesmil.estimators.base import BagEstimator, fit_on_client, predict_proba
from bayesmil.estimators.kinds import instance_summary
from bayesmil.estimators.recipes.network import Network
from bayesmil.estimators.tables import unit_table
from bayesmil.outcomes.kinds.binary import Binary
from bayesmil.settings import check_count

_INSTANCES_AT_ONCE = 200_000
"""Their responses to 20 sub-categories take 32 MB."""


@dataclass(kw_only=True, eq=False, repr=False)
class SCCMIL(ClassifierMixin, BagEstimator):
    """SCC-MIL (Manivannan, Cobb, Burgess and Trucco 2017), with a posterior over regions.

    K sigmoid sub-category classifiers describe each instance, a logistic classifier reads their
    outputs, and a generalised mean pools the bag::

        q_ij = sigmoid(subcategory_coef_ @ x_ij + subcategory_intercept_)
        z_ij = subcategory_weights_ @ q_ij + intercept_
        p_ij = sigmoid(m_i + focus * (z_ij - m_i)),    with m_i = mean_j z_ij
        P_i  = (mean_j p_ij ** r_) ** (1 / r_)

    The published method is ``SCCMIL(inference="map", loss="margin")``. The default departs from it
    with Gaussian priors on both layers, the first of low rank; the unweighted Bernoulli likelihood;
    a focus; and smoothing. See docs/models.md.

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
    focus, smoothing : "learn" or float from 0 to 1, default "learn"
        As in `MIRVM`; it is the sub-categories' logits that are smoothed. "map" has 1 and 0.
    C : float, default 100
        The paper's lambda: the weight of the class-balanced loss. The Bernoulli likelihood
        ("cross_entropy", but for "map") has no weight, and ignores it.
    init : {"kmeans", "random"}, default "kmeans"
        Where the sub-categories start, and the centre of their prior.
    inference : {"auto", "ensemble", "nuts", "map"}, default "auto"
        Hamiltonian Monte Carlo, until the chains agree; randomised modes, which are quicker and
        only an approximation; NUTS on `build_model`; or the point estimate of Algorithm 1.
    n_init : int, optional
        The chains of "auto" (default 4), the modes of "ensemble" (16), or the starts of "map"
        (1), which keeps the one of least cost.
    draws : int, default 1000
        Posterior draws, which the `n_init` chains share; of a very wide model they keep half. NUTS
        has this many in each chain.
    max_iter : int, optional
        The most rounds of Algorithm 1 (default 25), or L-BFGS steps to a mode (default 1000).
    tol : float, default 1e-5
        Stop once the cost falls by less: absolutely under "map", and otherwise relatively.
    prior_scales, tune, chains, sample_kwargs, positive, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    classes_, positive_, n_features_in_, feature_names_in_, n_iter_, idata_, focus_, smoothing_
        As in `MIRVM`.
    subcategory_coef_ : ndarray of shape (n_subcategories, n_features)
        In the user's units. Sub-categories swap places between modes and chains, so this and the
        next four describe one point: the draw that fits best.
    subcategory_intercept_, subcategory_weights_ : ndarray of shape (n_subcategories,)
    intercept_, r_ : float
    """

    n_subcategories: int = 20
    loss: str = "cross_entropy"
    margin: float = 0.3
    r: float = 1.0
    learn_r: bool = True
    focus: str | float = "learn"
    smoothing: str | float = "learn"
    prior_scales: Mapping[str, float] | None = None
    C: float = 100.0
    init: str = "kmeans"
    inference: str = "auto"
    n_init: int | None = None
    draws: int = 1000
    tune: int = 500
    chains: int = 4
    sample_kwargs: Mapping[str, Any] | None = None
    max_iter: int | None = None
    tol: float = 1e-5
    positive: Any = None
    progress: bool = True
    random_state: int | np.random.RandomState | None = None

    _kind, _recipe = Binary, Network

    fit = fit_on_client
    predict_proba = predict_proba
    predict_instance_proba = two_classes.predict_instance_proba
    predict_exceedance = two_classes.predict_exceedance
    instance_summary = instance_summary
    predict_share = two_classes.predict_share
    calibrate_instances = two_classes.calibrate_instances
    positive_ = two_classes.positive_
    focus_ = weights.focus_
    smoothing_ = weights.smoothing_
    __sklearn_tags__ = two_classes.tags
    build_model = graph.build_model
    with_posterior = graph.with_posterior
    sample_prior_predictive = graph.sample_prior_predictive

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

        def of_block(block: Bags) -> np.ndarray:
            return (stack(smoothed(block, self.smoothing_)) @ self.subcategory_coef_.T).T

        return self._blockwise(bags, of_block) + self.subcategory_intercept_[:, None]
