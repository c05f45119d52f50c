"""The sampler against quadrature, dense algebra, their own prior, and NUTS on the graph."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.integrate import quad
from scipy.special import expit, log_expit, softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import bayesmil as bm
from bayesmil.data.centred import Centred
from bayesmil.datasets import make_bags
from bayesmil.estimators.graph import for_graph
from bayesmil.estimators.transfer import successor
from bayesmil.inference.fit import is_affordable
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.sampling.likelihood import Held
from bayesmil.inference.sampling.metric import Metric
from bayesmil.inference.sampling.weights import Weights
from bayesmil.models.priors.coordinates import Coordinates
from bayesmil.models.priors.local_precision import LocalPrecision
from bayesmil.models.priors.taught import Taught, Whitened
from benchmarks.scale import simulate
from tests.contract.helpers import easy_bags
from tests.quick import SHORT

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUIET = {"progress": False, "random_state": 0}


def test_a_metrics_products_are_those_of_its_dense_inverse_mass():
    directions = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 2)))[0].T
    metric, unit = Metric(np.arange(5.0), directions, np.array([0.2, 3])), np.eye(5)
    root = np.diag(metric.sd) @ (unit + directions.T @ np.diag([-0.8, 2]) @ directions)
    np.testing.assert_allclose(metric.acceleration(unit), root @ root.T, atol=1e-9)
    np.testing.assert_allclose(metric.velocity(metric.force(unit)), root @ root.T, atol=1e-9)


@pytest.mark.parametrize("chains", [1, 4, 6])
def test_compiled_products_give_the_same_gradient(chains, monkeypatch):
    model, data = for_graph(bm.MIRVM(), *few_bags())
    theta = np.random.default_rng(0).normal(size=(chains, *model.prior.mean.shape))
    plain = Held(LogLikelihood.of(model, data))(theta)
    monkeypatch.setattr("bayesmil.inference.sampling.likelihood._WORTH_COMPILING", 1)
    compiled = Held(LogLikelihood.of(model, data))(theta)
    np.testing.assert_allclose(
        np.hstack([compiled[0], compiled[1][:, 0]]),
        np.hstack([plain[0], plain[1][:, 0]]),
        atol=1e-4,
    )


@pytest.mark.parametrize(("nu", "count"), [(1.0, 1), (1.0, 4), (3.0, 2)])
def test_the_integral_over_a_precision_equals_quadrature(nu, count):
    def moment(z, power):
        return quad(
            lambda r: r ** (nu - 1 + 2 * power) * (r * r + z) ** (count / 2) * np.exp(-r * r), 0, 20
        )[0]

    table, z = LocalPrecision(nu, count), np.array([1e-6, 0.03, 1, 40])
    offset, slope = table.log_integral(np.log(z))
    assert np.ptp(offset + slope * np.log(z) - np.log([moment(each, 0) for each in z])) < 1e-5
    drawn = table.draw(np.log(np.tile(z, (40_000, 1))), np.random.default_rng(0))
    np.testing.assert_allclose(
        drawn.mean(axis=0), [moment(k, 1) / moment(k, 0) for k in z], rtol=0.02
    )


def target_of(estimator, X, y):
    """In coordinates that are far from the plain ones, and a point in them."""
    model, data = for_graph(estimator, X, y)
    rng, shape = np.random.default_rng(0), (len(data.tasks), np.count_nonzero(model.prior.local))
    given = rng.exponential(5, shape), rng.normal(size=shape), rng.exponential(5, (2, *shape))
    tie = 0.7 * (model.prior.learns and "focus_logit" in model.layout.dims)
    coordinates = Coordinates(model.prior, np.arange(len(data.tasks))[::-1], *given, tie)
    if isinstance(model.prior, Taught):
        coordinates = Whitened(model.prior)
    target = Weights(Held(LogLikelihood.of(model, data)), coordinates)
    theta = model.prior.mean + 0.5 * rng.normal(size=(2, *model.prior.mean.shape))
    tops = rng.normal(-1, 0.5, (2, model.prior.learns + model.prior.likeness.size))
    return target, target.coordinates.locate(theta, tops), theta


@pytest.mark.parametrize(
    "estimator",
    [
        bm.MIRVM(),
        bm.MIRVM(prior="ridge", bag_size="ignore"),
        bm.MIRVM(precision=[np.inf, *[2.0] * 7], prior_mean=0.3),
        bm.MultiTaskMIRVM(),
        bm.MultiTaskMIRVM(share_mean=False),
        bm.MultiTaskMIRVM(precision=2.0),
        "transfer",
        bm.MILRegressor(pooling="softmax"),
        bm.MILRegressor("share"),
    ],
    ids=str,
)
def test_the_targets_gradient_is_the_slope_of_its_density(estimator):
    X, y = few_bags()
    covariates = pd.DataFrame({"age": np.arange(60) % 7, "site": list("pqr") * 20})
    X = bm.Bags(X, covariates=covariates, tasks=list("aabcc") * 12)
    if estimator == "transfer":
        estimator = successor(bm.MIRVM(inference="laplace", **QUIET).fit(X, y))
    target, u, theta = target_of(estimator, X, y)
    state = target.state(u)
    moved = np.abs(state.theta - target.coordinates.prior.mean) > 0
    np.testing.assert_allclose(state.theta[moved], theta[moved], atol=1e-9)
    steps = 1e-3 * np.eye(u.shape[1])
    slopes = [
        target.state(u + step).log_density - target.state(u - step).log_density for step in steps
    ]
    np.testing.assert_allclose(state.gradient, np.transpose(slopes) / 2e-3, atol=0.03, rtol=1e-3)


@pytest.mark.parametrize(
    "estimator",
    [bm.MIRVM(**QUIET), bm.MultiTaskMIRVM(borrow="all", **QUIET)],
    ids=str,
)
def test_without_data_the_chains_give_the_graphs_prior(estimator):
    """PyMC draws each precision and then each weight, where the sampler integrates."""
    X, y = few_bags()
    ours = clone(estimator).fit(X, y, np.full(60, 1e-9)).idata_["posterior"]
    prior = estimator.sample_prior_predictive(X, y, draws=4000)["prior"]
    for name in {*ours.data_vars} - {"intercept"}:
        levels = prior[name].quantile([0.02, 0.25, 0.5, 0.75, 0.98], ("chain", "draw"))
        shares = (ours[name] < levels).mean(set(ours[name].dims))
        np.testing.assert_allclose(shares, levels["quantile"], atol=0.035, err_msg=name)


def test_a_skewed_posterior_equals_quadrature():
    data = make_bags(25, 1, 1, size_range=(1, 8), random_state=0)
    model = bm.MIRVM(precision=0.1, bag_size="ignore", focus=1, draws=1500, **QUIET).fit(
        data.bags, data.y
    )
    rows = np.concatenate(list(data.bags))
    w, b = np.meshgrid(np.linspace(-12, 12, 401), np.linspace(-20, 8, 401))
    joint = stats.norm.logpdf(w, 0, 10**0.5)
    joint += stats.norm.logpdf(b, -np.log(data.bags.sizes).mean(), 5)
    for bag, label in zip(data.bags, data.y, strict=True):
        negative = log_expit(-(((bag - rows.mean()) / rows.std())[..., None] * w + b)).sum(axis=0)
        joint += np.log(-np.expm1(negative)) if label else negative
    cumulative = softmax(joint).sum(axis=0).cumsum()
    draws = model.idata_["posterior"]["coef"].to_numpy().ravel() * rows.std()
    levels = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    found = np.interp(np.quantile(draws, levels), w[0] + 0.03, cumulative)
    np.testing.assert_allclose(found, levels, atol=0.035)


def few_bags():
    data = make_bags(60, 8, 2, size_range=(1, 6), random_state=0)
    return bm.Bags(data.bags, tasks=["a", "b"] * 30), data.y


def test_auto_agrees_with_nuts_on_the_graph():
    """Below a quartile of NUTS's draws lies about a quarter of ours, and so on.

    benchmarks/graphs.py does the same for tasks and for SCC-MIL.
    """
    X, y = few_bags()
    ours = bm.MIRVM(**QUIET).fit(X, y)
    theirs = bm.MIRVM(inference="nuts", draws=1000, tune=400, chains=2, **QUIET).fit(X, y)
    for name in ("coef", "intercept", "bag_size_coef", "focus", "precision", "scale"):
        a, b = (model.idata_["posterior"][name] for model in (ours, theirs))
        quartiles = b.quantile([0.25, 0.5, 0.75], ("chain", "draw"))
        gaps = abs((a < quartiles).mean(("chain", "draw")) - quartiles["quantile"])
        assert gaps.mean() < 0.07, name
    a, b = (model.predict_interval(X, "instance").iloc[:, -3:] for model in (ours, theirs))
    assert np.abs(a - b).to_numpy().mean() < 0.02


def test_left_out_probabilities_approximate_refits():
    data = make_bags(60, 8, 3, size_range=(1, 4), random_state=0)
    model = bm.MIRVM(precision=1.0, **QUIET).fit(data.bags, data.y)
    quick, some = bm.MIRVM(precision=1.0, inference="laplace", **QUIET), np.arange(20)
    refits = [
        quick.fit(data.bags[rest], data.y[rest]).predict_proba(data.bags[~rest])[0, 1]
        for rest in ~np.eye(60, dtype=bool)[some]
    ]
    in_sample = model.predict_proba(data.bags[some])[:, 1]
    left_out = model.idata_["fit_stats"]["left_out_proba"].to_numpy()
    assert np.abs(left_out[some] - refits).mean() < 0.6 * np.abs(in_sample - refits).mean()


def test_auto_keeps_the_modes_evidence_and_samples_where_laplace_will_not_do(monkeypatch):
    X, y = easy_bags()
    auto, laplace = (
        bm.MIRVM(**how, **QUIET).fit(X, y) for how in (SHORT, {"inference": "laplace"})
    )
    assert auto.log_evidence_ == laplace.log_evidence_
    assert auto.idata_["evidence_path"].identical(laplace.idata_["evidence_path"])
    assert (auto.idata_["posterior"]["precision"].std("draw") > 0).all()
    assert is_affordable(bm.Bags(np.zeros((150, 300, 1))), 64)
    assert not is_affordable(bm.Bags(np.zeros((150, 3000, 1))), 64)
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 0)
    np.testing.assert_array_equal(bm.MIRVM(**SHORT, **QUIET).fit(X, y).coef_, auto.coef_)


def test_laplace_stands_in_only_where_its_importance_weights_pass(monkeypatch):
    """Both have bags enough. Witnesses that stand out clearly leave the posterior skewed."""
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 0)
    model = bm.MIRVM(draws=200, tune=150, **QUIET)
    noisy, clear = (model.fit(*simulate((500, 5, 40), 0, shift)).idata_ for shift in (1, 3))
    assert (noisy.attrs["inference"], clear.attrs["inference"]) == ("laplace", "hmc")
    assert noisy.attrs["pareto_k"] < 0.7
    assert noisy["posterior"]["coef"].shape == (4, 200, 40)


def test_a_run_that_falls_short_goes_on_up_to_its_limit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3, 1)) + 0.05 * rng.normal(size=(60, 3, 30))
    y = X[..., 0].max(axis=1) > 0.8
    model = bm.MIRVM(draws=250, **QUIET).fit(X, y)
    assert 250 < model.idata_.attrs["trajectories"] <= 2500
    assert model.idata_["posterior"]["coef"].shape == (4, 250, 30)
    assert model.diagnose().ok
    with pytest.warns(ConvergenceWarning, match="have not mixed"):
        model.set_params(sample_kwargs={"max_length": 1}).fit(X, y)
    assert model.idata_.attrs["trajectories"] == 250
    with pytest.raises(ValueError, match="max_length"):
        model.set_params(sample_kwargs={"max_length": 0}).fit(X, y)


def test_a_run_that_diverges_starts_again_with_shorter_steps(monkeypatch):
    monkeypatch.setattr("bayesmil.inference.sampling.hamiltonian._DIVERGENT", 0.5)
    once, again = (
        bm.MIRVM(draws=200, tune=100, sample_kwargs={"max_length": length}, **QUIET)
        .fit(*few_bags())
        .idata_["sample_stats"]
        for length in (1, 10)
    )
    assert again["diverging"].mean() <= 0.005 < once["diverging"].mean()
    assert again["step_size"].mean() < 0.8 * once["step_size"].mean()


def test_the_draws_of_ten_thousand_features_take_at_most_165_megabytes(monkeypatch):
    monkeypatch.setattr("bayesmil.inference.idata._MANY_WEIGHTS", 0)
    kept = bm.MIRVM._recipe(bm.MIRVM()).effort()._kept
    assert (kept(900), kept(10_002) * 4 * 10_002 * 3 * 4 < 165e6) == (1000, True)
    model = bm.MIRVM(draws=20, tune=20, chains=3, **QUIET).fit(*few_bags())
    held = model._posterior.theta, *(model.idata_["posterior"][k] for k in ("coef", "precision"))
    assert {(each.shape[:2], each.dtype.name) for each in held} == {((3, 20), "float32")}


def test_very_sparse_bags_are_sampled_as_they_are():
    X = sparse.random_array((240, 400), density=0.004, rng=0, format="lil")
    X[:120:4, 0], y = 1, np.arange(60) < 30
    bags = [X[k : k + 4].tocsr() for k in range(0, 240, 4)]
    targets = [target_of(bm.MIRVM(), each, y) for each in (bags, [bag.toarray() for bag in bags])]
    assert isinstance(targets[0][0].likelihood._designs[0]._matrix, Centred)
    ours, dense = (target.state(u) for target, u, _ in targets)
    np.testing.assert_allclose(ours.gradient, dense.gradient, rtol=1e-3, atol=1e-2)


def test_the_prior_does_not_depend_on_the_method_or_the_start():
    X, y = easy_bags()
    for models in (
        [bm.MIRVM(inference=name, **QUIET) for name in ("auto", "laplace", "nuts")],
        [bm.SCCMIL(**QUIET), bm.SCCMIL(r=30, **QUIET), bm.SCCMIL(inference="nuts", **QUIET)],
    ):
        first, *others = (model.sample_prior_predictive(X, y, draws=5)["prior"] for model in models)
        assert all(first.equals(other) for other in others)


def test_laplaces_instances_add_up_to_their_large_bags():
    """With many instances, a Gaussian's draws would raise them all, far above the bag's label."""
    rng, y = np.random.default_rng(0), np.arange(80) % 2
    X = rng.standard_normal((80, 400, 32))
    X[y == 1, :8, :5] += 2
    model = bm.MIRVM(inference="laplace", **QUIET).fit(X, y)
    logits = model._posterior.logits(bm.Bags(X[:20:2]), "instance").reshape(-1, 10, 400)
    pooled = (1 - expit(-logits).prod(axis=-1)).mean(axis=0)
    np.testing.assert_allclose(model.predict_proba(X[:20:2])[:, 1], pooled, atol=1e-6)
    assert pooled.mean() < 0.2
