"""Every kind of part against autodiff of its own graph; and new kinds, defined only here."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, gammaln, logsumexp, softmax

import bayesmil as bm
from bayesmil.data.segments import Segments
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.estimators.graph import for_graph
from bayesmil.inference.idata import tree_of
from bayesmil.inference.laplace import Laplace
from bayesmil.inference.nuts import Nuts
from bayesmil.models.graph import build_graph, graph_data, parameters_of
from bayesmil.models.likelihoods.balanced import CrossEntropy, Margin
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.likelihoods.weibull import Weibull
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood, Pooled, Pooling
from bayesmil.models.poolings.focused import FOCUS, Focused
from bayesmil.models.poolings.generalised_mean import GeneralisedMean
from bayesmil.models.poolings.log_sum_exp import LogSumExp, SoftMaximum
from bayesmil.models.poolings.mean import Mean, MeanProbability
from bayesmil.models.poolings.noisy_or import NoisyOr
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.priors.hierarchical import Hierarchical
from bayesmil.models.priors.shrinkage import linear_terms
from bayesmil.outcomes.kinds.continuous import Gaussian
from bayesmil.outcomes.kinds.count import NegativeBinomial
from bayesmil.outcomes.kinds.share import BetaBinomial
from tests.quick import assembled


@dataclass(frozen=True)
class LogMeanExp(Pooling):
    def pool(self, logits, segments, p):
        top = segments.max(logits)
        terms = np.exp(logits - segments.spread(top))
        total = segments.sum(terms)
        return Pooled(top + np.log(total / segments.sizes), terms / segments.spread(total))

    def graph(self, logits, bag_index, size, p):
        return pt.log(pt.zeros_like(size)[bag_index].inc(pt.exp(logits)) / size)


@dataclass(frozen=True)
class Poisson(Likelihood):
    def log_density(self, values, y):
        return y * values - np.exp(values) - gammaln(y + 1)

    def score(self, values, y):
        return y - np.exp(values)

    def weight(self, values, y):
        return np.exp(values)

    def draw(self, values, sizes, rng):
        return rng.poisson(np.exp(values))

    def graph(self, values, y):
        pm.Poisson("y", pt.exp(values), observed=y, dims="bag")


RNG = np.random.default_rng(0)
BAGS = bm.Bags([RNG.normal(5, 3, (size, 3)) for size in [1, 7, 2, 30, 1, 4]])
Y = np.array([1, 0, 1, 0, 0, 1])
POOLINGS = [
    NoisyOr(),
    GeneralisedMean(),
    LogMeanExp(),
    Mean(),
    MeanProbability(),
    SoftMaximum(),
    LogSumExp(),
    Focused(NoisyOr()),
    Focused(NoisyOr(), 0.3),
    Focused(SoftMaximum()),
]
COUNTS = np.array([1, 0, 2, 11, 0, 3])
OUTCOMES = {
    "normal": (Gaussian(2.0, 3.0), COUNTS - 0.5),
    "count": (BetaBinomial(False), np.column_stack([COUNTS, BAGS.sizes]).astype(float)),
    "share": (BetaBinomial(True), np.column_stack([COUNTS / BAGS.sizes, BAGS.sizes])),
    "rate": (NegativeBinomial(), COUNTS),
    "time": (Weibull(2.0), np.column_stack([COUNTS + 0.5, Y])),
    "strata": (
        Weibull(2.0, (-0.5, 0.4), ("a", "b")),
        np.column_stack([COUNTS + 0.5, Y, [0, 1, -1, 1, 0, 0]]),
    ),
    "area": (BetaBinomial(True, 50), np.column_stack([COUNTS / 50 / BAGS.sizes, BAGS.sizes])),
}


def piecewise(shapes, value, time, event, stratum):
    """The log density, by a sum over a fine grid of the log time."""
    own = shapes.mean(axis=0) if stratum < 0 else shapes[int(stratum)]
    grid = np.linspace(0, np.log(time / 2), 2_000_001)
    slopes = own[np.searchsorted([-0.5, 0.4], grid)]
    total = value + np.trapezoid(slopes, grid)
    return event * (total + np.log(slopes[-1] / time)) - np.exp(total)


def evaluate(outputs, point):
    """A few tiny evaluations do not repay a compiler."""
    function = pytensor.function([*point], outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    return function(*point.values())


@pytest.mark.parametrize(
    "estimator",
    [
        bm.MIRVM(),
        bm.MIRVM(kernel="rbf", n_landmarks=4, length_scale=1),
        bm.SCCMIL(n_subcategories=2),
    ],
    ids=["linear", "rbf", "subcategories"],
)
@pytest.mark.parametrize("pooling", POOLINGS, ids=repr)
def test_every_predictor_and_pooling_equals_autodiff(estimator, pooling):
    model, data, _ = assembled(estimator, BAGS, Y)
    function, (block,) = BagFunction(model.predictor, pooling), model.predictor.blocks(BAGS, 0)
    layout, theta = function.layout, pt.vector("theta")
    given = {name: pt.constant(values) for name, (_, values) in graph_data(model, data).items()}
    p = {
        name: theta[layout[name]].reshape(tuple(dims.values()))
        for name, dims in layout.dims.items()
    }
    logits = model.predictor.graph(p, given)
    with pm.Model():
        values = pooling.graph(logits, given["bag_index"], given["size"], p)
    rng = np.random.default_rng(1)
    point, by_bag = np.abs(rng.normal(size=layout.size)), rng.normal(size=len(Y))
    slopes = pt.grad(values @ (weights := pt.vector("weights")), theta)
    differentiate = pytensor.function([theta, weights], [values, slopes], mode="FAST_COMPILE")
    jacobian = np.array([differentiate(point, row)[1] for row in np.eye(len(Y))])

    at, close = function.at(block, point), {"rtol": 1e-5, "atol": 1e-6}
    np.testing.assert_allclose(at.values, differentiate(point, by_bag)[0], **close)
    np.testing.assert_allclose(function.values(block, point[None])[0], at.values)
    np.testing.assert_allclose(at.jacobian, jacobian, **close)
    np.testing.assert_allclose(at.gradient(by_bag), by_bag @ jacobian, **close)


@pytest.mark.parametrize(
    "likelihood", [Bernoulli(), CrossEntropy(30), Margin(30, 0.3), Poisson()], ids=repr
)
def test_every_likelihood_equals_autodiff(likelihood):
    values, point = pt.vector("values"), np.linspace(-2, 3, len(Y))
    with pm.Model(coords={"bag": range(len(Y))}) as graph:
        likelihood.graph(values, pt.constant(Y))
    (density,) = graph.potentials or [pm.logp(graph["y"], Y)]
    expected = evaluate([density, pt.grad(density.sum(), values)], {values: point})
    np.testing.assert_allclose(likelihood.log_density(point, Y), expected[0], atol=1e-12)
    np.testing.assert_allclose(likelihood.score(point, Y), expected[1], atol=1e-12)


@pytest.mark.parametrize("name", OUTCOMES)
def test_every_outcome_equals_scipy_and_autodiff(name):
    (outcome, y), point, own = OUTCOMES[name], np.linspace(-2, 3, len(Y)), np.array([0.4])
    own = np.array([0.4, -0.3, 0.1, 0.7, 0, -0.5]) if name == "strata" else own
    values, parameter = pt.vector("values"), pt.tensor("own", shape=own.shape)
    with pm.Model(coords={"bag": range(len(Y))}) as graph:
        replace(outcome, own=parameter).graph(values, pt.constant(y))
    density = pm.logp(graph["y"], outcome.observed(y)["y"])
    slopes = pt.grad(density.sum(), [values, parameter])
    expected = evaluate([density, *slopes], {values: point, parameter: own})
    outcome, spread = replace(outcome, own=own), np.exp(own[0])
    beta = stats.betabinom(BAGS.sizes, spread * expit(point), spread * expit(-point)).logpmf(COUNTS)
    weibull = stats.weibull_min(spread, scale=2 * np.exp(-point / spread))
    scipys = {
        "normal": stats.norm(2 + 3 * point, 3 * spread).logpdf(COUNTS - 0.5),
        "rate": stats.nbinom(spread, spread / (spread + np.exp(point))).logpmf(COUNTS),
        "time": np.where(Y, weibull.logpdf(COUNTS + 0.5), weibull.logsf(COUNTS + 0.5)),
        "area": stats.betabinom(50 * BAGS.sizes, *(spread * expit([point, -point]))).logpmf(COUNTS),
    }
    if name == "strata":
        scipys[name] = [*map(partial(piecewise, np.exp(own).reshape(2, 3)), point, *y.T)]
    np.testing.assert_allclose(outcome.log_density(point, y), scipys.get(name, beta), rtol=1e-5)
    np.testing.assert_allclose(outcome.log_density(point, y), expected[0], rtol=1e-6)
    np.testing.assert_allclose(outcome.score(point, y), expected[1], rtol=1e-6)
    np.testing.assert_allclose(outcome.own_score(point, y).sum(axis=0), expected[2], rtol=1e-6)


@pytest.mark.parametrize(
    "likelihood", [Bernoulli(), Poisson(), Gaussian(2.0, 3.0), NegativeBinomial()], ids=repr
)
def test_the_weight_is_the_variance_of_the_score_of_drawn_labels(likelihood):
    values = np.tile([-2.0, 0.5], (100_000, 1))
    y = likelihood.draw(values, np.ones(2), np.random.default_rng(0))
    np.testing.assert_allclose(
        likelihood.score(values, y).var(axis=0), likelihood.weight(values, y)[0], rtol=0.03
    )


@pytest.mark.parametrize(
    ("estimator", "tops"),
    [
        (bm.MIRVM(), "scale b c focus_logit"),
        (bm.MIRVM(prior="ridge", bag_size="ignore"), "scale b focus_logit"),
        (bm.MIRVM(precision=[1, 2, 3], prior_mean=[1, 0, -1]), "w_raw b c focus_logit"),
        (
            bm.SCCMIL(n_subcategories=2, random_state=0),
            "first_layer_scale second_layer_scale b_centred r_raw focus_logit",
        ),
    ],
)
def test_every_priors_log_density_is_its_graphs_up_to_a_constant(estimator, tops):
    model, data = for_graph(estimator, BAGS, Y)
    graph = build_graph(model, data)
    density = sum(pm.logp(graph[name], graph[name]).sum() for name in tops.split())
    *drawn, expected = pm.draw([*graph.unobserved_RVs, density], 5, 0, mode="FAST_COMPILE")
    draws = {v.name: values[None] for v, values in zip(graph.unobserved_RVs, drawn, strict=True)}
    p = model.layout.split(parameters_of(model, data, draws))
    assert np.ptp(sum(model.prior.log_density(p, draws).values()) - expected) < 1e-6


@pytest.mark.parametrize(
    "method",
    [
        Laplace(1000, 100, 1e-6, progress=False),
        Nuts(300, 300, 2, progress=False),
    ],
    ids=["laplace", "nuts"],
)
def test_a_new_pooling_and_a_new_likelihood_are_fitted_by_every_method(method):
    rng, truth = np.random.default_rng(0), np.array([0.8, -0.5, 0.0])
    bags = bm.Bags([rng.normal(size=(size, 3)) for size in rng.integers(1, 9, 300)])
    rows, segments = np.concatenate(list(bags)), Segments(bags.sizes)

    def rate(line):
        return segments.sum(np.exp(rows @ line[:3] + line[3])) / bags.sizes

    y = rng.poisson(rate(np.append(truth, 1)))
    best = minimize(lambda line: (rate(line) - y * np.log(rate(line))).sum(), np.zeros(4)).x

    predictor, data = Linear.learn(Shards.of(bags, Tasks()), y)
    layout = BagFunction(predictor, LogMeanExp()).layout
    prior = Hierarchical.initial(layout, predictor.scaling.varies, linear_terms(np.zeros(1), None))
    model = Model(predictor, LogMeanExp(), Poisson(), prior)
    idata = tree_of(model, data, method.fit(model, data, rng), rng)
    coef = idata["posterior"]["coef"].stack(sample=("chain", "draw"))
    np.testing.assert_allclose(coef.mean("sample"), best[:3], atol=0.03)
    assert (np.abs(coef.mean("sample") - truth) < 3 * coef.std("sample")).all()
    assert idata["posterior_predictive"]["y"].mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.parametrize("r", [1, 6, 100])
@pytest.mark.parametrize("level", [15, 22, 30])
def test_the_generalised_mean_of_nearly_sure_instances_holds_in_float32(level, r):
    """There ``1 - P`` is the mean of ``exp(-z)`` for any r. Wrong slopes would strand a search."""
    z = (level + np.random.default_rng(0).normal(size=115)).astype(np.float32)
    p = {"log_r": np.log(np.array(float(r)))}
    pooled = GeneralisedMean().pool(np.append(z, z - level), Segments(np.array([115, 115])), p)
    assert pooled.values[0] == pytest.approx(np.log(115) - logsumexp(-z), abs=1e-3)
    np.testing.assert_allclose(pooled.slopes[:115], softmax(-z), rtol=2e-3)
    ordinary = np.mean(expit(z - level).astype(float) ** r) ** (1 / r)
    assert expit(pooled.values[1]) == pytest.approx(ordinary, rel=1e-5)


@pytest.mark.parametrize("pooling", POOLINGS, ids=lambda pooling: type(pooling).__name__)
@pytest.mark.parametrize("level", [-25, -12, 12, 25])
def test_every_pooling_keeps_its_value_and_slopes_in_float32_far_from_zero(pooling, level):
    z = (level + np.random.default_rng(0).normal(size=BAGS.sizes.sum())).astype(np.float32)
    segments, p = Segments(BAGS.sizes), {"log_r": np.array(1.5), FOCUS: np.array(0.5)}
    single, double = (pooling.pool(logits, segments, p) for logits in (z, z.astype(float)))
    np.testing.assert_allclose(single.values, double.values, rtol=1e-4)
    np.testing.assert_allclose(single.slopes, double.slopes, rtol=1e-3, atol=1e-6)
