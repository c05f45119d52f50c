"""MILRegressor and MILSurvival, against independent fits and simulated truth."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import bayesmil as bm
from bayesmil.metrics.survival import concordance
from tests.outcomes import COEF, estimator, simulate

WIDE = {"precision": 1e-4, "draws": 4000}


def of_one(kind):
    bags, y = simulate(kind, 1000, sizes=(1, 2))
    return bags, y, sm.add_constant(np.concatenate(list(bags)))


def assert_agrees(model, coef, sd):
    table = model.feature_relevance()
    assert (abs(table["mean"] - coef) < 0.2 * sd).all()
    np.testing.assert_allclose(table["sd"], sd, rtol=0.1)


@pytest.mark.parametrize("kind", ["continuous", "share", "count"])
def test_bags_of_one_agree_with_statsmodels(kind):
    bags, y, X = of_one(kind)
    fit = sm.OLS(y, X).fit() if kind == "continuous" else sm.Logit(y, X).fit(disp=0)
    model = estimator(kind, **WIDE).fit(bags, y)
    assert_agrees(model, fit.params[1:], fit.bse[1:])
    np.testing.assert_allclose(model.predict(bags[:9]), fit.predict(X[:9]), atol=0.02)
    if kind == "continuous":
        ends = fit.get_prediction(X[:9]).conf_int(obs=True, alpha=0.1)
        found = model.predict_interval(bags[:9])[["new_lower", "new_upper"]]
        np.testing.assert_allclose(found, ends, atol=0.03)


def test_counts_beyond_the_bags_size_agree_with_a_negative_binomial_regression():
    bags, _, X = of_one("count")
    y = np.random.default_rng(0).negative_binomial(3, 3 / (3 + np.exp(1 + X[:, 1:] @ COEF / 2)))
    fit = sm.NegativeBinomial(y, X).fit(disp=0)
    model = estimator("count", **WIDE).fit(bags, y)
    assert model.pooling_ == "sum"
    assert_agrees(model, fit.params[1:4], fit.bse[1:4])
    assert model.idata_.posterior["concentration"].median() == pytest.approx(
        1 / fit.params[4], 0.05
    )


def test_survival_in_bags_of_one_agrees_with_scipys_weibull_and_with_cox():
    bags, y, X = of_one("survival")

    def weibull(p):
        return stats.weibull_min(np.exp(p[4]), scale=np.exp(-X @ p[:4] / np.exp(p[4])))

    def cost(p):
        return -np.where(
            y["event"], weibull(p).logpdf(y["time"]), weibull(p).logsf(y["time"])
        ).sum()

    best, cox = minimize(cost, np.zeros(5)).x, sm.PHReg(y["time"], X[:, 1:], y["event"]).fit()
    model = estimator("survival", **WIDE).fit(bags, y)
    assert_agrees(model, best[1:4], cox.bse)
    assert (abs(model.coef_ - cox.params) < cox.bse).all()
    curves = model.predict_survival(bags[:9], [0, 0.5, 2]).pivot(index="time", columns="bag")
    np.testing.assert_allclose(
        curves["mean"], weibull(best).sf([[0], [0.5], [2]])[:, :9], atol=0.01
    )


@pytest.mark.parametrize(("pool", "name"), [(np.mean, "mean"), (np.max, "softmax")])
def test_the_evidence_finds_the_pooling_and_contributions_add_up(pool, name):
    bags = simulate("continuous")[0]
    y = np.random.default_rng(0).normal([100 * pool(bag @ COEF) for bag in bags], 30)
    model = estimator("continuous").fit(bags, y)
    assert model.pooling_ == name
    parts, mean = model.predict_interval(bags, "instance"), model.predict(bags)
    sums = parts.groupby("bag", sort=False)["contribution"].sum()
    np.testing.assert_allclose(sums, mean - mean.mean(), atol=0.01)


def test_shares_identify_instance_probabilities_in_large_bags():
    bags = simulate("share", 100, sizes=(300, 301))[0]
    moved = [
        bag + shift for bag, shift in zip(bags, simulate("share", 100, 1, (1, 2))[0], strict=True)
    ]
    truth = [expit(bag @ COEF - 1) for bag in moved]
    y = np.random.default_rng(0).binomial(1, truth).mean(axis=1)
    model = estimator("share").fit(moved, y)
    assert abs(np.array(model.predict_instance_proba(moved)) - truth).mean() < 0.015


def test_survival_takes_scikit_survivals_array_and_any_unit_of_time():
    bags, y = simulate("survival")
    days = np.array(
        [*zip(y["event"], 365 * y["time"], strict=True)], [("dead", "?"), ("days", "f8")]
    )
    first, second = (estimator("survival").fit(bags, given) for given in (y, days))
    np.testing.assert_allclose(first.predict(bags), second.predict(bags), atol=1e-3)


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans(), st.integers(0, 3)), min_size=2))
def test_the_c_index_is_that_of_a_loop_over_pairs(rows):
    pairs = [
        (1 + np.sign(a[2] - b[2])) / 2
        for a, b in itertools.permutations(rows, 2)
        if a[1] and (a[0] < b[0] or (a[0] == b[0] and not b[1]))
    ]
    table = np.array(rows, dtype=float)
    found = concordance(table[:, :2], table[:, 2], np.ones((1, len(rows))))
    np.testing.assert_allclose(found, np.mean(pairs) if pairs else np.nan)


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        ("share", [0, 1, 45, 0.5], r"at most 1 .* bag 'b2' has 45"),
        ("share", [0, 1, -0.1, 0.5], "negative, but bag 'b2'"),
        ("count", [0, 1, 2.5, 1], "whole number, but bag 'b2'"),
        ("continuous", ["1", "2", "<3", "4"], "bag 'b2' has '<3'"),
        ("continuous", [2, 2, 2, 2], "nothing to learn"),
        ("survival", {"time": [1, 2, -3, 4], "event": [1, 0, 1, 1]}, "negative, but bag 'b2'"),
        ("survival", {"time": [1, 2, 3, 4], "event": [0, 0, 0, 0]}, "no events.*'b0'"),
        (
            "survival",
            {"time": [1, 2, 3, 4], "event": [1, 1, 2, 1]},
            "1 or 0, but column 'event' has 1, 2",
        ),
        ("survival", pd.DataFrame({"a": [1, 2, 3, 4], "b": [5, 6, 7, 8]}), "time and event"),
        ("classes", ["none", "none", "owl", "none"], "'owl' has only bag 'b2'"),
    ],
)
def test_impossible_labels_are_named(kind, y, message):
    with pytest.raises(ValueError, match=message):
        estimator(kind).fit(simulate(kind, 4)[0], y)


def test_the_plots_show_the_counts_and_kaplan_meiers_curves():
    figure = bm.plots.confusion(["a", "a", "b"], ["a", "b", "b"])
    assert [text.get_text() for text in figure.axes[0].texts] == ["1", "1", "0", "1"]
    y = simulate("survival")[1]
    first = bm.plots.kaplan_meier(y, np.arange(150)).axes[0].lines[0].get_xydata()
    expected = sm.SurvfuncRight(y["time"][:50], y["event"][:50])
    np.testing.assert_allclose(
        first[np.isin(first[:, 0], expected.surv_times), 1], expected.surv_prob
    )
    plt.close("all")
