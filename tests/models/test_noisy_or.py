"""The NumPy likelihood against the product formula and against autodiff of `build_model`."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.graph import graph_replace
from scipy.special import expit

from bayesmil import MIRVM, Bags
from bayesmil.inference.log_likelihood import LogLikelihood
from tests.quick import assembled

SIZES = {"uneven": [1, 7, 2, 30, 1, 4], "bags of one": [1] * 6}
Y = np.array([1, 0, 1, 0, 0, 1])


def make_design(sizes, seed=0):
    rng = np.random.default_rng(seed)
    bags = Bags([rng.normal(5, 3, (size, 3)) for size in sizes])
    return bags, assembled(MIRVM(focus=1), bags, np.resize(Y, len(bags)))


@pytest.fixture(scope="module", params=SIZES)
def twins(request):
    """The NumPy design, and the graph's value, gradient and Hessian; `w_raw` is `w` here."""
    bags, design = make_design(SIZES[request.param])
    model = MIRVM(precision=1.0, focus=1).build_model(bags, Y)
    theta = pt.vector("theta", shape=(5,))
    values = [model.rvs_to_values[model[name]] for name in ("w_raw", "b", "c")]
    parts = dict(zip(values, [theta[:3], theta[3], theta[4]], strict=True))
    logp = graph_replace(model.observedlogp, parts)
    gradient = pytensor.function([theta], [logp, pt.grad(logp, theta)])
    return design, gradient


def point_at(design, theta):
    likelihood, prior = LogLikelihood.of(design.model, design.data), design.model.prior
    return likelihood, likelihood.at(prior, np.array([0 * theta, theta - prior.mean[0]]))


def value_and_gradient(design, theta):
    _, point = point_at(design, theta)
    return point.log_likelihood, point.gradient[1]


@pytest.mark.parametrize("intercept", [-700, -40, -2, 0, 3, 40, 700])
def test_value_and_gradient_equal_autodiff(twins, intercept):
    design, autodiff = twins
    theta = np.array([0.3, -0.5, 0.2, intercept, -0.4])
    value, gradient = value_and_gradient(design, theta)
    expected_value, expected_gradient = autodiff(theta)
    assert np.isfinite(gradient).all()
    np.testing.assert_allclose(value, expected_value, rtol=1e-9)
    np.testing.assert_allclose(gradient, expected_gradient, rtol=1e-8, atol=1e-10)


def test_observed_information_is_the_slope_of_the_autodiff_gradient(twins):
    design, autodiff = twins
    theta, step = np.array([0.3, -0.5, 0.2, -2, -0.4]), 1e-6 * np.eye(5)
    expected = [(autodiff(theta - h)[1] - autodiff(theta + h)[1]) / 2e-6 for h in step]
    likelihood, point = point_at(design, theta)
    information = likelihood.information(point, 0, np.arange(5))
    np.testing.assert_allclose(information, expected, atol=1e-6)


@given(st.lists(st.integers(1, 6), min_size=2, max_size=6), st.integers(0, 999))
def test_bag_probability_is_one_minus_the_product(sizes, seed):
    _, design = make_design(sizes, seed)
    theta = np.random.default_rng(seed).normal(size=(1, 5))
    function, block = design.model.function, design.data.sources[0].whole
    instances = block.segments.split(expit(function.instance_logits(block, theta)[0]))
    expected = [1 - np.prod(1 - p) for p in instances]
    np.testing.assert_allclose(expit(function.values(block, theta)[0]), expected, atol=1e-12)


def test_the_graph_has_named_dims():
    bags, _ = make_design(SIZES["uneven"])
    model = MIRVM().build_model(Bags(bags, ids=list("abcdef"), feature_names=list("xyz")), Y)
    assert model.named_vars_to_dims["w"] == ("feature",)
    assert model.coords["feature"] == tuple("xyz")
    assert model.coords["bag"] == tuple("abcdef")
