"""The likelihood that chains sample where the bags are too large to pass many thousand times."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bayesmil.inference.blockwise import CHECKED_DRAWS, OnSubsets, score_gaps
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.sampling.likelihood import Evaluated, Held
from bayesmil.inference.subsets import near
from bayesmil.models.layout import Named
from bayesmil.models.model import BagFunction
from bayesmil.models.poolings.focused import FOCUS

_SPREAD_INSTANCES = 200
"""They give the logits' sd to within 5%."""
_DROPS = np.array([-1, 0, 0.5, 1, 2, 3, 5, 9])
"""In logits. The rise is interpolated among these."""
_PULL = 0.5
"""Towards no rise, as of two bags. Bags that are all far from even odds say nothing about it."""


class _Missed(NamedTuple):
    """How far one task's logits must rise, for its subset to give what all instances would.

    The further the weights are from the `center` that the subset suits, the higher lie some
    instances that it lacks. The rise is a smooth curve in the sd of ``rows @ (w - center)``,
    where ``w`` are the weights times any focus.
    """

    center: np.ndarray
    rows: np.ndarray
    curve: np.ndarray

    @classmethod
    def measured(
        cls, exact: LogLikelihood, subset: LogLikelihood, task: int, draws: np.ndarray
    ) -> Self:
        """One pass finds the rise for a few of the `draws`, and the curve is fitted to those."""
        function, block, y = exact.function, subset.sources[task].whole, exact.labels[task].y
        rows = block.take(block.segments.sample(_SPREAD_INSTANCES, np.random.default_rng(0)))
        p, rows = function.layout.split(draws), (rows - rows.mean(axis=0)) / np.sqrt(len(rows))
        w = _focus(function, p) * p["w"]
        spread = np.linalg.norm((w - w.mean(axis=0)) @ rows.T, axis=1)
        some = np.argsort(spread)[np.linspace(0, len(draws) - 1, CHECKED_DRAWS).astype(int)]
        tried = np.repeat(_DROPS[:, None], len(some), axis=1)
        on_all = np.dstack(exact.sources[task].map(function.lowered, draws[some], tried))
        likelihood = exact.given(draws[some])
        wanted = likelihood.score(function.values(block, draws[some]), y).sum(axis=1)
        excess = likelihood.score(on_all, y).sum(axis=-1) - wanted + _PULL * tried
        drops = [np.interp(0, each, _DROPS) for each in excess.T]
        terms = np.column_stack([np.ones(len(draws)), spread, np.hypot(1, spread)])
        return cls(w.mean(axis=0), rows, np.linalg.lstsq(terms[some], drops, rcond=1e-3)[0])

    def at(self, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rise for each row of weights, and its gradient."""
        moves, (level, linear, bent) = (w - self.center) @ self.rows.T, self.curve
        spread = np.linalg.norm(moves, axis=1, keepdims=True).clip(min=1e-9)
        rise = level + linear * spread + bent * np.hypot(1, spread)
        return rise, (linear / spread + bent / np.hypot(1, spread)) * (moves @ self.rows)


@dataclass(frozen=True)
class Subsets:
    """That of a weighted `subset` of at `most` so many of a bag, with what it has `missed`."""

    exact: LogLikelihood
    most: int
    subset: LogLikelihood
    held: Held
    missed: tuple[_Missed, ...] = ()

    @classmethod
    def near(cls, exact: LogLikelihood, draws: np.ndarray, most: int, turn: int = 0) -> Self:
        return cls(exact, most, subset := near(exact, draws, most, turn), Held(subset))

    def renewed(self, draws: np.ndarray) -> Self:
        """Chosen anew, for some of these `draws` (draw, task, parameter)."""
        some = np.unique(np.linspace(0, len(draws) - 1, 2 * CHECKED_DRAWS).astype(int))
        return self.near(self.exact, draws[some], self.most, 1)

    def completed(self, draws: np.ndarray) -> Self:
        """With what it misses around these `draws`."""
        tasks, draws = range(draws.shape[1]), self._raised(draws)[0]
        missed = (_Missed.measured(self.exact, self.subset, t, draws[:, t]) for t in tasks)
        return replace(self, missed=tuple(missed))

    def __call__(self, theta: np.ndarray) -> Evaluated:
        raised, slopes = self._raised(theta)
        values, gradient, total = self.held(raised)
        return values, gradient + gradient[..., self.exact.function.layout["b"]] * slopes, total

    def values(self, theta: np.ndarray) -> OnSubsets | None:
        """The bags' values as the chains saw them, for `theta` (chain, draw, task, parameter)."""
        raised = self._raised(theta.reshape(-1, *theta.shape[2:]))[0]
        return OnSubsets.of(self.exact.function, [s.whole for s in self.subset.sources], raised)

    def error(self, theta: np.ndarray) -> float:
        """The mean gap between its probabilities and those of all instances, from one pass."""
        exact, values = self.exact, self.exact.function.values
        on_all = [
            part for t, own in enumerate(exact.sources) for part in own.map(values, theta[:, t])
        ]
        given = np.hstack(on_all), self(theta)[0], np.concatenate([t.y for t in exact.labels])
        return float(np.abs(score_gaps(exact.given(theta[:, 0]), *given)).mean())

    def _raised(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the intercepts raised; and the slopes of the rise."""
        raised, slopes, function = theta.copy(), np.zeros(theta.shape), self.exact.function
        for task, missed in enumerate(self.missed):
            p, at = function.layout.split(theta[:, task]), function.layout
            rise, slope = missed.at(w := (focus := _focus(function, p)) * p["w"])
            raised[:, task, at["b"]] += rise
            slopes[:, task, at["w"]] = focus * slope
            if FOCUS in p:
                slopes[:, task, at[FOCUS]] = (1 - focus) * np.vecdot(w, slope)[:, None]
        return raised, slopes


def _focus(function: BagFunction, p: Named) -> np.ndarray:
    """As a column. Where every instance counts, a subset misses some at any focus."""
    return function.pooling.focus(p)[..., None] if function.pooling.selective else np.ones(1)
