"""The prior on the covariates' effects ``v``, which is apart from that on the features' weights.

::

    a number's effect per sd, a contrast, or being missing   ~ Normal(0, 2.5^2)
    each of a covariate's several levels, and a new one      ~ Normal(0, tau^2)
    1 / tau^2 ~ Exponential(mean 1 / 0.5^2)

So ``tau`` lies between 0.29 and 2.2 with probability 0.9. Each task has effects of its own, and
all share ``tau``. A `spread` is ``tau^2``, for each pooled covariate. A user's scale replaces the
2.5, or fixes ``tau``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from bayesmil.data.coding import CONTRAST, LEVEL, NUMBER, UNSEEN, Coding
from bayesmil.models.parts import Normal
from bayesmil.models.priors.described import Described, Scales

_SD, _USUAL_SPREAD = 2.5, 0.5**2
"""The usual weak prior on a logistic effect (Gelman et al. 2008); and see above."""
_OF = {NUMBER: "its effect per standard deviation", CONTRAST: "the difference between its levels"}


@dataclass(frozen=True)
class Effects:
    """For each term: its `group` among the pooled covariates, or -1; and otherwise its `sd`."""

    sd: tuple[float, ...] = ()
    group: tuple[int, ...] = ()

    @classmethod
    def of(cls, coding: Coding | None, scales: Scales | None = None) -> Self:
        if coding is None:
            return cls()
        given = np.array([(scales or {}).get(name.casefold(), 0) for name in coding.covariate])
        pooled = np.isin(coding.kind, [LEVEL, UNSEEN]) & (given == 0)
        group = pd.factorize(pd.Series(coding.covariate).where(pooled))[0]
        fixed = np.where(
            (coding.gain > 0) | (coding.kind == CONTRAST), np.where(given, given, _SD), 0.0
        )
        return cls(tuple(np.where(pooled, 1.0, fixed).tolist()), tuple(group.tolist()))

    @classmethod
    def held_at(cls, sd: np.ndarray) -> Self:
        """With nothing left to learn."""
        return cls(tuple(sd.tolist()), (-1,) * len(sd))

    def described(self, coding: Coding | None) -> dict[str, Described]:
        """Each covariate by its first term."""
        found: dict[str, Described] = {}
        for k, (name, kind) in enumerate(
            zip(coding.covariate, coding.kind, strict=True) if coding else ()
        ):
            own = Described.normal(Normal(0, self.sd[k]), _OF.get(kind, "each level's effect"))
            if self.group[k] >= 0:
                scale = _USUAL_SPREAD**0.5
                own = Described(f"Normal(0, {scale} / sqrt(Exponential(1)))", own.of, scale)
            found.setdefault(str(name), own if self.sd[k] else Described("0", "as it never varied"))
        return found

    @cached_property
    def members(self) -> np.ndarray:
        """Shape (terms, groups): 1 where a term is in a group."""
        return 1.0 * np.equal.outer(self.group, np.arange(max(self.group, default=-1) + 1))

    @property
    def usual(self) -> np.ndarray:
        """The `spread` at its prior's median."""
        return np.full(self.members.shape[1], _USUAL_SPREAD / np.log(2))

    def factors(self, by_group: Any) -> Any:
        """Each term's entry of `by_group` (..., groups), or 1 for a term that is not pooled."""
        return by_group @ self.members.T + (1 - self.members.sum(axis=1))

    def variance(self, spread: np.ndarray) -> np.ndarray:
        return np.square(self.sd) * self.factors(spread)

    def updated(self, v: np.ndarray, determined: np.ndarray) -> np.ndarray:
        """MacKay's step for the `spread`, from arrays of shape (tasks, terms)."""
        return self._squares(v) / (determined.sum(axis=0) @ self.members + 2)

    def from_normal(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``tau`` at the quantile of standard normals, and the slope of its logarithm in them."""
        exponential = -log_ndtr(z := z.clip(-8, 8))
        hazard = np.exp(exponential - z**2 / 2) / np.sqrt(2 * np.pi)
        return np.sqrt(_USUAL_SPREAD / exponential), hazard / (2 * exponential)

    def log_density(self, v: np.ndarray) -> np.ndarray:
        """That of `v` (..., tasks, terms) with ``tau`` integrated out, but for a constant."""
        fixed = (v**2).sum(axis=-2) @ self._fixed_precision
        return -(fixed + np.log(self._squares(v)) @ self._degrees(v)) / 2

    def gradient(self, v: np.ndarray) -> np.ndarray:
        """That of `log_density`."""
        pooled = (self._degrees(v) / self._squares(v)) @ self.members.T
        return -v * (self._fixed_precision + pooled)[..., None, :]

    @cached_property
    def _fixed_precision(self) -> np.ndarray:
        return np.where(np.array(self.group) < 0, 1 / np.square(self.sd).clip(min=1e-12), 0)

    def graph(self, task_dims: tuple[str, ...], mixed: Callable[[Any], Any] = lambda v: v) -> Any:
        """`mixed` correlates the tasks."""
        import pymc as pm

        v = mixed(pm.Normal("v_raw", dims=(*task_dims, "term"))) * np.array(self.sd)
        if count := self.members.shape[1]:
            precision = pm.Exponential("level_precision", _USUAL_SPREAD, shape=count)
            v = v * self.factors(precision**-0.5)
        return pm.Deterministic("v", v, dims=(*task_dims, "term"))

    def _squares(self, v: np.ndarray) -> np.ndarray:
        return (v**2).sum(axis=-2) @ self.members + 2 * _USUAL_SPREAD

    def _degrees(self, v: np.ndarray) -> np.ndarray:
        return v.shape[-2] * self.members.sum(axis=0) + 2
