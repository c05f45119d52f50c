"""The prior that other tasks' posterior implies for a new one.

With ``m`` and ``S`` the mean and covariance of what those tasks have in common, ``mu`` the usual
prior mean, and a loading ``rho`` as in `bayesmil.models.priors.likeness`::

    theta ~ Normal(mu + rho (m - mu),  rho^2 S + (1 - rho^2) P)

At ``rho = 1`` a fit goes on from the others' posterior, and at 0 it has only their precisions: the
diagonal ``P`` holds their weights' mean squares, and the other parameters' usual variances. Only
the weights, the intercept and the covariates' effects change sign with the label, so the means of
the others move by ``rho^2``.

``S`` is that of the draws, and is held as ``P^1/2 U' diag(spreads) U P^1/2``.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.parts import Tensors
from bayesmil.models.priors import likeness as alike
from bayesmil.models.priors.coordinates import Place
from bayesmil.models.priors.described import Described
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.fixed import Fixed
from bayesmil.models.priors.ridge import Ridge
from bayesmil.models.priors.shrinkage import Shrinkage, ratio

_MOST_VALUES, _LEAST_DRAWS = 1_000_000, 100
"""``S`` comes from all draws of up to 1,000 parameters, and from ever fewer of more."""
_NEGLIGIBLE = 1e-6
"""An sd, as a share of the usual one."""


@dataclass(frozen=True)
class Taught(Fixed):
    """``u_0`` has a coordinate along each of the `directions` ``U``, and then zeros."""

    usual: np.ndarray
    """``mu``."""
    shifts: np.ndarray
    """``m - mu``, in two rows: of the parameters that change sign, and of the others."""
    directions: np.ndarray
    spreads: np.ndarray
    clarity: float
    """How far the others' weights, or a covariate's effect, are from having no known direction."""

    @classmethod
    def by(cls, draws: np.ndarray, plain: Shrinkage) -> Self:
        """From `draws` (draw, task, parameter), for the one task whose own prior is `plain`.

        A parameter that those tasks lacked is NaN. Tasks count by the leading singular vector of
        their mean weights. So one that has learned nothing is left out, and one whose labels are
        reversed counts with its sign.
        """
        offsets, w, signed = draws - plain.mean, plain.layout["w"], plain.signed
        unknown = np.isnan(offsets[0, 0])
        offsets[..., unknown] = 0
        counts = np.linalg.svd(offsets[..., w].mean(axis=0), full_matrices=False)[0][:, :1]
        counts = counts / np.copysign(abs(counts).sum(), counts.sum())
        common = np.einsum("dtp,tp->dp", offsets, np.where(signed, counts, abs(counts)))
        local = np.einsum("dtk,dtk->k", offsets[..., w], offsets[..., w]) / offsets[..., 0].size
        # Nothing was learned of a feature that never varied or was pruned: it is a typical one.
        local[local == 0] = np.median(local[local > 0]) if local.any() else 1
        effects = Effects.held_at(np.sqrt(plain.variance[1, plain.terms]))
        fixed = Fixed.like(replace(plain, effects=effects, spread=effects.usual))
        fixed = fixed.at(1 / local, np.zeros(1))
        sd = np.sqrt(fixed.variance[1])
        most = _MOST_VALUES // len(sd) if len(sd) ** 2 > _MOST_VALUES else len(common)
        shift = common.mean(axis=0) * (sd > 0)
        some = common[:: max(len(common) // max(most, _LEAST_DRAWS), 1)]
        unlearned = np.arange(len(sd)) == np.flatnonzero(unknown)[:, None]
        rows = np.vstack([ratio(some - shift, sd) / np.sqrt(len(some)), unlearned])
        _, lengths, directions = np.linalg.svd(rows, full_matrices=False)
        shifts, kept = np.array([signed, ~signed]) * shift, lengths > _NEGLIGIBLE
        clarity = max(map(_clarity, [common[:, w], *common[:, plain.terms].T[..., None]]))
        taught = plain.mean, shifts, directions[kept], lengths[kept] ** 2, clarity
        return cls.like(fixed, *taught).alike_by(0)

    def alike_by(self, likeness: float) -> Self:
        rho = alike.loadings(likeness)
        mean = self.usual + [rho, rho**2] @ self.shifts
        return replace(self, likeness=np.array([likeness]), mean=mean)

    @cached_property
    def linked(self) -> np.ndarray:
        return np.ones(self.layout.size, bool)

    @cached_property
    def sd(self) -> np.ndarray:
        """``P^1/2``."""
        return np.sqrt(self.unlinked[1])

    @cached_property
    def variance(self) -> np.ndarray:
        shared = np.pad(self.spreads, (0, len(self.sd) - len(self.spreads)))
        return np.array([shared, self.unlinked[1] * self._shares[1]])

    def from_shared(self, shared: np.ndarray) -> np.ndarray:
        return shared[..., : len(self.spreads)] @ self.directions * self.sd

    def in_shared(self, rows: Any, index: np.ndarray) -> np.ndarray:
        along = (rows * self.sd) @ self.directions.T
        return np.pad(along, ((0, 0), (0, len(self.sd) - along.shape[1])))[:, index]

    def _described_weights(self) -> dict[str, Described]:
        taught = Described("the source's posterior", "all parameters, as far as correlated with it")
        alone = Ridge.initial(self.layout, self.varies, {}, scales=self.scales).described()["scale"]
        return {"source": taught, "scale": alone._replace(of=f"{alone.of}, in a fit alone")}

    def borrowed(self, likeness: np.ndarray) -> np.ndarray:
        return abs(alike.loadings(likeness))

    def hyperparameters(self, draws: Named) -> Labelled:
        found = super().hyperparameters({})
        if "likeness" in draws:
            found["correlation"] = (), alike.loadings(draws["likeness"][..., 0])
        return found

    @property
    def structure(self) -> Hashable:
        return Taught, tuple(self.layout.dims), self.directions.shape, self.needed

    def graph_data(self, data: Training) -> Labelled:
        names = "usual", "shifts", "directions", "spreads", "sd"
        return {f"source_{name}": ((), getattr(self, name)) for name in names}

    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        import pymc as pm

        likeness = pm.Normal("likeness", *alike.LIKENESS[:2], shape=1)
        raw = pm.Normal("theta_raw", shape=(1, len(self.sd)))
        source = (given[f"source_{k}"] for k in ("usual", "shifts", "directions", "spreads", "sd"))
        theta, p = _theta(raw, alike.loadings(likeness)[None], *source)[0], {}
        for name, dims in self.layout.dims.items():
            own = theta[self.layout[name]] if dims else theta[self.layout[name].start]
            p[name] = pm.Deterministic(name, own, dims=tuple(dims) or None)
        return p


def _clarity(draws: np.ndarray) -> float:
    """The mean over the sd of the cosine between a draw and their mean. On random labels it is 1 to
    2.5, and sometimes more; where a model predicts well, above 4."""
    cosines = ratio(draws @ draws.mean(axis=0), np.linalg.norm(draws, axis=1))
    if draws.shape[1] == 1:  # Its cosine is only a sign.
        cosines = draws[:, 0]
    return float(abs(cosines.mean()) / max(cosines.std(), 1e-12))


def _widths(rho: Any, spreads: Any) -> tuple[Any, Any]:
    """In units of ``P^1/2``, the prior's sd across the directions, and along each."""
    return (1 - rho**2) ** 0.5, (1 - rho**2 * (1 - spreads)) ** 0.5


def _theta(
    v: Any, rho: Any, usual: Any, shifts: Any, directions: Any, spreads: Any, sd: Any
) -> Any:
    """From standard normals `v` (draws, parameters) and `rho` (draws, 1): arrays or tensors."""
    across, along = _widths(rho, spreads)
    step = across * v + ((along - across) * (v @ directions.T)) @ directions
    return usual + rho * shifts[0] + rho**2 * shifts[1] + sd * step


@dataclass(frozen=True)
class Whitened:
    """The `Coordinates` of such a prior: a standard normal for each parameter that is not held, and
    then the likeness."""

    prior: Taught

    @property
    def n_weights(self) -> int:
        return int(np.count_nonzero(self.prior.local))

    @cached_property
    def _free(self) -> np.ndarray:
        return np.flatnonzero(self.prior.sd)

    def suited_to(self, theta: np.ndarray, tops: np.ndarray, slope: np.ndarray) -> Self:
        return self

    def at(self, u: np.ndarray) -> Place:
        prior, v, likeness = self.prior, np.zeros((len(u), len(self.prior.sd))), u[:, -1:]
        v[:, self._free] = u[:, :-1]
        rho, U = alike.loadings(likeness), prior.directions
        theta = _theta(v, rho, prior.usual, prior.shifts, U, prior.spreads, prior.sd)

        def pull_back(slope: np.ndarray) -> np.ndarray:
            (across, along), scaled = _widths(rho, prior.spreads), slope[:, 0] * prior.sd
            turned = scaled @ U.T
            in_v = across * scaled + ((along - across) * turned) @ U - v
            in_v = in_v[:, self._free]
            growth = np.vecdot(turned * (v @ U.T), 1 / across - (1 - prior.spreads) / along)
            growth += np.vecdot(scaled, -v / across) + 2 * slope[:, 0] @ prior.shifts[1]
            in_rho = rho * growth[:, None] + slope @ prior.shifts[0]
            return np.c_[
                in_v, in_rho * alike.loading_slopes(likeness) + alike.prior_slopes(likeness)
            ]

        return Place(
            theta[:, None], lambda: alike.log_prior(likeness) - np.vecdot(v, v) / 2, pull_back
        )

    def locate(self, theta: np.ndarray, tops: np.ndarray) -> np.ndarray:
        prior, rho = self.prior, alike.loadings(tops)
        (across, along), U = _widths(rho, prior.spreads), prior.directions
        step = ratio(theta[:, 0] - prior.usual - np.c_[rho, rho**2] @ prior.shifts, prior.sd)
        v = step / across + ((1 / along - 1 / across) * (step @ U.T)) @ U
        return np.c_[v[:, self._free], tops]

    def tops(self, u: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return u[:, -1:]

    def hyperparameters(self, theta: np.ndarray, tops: np.ndarray, rng: Any) -> Named:
        return {"likeness": tops}
