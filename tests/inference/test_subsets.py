"""Weighted subsets of large bags, against all of their instances."""

from unittest import mock

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import bayesmil as bm
from bayesmil.data.subset import by_rank
from bayesmil.estimators.graph import for_graph
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.network.search import _for_ranking
from bayesmil.inference.subsets import near
from benchmarks.scale import simulate
from tests.quick import assembled

QUIET = {"progress": False, "random_state": 0}


def test_a_ranked_subset_keeps_the_top_and_its_means_are_unbiased():
    rng = np.random.default_rng(0)
    bags = bm.Bags([rng.exponential(size=(size, 1)) for size in (3, 50, 8, 200)])
    whole = assembled(bm.SCCMIL(), bags, np.arange(4) % 2).data.sources[0].whole
    values = whole.rows[:, 0]
    subsets = [by_rank(whole, values[None], 8, rng.random(4)) for _ in range(1000)]
    assert subsets[0].segments.sizes.tolist() == [3, 8, 8, 8]
    np.testing.assert_array_equal(
        subsets[0].segments.max(subsets[0].rows[:, 0]), whole.segments.max(values)
    )
    means = [block.segments.sum(block.rows[:, 0] * block.segments.shares) for block in subsets]
    expected = whole.segments.sum(values) / bags.sizes
    np.testing.assert_allclose(np.mean(means, axis=0), expected, atol=0.03)


@pytest.mark.parametrize("scale", [0, 0.3, 2])
@pytest.mark.parametrize(
    "estimator",
    [
        bm.MIRVM(focus=1),
        bm.MIRVM(focus=0.9),
        bm.MILRegressor("share"),
        bm.MILRegressor(pooling="mean"),
        bm.MILRegressor(pooling="softmax"),
    ],
    ids=str,
)
def test_a_subset_has_its_bags_values_and_jacobian(estimator, scale):
    rng = np.random.default_rng(0)
    bags = bm.Bags([rng.normal(size=(size, 6)) for size in (2, 30, 400, 2000, 900, 31)])
    model, data = for_graph(estimator, bags, np.arange(6) % 2)
    u = np.zeros_like(model.prior.variance)
    u[1, model.layout["w"]] = scale * rng.normal(size=6) / np.sqrt(6)
    exact = LogLikelihood.of(model, data)
    point = exact.at(model.prior, u)
    subset = near(exact, point.theta[None], 30, 0)
    assert subset.sources[0].whole.segments.sizes.max() <= 32
    found, own = subset.at(model.prior, u), model.layout["w"]
    np.testing.assert_allclose(found.values, point.values, atol=1e-5)
    size = np.abs(point.jacobians[0][:, own]).max(axis=1, keepdims=True).clip(min=1)
    gaps = np.abs((found.jacobians[0] - point.jacobians[0])[:, own] / size)
    assert gaps[point.values[0] < 8].mean() < 0.02  # The others are positive beyond doubt.


def test_a_search_on_subsets_ends_at_the_plain_ones_mode(monkeypatch):
    X, y = simulate((60, 500, 16))
    plain = bm.MIRVM(inference="laplace", draws=50, **QUIET).fit(X, y)
    monkeypatch.setattr("bayesmil.inference.subsets._COSTLY", 1)
    monkeypatch.setattr("bayesmil.inference.subsets._BUDGET", 1)
    with mock.patch("bayesmil.inference.subsets.near", side_effect=near) as rounds:
        ours = bm.MIRVM(inference="laplace", draws=50, **QUIET).fit(X, y)
    assert rounds.call_count > 1
    assert ours.log_evidence_ == pytest.approx(plain.log_evidence_, abs=0.05)
    np.testing.assert_allclose(ours.coef_, plain.coef_, atol=0.02)


def test_a_search_does_not_fit_the_luck_of_its_samples(monkeypatch):
    """With more features than bags, a few instances of each can explain any labels."""
    monkeypatch.setattr("bayesmil.inference.subsets._COSTLY", 1)
    monkeypatch.setattr("bayesmil.inference.subsets._BUDGET", 1)
    X, y = simulate((100, 1500, 200))
    with mock.patch("bayesmil.inference.subsets.near", side_effect=near) as rounds:
        model = bm.MIRVM(focus=1, positive=1, inference="laplace", draws=20, **QUIET).fit(X, y)
    assert rounds.call_count < 10
    assert model.coef_[:5].min() > 2 * np.abs(model.coef_[5:]).max()


def test_shares_are_sampled_on_subsets_too(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 500, 3)), rng.integers(0, 300, 60) / 500
    X[..., 0] += 5 * (np.arange(500) < 500 * y[:, None])
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 1)
    monkeypatch.setattr("bayesmil.inference.auto._BUDGETS", (1,))
    model = bm.MILRegressor("share", draws=100, **QUIET).fit(X[:40], y[:40])
    assert model.idata_.attrs["subset_share"] < 0.06
    assert np.abs(model.predict(X[40:]) - y[40:]).mean() < 0.01


def test_bags_too_few_for_laplace_are_sampled_whatever_their_size_or_refused(monkeypatch):
    for name in ("fit._AFFORDABLE", "subsets._MOST_VALUES"):
        monkeypatch.setattr(f"bayesmil.inference.{name}", 1)
    monkeypatch.setattr("bayesmil.inference.auto._BUDGETS", (1,))
    X, y = simulate((30, 60, 8))
    model = bm.MIRVM(draws=200, **QUIET)
    assert model.fit(X, y).idata_.attrs["inference"] == "hmc"
    monkeypatch.setattr("bayesmil.inference.auto._COPIES", 10**12)
    with pytest.raises(MemoryError, match="Laplace's intervals do not hold"):
        model.fit(X, y)


def test_subsets_that_stand_badly_for_their_bags_are_enlarged(monkeypatch):
    """On random labels the chains fit the luck of a few instances."""
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 1)
    monkeypatch.setattr("bayesmil.inference.auto._BUDGETS", (1, 10**9))
    model = bm.MIRVM(focus=1, draws=20, tune=100, sample_kwargs={"max_length": 1}, **QUIET)
    noise, witnesses = (model.fit(*simulate((40, 300, 8), 0, shift)).idata_ for shift in (0, 4))
    assert ("subset_share" in noise.attrs, "subset_share" in witnesses.attrs) == (False, True)


def test_chains_on_subsets_give_the_intervals_of_chains_on_all(monkeypatch):
    X, y = simulate((120, 300, 8))
    whole = bm.MIRVM(draws=250, tune=250, sample_kwargs={"max_length": 1}, **QUIET).fit(
        X[:70], y[:70]
    )
    monkeypatch.setattr("bayesmil.inference.fit._AFFORDABLE", 1)
    monkeypatch.setattr("bayesmil.inference.auto._BUDGETS", (1,))
    ours = bm.MIRVM(draws=250, tune=250, sample_kwargs={"max_length": 1}, **QUIET).fit(
        X[:70], y[:70]
    )
    assert ours.idata_.attrs["inference"] == "hmc"
    assert ours.idata_.attrs["subset_share"] == pytest.approx(24 / 300, abs=0.005)
    tables = [model.predict_interval(X[70:]) for model in (ours, whole)]
    assert (tables[0] - tables[1]).abs()[["mean", "lower", "upper"]].mean().max() < 0.04

    # The reported error is the gap between the recorded and the true probabilities.
    recorded = np.exp(ours.idata_["log_likelihood"]["y"].to_numpy())
    true = ours.predict_posterior(X[:70]).to_numpy()
    gap = np.abs(recorded - np.where(y[:70], true, 1 - true)).mean()
    assert ours.idata_.attrs["subset_error"] == pytest.approx(gap, rel=0.4)


@pytest.mark.parametrize(
    "model",
    [
        bm.SCCMIL(n_subcategories=4, n_init=2, inference="ensemble"),
        bm.MIRVM(kernel="rbf", n_landmarks=40, inference="laplace"),
    ],
    ids=str,
)
def test_screening_finds_five_features_among_many(model, monkeypatch):
    monkeypatch.setattr("bayesmil.data.access.LARGE", 1_000_000)
    monkeypatch.setattr("bayesmil.inference.network.search._AFFORDABLE", 1)
    X, y = simulate((110, 400, 128), shift=3)
    model.set_params(draws=60, **QUIET).fit(X[:70], y[:70])
    assert roc_auc_score(y[70:], model.predict_proba(X[70:])[:, 1]) > 0.95


def test_a_rare_class_is_among_the_bags_that_rank_the_starts():
    y = (np.arange(5000) < 30).astype(int)
    chosen = _for_ranking(y)
    assert (len(set(chosen)), y[chosen].sum()) == (400, 30)
