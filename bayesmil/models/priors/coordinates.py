"""A `Shrinkage` prior in the coordinates in which it is sampled.

Steps between a weight and its own precision mix slowly, so each feature's `local` is integrated
out, and so is the shared mean. With ``v`` a weight's coordinate, ``s`` the common scale, and ``h``
the likelihood's curvature in that weight::

    width = s / sqrt(1 + s^2 h)
    w = width * v                               under a Gaussian prior
    w = A asinh(width * sinh(v) / A)            under a heavy-tailed one, with A = 2 / sqrt(h)

So a weight follows the scale as far as the data leave it free, and no further. It is linear in
``v`` while it is small, exponential in the prior's tail, and linear again beyond ``A``, where the
likelihood could not bear longer steps. Each sign has its own ``A``, since a rare feature's weight
meets a wall on one side only. The intercept's coordinate is ``b + lean'w``, which keeps the bags'
level as the weights move. Where a few instances decide, the data know only the product of the
weights and the focus. So all this is done to weights and scales times ``focus^tie``. None of it
changes the posterior, whatever ``h``, ``lean`` and ``tie`` are.

A vector ``u`` holds every task's weights, then every task's other parameters, then the logarithms
of the scales. Tasks that share a mean are first turned so that the first is their average.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import helmert
from scipy.special import expit

from bayesmil.models.poolings.focused import FOCUS
from bayesmil.models.priors.shrinkage import Shrinkage, ratio

_REACH, _REACH_RANGE = 2.0, (0.1, 30)
"""``A`` in conditional sds; and its limits, within which no sinh overflows."""
_OTHER_SIGN = 0.02
"""The weight of draws of the other sign, which matters where a weight seldom changes its own."""


class Place(NamedTuple):
    """`theta` (draws, tasks, parameters); the prior's `log_density` in ``u``, but for a constant;
    and what turns a log-likelihood's gradient in `theta` into the posterior's in ``u``."""

    theta: np.ndarray
    log_density: Callable[[], np.ndarray]
    pull_back: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Coordinates:
    """`curvature` and `lean` have the shape (tasks, features that have a weight)."""

    prior: Shrinkage
    curvature: np.ndarray
    lean: np.ndarray
    by_sign: np.ndarray
    """The curvature where a weight is positive, and where it is negative."""
    tie: float = 0.0

    @classmethod
    def of(cls, prior: Shrinkage, information: np.ndarray) -> Self:
        """From a first guess at the likelihood's curvature, of shape (tasks, parameters)."""
        curvature = information[:, np.flatnonzero(prior.local)]
        return cls(prior, curvature, np.zeros_like(curvature), np.array([curvature] * 2))

    def suited_to(self, theta: np.ndarray, slope: np.ndarray) -> Self:
        """From draws, and the log-likelihood's gradient in each. Large weights count most."""
        tied = replace(self, tie=self._best_tie(theta, slope))
        in_b, in_w = slope[..., self.prior.layout["b"]], slope[..., self._features]
        in_w = in_w / tied._gain(theta)[..., None]
        lean = ratio((in_b * in_w).sum(axis=0), (in_b**2).sum(axis=0))
        x, squares = tied._weights(theta), self._turn(in_w - in_b * lean) ** 2
        shares = 1, (x > 0) + _OTHER_SIGN, (x < 0) + _OTHER_SIGN
        both, *each = (ratio((x * x * s * squares).sum(0), (x * x * s).sum(0)) for s in shares)
        return replace(tied, curvature=both, lean=lean, by_sign=np.array(each))

    def _best_tie(self, theta: np.ndarray, slope: np.ndarray) -> float:
        """That under which the likelihood changes least with the focus, but for the intercept."""
        if not (self.prior.learns and FOCUS in self.prior.needed):
            return 0.0
        p, slopes = map(self.prior.layout.split, (theta, slope))
        in_size = (p["w"] * slopes["w"]).sum(axis=(1, 2)) * expit(-p[FOCUS].mean(axis=1))
        fitted = np.linalg.lstsq(np.c_[in_size, slopes["b"]], slopes[FOCUS].sum(axis=1))[0]
        return float(np.clip(fitted[0].round(1), 0, 1))

    def _gain(self, theta: np.ndarray) -> np.ndarray:
        """``focus^tie`` at the tasks' mean logit, shape (draws, 1)."""
        if not self.tie:
            return np.ones((len(theta), 1))
        return expit(theta[..., self.prior.layout[FOCUS]].mean(axis=1)) ** self.tie

    def at(self, u: np.ndarray) -> Place:
        """For `u` of shape (draws, size)."""
        prior, count, first = self.prior, len(u), self.lean.size
        common = np.exp(2 * u[:, u.shape[1] - len(self._mixing) :])
        variance, free, width = self._widths(common)
        stretched = self._stretched(u[:, :first].reshape(count, *self.lean.shape), width)
        x, by_v, by_width, volume_by_v, volume_by_width = stretched
        w = self._turn(x, back=True)
        others = (
            u[:, first : u.shape[1] - len(self._mixing)].reshape(count, len(self.lean), -1).copy()
        )
        others[..., 0] -= np.vecdot(w, self.lean)
        theta = prior.mean[None].repeat(count, axis=0)
        theta[..., self._free] += np.concatenate([w, others], axis=-1)
        gain, scaled, total = self._gain(theta), x / variance, common.sum(axis=1)
        theta[..., prior.layout["w"]] /= gain[..., None]
        scales = np.sqrt(common) / gain
        of_weights, pull, by_total = prior.marginal(
            (x * scaled).sum(axis=1), total / gain[:, 0] ** 2
        )
        of_others, by_others = self._others(others)

        def log_density() -> np.ndarray:
            volume = np.log(by_v * by_v / variance).sum(axis=(1, 2)) / 2
            of_scales = (prior.nu * np.log(scales) - prior.scale_rate * scales).sum(axis=1)
            return of_weights() + of_others() + volume + of_scales

        def pull_back(slope: np.ndarray) -> np.ndarray:
            slope, pulled = slope.take(self._free, axis=-1), pull * scaled
            in_others = slope[..., len(self._features) :] + by_others
            in_w = slope[..., : len(self._features)] / gain[..., None]
            in_x = self._turn(in_w - in_others[..., :1] * self.lean) - pulled
            parts = [in_x * by_v + volume_by_v, in_others]
            if prior.learns:
                in_sd = np.vecdot(in_x * by_width + volume_by_width, free) + np.vecdot(pulled, x)
                in_common = ((in_sd - x.shape[-1]) / variance[..., 0]) @ self._mixing.T
                in_common += (2 * by_total / total)[:, None]
                parts.append(
                    in_common * common + (in_scales := prior.nu - prior.scale_rate * scales)
                )
            if self.tie:
                in_gain = -(np.vecdot(in_w, w).sum(axis=1) + 2 * by_total + in_scales.sum(axis=1))
                rise = self.tie / len(self.lean) * (1 - gain ** (1 / self.tie))
                in_others[..., self._focus] += in_gain[:, None] * rise
            return np.concatenate([part.reshape(count, -1) for part in parts], axis=1)

        return Place(theta, log_density, pull_back)

    def locate(self, theta: np.ndarray, log_scales: np.ndarray) -> np.ndarray:
        """The inverse of `at`."""
        log_scales = log_scales + np.log(self._gain(theta))
        x, width = self._weights(theta), self._widths(np.exp(2 * log_scales))[2]
        v = x / width
        if self.prior.varies_by_feature:
            reach = np.where(x > 0, *self._reach)
            v = np.arcsinh(np.sinh(x / reach) * reach / width)
        others = (theta - self.prior.mean)[..., self._free[len(self._features) :]]
        others[..., 0] += np.vecdot(self._turn(x, back=True), self.lean)
        return np.hstack([part.reshape(len(theta), -1) for part in (v, others, log_scales)])

    def log_scales(self, u: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Those that are learned: the tasks' own, and then the shared one."""
        return u[:, u.shape[1] - len(self._mixing) :] - np.log(self._gain(theta))

    def hyperparameters(
        self, theta: np.ndarray, log_scales: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """The graph's other variables. What was integrated out is drawn given the rest."""
        if not self.prior.learns:
            return {}
        x, common = self._weights(theta) / self._gain(theta)[..., None], np.exp(2 * log_scales)
        variance = self._widths(common)[0]
        local = self.prior.precision_given((x * x / variance).sum(axis=1), common.sum(axis=1), rng)

        def by_feature(values: np.ndarray) -> np.ndarray:
            full = np.zeros((len(theta), len(self.prior.local)), np.float32)
            full[:, self._features] = values
            return full

        found = {"scale": np.sqrt(common[:, 0]), "precision": by_feature(local / common[:, :1])}
        if self.prior.shares_mean:
            share = common[:, 1:] / variance[:, 0]
            noise = rng.standard_normal(x[:, 0].shape) * np.sqrt(share * common[:, :1] / local)
            found["w_shared"] = by_feature(share * np.sqrt(len(self.lean)) * x[:, 0] + noise)
            found["shared_scale"] = np.sqrt(common[:, 1])
            found["pooling"] = common[:, 1] / common.sum(axis=1)
        return found

    def _widths(self, common: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The prior variance before `local`, the share of it that the data leave, and `width`."""
        variance = (common @ self._mixing)[..., None]
        if not self.prior.learns:
            variance = variance + self.prior.local[self._features]
        free = 1 / (1 + variance * self.curvature)
        return variance, free, np.sqrt(variance * free)

    def _stretched(self, v: np.ndarray, width: np.ndarray) -> tuple[Any, ...]:
        """The weights; their slopes in `v` and in ``log width``; and those of the first's log."""
        if not self.prior.varies_by_feature:
            return (x := width * v), np.broadcast_to(width, v.shape), x, 0, 1
        reach, sinh, cosh = np.where(v > 0, *self._reach), np.sinh(v), np.cosh(v)
        inner = (width := width / reach) * sinh
        square = 1 + inner * inner
        root = np.sqrt(square)
        by_v, by_width = width * cosh / root, inner / root
        volume_by_v = sinh / cosh - by_width * by_v
        return reach * np.arcsinh(inner), reach * by_v, reach * by_width, volume_by_v, 1 / square

    def _others(self, others: np.ndarray) -> tuple[Callable[[], np.ndarray], np.ndarray]:
        """The log density of the parameters that are not weights, and its gradient."""
        (precision, pooled, terms), effects = self._precisions, self.prior.effects
        gradient = gaussian = pooled * others.sum(axis=1, keepdims=True) - precision * others
        if effects.sd:
            v, gradient = np.zeros((*others.shape[:2], len(effects.sd))), gaussian.copy()
            v[..., (free := np.flatnonzero(effects.sd))] = others[..., terms]
            gradient[..., terms] = effects.gradient(v)[..., free]

        def density() -> np.ndarray:
            own = (gaussian * others).sum(axis=(1, 2)) / 2
            return own + effects.log_density(v) if effects.sd else own

        return density, gradient

    def _weights(self, theta: np.ndarray) -> np.ndarray:
        return (
            self._turn((theta - self.prior.mean)[..., self._features])
            * self._gain(theta)[..., None]
        )

    def _turn(self, weights: np.ndarray, back: bool = False) -> np.ndarray:
        if self._rotation is None:
            return weights
        return (self._rotation.T if back else self._rotation) @ weights

    @cached_property
    def _rotation(self) -> np.ndarray | None:
        return helmert(len(self.lean), full=True) if self.prior.shares_mean else None

    @cached_property
    def _mixing(self) -> np.ndarray:
        """What each learned scale's square adds to each turned task's variance."""
        tasks = len(self.lean)
        both = np.array([np.ones(tasks), tasks * (np.arange(tasks) == 0)])
        return both[: self.prior.learns + self.prior.shares_mean]

    @cached_property
    def _reach(self) -> tuple[np.ndarray, ...]:
        return tuple((_REACH / np.sqrt(self.by_sign.clip(min=1e-12))).clip(*_REACH_RANGE))

    @cached_property
    def _features(self) -> np.ndarray:
        return np.flatnonzero(self.prior.local)

    @cached_property
    def _free(self) -> np.ndarray:
        """The positions in `theta` that have a coordinate. The intercept follows the weights."""
        first = self.prior.layout["b"].start
        return np.r_[self._features, first + np.flatnonzero(self.prior.variance[1, first:])]

    @cached_property
    def _focus(self) -> int:
        """Its place among the parameters that are not weights."""
        return self._free[len(self._features) :].tolist().index(self.prior.layout[FOCUS].start)

    @cached_property
    def _precisions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Across tasks, the others' precision is ``first * I - second``; and the covariates."""
        positions = self._free[len(self._features) :]
        shared, own = self.prior.variance[:2, positions]
        is_term = np.isin(positions, np.arange(self.prior.layout.size)[self.prior.terms])
        pooled = shared / (own * (own + len(self.lean) * shared))
        return ~is_term / own, pooled, np.flatnonzero(is_term)
