"""Precisions and prior means that are given, and not learned."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Normal, Tensors
from bayesmil.models.priors.described import Described
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.shrinkage import PER_SD, Shrinkage


class Fixed(Shrinkage):
    learns = False

    @classmethod
    def like(cls, prior: Shrinkage, *more: Any) -> Self:
        """With the values that `prior` has now, and any `more` that a subclass has."""
        return cls(*(getattr(prior, field.name) for field in fields(Shrinkage)), *more)

    def at(self, precision: np.ndarray, weights_mean: np.ndarray) -> Self:
        """The prior with these values, each of shape (features,)."""
        mean = self.mean.copy()
        mean[:, self.layout["w"]] = weights_mean * self.varies
        local = self.varies.any(axis=0) / precision
        return replace(self, mean=mean, local=local, common=np.float64(1))

    @classmethod
    def of_task(cls, prior: Shrinkage, task: int, mean: np.ndarray) -> Self:
        """One task's own part of `prior` as it stands, around this `mean`."""
        layout, sd = prior.layout, np.sqrt(variance := prior.variance[1 + task])
        others = {name: Normal(0.0, sd[layout[name].start]) for name in prior.others}
        own = cls.initial(layout, prior.varies[[task]], others, Effects.held_at(sd[prior.terms]))
        return replace(own, mean=mean[None], local=variance[layout["w"]], common=np.float64(1))

    def _described_weights(self) -> dict[str, Described]:
        return {"coef": Described("Normal(prior_mean, 1 / sqrt(precision))", PER_SD)}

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

        return given["prior_sd"] * pm.Normal("w_raw", dims=(*task_dims, "feature"))

    def hyperparameters(self, draws: Named) -> Labelled:
        return super().hyperparameters({**draws, "precision": self.precision[None, None]})

    def log_density(self, p: Named, draws: Named) -> Named:
        if self.likeness.size:
            return super().log_density(p, draws)
        own = np.s_[:, self.layout["w"]]
        coef = normal_log_density(p["w"], self.mean[own], np.sqrt(self.variance[1:][own]))
        return {**super().log_density(p, draws), "coef": coef}
