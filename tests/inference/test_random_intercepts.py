import numpy as np
from scipy.special import expit, log_expit, logsumexp, softmax

from bayesmil.data.segments import Segments
from bayesmil.inference import random_intercepts
from bayesmil.inference.random_intercepts import Labelled, posterior_draws


def test_draws_agree_with_importance_sampling_of_the_exact_posterior():
    """The reference integrates each bag's effect by quadrature, and uses no Gaussian of ours."""
    rng, segments = np.random.default_rng(0), Segments(np.full(8, 30))
    X = np.column_stack([rng.normal(size=240), np.ones(240), rng.normal(size=240)])
    labels = rng.random(240) < expit(X @ [1.5, -2.5, 1] + segments.spread(rng.normal(size=8)))
    data = Labelled(X, labels.astype(float), np.zeros(240), segments, np.ones(8))
    draws, sigma = posterior_draws(data, 20_000, rng)

    n, (nodes, masses) = 20_000, np.polynomial.hermite_e.hermegauss(25)
    noise = rng.standard_normal((n, 3))
    coef = [1.5, -2.5, 1] + 0.8 * noise
    spread = rng.choice(random_intercepts._BAG_SPREADS, n, p=random_intercepts._BAG_SPREAD_PRIOR)
    tau = np.array(random_intercepts._FEATURE_SPREADS) / np.sqrt(np.mean(X[:, 2] ** 2))
    prior = logsumexp(-((coef[:, 2:] / tau) ** 2) / 2 - np.log(tau), axis=1)
    prior -= (coef[:, 0] - 1) ** 2 / (2 * 0.5) + coef[:, 1] ** 2 / (2 * 25)
    logits, signs = coef @ X.T, 2 * labels - 1
    by_node = [segments.sum(log_expit(signs * (logits + u * spread[:, None]))) for u in nodes]
    likelihood = logsumexp(by_node, axis=0, b=masses[:, None, None]).sum(axis=1)
    weights = softmax(likelihood + prior + (noise**2).sum(axis=1) / 2)
    mean = weights @ coef
    sd = np.sqrt(weights @ (coef - mean) ** 2)

    assert (np.abs(draws.mean(axis=0) - mean) < 0.15 * sd).all()
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.15)
    np.testing.assert_allclose(sigma.mean(), weights @ spread, rtol=0.1)
