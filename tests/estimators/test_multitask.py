from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.linalg import block_diag
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict

import bayesmil as bm
from bayesmil.datasets import make_bags
from bayesmil.inference.joint import JointCovariance
from bayesmil.inference.log_likelihood import LogLikelihood
from tests.quick import assembled

WEIGHTS = np.r_[1.5, -1.5, 1.2, np.zeros(27)]


def joined(coefs, n_bags=200, **options):
    sets = [
        make_bags(n_bags, len(c), coef=c, random_state=k, **options) for k, c in enumerate(coefs)
    ]
    return bm.Bags.from_tasks({f"t{k}": (data.bags, data.y) for k, data in enumerate(sets)})


@pytest.fixture(scope="module")
def opposed():
    """Two tasks with opposite weights: the wrong task's weights cannot predict."""
    return joined([WEIGHTS, -WEIGHTS])


@pytest.fixture(scope="module")
def model(opposed):
    return bm.MultiTaskMIRVM(random_state=0).fit(*opposed)


@pytest.mark.parametrize("prior", ["hierarchical", "ard", "ridge"])
def test_one_task_gives_mirvm(prior):
    X, y = joined([WEIGHTS])
    one, many = (
        cls(prior=prior, inference="laplace", random_state=0).fit(X, y)
        for cls in (bm.MIRVM, bm.MultiTaskMIRVM)
    )
    np.testing.assert_allclose(many.coef_, [one.coef_])
    np.testing.assert_allclose(many.predict_posterior(X), one.predict_posterior(X))
    assert many.log_evidence_ == one.log_evidence_


def test_each_task_has_its_own_weights(model):
    np.testing.assert_allclose(model.coef_, [WEIGHTS, -WEIGHTS], atol=0.8)
    assert model.idata_["posterior"]["coef"].dims == ("chain", "draw", "task", "feature")
    assert model.feature_relevance().loc["t1", "mean"].tolist() == model.coef_[1].tolist()
    assert model.precision_[:3].max() < model.precision_[3:].min()


def test_the_stored_log_likelihood_is_that_of_each_bags_own_task(opposed):
    order = np.random.default_rng(0).permutation(400)
    X, y = opposed[0][order], opposed[1][order]
    fitted = bm.MultiTaskMIRVM(inference="laplace", draws=20, random_state=0).fit(X, y)
    proba = fitted.predict_posterior(X).values
    stored = np.exp(fitted.idata_["log_likelihood"]["y"])
    np.testing.assert_allclose(stored, np.where(y, proba, 1 - proba), atol=1e-9)


def test_cross_validation_and_grid_search_route_by_task(opposed):
    X, y = opposed
    cv = StratifiedKFold(3, shuffle=True, random_state=0)
    model = bm.MultiTaskMIRVM(inference="laplace", focus=1, positive=1, draws=100, random_state=0)
    proba = cross_val_predict(model, X, y, cv=cv, method="predict_proba")[:, 1]
    assert all(roc_auc_score(y[X.tasks == t], proba[X.tasks == t]) > 0.7 for t in ("t0", "t1"))
    search = GridSearchCV(model, {"share_mean": [False, True]}, cv=cv).fit(X, y)
    assert search.best_score_ > 0.62


def test_a_task_that_cannot_be_predicted_lists_the_known_ones(model, opposed):
    apart = bm.MultiTaskMIRVM(share_mean=False, borrow="all", inference="laplace").fit(*opposed)
    for fitted, tasks in ((model, None), (apart, ["t9"])):
        with pytest.raises(ValueError, match="known tasks are 't0', 't1'"):
            fitted.predict(bm.Bags([opposed[0][0]], tasks=tasks))


def test_tasks_may_differ_in_scale_and_have_one_class(opposed):
    X, y = opposed
    scaled = bm.Bags(
        [b * (1e4 if t == "t1" else 1) for b, t in zip(X, X.tasks, strict=True)], tasks=X.tasks
    )
    model = bm.MultiTaskMIRVM(share_mean=False, inference="laplace", random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="different units"):
        fitted = bm.MultiTaskMIRVM(inference="laplace", random_state=0).fit(scaled, y)
    np.testing.assert_allclose(fitted.predict_proba(scaled), model.predict_proba(X), atol=1e-6)
    y = y * (X.tasks == "t0")
    assert bm.MultiTaskMIRVM(inference="laplace").fit(X, y).predict_proba(X[200:])[:, 1].max() < 0.1


def test_data_sets_are_aligned_by_name():
    frame = pd.DataFrame({"a": [1.0], "b": [2.0]})
    X, _ = bm.Bags.from_tasks({"p": ([frame], [0]), "q": ([frame[["b", "a"]]], [1])})
    np.testing.assert_array_equal(X[0], X[1])
    with pytest.raises(ValueError, match="Task 'q' is missing the columns 'b'"):
        bm.Bags.from_tasks({"p": ([frame], [0]), "q": ([frame[["a"]]], [1])})


def test_multi_label_bags_are_not_copied():
    data = make_bags(20, 3, 1, random_state=0)
    X, y = bm.Bags.from_tasks({"p": (data.bags, data.y), "q": (data.bags, 1 - data.y)})
    assert X[0] is X[20] is data.bags[0]
    first, second = assembled(bm.MultiTaskMIRVM(), X, y).data.sources
    assert first is second


def test_the_degree_of_pooling_is_learned(model):
    same = bm.MultiTaskMIRVM(inference="laplace").fit(*joined([WEIGHTS] * 3, 100))
    assert same.pooling_ > 0.7
    assert model.pooling_ < 0.3


def test_the_graph_correlates_the_tasks_as_documented():
    graph = bm.MultiTaskMIRVM(prior="ridge").build_model(*joined([WEIGHTS] * 2, 9))
    graph = pm.do(graph, {"likeness": np.array([1.0, -0.5]), "scale": 2.0})
    w, b = pm.draw([graph["w"], graph["b"]], 1000, 0, mode="FAST_COMPILE")
    rho = np.tanh(1) * np.tanh(-0.5)
    expected = np.array([[1, rho], [rho, 1]])
    np.testing.assert_allclose(np.cov(w.swapaxes(0, 1).reshape(2, -1)), 4 * expected, atol=0.1)
    np.testing.assert_allclose(np.cov(b.T), 25 * expected, atol=3)


@pytest.mark.parametrize("n_bags", [8, 60], ids=["in bag space", "in parameter space"])
def test_the_joint_gaussian_and_the_slope_of_its_evidence_equal_dense_algebra(n_bags):
    model, data, _ = assembled(bm.MultiTaskMIRVM(), *joined([WEIGHTS] * 3, n_bags))
    prior = replace(model.prior, likeness=np.array([1.0, -0.5, 2.0]))
    likelihood, size = LogLikelihood.of(model, data), model.layout.size
    curvatures = likelihood.curvatures(likelihood.at(prior, np.zeros((4, size))))

    def precision(loadings):
        lift = np.hstack([np.vstack([*map(np.diag, loadings)]), np.eye(3 * size)])
        curvature = lift.T @ block_diag(*(c.matrix for c in curvatures)) @ lift
        return curvature + np.diag(1 / prior.variance.ravel())

    found, exact = JointCovariance(curvatures, prior), np.linalg.inv(precision(prior.loadings))
    u = np.random.default_rng(0).normal(size=(4, size))
    np.testing.assert_allclose(found.times(u).ravel(), exact @ u.ravel(), atol=1e-6)
    gamma = 1 - exact.diagonal() / prior.variance.ravel()
    np.testing.assert_allclose(found.determined.ravel(), gamma, atol=1e-5)
    assert found.log_det == pytest.approx(
        np.log(prior.variance).sum() - np.linalg.slogdet(exact)[1]
    )
    lift = np.hstack([np.diag(prior.loadings[1]), np.eye(size, 3 * size, size)])
    np.testing.assert_allclose(
        found.factor(1).T @ found.factor(1), lift @ exact @ lift.T, atol=1e-6
    )
    step = 1e-5 * np.outer([0, 1, 0], prior.linked)
    up, down = (np.linalg.slogdet(precision(prior.loadings + s))[1] for s in (step, -step))
    assert found.by_loading(u)[0][1] == pytest.approx((up - down) / 4e-5, rel=1e-3)
