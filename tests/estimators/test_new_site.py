"""A new site starts from what others have learned, as far as its own bags bear that out."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import bayesmil as bm
from bayesmil.estimators.transfer import successor
from tests.quick import SHORT, assembled

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"inference": "laplace", "draws": 400, "random_state": 0}
WEIGHTS = np.random.default_rng(0).normal(size=20)


def site(count, seed, weights=WEIGHTS):
    """Simulated: every feature matters a little, and the whole bag carries the value."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 1, 20)) + 0.5 * rng.normal(size=(count, 3, 20))
    value = X.mean(axis=1) @ weights
    return bm.Bags(X), (value + rng.logistic(size=count) > 0).astype(int), value


OLD, NEW, TEST = site(200, 1), site(16, 2), site(300, 3)
LABELS = {
    "same": OLD[1],
    "flipped": 1 - OLD[1],
    "shuffled": np.random.default_rng(0).permutation(OLD[1]),
}


def auc(model):
    proba = model.predict_proba(bm.Bags(TEST[0], tasks=["new"] * 300))[:, 1]
    return roc_auc_score(TEST[1], proba)


@pytest.fixture(scope="module")
def source():
    return bm.MIRVM(**QUICK).fit(*OLD[:2])


@pytest.mark.parametrize("labels", LABELS)
def test_the_correlation_is_learned_together_and_by_transfer(labels):
    alone = auc(bm.MIRVM(**QUICK).fit(*NEW[:2]))
    tasks = bm.Bags.from_tasks({"new": NEW[:2], "old": (OLD[0], LABELS[labels])})
    how = {"positive": 1} | QUICK
    joint = bm.MultiTaskMIRVM(**how).fit(*tasks)
    for model in (joint, bm.MIRVM(**how).fit(OLD[0], LABELS[labels]).transfer(*NEW[:2])):
        borrowed = np.ravel(model.borrowing_)[0]
        correlation = model.idata_["posterior"]["correlation"].mean()
        if labels == "shuffled":
            assert borrowed < 0.1
            assert auc(model) > alone - 0.025
        else:
            assert auc(model) > max(alone + 0.1, 0.9)
            assert correlation * (1 if labels == "same" else -1) > 0.6


def test_the_default_method_tells_a_related_source_from_an_unrelated_one():
    other = site(200, 4, np.random.default_rng(1).normal(size=20))
    tasks = bm.Bags.from_tasks({"new": site(30, 2)[:2], "old": OLD[:2], "other": other[:2]})
    model = bm.MultiTaskMIRVM(borrow="all", positive=1, **SHORT | {"draws": 60, "tune": 100})
    model.set_params(random_state=0).fit(*tasks)
    found = model.idata_["posterior"]["correlation"].mean(("chain", "draw")).to_series()
    assert found["new, old"] > 0.7 > 0.4 > abs(found["new, other"])
    assert auc(model) > 0.9
    assert "new, old 0." in str(model.diagnose()).replace("\n" + " " * 11, " ")


def test_the_prior_is_the_documented_gaussian(source):
    prior = assembled(successor(source), *NEW[:2]).model.prior.alike_by(1.0)
    draws, rho = source._posterior.of_task(0), 0.9985 * np.tanh(1)
    lifted = prior.offsets(np.stack([np.eye(23), np.zeros((23, 23))]))
    found = (lifted[0].T * prior.variance[0]) @ lifted[0] + np.diag(prior.variance[1])
    usual = np.r_[(draws[:, :20] ** 2).mean(axis=0), 5**2, 0.5**2, 1.75**2]
    expected = rho**2 * np.cov(draws.T, bias=True) + (1 - rho**2) * np.diag(usual)
    np.testing.assert_allclose(found, expected, atol=1e-9)
    np.testing.assert_allclose(prior.mean[0, :20], rho * draws[:, :20].mean(axis=0))


def test_without_data_the_chains_and_the_graph_give_that_prior(source):
    model = successor(source).set_params(inference="auto", draws=300, tune=100)
    prior, data, _ = assembled(model, *NEW[:2])
    data.__dict__["weights"] = np.full(16, 1e-9)
    theta = model._method.effort().fit(prior, data, np.random.default_rng(0)).posterior.theta
    drawn = model.sample_prior_predictive(*NEW[:2], draws=1200)["prior"]
    expected = 0.9985 * np.tanh(stats.norm(1.5, 1.5).ppf([0.25, 0.5]))
    np.testing.assert_allclose(drawn["correlation"].quantile([0.25, 0.5]), expected, atol=0.1)
    coef = drawn["coef"][0].to_numpy() / source._posterior.inputs[0].gain
    ours = theta[:, :, 0, :20].reshape(-1, 20)
    assert (abs(ours.mean(axis=0) - coef.mean(axis=0)) < 0.25 * coef.std(axis=0)).all()
    np.testing.assert_allclose(ours.std(axis=0), coef.std(axis=0), rtol=0.25)


def test_a_file_is_enough_for_five_bags_of_one_class_and_again(source, tmp_path):
    bm.save(source, path := tmp_path / "m.nc")
    negative = np.flatnonzero(NEW[1] == 0)[:5]
    first = bm.load(path).set_params(inference="auto", **SHORT | {"draws": 100})
    first = first.transfer(NEW[0][negative], np.zeros(5, int))
    assert first.classes_.tolist() == [0, 1]
    assert auc(first) > 0.9
    assert first.triage([bag + 3 for bag in TEST[0][:20]])["unusual"].all()
    bm.save(first, path)
    loaded = bm.load(path)
    assert loaded.borrowing_ == first.borrowing_ > 0.5
    assert auc(loaded.transfer(*site(10, 5)[:2])) > 0.88
    for again in (clone, lambda model: model.fit(*NEW[:2])):
        with pytest.raises(ValueError, match="does not hold the source"):
            again(loaded)


def test_a_clone_starts_from_the_same_source_whatever_becomes_of_that(source):
    first = (own := clone(source).fit(*OLD[:2])).transfer(*NEW[:2])
    own.fit(OLD[0], LABELS["shuffled"])
    np.testing.assert_array_equal(clone(first).fit(*NEW[:2]).coef_, first.coef_)
    with pytest.raises(ValueError, match="focus has no effect after transfer"):
        clone(first).set_params(focus=1).fit(*NEW[:2])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_chains_move_though_some_parameters_are_held():
    old, new = ([np.c_[bag, np.ones(3)] for bag in own[0]] for own in (OLD, NEW))
    source = bm.MIRVM(bag_size="ignore", **QUICK).fit(old, OLD[1])
    model = source.set_params(inference="auto", **SHORT | {"tune": 100}).transfer(new, NEW[1])
    assert model.idata_["sample_stats"]["acceptance_rate"].mean() > 0.7
    assert model.coef_[-1] == 0


def test_a_site_in_other_units_is_scaled_by_itself(source):
    model = source.transfer([100 * bag + 7 for bag in NEW[0]], NEW[1])
    proba = model.predict_proba([100 * bag + 7 for bag in TEST[0]])[:, 1]
    assert roc_auc_score(TEST[1], proba) > 0.88


def test_other_codes_keep_their_own_direction(source):
    model = source.transfer(NEW[0], NEW[1] + 1)
    assert model.positive_ == 2
    assert auc(model) > 0.9


def test_covariate_effects_are_carried_and_other_covariates_refused():
    def aged(count, seed):
        bags, _, value = site(count, seed)
        age = np.random.default_rng(seed).normal(60, 10, count)
        return bm.Bags(bags, covariates=pd.DataFrame({"age": age})), value + 0.2 * age

    source = bm.MILRegressor(pooling="mean", **QUICK).fit(*aged(200, 1))
    assert source.transfer(*aged(5, 2)).covariate_effects()["mean"].item() == pytest.approx(
        0.2, abs=0.03
    )
    with pytest.raises(ValueError, match="no effect for the covariates 'age'"):
        bm.MIRVM(**QUICK).fit(*NEW[:2]).transfer(aged(16, 2)[0], NEW[1])


def labelled(name, value, rng):
    z = value / 3 + 0.3 * rng.normal(size=len(value))
    time = rng.exponential(np.exp(-z))
    return {
        "continuous": 50 + 10 * z,
        "share": stats.norm.cdf(z / 2),
        "count": rng.poisson(3 * np.exp(z / 2)),
        "ordinal": np.digitize(z, [-1, 0, 1]),
        "classes": np.array(["low", "middle", "high"])[np.digitize(z, [-0.7, 0.7])],
        "sparse": z > 0,
        "survival": pd.DataFrame({"time": time.clip(max=3), "event": time < 3}),
    }[name]


@pytest.mark.parametrize(
    ("name", "estimator"),
    {
        **{name: bm.MILRegressor(name, **QUICK) for name in ("continuous", "share", "count")},
        "ordinal": bm.MILOrdinal(**QUICK),
        "survival": bm.MILSurvival(**QUICK),
        "classes": bm.MultiClassMIL(bm.MIRVM(**QUICK)),
        "sparse": bm.SparseMIRVM(n_features=3, max_features=3, **QUICK),
    }.items(),
)
def test_every_outcome_keeps_most_of_the_sources_skill_on_six_bags(name, estimator, tmp_path):
    rng = np.random.default_rng(7)
    old, few, test = ((X, labelled(name, value, rng)) for X, _, value in (OLD, site(6, 2), TEST))
    bm.save(estimator.fit(*old), path := tmp_path / "m.nc")
    bm.save(bm.load(path).transfer(*few), path)
    if name == "count":  # A few uncertain rates would decide its squared error.
        assert stats.spearmanr(bm.load(path).predict(test[0]), TEST[2]).statistic > 0.85
    else:
        assert bm.load(path).score(*test) > 0.8 * estimator.score(*test) > 0.35


def test_a_site_without_labels_has_wider_intervals():
    rng = np.random.default_rng(0)
    sites = {k: site(100, k, WEIGHTS + 0.3 * rng.normal(size=20))[:2] for k in range(3)}
    model = bm.MultiTaskMIRVM(**QUICK).fit(*bm.Bags.from_tasks(sites))
    with pytest.warns(UserWarning, match="task 'new' is new"):
        new = model.predict_interval(bm.Bags(TEST[0], tasks=["new"] * 300))
    known = [model.predict_interval(bm.Bags(TEST[0], tasks=[k] * 300)) for k in sites]
    assert (new.upper - new.lower).mean() > max((t.upper - t.lower).mean() for t in known)
    assert roc_auc_score(TEST[1], new["mean"]) > 0.9


def test_a_tasks_own_labels_do_not_vouch_for_the_others(shared):
    """Elephants and foxes say nothing of tigers. Judged by the joint draws, it lost 0.25."""
    from benchmarks.multitask import animals

    alone, together, _, borrowed = animals("tiger", 100)
    assert together > alone - 0.06
    assert borrowed < 0.5
