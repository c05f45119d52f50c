"""Named parameters, and their places in the one vector that solvers work on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

type Dims = Mapping[str, Mapping[str, int]]
"""Each parameter's dimensions and their sizes: ``{"w": {"feature": 3}, "b": {}}``."""
type Named = Mapping[str, np.ndarray]
"""Parameters, or their derivatives, by name. All may have the same leading dimensions."""
type Labelled = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Arrays by name, each with the names of its last dimensions."""


@dataclass(frozen=True)
class Layout:
    dims: Dims

    @cached_property
    def _spans(self) -> dict[str, slice]:
        end = 0
        return {
            name: slice(end, end := end + math.prod(dims.values()))
            for name, dims in self.dims.items()
        }

    @cached_property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(dims.values()) for name, dims in self.dims.items()}

    @cached_property
    def size(self) -> int:
        return max((span.stop for span in self._spans.values()), default=0)

    def __getitem__(self, name: str) -> slice:
        return self._spans[name]

    def split(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Views into `theta`, of shape (..., parameters)."""
        lead, shapes = theta.shape[:-1], self._shapes
        return {
            name: theta[..., at].reshape(lead + shapes[name]) for name, at in self._spans.items()
        }

    def join(self, named: Named) -> np.ndarray:
        """The inverse of `split`. A parameter that is left out is zero."""
        given = [(name, np.asarray(named[name])) for name in self.dims if name in named]
        name, first = given[0]
        lead = first.shape[: first.ndim - len(self._shapes[name])]
        theta = np.zeros((*lead, self.size))
        for name, values in given:
            theta[..., self._spans[name]] = values.reshape(*lead, -1)
        return theta
