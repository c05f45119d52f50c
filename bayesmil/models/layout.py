"""Named parameters, and their places in the one vector that solvers work on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

type Named = Mapping[str, np.ndarray]
"""Parameters, or their derivatives, by name. All may have the same leading dimensions."""
type Labelled = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Arrays by name, each with the names of its last dimensions."""


@dataclass(frozen=True)
class Layout:
    """`dims` gives each parameter's dimensions and their sizes: ``{"w": {"feature": 3}}``."""

    dims: Mapping[str, Mapping[str, int]]

    @cached_property
    def _spans(self) -> dict[str, slice]:
        end = 0
        return {
            name: slice(end, end := end + math.prod(dims.values()))
            for name, dims in self.dims.items()
        }

    @property
    def size(self) -> int:
        return max(span.stop for span in self._spans.values())

    def __getitem__(self, name: str) -> slice:
        return self._spans[name]

    def split(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Views into `theta`, of shape (..., parameters)."""
        return {
            name: theta[..., span].reshape((*theta.shape[:-1], *self.dims[name].values()))
            for name, span in self._spans.items()
        }

    def join(self, named: Named) -> np.ndarray:
        """The inverse of `split`. A parameter that is left out is zero."""
        first = next(name for name in self.dims if name in named)
        lead = np.shape(named[first])[: np.ndim(named[first]) - len(self.dims[first])]
        theta = np.zeros((*lead, self.size))
        for name in self.dims.keys() & named.keys():
            theta[..., self[name]] = np.reshape(named[name], (*lead, -1))
        return theta
