"""Laplace's method at several modes, for a model of one task with an `Anchored` prior."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_expit, logsumexp

from bayesmil.bags import Bags
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.fit import Fit, Method
from bayesmil.inference.gaussian import Curvature, left_out_logits
from bayesmil.inference.posteriors.linearised import Mixture
from bayesmil.models.model import Model
from bayesmil.models.priors.anchored import Anchored
from bayesmil.runtime import progress_bar

_SLOPE_SD = 0.3
"""Of the calibrating slope's logarithm: a few bags cannot take it far from one."""
_CHECKED_DRAWS = 8
"""Each costs a pass, and the mean over all bags is already precise."""


@dataclass(frozen=True)
class _Mode:
    theta: np.ndarray
    cost: float
    n_iter: int
    draws: np.ndarray
    determined: float
    left_out: np.ndarray


@dataclass(frozen=True)
class LaplaceMixture(Method):
    """A Gaussian at the mode under each of `n_init` sets of anchors."""

    draws: int
    tol: float
    progress: bool
    n_init: int = 5
    max_iter: int = 1000

    def memory(self, bags: Bags, n_columns: int, n_parameters: int) -> float:
        return 3 * (int(bags.sizes.sum()) * n_columns + (self.draws + len(bags)) * n_parameters)

    def fit(self, model: Model[Anchored], data: Training, rng: np.random.Generator) -> Fit:
        n_modes, modes = min(self.n_init, self.draws), []
        # Separate streams, so that the modes do not depend on the number of draws.
        streams = rng.integers(2**31 - 1, size=n_modes)
        shares = np.array_split(np.arange(self.draws), n_modes)
        with progress_bar(self.progress, "Finding modes", n_modes, "mode") as bar:
            for seed, share in zip(streams, shares, strict=True):
                modes.append(self._find_mode(model, data, np.random.default_rng(seed), len(share)))
                bar.update()
        left_out = np.array([mode.left_out for mode in modes])
        slope = 1.0 if model.likelihood.generalised else _calibrating_slope(left_out, data.y)
        theta = np.concatenate([mode.draws for mode in modes], dtype=np.float32)[None, :, None]
        centers = np.array([mode.theta for mode in modes])
        posterior = Mixture(model.function, data.tasks, theta, centers, slope)
        best, n_iter = min(modes, key=lambda mode: mode.cost), max(mode.n_iter for mode in modes)
        return Fit(
            posterior=posterior,
            logits=training_logits(posterior, data.bags[data.kept]),
            best=best.theta[None],
            n_iter=n_iter,
            attrs={
                "inference": "laplace",
                "converged": int(n_iter < self.max_iter),
                "determined_parameters": np.mean([mode.determined for mode in modes]),
                "linearisation_error": _linearisation_error(model, data, best),
            },
            left_out=expit(slope * left_out).mean(axis=0)[data.kept],
        )

    def _find_mode(
        self, model: Model[Anchored], data: Training, rng: np.random.Generator, draws: int
    ) -> _Mode:
        """By L-BFGS from the prior's mean; with draws from the Gauss-Newton Gaussian there."""
        prior, likelihood = model.prior.placed(data, rng), model.likelihood
        block, y = data.sources[0].whole, data.y

        def cost(u: np.ndarray) -> tuple[float, np.ndarray]:
            theta = prior.theta(u)
            at = model.function.at(block, theta)
            gradient = prior.pull_back(at.gradient(likelihood.score(at.values, y)), theta)
            return u @ u / 2 - likelihood.log_density(at.values, y).sum(), u - gradient

        options = {"maxiter": self.max_iter, "ftol": self.tol}
        best = minimize(cost, np.zeros_like(prior.sd), jac=True, method="L-BFGS-B", options=options)
        theta = prior.theta(best.x)
        at = model.function.at(block, theta)
        jacobian, weight = prior.pull_back(at.jacobian, theta), likelihood.weight(at.values, y)
        covariance = Curvature(jacobian * np.sqrt(weight)[:, None]).covariance(np.sign(prior.sd))
        variance = np.einsum("ij,ij->i", jacobian, covariance.times(jacobian))
        left_out, _ = left_out_logits(at.values, variance, likelihood.score(at.values, y), weight)
        around = prior.theta(best.x + covariance.sample(rng, draws))
        return _Mode(theta, best.fun, best.nit, around, covariance.determined.sum(), left_out)


def _calibrating_slope(left_out: np.ndarray, y: np.ndarray) -> float:
    """The factor on the modes' logits under which bags left out of the fit are most probable.

    A flexible network fits even random labels. This factor, at most one and with a log-normal prior
    around one, then pulls its probabilities back towards a half.
    """
    margins = left_out * (2 * y - 1)

    def cost(log_slope: float) -> float:
        likelihood = logsumexp(log_expit(np.exp(log_slope) * margins), axis=0).sum()
        return (log_slope / _SLOPE_SD) ** 2 / 2 - likelihood

    return float(np.exp(minimize_scalar(cost, bounds=(-5, 0)).x))


def _linearisation_error(model: Model[Anchored], data: Training, mode: _Mode) -> float:
    """The mean gap between linearised and exact bag probabilities."""
    block, draws = data.sources[0].whole, mode.draws[:_CHECKED_DRAWS]
    at = model.function.at(block, mode.theta)
    linearised = at.values + (draws - mode.theta) @ at.jacobian.T
    return float(np.abs(expit(linearised) - expit(model.function.values(block, draws))).mean())
