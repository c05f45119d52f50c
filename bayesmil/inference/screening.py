"""What a rough linear fit tells a non-linear model about large data.

A kernel treats all features alike beforehand. Among hundreds of features and thousands
of instances, a few hundred labels then cannot single out a direction, and the posterior explains
them by noise. Linear MIRVM can, since it learns a variance for each feature. So on large data those
features that clearly earn a large one are given more weight (empirical Bayes).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmil.bags import Bags
from bayesmil.data.access import pieces
from bayesmil.data.scaling import Scaling
from bayesmil.data.shards import Shards
from bayesmil.data.training import Training
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.starts import best_start
from bayesmil.models.likelihoods.bernoulli import Bernoulli
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Pooling
from bayesmil.models.predictors.linear import Linear
from bayesmil.models.priors.hierarchical import Hierarchical
from bayesmil.models.priors.shrinkage import SIZE_MEAN, Shrinkage, linear_terms

_CLEAR = 10.0
"""Times the median feature's variance. On random labels hardly any feature reaches it."""
_HIGHEST, _MOST_BAGS = 16, 500
"""Instances of a bag, and bags: enough to hold the witnesses, and to rank a few length scales."""


@dataclass(frozen=True)
class Screen:
    """The linear `weights` on standardised features, and each feature's `emphasis`.

    That is a factor on its sd, of one unless it is clear. At most it doubles the summed variance.
    """

    weights: np.ndarray
    emphasis: np.ndarray

    @classmethod
    def of(cls, model: Model[Shrinkage], data: Training, on_step: Callable[[], object]) -> Self:
        """From a linear model of one task."""
        mode = best_start(model, data, on_step=on_step, **ROUGH)
        p, local = model.layout.split(mode.point.theta[0]), mode.prior.local
        relative = local / (np.median(local[local > 0]) if local.any() else 1)
        extra = np.where(relative > _CLEAR, relative, 0)
        extra *= min(1, mode.prior.n_used / max(extra.sum(), 1))
        return cls(p["w"], np.sqrt(1 + extra))

    def highest(self, shards: Shards) -> tuple[Bags, np.ndarray]:
        """Some of the bags cut down to their few highest instances, and those bags' positions."""
        wanted = np.random.default_rng(0).permutation(len(shards.bags)) < _MOST_BAGS
        shares = shards.workers[0].map(
            _highest, self.weights * shards.scaling.gain[0], per_bag=wanted
        )
        cut = shards.bags[wanted]._with_values(bag for share in shares for bag in share)
        return cut, np.flatnonzero(wanted)


def linear_model(scaling: Scaling, pooling: Pooling) -> Model[Shrinkage]:
    """Linear MIRVM under the default prior, without covariates."""
    predictor = Linear(replace(scaling, coding=None))
    others = {**linear_terms(pooling.neutral(scaling.log_size), SIZE_MEAN), **pooling.priors}
    prior = Hierarchical.initial(BagFunction(predictor, pooling).layout, scaling.varies, others)
    return Model(predictor, pooling, Bernoulli(), prior)


def linear_problem(
    shards: Shards, y: np.ndarray, pooling: Pooling
) -> tuple[Model[Shrinkage], Training]:
    model = linear_model(shards.scaling, pooling)
    return model, Training.of(shards, model.predictor, y)


def _highest(bags: Bags, coef: np.ndarray, wanted: np.ndarray) -> list[np.ndarray]:
    def top(rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(rows @ coef.astype(rows.dtype), kind="stable")[-_HIGHEST:]]

    return [top(np.vstack([*map(top, pieces(bags[[k]]))])) for k in np.flatnonzero(wanted)]
