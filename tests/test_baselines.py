"""The benchmarks' baselines learn, and compute what their papers define."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from bayesmil import Bags
from bayesmil.data.segments import Segments
from benchmarks.baselines import BASELINES
from benchmarks.baselines.linear import solve, squared_hinge
from benchmarks.harness import cross_validate


@pytest.fixture(scope="module")
def simulated():
    """Each positive bag has one instance far out along the first two features."""
    rng = np.random.default_rng(0)
    y = np.arange(160) % 2
    arrays = [rng.normal(size=(rng.integers(2, 6), 4)) for _ in y]
    for bag, label in zip(arrays, y, strict=True):
        bag[0, :2] += 4 * label
    return Bags(arrays), y


@pytest.mark.parametrize("label", BASELINES)
def test_learns_simulated_bags(label, simulated):
    bags, y = simulated
    model = clone(BASELINES[label]).fit(bags[:100], y[:100])
    assert roc_auc_score(y[100:], model.predict_proba(bags[100:])[:, 1]) > 0.9
    assert model.score(bags[100:], y[100:]) > 0.8
    if hasattr(model, "predict_instance_proba"):
        tops = [scores.argmax() for scores in model.predict_instance_proba(bags[101::2])]
        assert np.mean(np.equal(tops, 0)) > 0.9


def test_set_kernel_equals_a_naive_transcription(simulated):
    bags, y = simulated[0][:40], simulated[1][:30]
    model = clone(BASELINES["RBF set kernel"]).fit(bags[:30], y)
    scaled = [model.scaler_.transform(bag) for bag in bags]
    sums = np.array([[rbf_kernel(a, b).sum() for b in scaled] for a in scaled])
    kernel = sums / np.sqrt(np.outer(sums.diagonal(), sums.diagonal()))
    svm = SVC(kernel="precomputed", C=10).fit(kernel[:30, :30], y)
    expected = svm.decision_function(kernel[30:, :30])
    np.testing.assert_allclose(model.decision_function(bags[30:]), expected, atol=5e-3)


def test_the_svm_solver_agrees_with_liblinear():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 5))
    y = (Z[:, 0] + rng.normal(size=200) > 0.5).astype(int)
    svm = LinearSVC(C=3, intercept_scaling=100, tol=1e-8)
    svm.fit(Z, y, sample_weight=1 / np.bincount(y)[y])
    theta = solve(Z, partial(squared_hinge, y=y), 3)
    np.testing.assert_allclose(theta, np.append(svm.coef_, svm.intercept_), atol=5e-3)


@pytest.mark.parametrize("label", ["MI-LR", "L-MIL-SVM"])
def test_gradients_equal_finite_differences(label):
    scores = np.random.default_rng(0).normal(size=10)
    loss = partial(
        BASELINES[label].loss, bags=Segments(np.array([1, 4, 2, 3])), y=np.array([1, 0, 0, 1])
    )
    expected = approx_fprime(scores, lambda at: loss(at)[0])
    np.testing.assert_allclose(loss(scores)[1], expected, atol=1e-5)


@pytest.mark.usefixtures("shared")
def test_set_kernel_matches_the_misvm_package_on_musk1():
    result = cross_validate(BASELINES["RBF set kernel"], "musk1")
    assert result.auc == pytest.approx(0.9598, abs=0.005)
