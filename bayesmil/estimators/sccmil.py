"""Sub-category classifiers for multiple-instance learning."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import clone

from bayesmil.bags import Bags
from bayesmil.bags.memory import require_memory
from bayesmil.bags.segments import Segments, stack
from bayesmil.estimators import sccmil_fits as fits
from bayesmil.estimators.base import unit_table
from bayesmil.estimators.checks import check_choice, check_count, check_range
from bayesmil.estimators.graph import GraphClassifier
from bayesmil.estimators.runtime import generator
from bayesmil.inference.idata import draws_dataset
from bayesmil.models.scaling import Scaling
from bayesmil.models.subcategories import LARGEST_R, Loss, Network

if TYPE_CHECKING:
    import pymc as pm


class SCCMIL(GraphClassifier):
    """SCC-MIL (Manivannan, Cobb, Burgess and Trucco 2017), with a posterior over regions.

    K sigmoid sub-category classifiers describe each instance, a logistic classifier reads their
    outputs, and a generalised mean pools the bag::

        q_ij = sigmoid(subcategory_coef_ @ x_ij + subcategory_intercept_)
        p_ij = sigmoid(subcategory_weights_ @ q_ij + intercept_)
        P_i  = (mean_j p_ij ** r_) ** (1 / r_)

    The published method is ``SCCMIL(inference="map", loss="margin")``. The default departs from it
    with Gaussian priors on both layers and the unweighted Bernoulli likelihood: see
    docs/scc-mil.md.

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
        1 pools by the mean, and 100 nearly by the maximum. With `learn_r` it is the start of the
        search and the centre of the prior.
    learn_r : bool, default True
    C : float, default 100
        The paper's lambda: the weight of the class-balanced loss. The Bernoulli likelihood
        ("cross_entropy" under "laplace" or "nuts") has no weight, and ignores it.
    init : {"kmeans", "random"}, default "kmeans"
        Where the sub-categories start, and the centre of their prior.
    inference : {"laplace", "nuts", "map"}, default "laplace"
        Gaussians at several modes; NUTS on `build_model`; or the point estimate of Algorithm 1.
    n_init : int, optional
        The number of starts. "laplace" mixes their modes (default 5); "map" keeps the one of least
        cost (default 1).
    draws : int, default 500
        Posterior draws per chain. Laplace has one chain.
    max_iter : int, optional
        The most rounds of Algorithm 1 (default 25), or L-BFGS steps to a mode (default 1000).
    tol : float, default 1e-5
        Stop once the cost falls by less: absolutely under "map", relatively under "laplace".
    tune, chains, sample_kwargs, progress, random_state
        As in `MIRVM`.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_, n_iter_, idata_
        As in `MIRVM`.
    subcategory_coef_ : ndarray of shape (n_subcategories, n_features)
        In the user's units. Sub-categories swap places between modes and chains, so this and the
        next four describe one point: the best mode, or the draw of greatest density.
    subcategory_intercept_, subcategory_weights_ : ndarray of shape (n_subcategories,)
    intercept_, r_ : float
    """

    subcategory_coef_: np.ndarray
    subcategory_intercept_: np.ndarray
    subcategory_weights_: np.ndarray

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
        inference: str = "laplace",
        n_init: int | None = None,
        draws: int = 500,
        tune: int = 500,
        chains: int = 4,
        sample_kwargs: Mapping[str, Any] | None = None,
        max_iter: int | None = None,
        tol: float = 1e-5,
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
        self.progress = progress
        self.random_state = random_state

    def build_model(self, X: Any, y: ArrayLike) -> "pm.Model":
        """The Bayesian model in PyMC, fresh, on standardised features: `M`, `w`, `b` and `r`.

        Under the margin loss the data enter as the potential "generalised_likelihood".
        """
        bags, _, encoded = self._training_data(X, y)
        problem = self._problem(bags, encoded)
        return problem.graph(problem.graph_data(generator(self.random_state)))

    def sample_prior_predictive(self, X: Any, y: ArrayLike, *, draws: int = 500) -> xr.DataTree:
        """What the model expects of these bags before it sees their labels, whatever the loss."""
        if self.loss == "margin":
            likelihood = clone(self).set_params(loss="cross_entropy")
            return likelihood.sample_prior_predictive(X, y, draws=draws)
        return super().sample_prior_predictive(X, y, draws=draws)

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
        logits = self._subcategory_logits(bags)
        best = np.argsort(-logits, axis=1, kind="stable")[:, :top]
        which = np.repeat(np.arange(len(best)), best.shape[1])
        table = unit_table(bags, "instance").iloc[best.ravel()].reset_index(drop=True)
        table.insert(0, "subcategory", which)
        table.insert(1, "weight", self.subcategory_weights_[which])
        table["response"] = expit(logits[which, best.ravel()])
        return table

    def _subcategory_logits(self, bags: Bags) -> np.ndarray:
        """Shape (n_subcategories, instances)."""
        scores = self._in_batches(bags, lambda part: (stack(part) @ self.subcategory_coef_.T).T)
        return scores + self.subcategory_intercept_[:, None]

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("loss", self.loss, ("cross_entropy", "margin"))
        check_choice("init", self.init, ("kmeans", "random"))
        check_choice("inference", self.inference, ("laplace", "nuts", "map"))
        check_choice("learn_r", self.learn_r, (False, True))
        check_count("n_subcategories", self.n_subcategories)
        for name in ("n_init", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.margin != 0.5:
            check_range("margin", self.margin, 0, 0.5)
        check_range("r", self.r, 1, LARGEST_R, closed=True)
        check_range("C", self.C, 0, np.inf)

    def _problem(self, bags: Bags, y: np.ndarray) -> fits.NetworkProblem:
        margin = self.margin if self.loss == "margin" else None
        loss = Loss.balanced(y, self.C, margin)
        if margin is None and self.inference != "map":
            loss = Loss(y, np.ones(len(y)), None)
        n_instances, n_weights = int(bags.sizes.sum()), bags.n_features * self.n_subcategories
        n_draws = {"map": 0, "laplace": self.draws, "nuts": 2 * self.chains * self.draws}
        require_memory(
            n_instances * (7 if self.inference == "nuts" else 3) * bags.n_features
            + n_weights * 3 * (n_draws[self.inference] + len(bags) * (self.inference == "laplace")),
            f"SCC-MIL on {n_instances:,} instances with {bags.n_features:,} features",
            "Fit it to a sample of the bags or instances (it can predict on any number), or use "
            "MIRVM, which streams the data.",
        )
        scaling = Scaling.learn(bags)
        network = Network(bags, scaling, self.n_subcategories, np.float32)
        return fits.NetworkProblem(bags, scaling, network, loss, self.init, self.r, self.learn_r)

    def _prior_variables(
        self, bags: Bags, y: np.ndarray, draws: Mapping[str, np.ndarray]
    ) -> xr.Dataset:
        problem = self._problem(bags, y)
        return draws_dataset(problem.variables(problem.parameters(draws)), problem.coords)

    def _fit(self, bags: Bags, y: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
        problem = self._problem(bags, y)
        if self.inference == "nuts":
            solution = fits.solve_nuts(problem, rng, self._sampler())
        elif self.inference == "map":
            search = fits.Search(self.n_init or 1, self.max_iter or 25, self.tol, self.progress)
            solution = fits.solve_map(problem, rng, search)
        else:
            search = fits.Search(self.n_init or 5, self.max_iter or 1000, self.tol, self.progress)
            solution = fits.solve_laplace(problem, rng, search, self.draws)
        return fits.fitted_attributes(problem, solution, rng)
