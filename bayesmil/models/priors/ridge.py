"""One learned scale for all weights: ``local = 1`` and ``sqrt(common) ~ Gamma(nu, rate)``."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import gamma

from bayesmil.models.layout import Named
from bayesmil.models.parts import Tensors
from bayesmil.models.priors.described import Described
from bayesmil.models.priors.shrinkage import PER_SD, Shrinkage

LOGIT_SCALE = 3.0
"""The prior mean of (common scale) * sqrt(features): the spread of a typical instance's logit."""


class Ridge(Shrinkage):
    @cached_property
    def scale_rate(self) -> float:
        return self.nu / self.scales.get("scale", LOGIT_SCALE / np.sqrt(self.n_used))

    def _described_weights(self) -> dict[str, Described]:
        mean = self.nu / self.scale_rate
        scale = Described(f"Exponential(mean {mean:.3g})", "the weights' common scale", mean)
        return {"coef": Described("Normal(0, scale)", PER_SD), "scale": scale}

    def _graph_weights(self, given: Tensors, task_dims: tuple[str, ...]) -> Any:
        from bayesmil.models.priors.scale_graphs import typical_scale, weights_graph

        typical = self.scales.get("scale") or LOGIT_SCALE * typical_scale(given)
        return weights_graph(
            self, typical, task_dims, learn_scale=True, tails=self._graph_tails(given)
        )

    def _graph_tails(self, given: Tensors) -> Any:
        """The degrees of freedom of a Student-t weight, or None for a Gaussian one."""
        return None

    def log_density(self, p: Named, draws: Named) -> Named:
        density = gamma(self.nu, scale=1 / self.scale_rate).logpdf(draws["scale"])
        return {**super().log_density(p, draws), "scale": density}
