"""Inputs on which a fit can go wrong without a word."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import log_loss, make_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score

import bayesmil as bm
from bayesmil.data.wild import tamed
from bayesmil.estimators.recognition import seen_in_training

QUICK = {"inference": "laplace", "draws": 100, "progress": False, "random_state": 0}
Y = np.arange(60) % 2


def witnesses(seed, shift=3.0):
    X = np.random.default_rng(seed).normal(size=(60, 6, 3))
    X[Y == 1, 0, 0] += shift
    return X


@pytest.mark.parametrize("value", [5000.0, -1e12])
def test_a_slip_in_one_value_does_not_ruin_the_fit(value):
    X = witnesses(0)
    X = X.clip(min=0) if value < 0 else X
    X[4, 1, 0], model = value, bm.MIRVM(focus=1, positive=1, **QUICK)
    with pytest.warns(UserWarning, match="Bag 4 has .* in the feature 'dose'"):
        model.fit(bags := bm.Bags(X, feature_names=["dose", "b", "c"]), Y)
    assert roc_auc_score(Y, model.predict_proba(witnesses(1))[:, 1]) > 0.85
    assert bags[4][1, 0] == value
    assert seen_in_training(model, bags).all()


@pytest.mark.parametrize("count", [1, 40])
def test_a_code_is_refused_however_many_bags_have_it(count):
    X, age = witnesses(0), np.linspace(30, 80, 60)
    X[:count, 2, 1] = -9999
    with pytest.raises(ValueError, match=r"-9999 in the feature 1.*a code"):
        bm.MIRVM().fit(X, Y)
    with pytest.raises(ValueError, match=r"-9999 in the feature '?1.*a code"):
        bm.MIRVM().fit([*map(sparse.csr_array, X)], Y)
    age[:count] = 999
    with pytest.raises(ValueError, match=r"999 in the covariate 'age'.*a code"):
        bm.MIRVM().fit(bm.Bags(witnesses(0), covariates={"age": age}), Y)
    times = {"time": age, "event": Y}
    for model, y in [
        (bm.MILRegressor(), age),
        (bm.MILRegressor("count"), age.round()),
        (bm.MILSurvival(), times),
        (bm.MILOrdinal(), np.where(age == 999, 999, np.arange(60) % 3)),
    ]:
        with pytest.raises(ValueError, match=r"has 999 in the label.*a code"):
            model.fit(witnesses(0), y)


def test_a_wild_measurement_does_not_ruin_a_fit_or_a_transfer():
    X = witnesses(0, shift=0)
    y = np.r_[(truth := X[..., 0].mean(axis=1))[:-1], 700]
    with pytest.warns(UserWarning, match="Bag 59 has 700 in the label"):
        model = bm.MILRegressor(pooling="mean", **QUICK).fit(X, y)
    assert model.score(X, truth) > 0.9
    with pytest.raises(ValueError, match="a code"):
        model.transfer(X, np.r_[y[:-1], -9999])


@given(st.integers(0, 10_000), st.sampled_from([3, 1000]))
def test_witnesses_rare_words_and_skewed_values_are_not_wild(seed, shift):
    rng, X = np.random.default_rng(seed), witnesses(seed, shift)
    X[..., 1], X[..., 2] = rng.poisson(0.02, (60, 6)) * 50, rng.exponential(size=(60, 6))
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(list(tamed(bm.Bags(X))), X)


def test_the_public_sets_have_nothing_wild(shared):
    for path in [*shared.glob("benchmarks/*.npz"), *shared.glob("instances/*.npz")]:
        with np.load(path) as data, warnings.catch_warnings(action="error"):
            bags = tamed(bm.Bags(np.split(data["X"], data["sizes"].cumsum()[:-1])))
            np.testing.assert_array_equal(np.vstack(list(bags)), data["X"])


def test_shares_far_below_one_instance_are_learned(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1, 3)) + rng.normal(size=(400, 10, 3))
    y = 0.005 / (1 + np.exp(-X[..., 0].mean(axis=1) - 0.3 * rng.normal(size=400)))
    bm.save(bm.MILRegressor("share", **QUICK).fit(X[:100], y[:100]), tmp_path / "m.nc")
    model, new, truth = bm.load(tmp_path / "m.nc"), X[100:], y[100:]
    table = model.predict_interval(new)
    assert model.score(new, truth) > 0.7
    assert ((table["new_lower"] < truth) & (truth < table["new_upper"])).mean() == pytest.approx(
        0.9, abs=0.07
    )
    assert (table["new_upper"] - table["new_lower"]).mean() < 0.6 * np.ptp(
        np.quantile(truth, [0.05, 0.95])
    )


def test_two_labels_are_not_scored_as_two_classes():
    X = np.random.default_rng(0).normal(size=(120, 5, 3))
    model, y = bm.MultiClassMIL(bm.MIRVM(**QUICK)), (X[..., :2].max(axis=1) > 1.1).astype(int)
    assert (cross_val_score(model, X, y, cv=2, scoring="roc_auc") > 0.9).all()
    scorer = make_scorer(
        lambda y, p: log_loss(y.ravel(), p.ravel()), response_method="predict_proba"
    )
    assert scorer(model.fit(X, y), X, y) == log_loss(y.ravel(), model.predict_proba(X).ravel())


def test_what_was_not_estimated_has_no_interval():
    X = witnesses(0)
    X[..., 2] = 7
    model = bm.MIRVM(**QUICK).fit(bm.Bags(X, covariates={"dose": [1] * 60}), Y)
    ends = model.feature_relevance()[["sd", "lower", "upper", "effect_lower", "effect_upper"]]
    assert ends.isna().sum(axis=1).tolist() == [0, 0, 5]
    assert model.covariate_effects()[["lower", "odds_upper"]].isna().all(axis=None)
