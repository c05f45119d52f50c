"""`sample_weight`: a bag of weight k is k bags."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.base import clone

import bayesmil as bm
from tests.outcomes import KINDS, estimator, simulate

BAGS, CLASSES = simulate("classes", 80)
Y = (CLASSES == "owl") ^ (np.arange(80) % 7 == 0)
WEIGHTS = np.where(Y, 4, 1) * (np.arange(80) % 9 > 0)
QUICK = {"draws": 300, "random_state": 0}
MODELS = {
    "laplace": (bm.MIRVM(inference="laplace", **QUICK), 0.002),
    "ard": (bm.MIRVM(prior="ard", **QUICK), 0.002),
    "auto": (bm.MIRVM(**QUICK), 0.02),
    "sparse": (bm.SparseMIRVM(n_features=3, inference="laplace", **QUICK), 0.02),
    "sccmil": (bm.SCCMIL(n_subcategories=2, **QUICK), 0.04),
}
AVERAGE = pytest.param(
    bm.AutoMIL(random_state=0),
    0.06,
    marks=pytest.mark.xfail(
        reason="The gap is 0.08: copies are left out by refits, and weighted bags by reweighting.",
        raises=AssertionError,
        strict=True,
    ),
)


def gap(first, second):
    return abs(first.predict_interval(BAGS)["mean"] - second.predict_interval(BAGS)["mean"]).mean()


@pytest.mark.parametrize(
    ("model", "error"),
    [*MODELS.values(), AVERAGE],
    ids=[*MODELS, "automil"],
)
def test_whole_weights_are_repeats(model, error):
    again = np.arange(80).repeat(WEIGHTS)
    weighted = clone(model).fit(BAGS, Y, sample_weight=WEIGHTS)
    assert weighted.predict_proba(BAGS)[:, 1].mean() > Y.mean() + 0.1
    assert gap(weighted, clone(model).fit(BAGS[again], Y[again])) < error


@pytest.mark.parametrize("kind", KINDS)
def test_so_they_are_for_other_labels(kind):
    y, again = simulate(kind, 80)[1], np.arange(80).repeat(WEIGHTS)
    weighted = estimator(kind).fit(BAGS, y, sample_weight=WEIGHTS)
    repeated = estimator(kind).fit(BAGS[again], y.take(again, axis=0))
    assert gap(weighted, repeated) < 0.02
    assert gap(weighted, repeated) < gap(weighted, estimator(kind).fit(BAGS, y)) / 2


@pytest.mark.parametrize("inference", ["laplace", "auto"])
def test_fractions_agree_with_a_weighted_logistic_regression(inference):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 2)), rng.uniform(0.5, 5, 200)
    y = (rng.logistic(size=200) < X[:, 0]).astype(int)
    fit = sm.GLM(y, sm.add_constant(X), sm.families.Binomial(), freq_weights=weights).fit()
    model = bm.MIRVM(precision=1e-3, inference=inference, **QUICK).fit(X, y, weights)
    np.testing.assert_allclose(model.coef_, fit.params[1:], atol=0.03)
    np.testing.assert_allclose(model.feature_relevance()["sd"], fit.bse[1:], rtol=0.15)


def test_the_published_loss_balances_the_classes_whatever_their_weight():
    model = bm.SCCMIL(inference="map", n_subcategories=2, max_iter=1, random_state=0)
    loss = (recipe := model._recipe(model))._likelihood(recipe.effort())
    y, weights = Y.astype(int), np.random.default_rng(0).uniform(1, 9, 80)
    totals = np.bincount(y, loss.powers(y, weights) * loss.log_density(np.zeros(80), y))
    np.testing.assert_allclose(totals, -model.C * np.log(2))


def test_a_negative_weight_names_its_bag_and_no_weight_stays_behind():
    model = bm.MIRVM(inference="laplace")
    with pytest.raises(ValueError, match="bag 'b1' has -1"):
        model.fit(BAGS, Y, sample_weight=np.r_[1, -1, np.ones(78)])
    before = clone(model).fit(BAGS, Y).coef_
    model.fit(BAGS, Y, sample_weight=WEIGHTS + 1)
    np.testing.assert_allclose(model.fit(BAGS, Y).coef_, before)
