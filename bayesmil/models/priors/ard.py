"""Automatic relevance determination, as in Raykar et al. (2008): each precision is free.

The hyperprior is flat in ``log local``, and ``common = 1``. That is improper and cannot be
sampled, so the graph has ``alpha_k ~ Gamma(1, rate = 1 / features)`` instead.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.stats import expon

from bayesmil.models.layout import Named
from bayesmil.models.parts import Tensors
from bayesmil.models.priors.described import Described
from bayesmil.models.priors.shrinkage import PER_SD, Shrinkage, ratio

_PRUNE_BELOW = 0.02
"""The data set less than this share of a weight that is about to be pruned."""
_LARGEST_VARIANCE = 1e3
"""On separable data the evidence would raise a variance without end."""


class ARD(Shrinkage):
    prunes = True

    def scaled(self, factor: float) -> Self:
        return replace(self, local=self.local * factor)

    def _described_weights(self) -> dict[str, Described]:
        each = Described(f"flat in its log; under NUTS, Exponential(mean {self.n_used})", "each")
        return {"coef": Described("Normal(0, 1 / sqrt(precision))", PER_SD), "precision": each}

    def _updated_weights(self, u: np.ndarray, determined: np.ndarray) -> Self:
        return replace(super()._updated_weights(u, determined), common=self.common)

    def _updated_local(self, squares: np.ndarray, determined: np.ndarray) -> np.ndarray:
        local = ratio(squares, determined.sum(axis=0)).clip(max=_LARGEST_VARIANCE)
        # Once the data barely reach a weight and the evidence still falls with its variance,
        # the optimum is at zero (Tipping and Faul 2003): go there instead of creeping.
        most = determined.max(axis=0)
        local[(most < _PRUNE_BELOW) & (local < self.local * (1 - most))] = 0
        return local

    def _graph_weights(self, given: Tensors, task_dims: tuple[str, ...]) -> Any:
        from bayesmil.models.priors.scale_graphs import typical_scale, weights_graph

        return weights_graph(self, typical_scale(given), task_dims, learn_scale=False, tails=2.0)

    def log_density(self, p: Named, draws: Named) -> Named:
        each = expon(scale=self.n_used).logpdf(draws["precision"][..., self.local > 0])
        return {**super().log_density(p, draws), "precision": each.sum(axis=-1)}
