"""The one loop over folds, and the held-out density of every kind of label."""

import numpy as np
import pytest
from scipy import stats

import bayesmil as bm
from bayesmil.diagnostics import kfold_elpd
from bayesmil.estimators.base import BagEstimator
from bayesmil.estimators.held_out import cross_predict
from tests.outcomes import COEF, KINDS, estimator, simulate


def test_bags_held_out_twice_get_the_mean_and_others_nothing():
    y, folds = np.array([1.0, 2, 4, 8]), [([2, 3], [0, 1]), ([0, 3], [1, 2])]
    held = cross_predict(lambda X, y: y.sum(), lambda total, X, y: {"sum": total + y}, y, y, folds)
    assert held["sum"] == pytest.approx([13, 12.5, 13, np.nan], nan_ok=True)


@pytest.mark.parametrize("kind", KINDS)
def test_kfold_elpd_prefers_the_features_that_made_the_labels(kind):
    bags, y = simulate(kind, 100)
    real, blind = (
        kfold_elpd(estimator(kind), X, y, cv=3) for X in (bags, [b[:, 2:] for b in bags])
    )
    assert real.elpd - blind.elpd > 5
    assert 0 < real.p < 20


@pytest.mark.parametrize("kind", ["continuous", "survival"])
def test_kfold_elpd_is_near_the_true_density(kind):
    bags, y = simulate(kind, 300)
    mean = np.array([bag.mean(axis=0) @ COEF for bag in bags])
    if kind == "survival":
        times = stats.weibull_min(1.5, scale=np.exp(-mean / 1.5))
        truth = np.where(y["event"], times.logpdf(y["time"]), times.logsf(y["time"]))
    else:
        truth = stats.norm.logpdf(y, 10 + mean, 0.3)
    found = kfold_elpd(estimator(kind, pooling="mean"), bags, y, cv=3)
    assert found.elpd / 300 == pytest.approx(truth.mean(), abs=0.03)
    assert np.corrcoef(found.elpd_i, truth)[0, 1] > 0.95


def test_estimators_have_one_base_class():
    classes = {own for name in bm.__all__ if hasattr(own := getattr(bm, name), "fit")}
    bases = {base for own in classes for base in own.__mro__ if "bayesmil" in base.__module__}
    assert bases - classes == {BagEstimator}
