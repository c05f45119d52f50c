"""The structured Gaussian algebra against one dense inverse."""

import numpy as np
import pytest

from bayesmil.inference.gaussian import Curvature
from bayesmil.inference.joint import JointCovariance
from bayesmil.models.layout import Layout
from bayesmil.models.priors.fixed import Fixed


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("n_bags", [2, 12])
def test_joint_covariance_equals_the_dense_inverse(n_bags, shared):
    rng = np.random.default_rng(0)
    n_tasks, width = 3, 5
    roots = rng.normal(size=(n_tasks, n_bags, width))
    variance = rng.uniform(0.2, 2, (1 + n_tasks, width))
    variance[:, 1] = 0
    variance[0] *= shared
    plain = Fixed.initial(Layout({"w": {"feature": width}}), np.ones((n_tasks, width), bool), {})
    vars(plain).update(variance=variance)
    covariance = JointCovariance([Curvature(root) for root in roots], plain)

    to_theta = np.kron(np.column_stack([np.ones(n_tasks), np.eye(n_tasks)]), np.eye(width))
    root = np.vstack([r @ part for r, part in zip(roots, np.split(to_theta, n_tasks), strict=True)])
    prior = np.diag(variance.ravel())
    marginal = np.eye(len(root)) + root @ prior @ root.T
    dense = prior - prior @ root.T @ np.linalg.solve(marginal, root @ prior)
    of_theta = to_theta @ dense @ to_theta.T

    u, free = rng.normal(size=variance.shape), variance.ravel() > 0
    np.testing.assert_allclose(covariance.times(u).ravel(), dense @ u.ravel(), atol=1e-10)
    np.testing.assert_allclose(covariance.log_det, np.linalg.slogdet(marginal)[1])
    gamma = 1 - dense.diagonal()[free] / variance.ravel()[free]
    np.testing.assert_allclose(covariance.determined.ravel()[free], gamma, atol=1e-7)
    factor = covariance.factor(0)
    np.testing.assert_allclose(factor.T @ factor, of_theta[:width, :width], atol=1e-10)
    draws = covariance.sample(rng, 100_000).reshape(-1, n_tasks * width)
    np.testing.assert_allclose(np.cov(draws.T), of_theta, atol=0.04)
