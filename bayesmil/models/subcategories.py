"""SCC-MIL's network and losses in NumPy (Manivannan et al. 2017, equations 1 to 11).

With K sub-categories, instance j of bag i and the bag itself have the probabilities::

    q_ijk = sigmoid(mu_k' [x_ij, 1])
    p_ij  = sigmoid(w' q_ij + b)
    P_i   = (mean_j p_ij^r)^(1 / r)

The parameter vector is ``theta = (M, w, b, log r)``, where ``M = [mu_1 ... mu_K]`` has shape
(features + 1, K) and is flattened by rows. Pooling is done on logarithms, so any r is stable.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit

from bayesmil.bags import Bags
from bayesmil.bags.segments import Segments, stack
from bayesmil.models.noisy_or import fisher_weights, log_likelihood, softplus
from bayesmil.models.scaling import Scaling

LARGEST_R = 100.0
LARGEST_LOG_P = -1e-15
"""A bag's probability stays this far below one, so that its logit is finite."""


class Parts(NamedTuple):
    """Views into `theta`, which may have leading dimensions."""

    M: np.ndarray
    w: np.ndarray
    b: np.ndarray
    log_r: np.ndarray

    @classmethod
    def of(cls, theta: np.ndarray, n_subcategories: int) -> Self:
        cut = -n_subcategories - 2
        first = theta[..., :cut].reshape(*theta.shape[:-1], -1, n_subcategories)
        return cls(first, theta[..., cut:-2], theta[..., -2], theta[..., -1])

    def joined(self) -> np.ndarray:
        lead = self.w.shape[:-1]
        return np.concatenate([np.reshape(part, (*lead, -1)) for part in self], axis=-1)


class Network:
    """Standardised instances, with a column of ones. `dtype` is that of the first layer."""

    def __init__(
        self, bags: Bags, scaling: Scaling, n_subcategories: int, dtype: DTypeLike = np.float64
    ) -> None:
        self.segments, self.n_subcategories = Segments(bags.sizes), n_subcategories
        self.rows = np.ones((bags.sizes.sum(), bags.n_features + 1), dtype=dtype)
        self.rows[:, :-1] = scaling.transform(stack(bags))

    def responses(self, M: np.ndarray) -> np.ndarray:
        """``q``, shape (instances, columns of M). NumPy's tanh is faster than SciPy's expit."""
        q = self.rows @ (M / 2).astype(self.rows.dtype)
        np.tanh(q, out=q)
        q += 1
        q /= 2
        return q

    def at(self, theta: np.ndarray, responses: np.ndarray | None = None) -> "Forward":
        """Run the network. Pass `responses` to reuse them while ``M`` stands still."""
        parts = Parts.of(theta, self.n_subcategories)
        return Forward(self, parts, self.responses(parts.M) if responses is None else responses)

    def instance_logits(self, draws: np.ndarray) -> np.ndarray:
        """Shape (draws, instances), for `draws` of shape (draws, parameters)."""
        logits = np.empty((len(draws), len(self.rows)))
        step = max(1, 1_000_000 // (max(self.rows.shape) * self.n_subcategories))
        for start in range(0, len(draws), step):
            M, w, b, _ = Parts.of(draws[start : start + step], self.n_subcategories)
            q = self.responses(np.hstack(list(M))).reshape(len(self.rows), *w.shape)
            logits[start : start + step] = np.einsum("isk,sk->si", q, w) + b[:, None]
        return logits


def log_generalised_mean(log_p: np.ndarray, r: np.ndarray, segments: Segments) -> np.ndarray:
    """``log P`` of shape (..., bags), from ``log p`` of shape (..., instances)."""
    top = segments.max(log_p)
    total = segments.sum(np.exp(r * (log_p - segments.spread(top))))
    return np.minimum(top + np.log(total / segments.sizes) / r, LARGEST_LOG_P)


def logit_of_log(log_p: np.ndarray) -> np.ndarray:
    return log_p - np.log(-np.expm1(log_p))


class Forward:
    """The network's values at one `theta`, and the derivatives of its bag logits."""

    def __init__(self, network: Network, parts: Parts, responses: np.ndarray) -> None:
        self._network, self._parts, self.responses = network, parts, responses
        self.instance_logits = (responses @ parts.w.astype(responses.dtype)).astype(float) + parts.b
        self._log_p, self._r = -softplus(-self.instance_logits), np.exp(parts.log_r)
        self._log_bag = log_generalised_mean(self._log_p, self._r, network.segments)
        self.bag_logits = logit_of_log(self._log_bag)

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each bag logit's derivative in its instances' logits, and in ``log r``."""
        segments, miss = self._network.segments, -np.expm1(self._log_bag)
        gap = self._log_p - segments.spread(self._log_bag)
        share = np.exp(self._r * gap) / segments.spread(segments.sizes)
        by_instance = share * -np.expm1(self._log_p) / segments.spread(miss)
        return by_instance, segments.sum(share * gap) / miss

    def _into_first_layer(self, by_instance: np.ndarray) -> np.ndarray:
        slopes = self.responses * (1 - self.responses)
        slopes *= by_instance.astype(slopes.dtype)[:, None]
        return slopes

    def gradient(self, by_bag: np.ndarray, *, first_layer: bool = True) -> np.ndarray:
        """``by_bag @ jacobian()``, without the Jacobian. The part for ``M`` may be left at zero."""
        by_instance = self._slopes[0] * self._network.segments.spread(by_bag)
        M = np.zeros_like(self._parts.M)
        if first_layer:
            M = (self._network.rows.T @ self._into_first_layer(by_instance)) * self._parts.w
        w = by_instance.astype(self.responses.dtype) @ self.responses
        return Parts(M, w, by_instance.sum(), by_bag @ self._slopes[1]).joined()

    def instance_changes(self, steps: np.ndarray) -> np.ndarray:
        """How the instance logits move, to first order, with `steps` of shape (n, parameters)."""
        M, w, b, _ = Parts.of(steps, self._network.n_subcategories)
        changes = w @ self.responses.T + b[:, None]
        slopes = self.responses * (1 - self.responses) * self._parts.w
        for k in range(slopes.shape[1]):
            changes += (M[..., k].astype(slopes.dtype) @ self._network.rows.T) * slopes[:, k]
        return changes

    def jacobian(self) -> np.ndarray:
        """The bag logits' derivatives, shape (bags, parameters)."""
        segments, rows, (by_instance, by_r) = (
            self._network.segments,
            self._network.rows,
            self._slopes,
        )
        slopes = self._into_first_layer(by_instance)
        M = np.array([rows[a:b].T @ slopes[a:b] for a, b in pairwise(segments.offsets)])
        w = segments.weighted_rows(by_instance, self.responses)
        return Parts(M * self._parts.w, w, segments.sum(by_instance), by_r).joined()


@dataclass(frozen=True)
class Loss:
    """A weighted sum over bags: cross-entropy, or with a `margin` the paper's squared hinge.

    The hinge is ``max(0, margin + s (0.5 - P))^2``, where ``s`` is the label as -1 or +1.
    """

    y: np.ndarray
    weights: np.ndarray
    margin: float | None

    @classmethod
    def balanced(cls, y: np.ndarray, C: float, margin: float | None) -> Self:
        """Equations 5 and 7, with `C` (lambda) on the data. Equation 12 has it on the penalty."""
        return cls(y, C / np.bincount(y)[y], margin)

    def __call__(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The value, and its derivative in each bag's logit."""
        if self.margin is None:
            value = -self.weights @ log_likelihood(logits, self.y)
            return float(value), self.weights * (expit(logits) - self.y)
        short = self._shortfall(logits, self.margin)
        slopes = 2 * self.weights * short * (1 - 2 * self.y) * fisher_weights(logits)
        return float(self.weights @ short**2), slopes

    def curvature(self, logits: np.ndarray) -> np.ndarray:
        """The Gauss-Newton weight of each bag's logit."""
        if self.margin is None:
            return self.weights * fisher_weights(logits)
        inside = self._shortfall(logits, self.margin) > 0
        return 2 * self.weights * inside * fisher_weights(logits) ** 2

    def _shortfall(self, logits: np.ndarray, margin: float) -> np.ndarray:
        return np.maximum(0, margin + (2 * self.y - 1) * (0.5 - expit(logits)))
