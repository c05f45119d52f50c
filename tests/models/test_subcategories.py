"""SCC-MIL's NumPy network against the paper's equations, and against autodiff of `build_model`."""

from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import graph_replace
from scipy.special import expit, logit

from bayesmil import SCCMIL, Bags
from bayesmil.data.sources import InMemory
from bayesmil.estimators.graph import for_graph
from bayesmil.inference.algorithm_1 import Algorithm1
from bayesmil.models.likelihoods.balanced import CrossEntropy, Margin
from bayesmil.models.priors import anchors as priors
from tests.quick import assembled

K, SIZE = 2, 12
RNG = np.random.default_rng(0)
BAGS = Bags([RNG.normal(5, 3, (size, 3)) for size in [1, 7, 2, 30, 1, 4, 3]])
Y = np.array([1, 0, 1, 0, 0, 1, 0])
MODEL, DATA, _ = assembled(SCCMIL(n_subcategories=K, r=3, focus=1), BAGS, Y)
NETWORK, SCALING = MODEL.function, MODEL.predictor.scaling[0]
(BLOCK,) = MODEL.predictor.blocks(BAGS, 0)
# `build_model` holds the rows that a fit uses, which are rounded to single precision.
ROUNDED = replace(BLOCK, rows=BLOCK.rows.astype(np.float32).astype(np.float64))
POINT = RNG.normal(size=SIZE)
POWERS = [1, 1.5, 3, 20, 100]


def theta_at(r):
    return np.append(POINT[:-1], np.log(r))


def balanced(margin):
    return CrossEntropy(100) if margin is None else Margin(100, margin)


def cost(loss, values):
    """Its value, and its derivative in each bag's logit."""
    return -loss.log_density(values, Y).sum(), -loss.score(values, Y)


def naive_bag_proba(theta):
    """Equations 1 to 4."""
    M, w, r = theta[:8].reshape(4, K), theta[8:11], np.exp(theta[11])
    proba = []
    for bag in BAGS:
        z = [[*(expit(mu @ [*x, 1]) for mu in M.T), 1] for x in SCALING.transform(bag)]
        proba.append((sum(expit(w @ z_j) ** r for z_j in z) / len(bag)) ** (1 / r))
    return np.array(proba)


def naive_loss(theta, margin, C=100):
    """Equations 5 and 7, without the penalty."""
    P = naive_bag_proba(theta)
    if margin is None:
        return -C * np.log(P[Y == 1]).mean() - C * np.log(1 - P[Y == 0]).mean()
    hinge = np.maximum(0, margin + np.where(Y, 1, -1) * (0.5 - P)) ** 2
    return C * hinge[Y == 1].mean() + C * hinge[Y == 0].mean()


@pytest.fixture(scope="module")
def twins():
    """Per loss: the NumPy problem, its prior, and the graph's derivatives, compiled together."""
    u, by_bag = pt.vector("u", shape=(SIZE + 3,)), pt.vector("by_bag", shape=(len(Y),))
    problems, outputs = {}, {}
    for loss in ("cross_entropy", "margin"):
        estimator = SCCMIL(n_subcategories=K, loss=loss, random_state=0)
        model, (problem, _) = estimator.build_model(BAGS, Y), for_graph(estimator, BAGS, Y)
        prior = problem.prior
        raw = prior.mean + prior.sd * u[: SIZE + 1]
        free = {"M_raw": u[:8].reshape((4, K)), "w_raw": u[8:10], "b_centred": raw[10]}
        free |= {"first_layer_scale": 0.15 * u[13], "second_layer_scale": 0.6 * u[14]}  # As logs.
        free |= {"focus_logit": raw[12]}
        values = {model.rvs_to_values[model[k]]: v for k, v in (free | {"r_raw": raw[11]}).items()}
        (pointwise,) = model.logp([*model.observed_RVs, *model.potentials], sum=False)
        pointwise, logp = graph_replace([pointwise, model.logp()], values)
        problems[loss] = problem.likelihood, prior, problem.function
        outputs[loss] = [pointwise.sum(), logp, pt.grad(logp, u), pt.grad(by_bag @ pointwise, u)]
    # A few tiny evaluations do not repay a compiler.
    every = [*outputs["cross_entropy"], *outputs["margin"]]
    function = pytensor.function([u, by_bag], every, mode="FAST_COMPILE")
    return {
        "cross_entropy": (*problems["cross_entropy"], lambda *args: function(*args)[:4]),
        "margin": (*problems["margin"], lambda *args: function(*args)[4:]),
    }


@pytest.mark.parametrize("name", ["cross_entropy", "margin"])
@pytest.mark.parametrize("r", [1.001, 1.5, 3, 20, 99.9])
def test_value_gradient_and_jacobian_equal_autodiff(twins, name, r):
    loss, prior, network, autodiff = twins[name]
    u = np.append(POINT[:-1] / 4, logit(np.log(r) / np.log(100)) / 1.7)
    theta = prior.theta(u := np.append(u, [0.3, 0.5, -1]))
    assert np.exp(theta[-2]) == pytest.approx(r)
    forward = network.at(replace(ROUNDED, rows=ROUNDED.rows @ prior.basis), theta)
    on_features = network.at(ROUNDED, prior.on_features(theta))
    np.testing.assert_allclose(on_features.values, forward.values)
    value, by_bag = cost(loss, forward.values)
    results = [autodiff(u, row) for row in np.eye(len(Y))]
    likelihood, logp, gradient, _ = results[0]

    np.testing.assert_allclose(-value, likelihood, rtol=1e-9)
    ours = u + prior.pull_back(forward.gradient(by_bag), theta, u)
    np.testing.assert_allclose(-ours, gradient, rtol=1e-6, atol=1e-9)
    jacobian = by_bag[:, None] * prior.pull_back(forward.jacobian, theta, u)
    np.testing.assert_allclose(-jacobian, [each[3] for each in results], rtol=1e-6, atol=1e-9)
    at_zero = autodiff(np.zeros(SIZE + 3), np.zeros(len(Y)))
    assert (logp - likelihood) - (at_zero[1] - at_zero[0]) == pytest.approx(-u @ u / 2)


@pytest.mark.parametrize("r", POWERS)
@pytest.mark.parametrize("margin", [None, 0.1, 0.5])
def test_the_papers_equations_and_their_slopes(r, margin):
    theta = theta_at(r)
    forward = NETWORK.at(BLOCK, theta)
    value, by_bag = cost(balanced(margin), forward.values)
    np.testing.assert_allclose(expit(forward.values), naive_bag_proba(theta), rtol=1e-10)
    assert value == pytest.approx(naive_loss(theta, margin), rel=1e-10)
    steps = 1e-6 * np.eye(SIZE)
    slopes = [(naive_loss(theta + h, margin) - naive_loss(theta - h, margin)) / 2e-6 for h in steps]
    np.testing.assert_allclose(forward.gradient(by_bag), slopes, rtol=1e-5, atol=1e-6)


def test_r_of_one_gives_the_mean():
    forward = NETWORK.at(BLOCK, theta_at(1))
    means = [p.mean() for p in BLOCK.segments.split(expit(forward.tangent.logits))]
    np.testing.assert_allclose(expit(forward.values), means, rtol=1e-12)


@pytest.mark.parametrize("r", POWERS)
@pytest.mark.parametrize("intercept", [-700, -40, 40, 700])
def test_extreme_logits_stay_finite(r, intercept):
    forward = NETWORK.at(BLOCK, np.append(POINT[:-2], [intercept, np.log(r)]))
    assert np.isfinite(forward.jacobian).all()
    assert (np.isfinite(forward.values) & (forward.values * np.sign(intercept) > 30)).all()


def test_many_draws_at_once_equal_each_alone():
    draws = np.random.default_rng(1).normal(size=(5, SIZE))
    expected = [NETWORK.at(BLOCK, theta).tangent.logits for theta in draws]
    np.testing.assert_allclose(NETWORK.instance_logits(BLOCK, draws), expected, atol=1e-12)
    np.testing.assert_array_equal(MODEL.layout.join(MODEL.layout.split(draws)), draws)


@pytest.mark.parametrize("start", [priors.svm_start, priors.random_start])
@pytest.mark.parametrize("margin", [None, 0.3])
def test_each_round_of_algorithm_1_lowers_the_papers_cost(start, margin):
    M, loss = start(BLOCK, K, np.random.default_rng(0)), balanced(margin)
    costs = [naive_loss(np.append(M, [0, 0, 0, np.log(3)]), margin)]
    for rounds in (1, 2, 3):
        method, data = (
            Algorithm1(0, False, max_iter=rounds),
            replace(DATA, sources=[InMemory(BLOCK)]),
        )
        found = method.alternate(replace(MODEL, likelihood=loss), data, M, int)
        costs.append(naive_loss(found.theta, margin) + (found.theta[8:11] ** 2).sum() / 2)
        assert found.cost == pytest.approx(costs[-1])
        assert 0 <= found.theta[-1] <= np.log(100)
    assert (np.diff(costs) < 0).all()


def test_the_svm_start_gives_each_cluster_its_own_subcategory():
    rng, cluster = np.random.default_rng(0), np.arange(90) % 3
    bags = Bags((rng.normal(size=(90, 3)) + 10 * np.eye(3)[cluster]).reshape(30, 3, 3))
    block = assembled(SCCMIL(), bags, np.arange(30) % 2).data.sources[0].whole
    on = block.rows @ priors.svm_start(block, 3, rng) > 0
    assert sorted(on[:3].tolist()) == sorted(np.eye(3, dtype=bool).tolist())
    np.testing.assert_array_equal(on, on[cluster])


def test_instance_changes_are_directional_derivatives():
    theta, steps = theta_at(3), np.random.default_rng(2).normal(size=(4, SIZE))
    up, down = (NETWORK.instance_logits(BLOCK, theta + h * steps) for h in (1e-6, -1e-6))
    changes = NETWORK.at(BLOCK, theta).tangent.push(MODEL.layout.split(steps))
    np.testing.assert_allclose(changes, (up - down) / 2e-6, atol=1e-7)
