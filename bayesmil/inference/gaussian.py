"""The Gaussian posterior of a linearised model, solved in the smaller of its two spaces.

With prior variances ``v`` (a diagonal ``V``) and curvature ``H = R'R``, where ``R`` has one row per
bag, the posterior covariance is ``Sigma = (V^-1 + H)^-1``. Everything is computed from
``I + V^1/2 H V^1/2`` or ``I + R V R'``, whose eigenvalues are at least one, so a variance of zero
(a pruned weight) needs no special case.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from bayesmil.data.centred import Centred, columns
from bayesmil.data.memory import VALUES_AT_ONCE

_WORTH_COMPILING = 100_000_000
"""In stored entries times bags."""


class Curvature:
    """``H = R'R``, given its root ``R`` of shape (bags, parameters)."""

    def __init__(self, root: np.ndarray) -> None:
        self.root = root

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.root.T @ self.root

    @cached_property
    def by_column(self) -> Centred | None:
        """The root in that order, if it is sparse and large enough to repay compiling."""
        root: Any = self.root
        if not isinstance(root, Centred) or root.values.nnz * root.shape[0] < _WORTH_COMPILING:
            return None
        return replace(root, values=root.values.tocsc())

    @cached_property
    def compact(self) -> "Curvature":
        """The same, from a root that has no more rows than columns."""
        if self.root.shape[0] <= self.root.shape[1]:
            return self
        upper, order, rank, _ = lapack.dpstrf(self.matrix)
        return Curvature(np.triu(upper)[: max(rank, 1), order.argsort()])

    def covariance(self, variance: np.ndarray) -> "Covariance":
        """The posterior covariance under these prior variances."""
        if np.count_nonzero(variance) <= self.root.shape[0]:
            return self.in_parameter_space(variance)
        return self.in_bag_space(variance)

    def in_bag_space(self, variance: np.ndarray) -> "BagSpace":
        if self.by_column is not None:
            return SparseBagSpace(self.by_column, variance)
        return BagSpace(self.root, variance)

    def in_parameter_space(self, variance: np.ndarray) -> "ParameterSpace":
        """The same, factorised over the free parameters however many they are."""
        free = np.flatnonzero(variance)
        if len(variance) > self.root.shape[0] and 2 * len(free) < len(variance):
            narrow = columns(self.root, free)
            return ParameterSpace(narrow.T @ narrow, variance)
        return ParameterSpace(self.matrix[np.ix_(free, free)], variance)


class ParameterSpace:
    """``Sigma`` from a factorisation of size (parameters, parameters).

    `curvature` covers only the free parameters: those whose `variance` is not zero.
    """

    def __init__(self, curvature: np.ndarray, variance: np.ndarray) -> None:
        self.variance = variance
        self._free = np.flatnonzero(variance)
        self._sd = np.sqrt(variance[self._free])
        self._inverse, self.log_det = _inverse_root(curvature * np.outer(self._sd, self._sd))

    @cached_property
    def determined(self) -> np.ndarray:
        """MacKay's ``gamma_k = 1 - Sigma_kk / v_k``: how far the data set each parameter."""
        gamma = np.zeros_like(self.variance)
        gamma[self._free] = 1 - np.einsum("ij,ij->j", self._inverse, self._inverse)
        return gamma.clip(0, 1)

    @cached_property
    def factor(self) -> np.ndarray:
        """``F`` with ``Sigma = F'F``, shape (free parameters, parameters)."""
        factor = np.zeros((len(self._free), len(self.variance)))
        factor[:, self._free] = self._inverse * self._sd
        return factor

    def times(self, vector: np.ndarray) -> np.ndarray:
        """``Sigma @ vector``, for each vector along the last axis."""
        return vector @ self.factor.T @ self.factor

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Zero-mean draws, shape (count, parameters)."""
        return rng.standard_normal((count, len(self._free))) @ self.factor


class BagSpace:
    """``Sigma`` by Woodbury's identity, from a factorisation of size (bags, bags)."""

    def __init__(self, root: Any, variance: np.ndarray) -> None:
        self.variance = variance
        self._sd = np.sqrt(variance)
        self._scaled = root * self._sd
        self._inverse, self.log_det = _inverse_root(self._gram())

    def _gram(self) -> np.ndarray:
        return self._scaled @ self._scaled.T

    @cached_property
    def determined(self) -> np.ndarray:
        gamma = np.zeros_like(self.variance)
        for rows in np.array_split(self._inverse, self._n_parts(len(self._inverse))):
            whitened = rows @ self._scaled
            gamma += np.einsum("ij,ij->j", whitened, whitened)
        return gamma.clip(0, 1)

    def _n_parts(self, n_rows: int) -> int:
        return 1 + n_rows * len(self.variance) // VALUES_AT_ONCE

    def whitened(self, rows: np.ndarray) -> np.ndarray:
        """``W @ rows``, for a ``W`` with ``W'W = (I + R V R')^-1``."""
        return self._inverse @ rows

    def pushed(self, vector: np.ndarray) -> np.ndarray:
        """``W R V @ vector``, along the last axis."""
        return (self._sd * vector) @ self._scaled.T @ self._inverse.T

    def pulled(self, vector: np.ndarray) -> np.ndarray:
        """The transpose of `pushed`."""
        return vector @ self._inverse @ self._scaled * self._sd

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self.variance * vector - self.pulled(self.pushed(vector))

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw from the prior, then condition on noisy observations of that draw."""
        draws = rng.standard_normal((count, len(self._sd)))
        for part in np.array_split(draws, self._n_parts(count)):
            seen = part @ self._scaled.T + rng.standard_normal((len(part), len(self._inverse)))
            part -= seen @ self._inverse.T @ self._inverse @ self._scaled
        draws *= self._sd
        return draws


class SparseBagSpace(BagSpace):
    """The same for a large `Centred` root, held by column."""

    def _gram(self) -> np.ndarray:
        from bayesmil.inference.sparse_products import lower_gram

        values, left, right = self._scaled.values, self._scaled.left, self._scaled.right
        across, upper = values @ right - left * (right @ right) / 2, lower_gram(values).T
        return np.ascontiguousarray(blas.dsyr2(-1, across, left, a=upper, overwrite_a=True))

    @cached_property
    def determined(self) -> np.ndarray:
        from bayesmil.inference.sparse_products import quadratic_forms

        values, left, right = self._scaled.values, self._scaled.left, self._scaled.right
        inner = lapack.dlauum(self._inverse, lower=True)[0]
        pulled = left @ self._inverse.T @ self._inverse
        centring = right * (right * (left @ pulled) - 2 * (pulled @ values))
        return (quadratic_forms(values, inner) + centring).clip(0, 1)


type Covariance = ParameterSpace | BagSpace


def _inverse_root(gram: np.ndarray) -> tuple[np.ndarray, float]:
    """``L^-1`` and ``log det(L L')`` for the Cholesky factor ``L`` of ``I + gram``.

    Only the upper triangle is read.
    """
    if not gram.size:
        return gram, 0.0
    gram.flat[:: len(gram) + 1] += 1
    lower, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The curvature is too large to factorise.")
    log_det = 2 * float(np.log(lower.diagonal()).sum())
    return lapack.dtrtri(lower, lower=True, overwrite_c=True)[0], log_det


def left_out_logits(
    logits: np.ndarray, variance: np.ndarray, score: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each training bag's logit and its variance, after a Newton step that takes the bag out.

    `variance` is the logit's posterior variance; `score` and `weight` are its likelihood's.
    """
    variance = variance / (1 - weight * variance).clip(min=1e-6)
    return logits - score * variance, variance
