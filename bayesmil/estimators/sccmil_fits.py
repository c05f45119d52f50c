"""Run one inference method on an SCC-MIL problem, and express the result as fitted attributes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.segments import instances
from bayesmil.estimators.batching import training_logits
from bayesmil.estimators.runtime import progress_bar
from bayesmil.inference import idata
from bayesmil.inference.network_modes import alternate, calibrating_slope, climb
from bayesmil.inference.network_predictive import NetworkModes, SampledNetwork
from bayesmil.inference.nuts import Sampler
from bayesmil.models import subcategory_priors as priors
from bayesmil.models.scaling import Scaling
from bayesmil.models.subcategories import LARGEST_R, Loss, Network, Parts

if TYPE_CHECKING:
    import pymc as pm

_JUDGED_REGIONS = 200


@dataclass(frozen=True)
class NetworkProblem:
    """The training data, and the settings that define the model."""

    bags: Bags
    scaling: Scaling
    network: Network
    loss: Loss
    init: str
    r: float
    learn_r: bool

    @property
    def coords(self) -> dict[str, Any]:
        return idata.coords_of(self.bags)

    def prior(self, rng: np.random.Generator) -> priors.NetworkPrior:
        """The prior around a fresh set of anchors."""
        start = priors.cluster_anchors if self.init == "kmeans" else priors.random_start
        anchors = start(self.network, rng)
        return priors.NetworkPrior.around(anchors, self.scaling.varies, self.r, self.learn_r)

    def graph_data(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        from bayesmil.models.subcategory_graph import network_data

        return network_data(self.network, self.loss, self.prior(rng))

    def graph(self, data: Mapping[str, np.ndarray]) -> "pm.Model":
        from bayesmil.models.subcategory_graph import build_network

        return build_network(data, self.learn_r, self.coords)

    def parameters(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The graph's variables as one array of shape (chain, draw, parameter)."""
        r = draws.get("r", np.full_like(draws["b"], self.r))
        return Parts(draws["M"], draws["w"], draws["b"], np.log(r)).joined()

    def variables(self, theta: np.ndarray) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """Parameters in the user's units, under the names and dims that users see."""
        M, w, b, log_r = Parts.of(theta, self.network.n_subcategories)
        weights = M[..., :-1, :].swapaxes(-1, -2)
        coef, intercept = self.scaling.to_user_units(weights, M[..., -1, :])
        return {
            "subcategory_coef": (("subcategory", "feature"), coef),
            "subcategory_intercept": (("subcategory",), intercept),
            "subcategory_weights": (("subcategory",), w.copy()),
            "intercept": ((), b.copy()),
            "r": ((), np.minimum(np.exp(log_r), LARGEST_R)),
        }


@dataclass(frozen=True)
class Search:
    """The settings of an optimiser."""

    n_init: int
    max_iter: int
    tol: float
    progress: bool


@dataclass(frozen=True)
class NetworkSolution:
    """What any inference method found. `best` is the one point that the attributes describe."""

    predictive: SampledNetwork | NetworkModes
    best: np.ndarray
    n_iter: int
    attrs: Mapping[str, Any]
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)


def solve_map(problem: NetworkProblem, rng: np.random.Generator, search: Search) -> NetworkSolution:
    """Algorithm 1 from each start."""
    network = problem.network
    start = priors.svm_start if problem.init == "kmeans" else priors.random_start
    with progress_bar(search.progress, "Fitting SCC-MIL", unit="round") as bar:
        optima = [
            alternate(
                network,
                problem.loss,
                start(network, rng),
                r=problem.r,
                learn_r=problem.learn_r,
                max_iter=search.max_iter,
                tol=search.tol,
                on_step=bar.update,
            )
            for _ in range(search.n_init)
        ]
    best = min(optima, key=lambda optimum: optimum.cost)
    predictive = SampledNetwork(problem.scaling, network.n_subcategories, best.draws[None])
    attrs = {"inference": "map", "converged": int(best.converged)}
    return NetworkSolution(predictive, best.theta, best.n_iter, attrs)


def solve_laplace(
    problem: NetworkProblem, rng: np.random.Generator, search: Search, draws: int
) -> NetworkSolution:
    """A Gaussian at the mode under each of several sets of anchors."""
    n_modes, optima = min(search.n_init, draws), []
    # Separate streams, so that the modes do not depend on the number of draws.
    streams = rng.integers(2**31 - 1, size=n_modes)
    with progress_bar(search.progress, "Fitting SCC-MIL", n_modes, "mode") as bar:
        for seed, share in zip(streams, np.array_split(np.arange(draws), n_modes), strict=True):
            own = np.random.default_rng(seed)
            limits: dict[str, Any] = {"max_iter": search.max_iter, "tol": search.tol}
            prior = problem.prior(own)
            optima.append(
                climb(problem.network, problem.loss, prior, own, draws=len(share), **limits)
            )
            bar.update()
    predictive = NetworkModes(
        problem.scaling,
        problem.network.n_subcategories,
        np.array([optimum.theta for optimum in optima]),
        calibrating_slope(optima, problem.loss.y) if problem.loss.margin is None else 1.0,
        np.concatenate([optimum.draws for optimum in optima], dtype=np.float32)[None],
    )
    best = min(optima, key=lambda optimum: optimum.cost)
    attrs = {
        "inference": "laplace",
        "converged": int(all(optimum.converged for optimum in optima)),
        "determined_parameters": np.mean([optimum.determined for optimum in optima]),
        "linearisation_error": _linearisation_error(problem.network, best.theta, best.draws[:8]),
    }
    left_out = expit(predictive.slope * np.array([o.left_out_logits for o in optima])).mean(axis=0)
    attributes = {"_left_out": left_out[idata.kept_bags(len(left_out))]}
    n_iter = max(optimum.n_iter for optimum in optima)
    return NetworkSolution(predictive, best.theta, n_iter, attrs, attributes=attributes)


def _linearisation_error(network: Network, mode: np.ndarray, draws: np.ndarray) -> float:
    """The mean gap between linearised and exact bag probabilities."""
    forward = network.at(mode)
    linearised = forward.bag_logits + (draws - mode) @ forward.jacobian().T
    exact = [network.at(theta).bag_logits for theta in draws]
    return float(np.abs(expit(linearised) - expit(exact)).mean())


def solve_nuts(
    problem: NetworkProblem, rng: np.random.Generator, sampler: Sampler
) -> NetworkSolution:
    """Draws from the PyMC model."""
    data = problem.graph_data(rng)
    structure = ("network", data["anchor"].shape, problem.learn_r, "margin" in data)
    posterior, stats = sampler.run(structure, lambda: problem.graph(data), data, rng)
    theta = problem.parameters(posterior)
    best = theta.reshape(-1, theta.shape[-1])[stats["logp"].to_numpy().argmax()]
    predictive = SampledNetwork(problem.scaling, problem.network.n_subcategories, theta)
    n_iter = sampler.tune + sampler.draws
    return NetworkSolution(predictive, best, n_iter, {"inference": "nuts"}, {"sample_stats": stats})


def fitted_attributes(
    problem: NetworkProblem, solution: NetworkSolution, rng: np.random.Generator
) -> dict[str, Any]:
    """The estimator's results. Sub-categories swap places, so probabilities judge convergence."""
    bags, predictive, kept = problem.bags, solution.predictive, idata.kept_bags(len(problem.bags))
    logits, labels = training_logits(predictive, bags), problem.coords["bag"][kept]
    regions = problem.network.segments.sample(_JUDGED_REGIONS, rng)
    owners, within = problem.network.segments.locate(regions)
    alone = instances(bags, owners, within)
    region_logits = predictive.logits(alone, "instance").reshape(*predictive.shape, -1)
    variables = problem.variables(predictive.draws) | {
        "bag_proba": (("bag",), expit(logits)),
        "region_proba": (("region",), expit(region_logits)),
    }
    coords = problem.coords | {"bag": labels, "region": regions}
    groups = {
        "posterior": idata.draws_dataset(variables, coords),
        **idata.pointwise_groups(logits, problem.loss.y[kept], labels, rng),
        **solution.groups,
    }
    attrs = {"n_bags": len(bags), "judge_on": "bag_proba region_proba", **solution.attrs}
    if problem.loss.margin is not None and attrs["inference"] != "map":
        attrs |= {"generalised": 1, "posterior_kind": "generalised (Gibbs), under the margin loss"}
    point = {
        f"{name}_": values if dims else float(values)
        for name, (dims, values) in problem.variables(solution.best).items()
    }
    return point | {
        "_predictive": predictive,
        "idata_": idata.assemble(groups, **attrs),
        "n_iter_": solution.n_iter,
        **solution.attributes,
    }
