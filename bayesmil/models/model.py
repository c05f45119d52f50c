"""A model is a predictor, any covariates, a pooling, a likelihood and a prior."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesmil.bags.matrices import Matrix
from bayesmil.data.blocks import Block
from bayesmil.data.centred import side_by_side
from bayesmil.data.coding import Coding
from bayesmil.data.sources import Source
from bayesmil.models.covariates import Covariates
from bayesmil.models.layout import Dims, Layout, Named
from bayesmil.models.parts import Likelihood, Part, Pooling, Predictor, Prior, Tangent

_VALUES_AT_ONCE = 250_000
"""Draws are pooled a few at a time, so that their instance logits stay in cache."""
_LEAST_DRAWS_AT_ONCE = 32
"""With fewer, the time goes into reading the instances again and again."""


@dataclass(frozen=True)
class BagFunction:
    """A predictor and a pooling: from a vector of parameters `theta` to each bag's value.

    Any `covariates` add to the logits. `unused` has the likelihood's own parameters, which are the
    last of `theta` and move no value.
    """

    predictor: Predictor
    pooling: Pooling
    unused: Dims = field(default_factory=dict)

    @property
    def coding(self) -> Coding | None:
        return self.predictor.scaling.coding

    @cached_property
    def covariates(self) -> Covariates | None:
        return None if self.coding is None else Covariates(self.coding)

    @property
    def parts(self) -> list[Part]:
        return [part for part in (self.predictor, self.covariates, self.pooling) if part]

    @cached_property
    def layout(self) -> Layout:
        return Layout({k: v for part in self.parts for k, v in part.dims.items()} | {**self.unused})

    def with_covariates(self, logits: np.ndarray, block: Block, p: Named) -> np.ndarray:
        """In place."""
        if self.covariates:
            logits += block.segments.spread(self.covariates.offsets(block, p).astype(logits.dtype))
        return logits

    def instance_logits(self, block: Block, draws: np.ndarray) -> np.ndarray:
        """Shape (draws, instances), for `draws` of shape (draws, parameters)."""
        p = self.layout.split(draws)
        return self.with_covariates(self.predictor.logits(block, p), block, p)

    def focused(self, block: Block, draws: np.ndarray) -> np.ndarray:
        """The same as the plain pooling reads them."""
        logits = self.instance_logits(block, draws)
        return self.pooling.focused(logits, block.segments, self.layout.split(draws))

    def values(self, block: Block, draws: np.ndarray) -> np.ndarray:
        """Shape (draws, bags)."""
        step = max(_VALUES_AT_ONCE // block.segments.offsets[-1], _LEAST_DRAWS_AT_ONCE)
        some = (draws[k : k + step] for k in range(0, len(draws), step))
        return block.segments.corrections + np.concatenate(
            [
                self.pooling.values(
                    self.instance_logits(block, d), block.segments, self.layout.split(d)
                )
                for d in some
            ]
        )

    def lowered(self, block: Block, draws: np.ndarray, drops: np.ndarray) -> np.ndarray:
        """`values` with each row of `drops` (row, draw) taken from the logits: (row, draw, bag)."""
        logits, p = self.instance_logits(block, draws), self.layout.split(draws)
        lowered = (logits - drop[:, None].astype(logits.dtype) for drop in drops)
        return np.array([self.pooling.values(each, block.segments, p) for each in lowered])

    def at(self, block: Block, theta: np.ndarray, previous: "Pass | None" = None) -> "Pass":
        """One pass over a block. A `previous` pass over the same block may save work."""
        return Pass(self, block, theta, previous)

    def linearise(self, source: Source, theta: np.ndarray) -> tuple[np.ndarray, Matrix]:
        """The values, shape (bags,), and their Jacobian, shape (bags, parameters)."""
        parts = source.map(self._linearise, theta)
        if len(parts) == 1:
            return parts[0]
        values, jacobians = zip(*parts, strict=True)
        return np.concatenate(values), np.concatenate(jacobians)

    def _linearise(self, block: Block, theta: np.ndarray) -> tuple[np.ndarray, Matrix]:
        at = self.at(block, theta)
        return at.values, at.jacobian


class Pass:
    """The values of a block's bags at one `theta`, and their derivatives."""

    tangent: Tangent

    def __init__(
        self, function: BagFunction, block: Block, theta: np.ndarray, previous: "Pass | None"
    ) -> None:
        self._layout, self._segments, self._design = function.layout, block.segments, block.design
        p = self._layout.split(theta)
        self.tangent = function.predictor.tangent(block, p, previous and previous.tangent)
        logits = function.with_covariates(self.tangent.logits, block, p)
        self.pooled = function.pooling.pool(logits, block.segments, p)
        self.values = self.pooled.values + block.segments.corrections

    def gradient(self, by_bag: np.ndarray, names: Collection[str] | None = None) -> np.ndarray:
        """``by_bag @ jacobian``, without the Jacobian. Only the entries of `names` are needed."""
        slopes = self.pooled.slopes * self._segments.spread(by_bag.astype(self.pooled.slopes.dtype))
        own = {name: np.vecdot(by_bag, slope) for name, slope in self.pooled.own.items()}
        if self._design.size:
            own["v"] = self._segments.sum(slopes) @ self._design
        pulled = self.tangent.pull_back(slopes, names or self._layout.dims)
        return self._layout.join({**pulled, **own})

    @cached_property
    def jacobian(self) -> Matrix:
        """Shape (bags, parameters). It is sparse if the block is."""
        own = {name: slope[:, None] for name, slope in self.pooled.own.items()}
        if self._design.size:
            own["v"] = self._segments.sum(self.pooled.slopes)[:, None] * self._design
        parts = {**self.tangent.by_bag(self.pooled.slopes), **own}
        used = [parts[name] for name in self._layout.dims if name in parts]
        unused = self._layout.size - sum(part.shape[1] for part in used)
        return side_by_side([*used, np.zeros((len(self.values), unused))])


@dataclass(frozen=True)
class Model[P: Prior]:
    """All that an inference method is given, beside the data."""

    predictor: Predictor
    pooling: Pooling
    likelihood: Likelihood
    prior: P

    @cached_property
    def function(self) -> BagFunction:
        return BagFunction(self.predictor, self.pooling, self.likelihood.dims)

    @property
    def layout(self) -> Layout:
        return self.function.layout

    @property
    def parts(self) -> list[Part]:
        return [*self.function.parts, self.likelihood, self.prior]

    def likelihood_at(self, theta: np.ndarray) -> Likelihood:
        """Under one task's parameters, of shape (..., parameters)."""
        return self.likelihood.at(self.layout.split(theta))
