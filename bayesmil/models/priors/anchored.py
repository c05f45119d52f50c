"""The prior on both of SCC-MIL's layers, and on its pooling.

The paper puts no penalty on the sub-category weights, so a posterior needs a prior of our own. On
``d`` standardised features::

    mu_k        = a D m_k,                                  log a ~ Normal(0, 0.8^2)
    m_k         ~ Normal(anchor_k, 3^2 / (d + 4))
    its bias    ~ Normal(the anchor's, 2^2)
    w_k         ~ Normal(0, c^2 16^2 / K),                  log c ~ Normal(0, 0.8^2)
    b + sum w/2 ~ Normal(0, 2^2)
    logit(log r / log 100) ~ Normal(0, 1.7^2),   so that log r is nearly uniform

The `Damping` ``D`` and the anchors come from the bags alone, without their labels. Anchors keep the
sub-categories of a mode apart: around zero, it makes them all copies of one linear classifier.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Normal, Prior, Tensors
from bayesmil.models.poolings.generalised_mean import LARGEST_R
from bayesmil.models.priors.anchors import Starts
from bayesmil.models.priors.damping import Damping
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.shrinkage import ratio

_FIRST_LAYER_SPREAD, _FEW_FEATURES, _BIAS_SD = 3.0, 4, 2.0
"""A sub-category's logit has about the first as its sd, and so is neither linear nor a step."""
_SECOND_LAYER_SPREAD = 16.0
"""An instance's logit has about a third of this as its sd."""
_LOG_SCALE_SD = 0.8
"""Each layer's scale may be five times smaller or larger: from a line to steps, and from weak
signal to strong."""
SCALES = ("first_layer_scale", "second_layer_scale")
_INTERCEPT_SD, _POOLING_SD = 2.0, 1.7
"""They make a typical probability, and ``log r``, about uniform."""
_ANCHOR_INSTANCES = 1_000
"""Dozens for each sub-category."""
_INSIDE = 1.25, 80
"""A search starts just inside the range of r, so that r can move both ways."""


@dataclass(frozen=True)
class Anchored(Prior):
    """A map from standard normals ``u`` to `theta`. Until it is `placed`, the anchors are zero.

    ``u`` has an entry for each parameter, then one for the scale of each layer, and then one
    for the spread of each pooled covariate.
    """

    layout: Layout
    varies: np.ndarray
    starts: Starts
    r: float
    learn_r: bool
    damping: Damping
    effects: Effects
    others: Mapping[str, Normal] = field(default_factory=dict)
    """The priors of the likelihood's parameters."""
    anchors: np.ndarray | float = 0.0
    emphasis: np.ndarray | float = 1.0
    """A factor on each feature's sd: see `bayesmil.inference.screening`."""

    @property
    def count(self) -> int:
        return self.layout.dims["w"]["subcategory"]

    def placed(self, data: Training, rng: np.random.Generator) -> Self:
        sample = data.sample
        damping = Damping.of(sample, rng)
        rows = sample.rows[sample.segments.sample(_ANCHOR_INSTANCES, rng), :-1]
        anchors = self.starts.prior(damping.times(rows.T).T, self.count, rng)
        return replace(self, damping=damping, anchors=anchors)

    @cached_property
    def mean(self) -> np.ndarray:
        """That of the Gaussian variables, which take the places of the parameters."""
        M = np.broadcast_to(self.anchors, (len(self.varies) + 1, self.count))
        return self.layout.join({"M": M} | {k: np.array(v.mean) for k, v in self.others.items()})

    @cached_property
    def sd(self) -> np.ndarray:
        """At scales of one."""
        first = self.varies * _FIRST_LAYER_SPREAD / np.sqrt(self.varies.sum() + _FEW_FEATURES)
        first = first * self.emphasis
        return self.layout.join(
            {
                "M": np.repeat(np.append(first, _BIAS_SD)[:, None], self.count, axis=1),
                "w": np.full(self.count, _SECOND_LAYER_SPREAD / np.sqrt(self.count)),
                "b": np.array(_INTERCEPT_SD),
                "log_r": np.array(_POOLING_SD * self.learn_r),
                "v": np.array(self.effects.sd),
                **{name: np.array(normal.sd) for name, normal in self.others.items()},
            }
        )

    @property
    def size(self) -> int:
        return self._spreads.start + len(self.effects.usual)

    @property
    def _spreads(self) -> slice:
        return slice(self.layout.size + len(SCALES), None)

    @cached_property
    def is_free(self) -> np.ndarray:
        """Which entries of ``u`` have any effect."""
        return np.append(self.sd > 0, [True] * (self.size - self.layout.size))

    @cached_property
    def is_weight(self) -> np.ndarray:
        """Which of those belong to the two layers, the covariates or the likelihood."""
        return self._among("M", "w", "b", "v", *self.others)

    @cached_property
    def is_second_layer(self) -> np.ndarray:
        return self._among("w", "b", "v", *self.others)

    def _among(self, *names: str) -> np.ndarray:
        positions = np.r_[*(self.layout[name] for name in names if name in self.layout.dims)]
        return self.is_free & np.isin(np.arange(self.size), positions)

    def scales(self, u: np.ndarray) -> dict[str, np.ndarray]:
        own = np.exp(_LOG_SCALE_SD * u[..., self.layout.size :])
        return {name: own[..., k] for k, name in enumerate(SCALES)}

    def theta(self, u: np.ndarray) -> np.ndarray:
        """The parameters, for `u` of shape (..., size)."""
        theta = self.mean + self.sd * u[..., : self.layout.size]
        for span, scale in zip(self._scaled, self.scales(u).values(), strict=True):
            theta[..., span] *= scale[..., None]
        p = self.layout.split(theta)
        p["M"][..., :-1, :] = self.damping.times(p["M"][..., :-1, :])
        p["b"] -= p["w"].sum(axis=-1) / 2
        if "v" in p:
            p["v"] *= self.effects.factors(self.effects.from_normal(u[..., self._spreads])[0])
        p["log_r"][...] = np.log(LARGEST_R) * expit(p["log_r"]) if self.learn_r else np.log(self.r)
        return theta

    def pull_back(self, slopes: np.ndarray, theta: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Turn derivatives in `theta`, shape (..., parameters), into those in `u`."""
        at, log_r = self.layout, theta[..., self.layout["log_r"]]
        pulled = np.empty((*slopes.shape[:-1], self.size))
        pulled[..., : at.size] = slopes
        pulled[..., at["w"]] -= slopes[..., at["b"]] / 2
        pulled[..., at["log_r"]] *= log_r * (1 - log_r / np.log(LARGEST_R))
        for k, (span, scale) in enumerate(zip(self._scaled, self.scales(u).values(), strict=True)):
            pulled[..., at.size + k] = _LOG_SCALE_SD * np.vecdot(
                pulled[..., span], theta[..., span]
            )
            pulled[..., span] *= scale[..., None]
        if self.effects.sd:
            v, (tau, slope) = at["v"], self.effects.from_normal(u[..., self._spreads])
            pulled[..., self._spreads] = (
                (slopes[..., v] * theta[..., v]) @ self.effects.members * slope
            )
            pulled[..., v] *= self.effects.factors(tau)
        weights = at.split(pulled[..., : at.size])["M"][..., :-1, :]
        weights[...] = self.damping.times(weights)
        pulled[..., : at.size] *= self.sd
        return pulled

    @cached_property
    def _scaled(self) -> tuple[slice, slice]:
        """What each of the scales multiplies: ``M`` but for its row of biases, and ``w``."""
        M = self.layout["M"]
        return slice(M.start, M.stop - self.count), self.layout["w"]

    def start(
        self, r: float, scales: tuple[float, float], line: np.ndarray | None = None
    ) -> np.ndarray:
        """``u`` at these values: the prior's centre, or else a network near ``line'[x, 1]``."""
        p = self.layout.split(gaussian := self.mean.copy())
        p["log_r"][...] = logit(np.log(np.clip(r, *_INSIDE)) / np.log(LARGEST_R))
        if line is not None:
            p["w"][...] = self.layout.split(self.sd)["w"] * (-1) ** np.arange(self.count)
            w = p["w"] * scales[1]
            p["M"][...] = np.outer(line, 4 * w / (w @ w))
            p["M"][:-1] = self.damping.inverse.times(p["M"][:-1]) / scales[0]
        own = ratio(gaussian - self.mean, self.sd), np.log(scales) / _LOG_SCALE_SD
        return np.concatenate([*own, 0 * self.effects.usual])

    @property
    def structure(self) -> Hashable:
        return Anchored, self.learn_r, self.effects

    def graph_data(self, data: Training) -> Labelled:
        mean, sd, dims = self.layout.split(self.mean), self.layout.split(self.sd), self.layout.dims
        return {
            "anchor": (tuple(dims["M"]), mean["M"]),
            "anchor_sd": (tuple(dims["M"]), sd["M"]),
            "damped": (("weighted", "direction"), self.damping.directions),
            "damping": (("direction",), self.damping.factors),
            "damping_gain": ((), np.array(self.damping.gain)),
        } | ({} if self.learn_r else {"fixed_r": ((), np.array(float(self.r)))})

    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        import pymc as pm

        dims = tuple(self.layout.dims["M"])
        first, second = (pm.LogNormal(name, 0, _LOG_SCALE_SD) for name in SCALES)
        M = given["anchor"] + given["anchor_sd"] * pm.Normal("M_raw", dims=dims)
        damping = Damping(given["damped"], given["damping"], given["damping_gain"])
        M = pm.Deterministic("M", M[:-1].set(first * damping.times(M[:-1])), dims=dims)
        sd = second * _SECOND_LAYER_SPREAD / np.sqrt(self.count)
        w = pm.Deterministic("w", sd * pm.Normal("w_raw", dims=dims[1]), dims=dims[1])
        b = pm.Deterministic("b", pm.Normal("b_centred", 0, _INTERCEPT_SD) - w.sum() / 2)
        r = given.get("fixed_r")
        if self.learn_r:
            r = LARGEST_R ** pm.math.sigmoid(pm.Normal("r_raw", 0, _POOLING_SD))
            r = pm.Deterministic("r", r)
        effects = {"v": self.effects.graph(task_dims)} if self.effects.sd else {}
        others = {name: pm.Normal(name, own.mean, own.sd) for name, own in self.others.items()}
        return {"M": M, "w": w, "b": b, "log_r": pm.math.log(r)} | effects | others

    @property
    def needed(self) -> tuple[str, ...]:
        return "M", "w", "b", *["r"] * self.learn_r, *["v"] * bool(self.effects.sd), *self.others

    def parameters(self, draws: Named) -> Named:
        return {**draws, "log_r": np.log(draws.get("r", np.full_like(draws["b"], self.r)))}

    def hyperparameters(self, draws: Named) -> Labelled:
        return {name: ((), draws[name]) for name in SCALES if name in draws}

    def log_density(self, p: Named, draws: Named) -> Named:
        gaussian = {name: (np.log(draws[name]), _LOG_SCALE_SD) for name in SCALES if name in draws}
        gaussian["intercept"] = p["b"] + p["w"].sum(axis=-1) / 2, _INTERCEPT_SD
        gaussian |= {name: (p[name] - own.mean, own.sd) for name, own in self.others.items()}
        if self.learn_r:
            gaussian["r"] = logit(p["log_r"] / np.log(LARGEST_R)), _POOLING_SD
        effects = {"covariate_effect": self.effects.log_density(p["v"])} if "v" in p else {}
        # A log-normal's density is a normal's over its value.
        return effects | {
            name: normal_log_density(x, 0, sd) - (x if name in SCALES else 0)
            for name, (x, sd) in gaussian.items()
        }
