"""Right-censored times under proportional hazards. With ``u = log(t / reference)``::

    P(no event until t) = exp(-H(t)),    log H(t) = value + integral of shape from 0 to u

A Weibull baseline has one `shape`. A flexible one has another between every two `knots`, so that
its hazard can rise and fall: Royston and Parmar's (2002) model, with a linear spline for their
cubic one, which keeps ``H`` rising. Each stratum has shapes of its own, and a new one their means.

Labels have the columns time and event, and then the number of any stratum.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys, spelled_keys
from bayesmil.data.training import Training
from bayesmil.models.layout import Dims, Labelled, Named
from bayesmil.models.likelihoods.parametric import LARGEST_EXPONENT, Parametric
from bayesmil.models.parts import Normal


@dataclass(frozen=True)
class Weibull(Parametric):
    """`reference` is the geometric mean of the training times, and the `knots` are values of ``u``.

    The `strata` are levels of the `covariate`, whose effect gives each its ``H(reference)``.
    """

    reference: float
    knots: tuple[float, ...] = ()
    strata: tuple[str, ...] = ()
    covariate: str | None = None

    parameter, prior = "log_shape", Normal(0.0, 1.0)

    @cached_property
    def _pieces(self) -> list[tuple[float, float]]:
        return list(pairwise([-np.inf, *self.knots, np.inf]))

    @cached_property
    def _members(self) -> np.ndarray:
        """A row for each stratum and for a new one: its share in each stratum's shapes."""
        count = len(self.strata) or 1
        return np.vstack([np.eye(count), np.full(count, 1 / count)])

    @property
    def dims(self) -> Dims:
        size = len(self._pieces) * (len(self.strata) or 1)
        return {self.parameter: {"baseline": size} if size > 1 else {}}

    def at(self, p: Mapping[str, Any]) -> Self:
        own = p[self.parameter].astype("float64")
        return replace(self, own=own if self.dims[self.parameter] else own[..., None])

    def known(self, bags: Bags) -> np.ndarray:
        """Each bag's stratum, which is -1 if it is new."""
        if self.covariate is None or bags.covariates is None:
            return np.zeros(len(bags), int)
        values = bags.covariates.rename(columns=str.casefold)[self.covariate.casefold()]
        known, own = (spelled_keys(k, self.strata) for k in (self.strata, named_strata(values)))
        return pd.Index(known).get_indexer(own)

    def labels(self, y: np.ndarray, stratum: np.ndarray) -> np.ndarray:
        """From times and events."""
        return np.column_stack([y, stratum]) if self.strata else y

    def _stratum(self, y: Any) -> Any:
        return y[:, 2].astype("int32") if self.strata else 0

    def _shapes(self, stratum: Any, array: Any = np.asarray) -> list[Any]:
        """For each piece, the bags' shapes (..., bags). Tensors need their own kind of `array`."""
        shapes, count = np.exp(self.own.clip(-np.inf, LARGEST_EXPONENT)), len(self._pieces)
        each = [shapes[..., k::count] for k in range(count)]
        if not self.strata:
            return each
        members = array(self._members)[stratum].reshape((-1, len(self.strata)))
        return [own @ members.T for own in each]

    def _lengths(self, u: Any) -> list[Any]:
        """How much of the way from 0 to `u` lies in each piece."""
        return [u.clip(*ends) - min(max(0, ends[0]), ends[1]) for ends in self._pieces]

    def _inside(self, u: Any) -> list[Any]:
        return [(low < u) & (u <= high) for low, high in self._pieces]

    def _terms(self, time: Any, values: Any, shapes: Any) -> tuple[Any, Any]:
        """``log H``, and the shape at that time. For arrays or tensors."""
        u = np.log(time / self.reference)
        return values + _dot(shapes, self._lengths(u)), _dot(shapes, self._inside(u))

    def cumulative_hazard(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return _exp(self._terms(y[:, 0], values, self._shapes(self._stratum(y)))[0])

    def log_density(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        total, shape = self._terms(y[:, 0], values, self._shapes(self._stratum(y)))
        return y[:, 1] * (total + np.log(shape / y[:, 0])) - _exp(total)

    def score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        return y[:, 1] - self.cumulative_hazard(values, y)

    def weight(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The observed information, whose mean is Fisher's under any censoring."""
        return self.cumulative_hazard(values, y)

    def _slopes(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Those of ``log H`` and of the log shape, in the parameters: (..., bags, entries)."""
        u, members = np.log(y[:, 0] / self.reference), self._members[self._stratum(y), :, None]
        shapes = np.exp(np.minimum(self.own, LARGEST_EXPONENT))[..., None, :]
        total, shape = (
            shapes * (members * np.array(each(u)).T[:, None]).reshape(len(y), -1)
            for each in (self._lengths, self._inside)
        )
        return total, shape / shape.sum(axis=-1, keepdims=True)

    def own_score(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        total, shape = self._slopes(y)
        return y[:, 1:2] * shape + self.score(values, y)[..., None] * total

    def own_weights(self, values: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total, shape = self._slopes(y)
        return total, y[:, 1] @ shape**2

    def charge(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """At a mode the weights add up to the number of events, whatever the shapes."""
        return np.zeros(np.size(self.own))

    def observed(self, y: np.ndarray) -> Named:
        return {"y": y[:, 0], "event": y[:, 1].astype(np.int8)}

    def n_informative(self, y: np.ndarray) -> int:
        return int(y[:, 1].sum())

    def draw(self, values: np.ndarray, known: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Times that are not censored."""
        return self._time(np.log(rng.exponential(size=values.shape)) - values, self._shapes(known))

    def _time(self, integral: np.ndarray, shapes: Any) -> np.ndarray:
        u = np.zeros_like(integral)
        for ends, shape in zip(np.array(self._pieces), shapes, strict=True):
            low, high = (_dot(shapes, self._lengths(end)) for end in ends)
            u += (integral.clip(low, high) - np.clip(0, low, high)) / shape
        return self.reference * np.exp(u.clip(max=LARGEST_EXPONENT))

    def variables(self, p: Named) -> Labelled:
        shapes = np.exp(p[self.parameter])
        sizes = {"stratum": len(self.strata), "piece": len(self._pieces)}
        sizes = {dim: size for dim, size in sizes.items() if size > 1}
        lead = shapes.shape[: shapes.ndim - bool(sizes)]
        return {"shape": (tuple(sizes), shapes.reshape(*lead, *sizes.values()))}

    def coords(self, data: Training) -> dict[str, Any]:
        starts = [f"from {self.reference * np.exp(low):.6g}" for low, _ in self._pieces]
        both = {"stratum": list(self.strata), "piece": starts}
        return {dim: labels for dim, labels in both.items() if labels[1:]}

    def graph(self, values: Any, y: Any) -> None:
        """Its density allows for censoring, and its draws are not censored."""
        import pymc as pm
        import pytensor.tensor as pt

        plain = replace(self, own=0.0)

        def logp(time: Any, value: Any, event: Any, *shapes: Any) -> Any:
            total, shape = plain._terms(time, value, shapes)
            return event * (total + pt.log(shape / time)) - pt.exp(total)

        def random(value: Any, event: Any, *shapes: Any, rng: Any = None, size: Any = None) -> Any:
            return plain._time(np.log(rng.exponential(size=size)) - value, shapes)

        given = values, y[:, 1], *self._shapes(self._stratum(y), pt.as_tensor)
        pm.CustomDist("y", *given, logp=logp, random=random, observed=y[:, 0], dims="bag")


def named_strata(values: pd.Series) -> np.ndarray:
    """The bags without a value are a stratum too."""
    return np.where(level_keys(values) == "", "(missing)", values.to_numpy(str))


def _dot(shapes: Any, amounts: list[Any]) -> Any:
    return sum(shape * amount for shape, amount in zip(shapes, amounts, strict=True))


def _exp(log_hazard: np.ndarray) -> np.ndarray:
    return np.exp(log_hazard.clip(max=10 * LARGEST_EXPONENT))
