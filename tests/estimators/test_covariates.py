"""Covariates, against logistic regression, the PyMC graph and simulated truth."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import bayesmil as bm
from bayesmil.estimators.graph import for_graph
from bayesmil.models.graph import build_graph, parameters_of
from tests.quick import SHORT

QUIET = {"progress": False, "random_state": 0}
SITES = pd.Series([-1.5, -0.5, 0.5, 1.5], list("abcd"))


def study(n_bags=300, size=3, seed=0):
    """A year adds 0.08 to each instance's log odds, smoking 1, and each site its own."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.normal(60, 10, n_bags),
            "smoker": rng.choice(["no", "yes"], n_bags),
            "site": rng.choice(SITES.index, n_bags),
        }
    )
    offset = 0.08 * (frame["age"] - 60) + (frame["smoker"] == "yes") + frame["site"].map(SITES)
    X = rng.normal(size=(n_bags, size, 3))
    proba = expit(1.5 * X[..., 0] + offset.to_numpy()[:, None] - 1 - np.log(size))
    return bm.Bags(X, covariates=frame), (rng.random(proba.shape) < proba).any(axis=1).astype(int)


def changed(bags, **columns):
    return bm.Bags(bags, covariates=bags.covariates.assign(**columns))


BAGS, Y = study()
NEW, NEW_Y = study(seed=1)


@pytest.fixture(scope="module")
def model():
    return bm.MIRVM(**QUIET).fit(BAGS, Y)


@pytest.mark.parametrize(
    "estimator",
    [
        bm.MIRVM(prior="ard"),
        bm.MIRVM(inference="laplace", kernel="rbf", n_landmarks=20),
        bm.MultiTaskMIRVM(**SHORT),
        bm.SparseMIRVM(inference="laplace", draws=100),
        bm.SCCMIL(n_subcategories=3, draws=100),
        bm.SCCMIL(n_subcategories=3, inference="ensemble", n_init=4),
        bm.SCCMIL(n_subcategories=2, inference="map"),
    ],
    ids=lambda estimator: " ".join(repr(estimator).split()),
)
def test_every_model_uses_them_and_saves_them(estimator, tmp_path):
    with warnings.catch_warnings(action="ignore"):  # Of short runs.
        estimator.set_params(**QUIET).fit(BAGS, Y)
    plain = bm.MIRVM(inference="laplace", **QUIET).fit(list(BAGS), Y).predict_proba(list(NEW))
    assert log_loss(NEW_Y, estimator.predict_proba(NEW)) < log_loss(NEW_Y, plain) - 0.05
    means = estimator.covariate_effects().set_index(["covariate", "level"])["mean"]
    assert means["age", ""] > 0
    assert means["site", "d"] > means["site", "b"] > means["site", "a"]
    bm.save(estimator, tmp_path / "model.nc")
    loaded = bm.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(NEW), estimator.predict_proba(NEW))


def test_effects_are_in_the_users_units_and_hold_the_truth(model):
    table = model.covariate_effects(prob=0.99)
    truth = pd.concat([pd.Series({"age": 0.08, "smoker: yes": 1}), SITES.add_prefix("site: ")])
    assert truth.between(*(table.loc[truth.index, end] for end in ("lower", "upper"))).all()
    assert table.loc["age", "upper"] - table.loc["age", "lower"] < 0.1
    assert table.loc["smoker: yes", "against"] == "no"
    np.testing.assert_allclose(table["odds_lower"], np.exp(table["lower"]))


def test_bags_of_one_give_logistic_regression():
    bags, y = study(2000, size=1)
    frame = bags.covariates[["age", "smoker"]]
    table = (
        bm.MIRVM(inference="laplace").fit(bm.Bags(bags, covariates=frame), y).covariate_effects()
    )
    design = np.c_[frame["age"], frame["smoker"] == "yes", np.concatenate(list(bags))]
    plain = LogisticRegression(alpha=0, solver="newton-cholesky").fit(design, y)
    np.testing.assert_allclose(table["mean"], plain.coef_[0, :2], rtol=0.02)


@pytest.mark.parametrize(
    "estimator", [bm.MIRVM(), bm.MultiTaskMIRVM(), bm.SCCMIL(n_subcategories=2)], ids=str
)
def test_values_are_the_graphs_and_slopes_are_their_differences(estimator):
    bags = bm.Bags(changed(BAGS[:20], site=[*"abcd"] * 5), tasks=["x", "y"] * 10)
    model, data = for_graph(estimator, bags, Y[:20])
    graph, names = build_graph(model, data), [*model.prior.needed, "bag_logit"]
    drawn = pm.draw([graph[name] for name in names], random_seed=1, mode="FAST_COMPILE")
    draws = {name: values[None, None] for name, values in zip(names, drawn, strict=True)}
    theta, own = parameters_of(model, data, draws)[0, 0, -1], data.members[-1]
    block = model.predictor.copied(bags[own], len(data.tasks) - 1)
    at, steps = model.function.at(block, theta), 1e-6 * np.eye(len(theta))
    np.testing.assert_allclose(at.values, drawn[-1][own], rtol=1e-4, atol=1e-5)
    up, down = (model.function.values(block, theta + sign * steps) for sign in (1, -1))
    np.testing.assert_allclose(at.jacobian, (up - down).T / 2e-6, atol=1e-4)


def test_an_unseen_site_gets_the_middle_and_a_wider_interval(model):
    with pytest.warns(UserWarning, match="'site' is 'elsewhere'"):
        unseen = model.predict_interval(changed(NEW, site="elsewhere"))
    low, middle, high = (model.predict_interval(changed(NEW, site=site)) for site in "abd")
    assert ((low["mean"] < unseen["mean"]) & (unseen["mean"] < high["mean"])).all()
    assert (unseen["upper"] - unseen["lower"]).mean() > 2 * (
        middle["upper"] - middle["lower"]
    ).mean()


def test_missing_values_are_counted_and_have_their_own_effect():
    lost = (Y == 1) & (np.arange(len(Y)) % 3 == 0)
    bags = changed(BAGS, age=BAGS.covariates["age"].mask(lost))
    row = (
        bm.MIRVM(**SHORT | {"draws": 100}, **QUIET)
        .fit(bags, Y)
        .covariate_effects()
        .loc["age: (missing)"]
    )
    assert row["bags"] == lost.sum()
    assert row["lower"] > 1


def test_spelling_order_and_further_columns_do_not_matter(model):
    frame = NEW.covariates.assign(site=NEW.covariates["site"].str.upper(), height=1.7)
    other = bm.Bags(NEW, covariates=frame.iloc[:, ::-1].rename(columns=str.title))
    np.testing.assert_array_equal(model.predict_proba(other), model.predict_proba(NEW))


def test_a_covariate_that_is_needed_is_named(model):
    with pytest.raises(ValueError, match="needs the covariates 'site'"):
        model.predict_proba(bm.Bags(NEW, covariates=NEW.covariates.drop(columns="site")))
    with pytest.raises(ValueError, match="needs the covariates 'age'"):
        model.predict_interval(list(NEW), "instance")


def test_they_follow_their_bags():
    frame = pd.DataFrame({"age": [30, 20, 10]}, index=["c", "b", "a"])
    bags = bm.Bags(np.zeros((3, 1, 1)), ids=["a", "b", "c"], covariates=frame)
    assert bags[[2, 0]].covariates["age"].tolist() == [30, 10]
