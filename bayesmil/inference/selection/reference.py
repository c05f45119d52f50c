"""One task of the model with all features, as the search for a few of them sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from bayesmil.bags.matrices import Matrix
from bayesmil.data.centred import columns
from bayesmil.data.sources import Source
from bayesmil.inference.selection.projection import Exact, Target
from bayesmil.models.layout import Layout, Named
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Pooling
from bayesmil.models.poolings.focused import FOCUS
from bayesmil.models.priors.shrinkage import Shrinkage

_WEIGHT_SD = 2.0
"""Of the penalty, on standardised features. It widens with the reference's own weight."""


@dataclass(frozen=True)
class Reference:
    """`theta` and `target` hold the parameters that are projected, in a submodel's order.

    `center` has all parameters, in the model's own, and `jacobian` the bags' slopes in them.
    """

    function: BagFunction
    source: Source
    center: np.ndarray
    theta: np.ndarray
    target: Target
    jacobian: Matrix

    @classmethod
    def of(
        cls,
        model: Model[Shrinkage],
        source: Source,
        task: int,
        draws: np.ndarray,
        proba: np.ndarray | None = None,
    ) -> Self:
        """From the task's `draws`. Without the bags' `proba`, it is taken from the plane."""
        own, center = ordering(model.layout), draws.mean(axis=0)
        center[len(own) :] = logit(expit(draws[:, len(own) :]).mean(axis=0))
        values, jacobian = model.function.linearise(source, center)
        if proba is None:
            proba = expit(values + (draws - center) @ jacobian.T).mean(axis=0)
        theta = center[own]
        mean, variance = (
            model.prior.mean[task, own],
            model.prior.variance[[0, 1 + task]].sum(0)[own],
        )
        always = len(own) - model.prior.varies.shape[1]
        mean[always:], variance[always:] = 0, _WEIGHT_SD**2
        target = Target(
            proba, mean, 1 / (variance + 4 * (theta - mean) ** 2).clip(min=1e-12), always
        )
        return cls(model.function, source, center, theta, target, jacobian)

    def exact(self, features: Sequence[int]) -> Exact:
        """One pass, which keeps these features in memory."""
        return Exact.joined(self.source.map(Exact.of, features, *self.focus))

    @property
    def focus(self) -> tuple[Pooling, Named]:
        return self.function.pooling, self.function.layout.split(self.center)

    def jacobian_at(self, features: Sequence[int], theta: np.ndarray) -> np.ndarray:
        """In all parameters, at a submodel's `theta`."""
        jacobian = self.function.linearise(self.source, self.widened(features, theta))[1]
        return columns(jacobian, ordering(self.function.layout))

    def widened(self, features: Sequence[int], theta: np.ndarray) -> np.ndarray:
        """A submodel's parameters (..., few) in the layout of all, with the other weights zero."""
        full = np.tile(self.center, (*theta.shape[:-1], 1))
        full[..., self.function.layout["w"]] = 0
        full[..., ordering(self.function.layout)[self.target.positions(features)]] = theta
        return full


def ordering(layout: Layout) -> np.ndarray:
    """The layout's positions, in a submodel's order. Any focus, which is last, is left out."""
    return np.r_[layout["w"].stop : layout.size - (FOCUS in layout.dims), layout["w"]]
