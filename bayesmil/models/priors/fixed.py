"""Precisions and prior means that are given, and not learned."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Tensors
from bayesmil.models.priors.shrinkage import Shrinkage


class Fixed(Shrinkage):
    learns = False

    def at(self, precision: np.ndarray, weights_mean: np.ndarray) -> Self:
        """The prior with these values, each of shape (features,)."""
        mean = self.mean.copy()
        mean[:, self.layout["w"]] = weights_mean * self.varies
        local = self.varies.any(axis=0) / precision
        return replace(self, mean=mean, local=local, common=np.sign(self.common))

    @classmethod
    def of_task(cls, prior: Shrinkage, task: int, shared: np.ndarray) -> Self:
        """One task's part of `prior` as it stands, given the shared offset."""
        own, common = slice(task, task + 1), np.array([0, prior.common[1]])
        mean, varies = prior.mean[own] + shared, prior.varies[own]
        local = prior.local * prior.unbounded_share
        held = prior.effects.held_at(prior.spread)
        return cls(
            prior.layout, prior.others, mean, varies, prior.nu, local, common, held, held.usual
        )

    def graph_data(self, data: Training) -> Labelled:
        return super().graph_data(data) | {
            "prior_mean": (("feature",), self._weights_mean),
            "prior_sd": (("feature",), np.sqrt(self.local)),
        }

    @property
    def _weights_mean(self) -> np.ndarray:
        """Each feature's, from a task in which it varies."""
        means = self.mean[:, self.layout["w"]]
        return means[self.varies.argmax(axis=0), np.arange(len(self.local))]

    def _graph_weights(self, given: Tensors, task_dims: tuple[str, ...]) -> Any:
        import pymc as pm

        raw = pm.Normal("w_raw", dims=(*task_dims, "feature"))
        return given["prior_mean"] + given["prior_sd"] * raw

    def hyperparameters(self, draws: Named) -> Labelled:
        return {"precision": (("feature",), self.precision[None, None])}

    def log_density(self, p: Named, draws: Named) -> Named:
        own = np.s_[:, self.layout["w"]]
        coef = normal_log_density(p["w"], self.mean[own], np.sqrt(self.variance[1:][own]))
        return {**super().log_density(p, draws), "coef": coef}
