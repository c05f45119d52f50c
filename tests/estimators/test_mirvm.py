"""MIRVM's fit against logistic regression, quadrature and simulated truth."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from bayesmil import MIRVM
from bayesmil.datasets import make_bags
from bayesmil.models.priors.shrinkage import INTERCEPT_SD
from tests.quick import SHORT


@pytest.fixture(scope="module")
def data():
    return make_bags(600, 30, 4, random_state=1)


@pytest.fixture(scope="module", params=["auto", "laplace"])
def model(data, request):
    return MIRVM(inference=request.param, random_state=0).fit(data.bags[:400], data.y[:400])


def test_bags_of_one_with_fixed_precisions_are_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = rng.random(200) < expit(X @ [1, -2, 0, 0.5] + 0.7)
    fitted = MIRVM(inference="laplace", precision=2.0, tol=1e-12).fit(X, y)
    # A constant column of this size gives the intercept the same prior.
    constant = INTERCEPT_SD * np.sqrt(2.0)
    reference = LogisticRegression(
        alpha=2, fit_intercept=False, solver="newton-cholesky", tol=1e-12
    )
    weights = reference.fit(np.column_stack([X, np.full(200, constant)]), y).coef_[0]
    np.testing.assert_allclose(fitted.coef_, weights[:4], atol=1e-6)
    np.testing.assert_allclose(fitted.intercept_, weights[4] * constant, atol=1e-6)


def test_log_evidence_equals_quadrature():
    data = make_bags(300, 1, 1, size_range=(1, 4), random_state=0)
    fitted = MIRVM(inference="laplace", precision=0.5, bag_size="ignore", focus=1).fit(
        data.bags, data.y
    )
    rows = np.concatenate(list(data.bags))
    w, b = np.meshgrid(np.linspace(-4, 4, 201), np.linspace(-5, 3, 201))
    joint = norm.logpdf(w, 0, 2**0.5) + norm.logpdf(b, -np.log(data.bags.sizes).mean(), 5)
    for bag, label in zip(data.bags, data.y, strict=True):
        z = (bag - rows.mean()) / rows.std()
        negative = np.prod(expit(-(z[..., None] * w + b)), axis=0)
        joint += np.log(1 - negative if label else negative)
    assert fitted.log_evidence_ == pytest.approx(logsumexp(joint) + 2 * np.log(0.04), abs=0.1)


def test_ard_ends_at_the_talks_fixed_point_and_prunes(data):
    fitted = MIRVM(prior="ard", bag_size="ignore", focus=1, draws=4000, random_state=0)
    table = fitted.fit(data.bags, data.y).feature_relevance()
    kept, sd = table["selected"].to_numpy(), np.concatenate(list(data.bags)).std(axis=0)
    update = 1 / ((table["mean"] ** 2 + table["sd"] ** 2) * sd**2)[kept]
    np.testing.assert_allclose(fitted.precision_[kept], update, rtol=0.15)
    assert kept[data.coef != 0].all()
    assert kept.sum() < 20
    assert (fitted.coef_[~kept] == 0).all()
    assert np.isinf(fitted.precision_[~kept]).all()


def test_ridge_learns_the_precision_of_greatest_evidence(data):
    fitted = MIRVM(prior="ridge", inference="laplace").fit(data.bags, data.y)
    assert np.ptp(fitted.precision_) == 0
    for factor in (0.4, 2.5):
        other = MIRVM(precision=fitted.precision_ * factor, inference="laplace").fit(
            data.bags, data.y
        )
        assert other.log_evidence_ < fitted.log_evidence_


def test_recovers_the_simulated_truth(data, model):
    table = model.feature_relevance(prob=0.999)
    np.testing.assert_array_equal(model.support_, data.coef != 0)
    assert ((table["lower"] < data.coef) & (data.coef < table["upper"])).all()
    assert np.abs(model.predict_proba(data.bags[400:])[:, 1] - data.bag_proba[400:]).mean() < 0.08
    scores = np.concatenate(model.predict_instance_proba(data.bags[400:]))
    assert roc_auc_score(np.concatenate(data.instance_labels[400:]), scores) > 0.9


@pytest.mark.parametrize("level", ["bag", "instance"])
def test_means_and_intervals_summarise_the_draws(data, model, level):
    draws = model.predict_posterior(data.bags[:40], level=level)
    table = model.predict_interval(data.bags[:40], level, prob=0.8)
    assert draws.dims == ("chain", "draw", level)
    np.testing.assert_allclose(table["mean"], draws.mean(("chain", "draw")), rtol=1e-9)
    bounds = draws.quantile([0.1, 0.9], ("chain", "draw"))
    np.testing.assert_allclose(table[["lower", "upper"]].T, bounds, rtol=1e-3)


def test_bag_draws_are_the_noisy_or_of_instance_draws(data, model):
    instances = model.predict_posterior(data.bags[:10], "instance")
    expected = 1 - (1 - instances).groupby("bag").prod()
    np.testing.assert_allclose(model.predict_posterior(data.bags[:10]), expected, atol=1e-12)


def test_draws_in_the_users_units_give_the_instance_probabilities(data):
    bags = [bag * np.linspace(0.01, 100, 30) + 7 for bag in data.bags]
    fitted = MIRVM(bag_size="ignore", focus=1, draws=20, random_state=0).fit(bags, data.y)
    posterior = fitted.idata_["posterior"]
    logits = posterior["coef"].values @ bags[0].T + posterior["intercept"].values[..., None]
    np.testing.assert_allclose(fitted.predict_posterior(bags[:1], "instance"), expit(logits))


def test_learning_the_bag_size_term_stops_size_from_deciding():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    bags = [rng.normal(size=(rng.choice([2, 200]), 3)) for _ in y]
    learned, plain = (
        MIRVM(bag_size=setting, inference="laplace").fit(bags, y) for setting in ("learn", "ignore")
    )
    assert learned.bag_size_coef_ == pytest.approx(-1, abs=0.15)
    assert learned.predict_proba(bags).std() < 0.1 < plain.predict_proba(bags).std()


def test_an_unfinished_fit_warns(data):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        MIRVM(max_iter=2, **SHORT).fit(data.bags, data.y)


def test_a_bad_setting_is_named_with_the_choices(data):
    with pytest.raises(ValueError, match="prior must be one of 'hierarchical', 'ard', 'ridge'"):
        MIRVM(prior="lasso").fit(data.bags, data.y)


def test_fitting_saving_and_predicting_import_neither_pymc_nor_matplotlib(tmp_path):
    script = """
import sys, bayesmil as bm
data = bm.datasets.make_bags(40, 3, 1, random_state=0)
bm.save(bm.MIRVM().fit(data.bags, data.y), sys.argv[1])
bm.load(sys.argv[1]).predict_interval(data.bags)
print(sorted({"pymc", "pytensor", "matplotlib", "numba"} & set(sys.modules)))
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.nc"], text=True)
    assert printed.strip() == "[]"
