"""Group effects and cut points, against plain quadrature and central differences."""

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.special import expit, logsumexp

from bayesmil.data.centred import Centred
from bayesmil.data.labels import Labels
from bayesmil.models.grouped import Grouped
from bayesmil.models.layout import Layout
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.likelihoods.weibull import Weibull
from bayesmil.outcomes.kinds.continuous import Gaussian
from bayesmil.outcomes.kinds.count import NegativeBinomial
from bayesmil.outcomes.kinds.ordinal import Cumulative
from bayesmil.outcomes.kinds.share import BetaBinomial

GROUPS = np.r_[np.arange(4).repeat([1, 2, 4, 25])][np.random.default_rng(0).permutation(32)]
PLAIN = [
    Bernoulli(),
    Gaussian(0.0, 1.0),
    NegativeBinomial(),
    BetaBinomial(False),
    Weibull(1.0),
    Weibull(1.0, (-0.5, 0.4)),
    Cumulative(5),
    Cumulative(2),
]


def problem(plain, group_logit):
    rng, layout = np.random.default_rng(1), Layout((grouped := Grouped(plain, 4)).dims)
    own, values = (
        np.append(0.3 * rng.normal(size=layout.size - 1), group_logit),
        rng.normal(size=32),
    )
    y = grouped.at(layout.split(own)).draw(values, np.full(32, 9), rng)
    second = {BetaBinomial: np.full(32, 9), Weibull: rng.random(32) < 0.7}.get(type(plain))
    labels = Labels(y if second is None else np.c_[y, second], rng.uniform(0.5, 1.5, 32), GROUPS)
    return lambda own: grouped.at(layout.split(own)), own, values, labels


@pytest.mark.parametrize("group_logit", [-3.0, -0.5])
@pytest.mark.parametrize("plain", PLAIN, ids=lambda plain: type(plain).__name__)
def test_the_joint_density_is_the_integral_and_has_these_slopes(plain, group_logit):
    at, own, values, labels = problem(plain, group_logit)
    tau, z = 5 * expit(group_logit), np.linspace(-8, 8, 4001)[:, None]
    given = np.sqrt(1 + plain.stretch * tau**2) * values - plain.drop * tau**2 + tau * z
    each = at(own).plain.log_density(given, labels.y)
    mass = stats.norm.logpdf(z) + np.log(z[1] - z[0])
    by_group = (each * labels.weights) @ (GROUPS[:, None] == np.arange(4))
    joint = at(own).joint(values, labels)
    assert joint.total() == pytest.approx(logsumexp(by_group + mass, axis=0).sum(), abs=0.003)
    alone = at(own).log_density(values, labels.y)
    close = 0.011 if plain.binary else 0.001
    assert np.exp(alone) == pytest.approx(
        np.exp(logsumexp(each + mass, axis=0)), abs=close, rel=0.002
    )

    def total(point):
        return at(point[32:]).joint(point[:32], labels).total()

    point = np.r_[values, own]
    slopes = [(total(point + h) - total(point - h)) / 2e-5 for h in 1e-5 * np.eye(len(point))]
    assert np.r_[joint.score, joint.own] == pytest.approx(slopes, abs=0.01)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_gaussian_has_the_information_of_generalised_least_squares(is_sparse):
    at, own, values, labels = problem(Gaussian(0.0, 1.0), -1.0)
    J = np.pad(np.random.default_rng(2).normal(size=(32, 3)), ((0, 0), (0, 2)))
    given = Centred(sparse.csr_array(J + 1 * (J != 0)), np.ones(32), 1.0 * J.any(axis=0))
    root = at(own).root(values, labels, given if is_sparse else J) @ np.eye(5)[:, :3]
    noise = np.diag((np.exp(2 * own[0]) + 1e-6) / labels.weights)
    covariance = noise + (5 * expit(-1.0)) ** 2 * (GROUPS[:, None] == GROUPS)
    assert root.T @ root == pytest.approx(J[:, :3].T @ np.linalg.solve(covariance, J[:, :3]))


def test_cut_points_give_the_ordered_logit_and_its_curvature():
    rng, gaps = np.random.default_rng(0), np.log([0.5, 2.0, 1.0])
    values, y, cuts = (
        rng.normal(size=40),
        np.arange(40) % 5,
        np.array([-np.inf, -0.5, 0, 2, 3, np.inf]),
    )
    labels, likelihood = Labels(y, np.ones(40), np.arange(40)), Cumulative(5).at({"log_gaps": gaps})
    wanted = stats.logistic.cdf(cuts[y + 1] - values) - stats.logistic.cdf(cuts[y] - values)
    assert np.exp(likelihood.log_density(values, y)) == pytest.approx(wanted)

    def slopes(point):  # In the gaps themselves, in which the curvature has no other term.
        joint = Cumulative(5).at({"log_gaps": np.log(point[40:])}).joint(point[:40], labels)
        return np.r_[joint.score, joint.own / point[40:]]

    point = np.r_[values, np.exp(gaps)]
    hessian = [(slopes(point - h) - slopes(point + h)) / 2e-6 for h in 1e-6 * np.eye(43)]
    root = likelihood.root(values, labels, np.eye(40, 43)) / np.r_[np.ones(40), point[40:]]
    assert root.T @ root == pytest.approx(np.array(hessian), abs=1e-5)
