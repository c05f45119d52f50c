"""MIRVM's priors, and their type-II (evidence) updates.

Task t has the parameters ``theta_t = mean_t + u_0 + u_t``. The offset ``u_0`` is shared by all
tasks; its weights are zero unless the mean is shared. On standardised features the weights' parts
are::

    u_0k ~ Normal(0, common_0 * local_k),        u_tk ~ Normal(0, common_1 * local_k)

================  ===========================================  =========================
prior             ``1 / local_k``                              ``sqrt(common_1)``
================  ===========================================  =========================
``hierarchical``  Gamma(nu / 2, nu / 2)                        Gamma(nu, `scale_rate`)
``ridge``         1                                            the same
``ard``           flat in its logarithm, as in the talk        1
``fixed``         given                                        1
================  ===========================================  =========================

Arrays over ``u`` have shape (1 + tasks, features + 2): the shared row, then a row per task; the
weights, then the intercept, then the bag-size coefficient.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

LAPLACE_NU, NUTS_NU = 1.0, 3.0
"""The hyperpriors' strength ``nu``. Each weight is Student-t with that many degrees of freedom.

Evidence updates select features best under Cauchy tails; NUTS mixes several times faster under
lighter ones, and with the common scale kept away from zero.
"""
LOGIT_SCALE = 3.0
"""The prior mean of (common scale) * sqrt(features): the spread of a typical instance's logit."""
INTERCEPT_SD = 5.0
SIZE_MEAN, SIZE_SD = -0.5, 0.5
"""The bag-size coefficient lies between plain noisy-OR (0) and indifference to size (-1)."""
SIZE_POOLING = 0.8
"""The share of that coefficient's prior variance that several tasks have in common."""

_CLEAR_GAIN = 5.0
_PRUNE_BELOW = 0.02
_LARGEST_VARIANCE = 1e3


@dataclass(frozen=True)
class Prior:
    """The current Gaussian prior over all tasks' parameters.

    Attributes
    ----------
    kind : {"hierarchical", "ridge", "ard", "fixed"}
    mean : ndarray of shape (tasks, features + 2)
    varies : boolean ndarray of shape (tasks, features)
        A feature that is constant within a task has no weight there.
    learn_size : bool
    nu : float
    local : ndarray of shape (features,)
    common : ndarray of shape (2,)
    """

    kind: str
    mean: np.ndarray
    varies: np.ndarray
    learn_size: bool
    nu: float
    local: np.ndarray
    common: np.ndarray

    @classmethod
    def initial(
        cls,
        kind: str,
        varies: np.ndarray,
        log_sizes: np.ndarray,
        *,
        size_mean: float | None,
        sampled: bool,
        share_mean: bool = False,
    ) -> Self:
        """Unit variance of the instance logits, with an intercept that leaves bags unsaturated."""
        (n_tasks, n_features), learn_size = varies.shape, size_mean is not None
        mean = np.zeros((n_tasks, n_features + 2))
        mean[:, -2], mean[:, -1] = -log_sizes, size_mean or 0
        local, common = np.ones(n_features), np.array([float(share_mean and n_tasks > 1), 1.0])
        used = varies.any(axis=0)
        start = 1 / max(int(used.sum()), 1)
        nu = NUTS_NU if sampled else LAPLACE_NU
        if kind == "ard":
            return cls(kind, mean, varies, learn_size, nu, start * used, common)
        return cls(kind, mean, varies, learn_size, nu, local * used, start * common)

    def fixed_at(self, precision: np.ndarray, weights_mean: np.ndarray) -> Self:
        """The same model with given precisions and prior means, which are then not updated."""
        mean = self.mean.copy()
        mean[:, :-2] = weights_mean * self.varies
        local = self.varies.any(axis=0) / precision
        return replace(self, kind="fixed", mean=mean, local=local, common=np.sign(self.common))

    def of_task(self, task: int, shared: np.ndarray) -> Self:
        """The fixed prior of one task, given the shared offset."""
        own, common = slice(task, task + 1), np.array([0, self.common[1]])
        mean = self.mean[own] + shared
        return replace(self, kind="fixed", mean=mean, varies=self.varies[own], common=common)

    @cached_property
    def variance(self) -> np.ndarray:
        """The prior variance of every entry of ``u``."""
        variance = np.zeros((1 + len(self.mean), len(self.local) + 2))
        variance[0, :-2] = self.common[0] * self.local
        variance[1:, :-2] = self.common[1] * self.local * self.varies
        size = SIZE_SD**2 * self.learn_size
        variance[0, -1] = size * SIZE_POOLING * (len(self.mean) > 1)
        variance[1:, -2:] = INTERCEPT_SD**2, size - variance[0, -1]
        return variance

    @cached_property
    def inverse_variance(self) -> np.ndarray:
        """``1 / variance``, with zero for entries that are held at zero."""
        return _ratio(1.0, self.variance)

    @property
    def precision(self) -> np.ndarray:
        """The talk's alpha, per feature: infinite where the feature is pruned or constant."""
        with np.errstate(divide="ignore"):
            return 1 / (self.common[1] * self.local)

    @property
    def scale_rate(self) -> float:
        """The rate of the Gamma prior on ``sqrt(common)``."""
        if self.kind in ("ard", "fixed"):
            return self.nu
        return self.nu * np.sqrt(max(int(self.varies.any(axis=0).sum()), 1)) / LOGIT_SCALE

    def updated(self, u: np.ndarray, determined: np.ndarray) -> Self:
        """One fixed-point step towards the variances of greatest evidence.

        `u` is the posterior mode, and `determined` is ``gamma = 1 - Sigma_kk / variance_k``. The
        talk's update ``alpha = 1 / (w^2 + Sigma_kk)`` has the same fixed points as MacKay's
        ``alpha = gamma / w^2``, used here, but needs many times more rounds.
        """
        if self.kind == "fixed":
            return self
        squares = np.stack([u[0, :-2] ** 2, (u[1:, :-2] ** 2).sum(axis=0)])
        gamma = np.stack([determined[0, :-2], determined[1:, :-2].sum(axis=0)])
        spread, counts = _ratio(1.0, self.common) @ squares, gamma.sum(axis=0)
        local = self.local
        if self.kind == "hierarchical":
            local = (spread + self.nu) / (counts + self.nu) * (local > 0)
        elif self.kind == "ard":
            local = _ratio(spread, counts).clip(max=_LARGEST_VARIANCE)
            # Once the data barely reach a weight and the evidence still falls with its variance,
            # the optimum is at zero (Tipping and Faul 2003): go there instead of creeping.
            most = determined[:, :-2].max(axis=0)
            local[(most < _PRUNE_BELOW) & (local < self.local * (1 - most))] = 0
        common = _ratio(
            _ratio(squares, local).sum(axis=1) + self.nu * self.common,
            gamma.sum(axis=1) + self.scale_rate * np.sqrt(self.common),
        )
        if self.kind == "ard":
            common[1] = 1
        return replace(self, local=local, common=common)

    def freed(self, u: np.ndarray, determined: np.ndarray) -> Self | None:
        """Give a far larger variance to any feature that clearly earns it; None if none does.

        Among thousands of useless features the common scale shrinks until small updates cannot lift
        a useful one out. With all else fixed, multiplying a variance by ``m`` changes the evidence
        in closed form (Tipping and Faul 2003), at a cost of ``nu log(m) / 2`` under the hyperprior.
        """
        if self.kind != "hierarchical":
            return None
        gamma = determined[1:, :-2].clip(max=1 - 1e-9)
        squared_z = _ratio(u[1:, :-2] ** 2, gamma * (1 - gamma) * self.variance[1:, :-2])
        factors = 10.0 ** np.arange(8)
        scores = []
        for factor in factors:
            x = factor * gamma / (1 - gamma)
            evidence = (squared_z * x / (1 + x) - np.log1p(x)).sum(axis=0)
            scores.append((evidence - self.nu * np.log(factor)) / 2)
        gains = np.array(scores) - scores[0]
        if not (earned := gains.max(axis=0) > _CLEAR_GAIN).any():
            return None
        return replace(self, local=self.local * np.where(earned, factors[gains.argmax(axis=0)], 1))

    def towards(self, target: Self, fraction: float) -> Self:
        """Move part of the way to `target` in log variance, by a factor of at most ``e^2``."""

        def move(old: np.ndarray, new: np.ndarray) -> np.ndarray:
            return old * np.exp(fraction * log_ratio(new, old).clip(-2, 2)) * (new > 0)

        return replace(
            self, local=move(self.local, target.local), common=move(self.common, target.common)
        )


def log_ratio(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """``log(new / old)``, or zero where either is zero."""
    ratio = _ratio(new, old)
    return np.log(ratio, out=np.zeros_like(ratio), where=ratio > 0)


def _ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    out = np.zeros(np.broadcast_shapes(np.shape(top), bottom.shape))
    return np.divide(top, bottom, out=out, where=bottom > 0)
