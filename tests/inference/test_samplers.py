"""The short samplers against quadrature, dense algebra, their own prior, and NUTS on the graph."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, log_expit, softmax

import bayesmil as bm
from bayesmil.datasets import make_bags
from bayesmil.inference.fit import is_affordable
from bayesmil.inference.metric import LowRank, Metric
from benchmarks.sbc import RANKS, sbc_ranks
from tests.contract.helpers import easy_bags

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUIET = {"progress": False, "random_state": 0}


@pytest.mark.parametrize("shared", [False, True])
def test_the_metric_is_the_inverse_of_the_dense_precision(shared):
    rng, (tasks, size) = np.random.default_rng(0), (2, 3)
    roots, variance = rng.normal(size=(tasks, 7, size)), rng.uniform(0.5, 2, (1, 1 + tasks, size))
    variance[:, 0] *= [shared, shared, True]
    free = variance.ravel() > 0
    precision = np.diag(1 / variance.ravel()[free])
    for task, root in enumerate(roots):
        seen = np.kron(np.eye(1 + tasks)[0] + np.eye(1 + tasks)[1 + task], root)[:, free]
        precision += seen.T @ seen
    metric = Metric(LowRank.of(roots, variance[0]), variance)
    force = rng.normal(size=variance.shape)
    expected = np.linalg.solve(precision, force.ravel()[free])
    np.testing.assert_allclose(metric.times(force).ravel()[free], expected, atol=1e-9)
    momenta = metric.momentum(rng, 100_000).reshape(100_000, -1)[:, free]
    np.testing.assert_allclose(np.cov(momenta.T), precision, atol=0.02 * precision.max())


def test_a_skewed_posterior_equals_quadrature():
    data = make_bags(25, 1, 1, size_range=(1, 8), random_state=0)
    model = bm.MIRVM(precision=0.1, bag_size="ignore", draws=6000, **QUIET).fit(data.bags, data.y)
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


def test_the_truths_ranks_are_uniform():
    ranks = sbc_ranks("auto", "hierarchical", 16)
    assert stats.kstest((ranks[:, :5].ravel() + 0.5) / (RANKS + 1), "uniform").pvalue > 0.01


def few_bags():
    data = make_bags(60, 8, 2, size_range=(1, 6), random_state=0)
    return bm.Bags(data.bags, tasks=["a", "b"] * 30), data.y


@pytest.mark.parametrize(
    ("kind", "settings", "names"),
    [
        (bm.MIRVM, {}, "coef intercept bag_size_coef precision"),
        pytest.param(
            bm.MultiTaskMIRVM,
            {"share_mean": True, "borrow": "all"},
            "coef intercept precision pooling",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            bm.SCCMIL,
            {"n_subcategories": 3},
            "r first_layer_scale second_layer_scale bag_proba",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_auto_agrees_with_nuts_on_the_graph(kind, settings, names):
    """Below a quartile of NUTS's draws lies about a quarter of ours, and so on."""
    X, y = few_bags()
    ours = kind(draws=3000, **settings, **QUIET).fit(X, y)
    theirs = kind(inference="nuts", draws=1000, tune=400, chains=2, **settings, **QUIET).fit(X, y)
    for name in names.split():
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
    auto, laplace = (bm.MIRVM(inference=name, **QUIET).fit(X, y) for name in ("auto", "laplace"))
    assert auto.log_evidence_ == laplace.log_evidence_
    assert auto.idata_["evidence_path"].identical(laplace.idata_["evidence_path"])
    assert (auto.idata_["posterior"]["precision"].std("draw") > 0).all()
    assert is_affordable(bm.Bags(np.zeros((150, 300, 1))), 64)
    assert not is_affordable(bm.Bags(np.zeros((150, 3000, 1))), 64)
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 0)
    np.testing.assert_array_equal(bm.MIRVM(**QUIET).fit(X, y).coef_, auto.coef_)
    many = bm.MIRVM(**QUIET).fit(*easy_bags(n_bags=200))
    assert many.idata_.attrs["inference"] == "laplace"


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
