"""A `Shrinkage` prior in the coordinates in which it is sampled.

Steps between a weight and its own precision mix slowly, so each feature's `local` is integrated
out, and so is what tasks have in common. With ``v`` a weight's coordinate, ``s`` the common scale,
and ``h`` the likelihood's curvature in that weight::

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

Of correlated tasks, it is done to what the larger tasks' weights do not predict of each one's. So a
small task follows the others and its own likeness, and its few bags hold it back no more than they
must.

A vector ``u`` holds every task's weights, then every task's other parameters, then the `tops`: the
logarithm of a learned scale, and each task's likeness.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from bayesmil.models.poolings.focused import FOCUS
from bayesmil.models.priors.likeness import Independent, Root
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
    order: np.ndarray
    """The tasks, from the largest."""
    curvature: np.ndarray
    lean: np.ndarray
    by_sign: np.ndarray
    """The curvature where a weight is positive, and where it is negative."""
    tie: float = 0.0

    @classmethod
    def of(cls, prior: Shrinkage, order: np.ndarray, information: np.ndarray) -> Self:
        """From a first guess at the likelihood's curvature, of shape (tasks, parameters)."""
        curvature = information[:, np.flatnonzero(prior.local)]
        return cls(prior, order, curvature, np.zeros_like(curvature), np.array([curvature] * 2))

    @property
    def n_weights(self) -> int:
        return self.lean.size

    def suited_to(self, theta: np.ndarray, tops: np.ndarray, slope: np.ndarray) -> Self:
        """From draws, and the log-likelihood's gradient in each. Large weights count most."""
        tied, root = replace(self, tie=self._best_tie(theta, slope)), self._root(tops)
        in_b, in_w = slope[..., self.prior.layout["b"]], slope[..., self._features]
        in_w = in_w / tied._gain(theta)[..., None]
        lean = ratio((in_b * in_w).sum(axis=0), (in_b**2).sum(axis=0))
        x, squares = tied._weights(theta, root), root.unmixed_slope(in_w - in_b * lean) ** 2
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
        prior, count, first, last = self.prior, len(u), self.lean.size, u.shape[1] - self._n_tops
        root, common = self._root(u[:, last:]), self._common(u[:, last:])
        variance, free, width = self._widths(common, root)
        stretched = self._stretched(u[:, :first].reshape(count, *self.lean.shape), width)
        x, by_v, by_width, volume_by_v, volume_by_width = stretched
        w, others = root.mixed(x), u[:, first:last].reshape(count, len(self.lean), -1).copy()
        others[..., 0] -= np.vecdot(w, self.lean)
        theta = prior.mean[None].repeat(count, axis=0)
        theta[..., self._free] += np.concatenate([w, others], axis=-1)
        gain, scaled = self._gain(theta), x / variance
        theta[..., prior.layout["w"]] /= gain[..., None]
        scale = np.sqrt(common) / gain[:, 0]
        of_weights, pull, by_total = prior.marginal((x * scaled).sum(axis=1), scale**2)
        of_others, by_others = self._others(others := root.whitened(others, self._linked))

        def log_density() -> np.ndarray:
            volume = np.log(by_v * by_v / variance).sum(axis=(1, 2)) / 2
            of_scale = (prior.nu * np.log(scale) - prior.scale_rate * scale) * prior.learns
            return of_weights() + of_others() + volume + of_scale + root.log_density(self._linked)

        def pull_back(slope: np.ndarray) -> np.ndarray:
            slope, pulled = slope.take(self._free, axis=-1), pull * scaled
            in_linked = root.whitened(by_others, self._linked, transposed=True)
            in_others = slope[..., len(self._features) :] + in_linked
            in_w = slope[..., : len(self._features)] / gain[..., None]
            in_mixed = in_w - in_others[..., :1] * self.lean
            in_x = root.unmixed_slope(in_mixed) - pulled
            parts = [in_x * by_v + volume_by_v, in_others]
            if self._n_tops:
                in_sd = np.vecdot(in_x * by_width + volume_by_width, free) + np.vecdot(pulled, x)
                in_sd -= x.shape[-1]
            if prior.learns:
                in_scale = 2 * by_total + prior.nu - prior.scale_rate * scale
                parts.append(in_sd.sum(axis=1) + in_scale)
            if isinstance(root, Root):
                in_root = -in_linked[..., self._linked] @ others[..., self._linked].mT
                parts.append(root.slopes(in_mixed @ x.mT, in_sd - len(self._linked), in_root))
            if self.tie:
                in_gain = -(np.vecdot(in_w, w).sum(axis=1) + in_scale)
                rise = self.tie / len(self.lean) * (1 - gain ** (1 / self.tie))
                in_others[..., self._focus] += in_gain[:, None] * rise
            return np.concatenate([part.reshape(count, -1) for part in parts], axis=1)

        return Place(theta, log_density, pull_back)

    def locate(self, theta: np.ndarray, tops: np.ndarray) -> np.ndarray:
        """The inverse of `at`."""
        root, tops = self._root(tops), tops + self._tied(theta)
        x, width = self._weights(theta, root), self._widths(self._common(tops), root)[2]
        v = x / width
        if self.prior.varies_by_feature:
            reach = np.where(x > 0, *self._reach)
            v = np.arcsinh(np.sinh(x / reach) * reach / width)
        others = (theta - self.prior.mean)[..., self._free[len(self._features) :]]
        others[..., 0] += np.vecdot(root.mixed(x), self.lean)
        return np.hstack([part.reshape(len(theta), -1) for part in (v, others, tops)])

    def tops(self, u: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return u[:, u.shape[1] - self._n_tops :] - self._tied(theta)

    def hyperparameters(
        self, theta: np.ndarray, tops: np.ndarray, rng: np.random.Generator
    ) -> dict[str, np.ndarray]:
        """The graph's other variables. The precisions are drawn given the rest."""
        found = {"likeness": tops[:, int(self.prior.learns) :]} if self.prior.likeness.size else {}
        if not self.prior.learns:
            return found
        root, common = self._root(tops), self._common(tops)
        x = self._weights(theta, root) / self._gain(theta)[..., None]
        local = self.prior.precision_given(
            (x * x / self._widths(common, root)[0]).sum(axis=1), common, rng
        )
        precision = np.zeros((len(theta), len(self.prior.local)), np.float32)
        precision[:, self._features] = local / common[:, None]
        return found | {"scale": np.sqrt(common), "precision": precision}

    def _tied(self, theta: np.ndarray) -> np.ndarray:
        """What the `tie` adds to the `tops`, in ``u``."""
        return np.log(self._gain(theta)) * (np.arange(self._n_tops) == 0)

    def _common(self, tops: np.ndarray) -> np.ndarray:
        return np.exp(2 * tops[:, 0]) if self.prior.learns else np.ones(len(tops))

    def _root(self, tops: np.ndarray) -> Independent:
        if not self.prior.likeness.size:
            return Independent(np.ones((1, len(self.lean))))
        return Root.of(tops[:, int(self.prior.learns) :], self.order)

    def _widths(self, common: np.ndarray, root: Independent) -> tuple[np.ndarray, ...]:
        """The prior variance before `local`, the share of it that the data leave, and `width`."""
        variance = (common[:, None] * root.sd**2)[..., None]
        if not self.prior.learns:
            variance = variance * self.prior.local[self._features]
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

    def _weights(self, theta: np.ndarray, root: Independent) -> np.ndarray:
        weights = (theta - self.prior.mean)[..., self._features]
        return root.unmixed(weights) * self._gain(theta)[..., None]

    @cached_property
    def _n_tops(self) -> int:
        return self.prior.learns + self.prior.likeness.size

    @cached_property
    def _linked(self) -> np.ndarray:
        """Their places among the parameters that are not weights."""
        return np.flatnonzero(self.prior.linked[self._free[len(self._features) :]])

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
        shared, own = self.prior.unlinked[:2, positions]
        is_term = np.isin(positions, np.arange(self.prior.layout.size)[self.prior.terms])
        pooled = shared / (own * (own + len(self.lean) * shared))
        return ~is_term / own, pooled, np.flatnonzero(is_term)
