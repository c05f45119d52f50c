"""A task takes up the shared prior as far as its own bags favour that."""

import numpy as np
import pytest

import bayesmil as bm
from bayesmil.datasets import make_bags
from tests.quick import SHORT

QUICK = {"inference": "laplace", "draws": 400, "random_state": 0}


def task(features, n_bags, seed):
    data = make_bags(
        n_bags, coef=2.0 * np.isin(np.arange(40), features), size_range=(1, 4), random_state=seed
    )
    return data.bags, data.y


SOURCES = {"one": task([0, 1, 2], 300, 0), "two": task([0, 1, 2], 300, 1)}
NEW = {"alike": task([0, 1, 2], 60, 2), "other": task(range(20, 40), 100, 3)}


@pytest.mark.parametrize("inference", ["laplace", "auto"])
def test_a_related_task_borrows_and_an_unrelated_one_is_fitted_alone(inference):
    how = (
        QUICK if inference == "laplace" else SHORT | {"draws": 100, "tune": 100, "random_state": 0}
    )
    model = bm.MultiTaskMIRVM(**how).fit(*bm.Bags.from_tasks(SOURCES | NEW))
    shares = dict(zip(model.tasks_, model.borrowing_, strict=True))
    assert shares["alike"] > 0.9 > 0.1 > shares["other"]
    alone, table = bm.MIRVM(**how).fit(*NEW["other"]), model.feature_relevance().loc["other"]
    assert (abs(table["mean"] - alone.coef_) < 0.6 * table["sd"]).all()
    draws = model.idata_.posterior["coef"].sel(task="other")
    np.testing.assert_allclose(draws.mean(("chain", "draw")), table["mean"], atol=0.03)


def test_transfer_does_the_same_and_the_log_likelihood_is_that_of_the_draws():
    source = bm.MultiTaskMIRVM(**QUICK).fit(*bm.Bags.from_tasks(SOURCES))
    alike, other = (source.transfer(*data) for data in NEW.values())
    assert alike.borrowing_ > 0.9 > 0.1 > other.borrowing_
    bags, y = NEW["other"]
    proba = other.predict_posterior(bags)
    np.testing.assert_allclose(
        np.exp(other.idata_.log_likelihood["y"]), np.where(y, proba, 1 - proba), atol=1e-5
    )
