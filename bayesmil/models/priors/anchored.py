"""The prior on both of SCC-MIL's layers, and on its pooling.

The paper puts no penalty on the sub-category weights, so a posterior needs a prior of our own. On
``d`` standardised features::

    mu_k        ~ Normal(anchor_k, 14^2 / (d + 30)), and Normal(anchor_k, 1) for its bias
    w_k         ~ Normal(0, 8^2 / K)
    b + sum w/2 ~ Normal(0, 1.5^2)
    logit(log r / log 100) ~ Normal(at the given r, 0.75^2)

The anchors come from the instances alone, without their labels. Centring the prior on them keeps
the sub-categories apart: around zero, a mode makes them all copies of one linear classifier.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Prior, Tensors
from bayesmil.models.poolings.generalised_mean import LARGEST_R
from bayesmil.models.priors.anchors import Starts

_FIRST_LAYER_SPREAD, _SECOND_LAYER_SPREAD = 14.0, 8.0
"""Wide enough for a sub-category to turn away from its anchor, and for a few to decide a logit."""
_FEW_FEATURES = 30
"""Keeps the prior of each weight moderate when there are few of them."""
_INTERCEPT_SD, _POOLING_SD = 1.5, 0.75
_INSIDE = 1.25, 80
"""The prior on r is centred just inside its range, so that r can move both ways."""


@dataclass(frozen=True)
class Anchored(Prior):
    """A map from standard normals ``u`` to `theta`. Until it is `placed`, the anchors are zero."""

    layout: Layout
    varies: np.ndarray
    starts: Starts
    r: float
    learn_r: bool
    anchors: np.ndarray | float = 0.0

    @property
    def count(self) -> int:
        return self.layout.dims["w"]["subcategory"]

    def placed(self, data: Training, rng: np.random.Generator) -> Self:
        return replace(self, anchors=self.starts.prior(data.sources[0].whole, self.count, rng))

    @cached_property
    def mean(self) -> np.ndarray:
        """That of the Gaussian variables, which take the places of the parameters."""
        M = np.broadcast_to(self.anchors, (len(self.varies) + 1, self.count))
        pooling = logit(np.log(np.clip(self.r, *_INSIDE)) / np.log(LARGEST_R))
        return self.layout.join({"M": M, "log_r": pooling})

    @cached_property
    def sd(self) -> np.ndarray:
        first = self.varies * _FIRST_LAYER_SPREAD / np.sqrt(self.varies.sum() + _FEW_FEATURES)
        return self.layout.join(
            {
                "M": np.repeat(np.append(first, 1)[:, None], self.count, axis=1),
                "w": np.full(self.count, _SECOND_LAYER_SPREAD / np.sqrt(self.count)),
                "b": np.array(_INTERCEPT_SD),
                "log_r": np.array(_POOLING_SD * self.learn_r),
            }
        )

    def theta(self, u: np.ndarray) -> np.ndarray:
        """The parameters, for `u` of shape (..., parameters)."""
        theta = self.mean + self.sd * u
        p = self.layout.split(theta)
        p["b"] -= p["w"].sum(axis=-1) / 2
        p["log_r"][...] = np.log(LARGEST_R) * expit(p["log_r"]) if self.learn_r else np.log(self.r)
        return theta

    def pull_back(self, slopes: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Turn derivatives in `theta`, shape (..., parameters), into those in ``u``, in place."""
        at, log_r = self.layout, theta[..., self.layout["log_r"]]
        slopes[..., at["w"]] -= slopes[..., at["b"]] / 2
        slopes[..., at["log_r"]] *= log_r * (1 - log_r / np.log(LARGEST_R))
        slopes *= self.sd
        return slopes

    @property
    def structure(self) -> Hashable:
        return Anchored, self.learn_r

    def graph_data(self, data: Training) -> Labelled:
        mean, sd, dims = self.layout.split(self.mean), self.layout.split(self.sd), self.layout.dims
        return {
            "anchor": (tuple(dims["M"]), mean["M"]),
            "anchor_sd": (tuple(dims["M"]), sd["M"]),
            "pooling_center": ((), mean["log_r"] if self.learn_r else np.array(float(self.r))),
        }

    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        import pymc as pm

        first = tuple(self.layout.dims["M"])
        offsets = given["anchor_sd"] * pm.Normal("M_raw", dims=first)
        M = pm.Deterministic("M", given["anchor"] + offsets, dims=first)
        w = pm.Normal("w", 0, _SECOND_LAYER_SPREAD / np.sqrt(self.count), dims="subcategory")
        b = pm.Deterministic("b", pm.Normal("b_centred", 0, _INTERCEPT_SD) - w.sum() / 2)
        r = given["pooling_center"]
        if self.learn_r:
            r = LARGEST_R ** pm.math.sigmoid(pm.Normal("r_raw", r, _POOLING_SD))
            r = pm.Deterministic("r", r)
        return {"M": M, "w": w, "b": b, "log_r": pm.math.log(r)}

    @property
    def needed(self) -> tuple[str, ...]:
        return ("M", "w", "b", "r") if self.learn_r else ("M", "w", "b")

    def parameters(self, draws: Named) -> Named:
        return {**draws, "log_r": np.log(draws.get("r", np.full_like(draws["b"], self.r)))}

    def log_density(self, p: Named, draws: Named) -> Named:
        mean, sd = self.layout.split(self.mean), self.layout.split(self.sd)
        gaussian = {
            "subcategory_coef": ("M", p["M"]),
            "subcategory_weights": ("w", p["w"]),
            "intercept": ("b", p["b"] + p["w"].sum(axis=-1) / 2),
        }
        if self.learn_r:
            gaussian["r"] = "log_r", logit(p["log_r"] / np.log(LARGEST_R))
        return {k: normal_log_density(x, mean[n], sd[n]) for k, (n, x) in gaussian.items()}
