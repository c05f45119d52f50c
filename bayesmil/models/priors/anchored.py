"""The prior on both of SCC-MIL's layers, and on its pooling.

The paper puts no penalty on the sub-category weights, so a posterior needs a prior of our own. It
has low rank: `bayesmil.models.priors.directions` says why independent weights lose accuracy. On
coordinates whose variances add up to one::

    m_k         ~ a Normal(anchor_k, 2^2),                  log a ~ Normal(0, 0.15^2)
    its bias    ~ Normal(the anchor's, 2^2)
    w_k         ~ Normal(0, c^2 16^2 / K),                  log c ~ Normal(0, 0.6^2)
    logit(log r / log 100) ~ Normal(0, 1.7^2),   so that log r is nearly uniform
    b + sum_k w_k sigmoid(0.62 bias_k) + 4 c focus log r / log 100 ~ Normal(0, 2^2)

The last is about a typical bag's logit: the average instance's, plus what the pooling adds by
looking at the highest. Anchors keep the sub-categories of a mode apart: around zero, it makes them
all copies of one linear classifier.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Layout, Named
from bayesmil.models.maths import normal_log_density
from bayesmil.models.parts import Normal, Prior, Tensors
from bayesmil.models.poolings.focused import FOCUS
from bayesmil.models.poolings.generalised_mean import LARGEST_R
from bayesmil.models.priors.anchors import Starts
from bayesmil.models.priors.described import Described, Scales, described
from bayesmil.models.priors.effects import Effects
from bayesmil.models.priors.shrinkage import ratio

_FIRST_LAYER_SD, _BIAS_SD = 2.0, 2.0
"""A sub-category's logit has about the first as its sd, and so is neither linear nor a step."""
_SECOND_LAYER_SPREAD = 16.0
"""An instance's logit has about a third of this as its sd."""
SCALES, _LOG_SCALE_SDS = ("first_layer_scale", "second_layer_scale"), np.array([0.15, 0.6])
"""The second goes from weak signal to strong. A wider first predicts no better, and mixes worse."""
_INTERCEPT_SD, _POOLING_SD = 2.0, 1.7
"""They make a typical probability, and ``log r``, about uniform."""
_SOFTENING, _LIFT = 0.62, 4 / np.log(LARGEST_R)
"""A unit's mean response is about the sigmoid of the first times its bias (MacKay 1992)."""
_INSIDE = 1.25, 80
"""A search starts just inside the range of r, so that r can move both ways."""


@dataclass(frozen=True)
class Anchored(Prior):
    """A map from standard normals ``u`` to `theta`, whose `layout` has a row for each direction.

    ``u`` has an entry for each parameter, then one for the scale of each layer, and then one
    for the spread of each pooled covariate.
    """

    layout: Layout
    starts: Starts
    r: float
    learn_r: bool
    effects: Effects
    others: Mapping[str, Normal] = field(default_factory=dict)
    """The priors of a learned focus, and of the likelihood's parameters."""
    focus: float = 1.0
    """Unless it is learned."""
    given: Scales = field(default_factory=dict)
    """The user's scales, which `others` and `effects` already have."""
    basis: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))
    """Shape (features + 1, directions + 1). ``basis @ M`` is the first layer on the features."""
    anchors: np.ndarray | float = 0.0
    line: np.ndarray | None = None
    """A linear classifier's weights on the directions, from which a search may start."""

    @property
    def count(self) -> int:
        return self.layout.dims["w"]["subcategory"]

    @cached_property
    def _sds(self) -> dict[str, float]:
        """Under the names that users see."""
        usual = {
            "subcategory_coef": _FIRST_LAYER_SD,
            "subcategory_weights": _SECOND_LAYER_SPREAD / np.sqrt(self.count),
            "intercept": _INTERCEPT_SD,
            "r": _POOLING_SD,
        }
        return {name: self.given.get(name, sd) for name, sd in usual.items()}

    def described(self) -> dict[str, Described]:
        """All but the covariates' effects."""
        of = {
            "subcategory_coef": "each along a direction, over first_layer_scale, less its anchor",
            "subcategory_weights": "each, over second_layer_scale",
            "intercept": "a typical bag's logit",
        } | ({"r": "logit(log r / log 100)"} if self.learn_r else {})
        found = {name: Described.normal(Normal(0, self._sds[name]), of[name]) for name in of}
        found["subcategory_intercept"] = Described(f"Normal(its anchor, {_BIAS_SD:g})", "each")
        for name, sd in zip(SCALES, _LOG_SCALE_SDS, strict=True):
            found[name] = Described(f"Normal(0, {sd:g})", "its logarithm")
        return found | described(self.others)

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(self.layout.dims["M"].values())

    @cached_property
    def mean(self) -> np.ndarray:
        """That of the Gaussian variables, which take the places of the parameters."""
        M = np.broadcast_to(self.anchors, self._shape)
        return self.layout.join({"M": M} | {k: np.array(v.mean) for k, v in self.others.items()})

    @cached_property
    def sd(self) -> np.ndarray:
        """At scales of one."""
        M = np.full(self._shape, self._sds["subcategory_coef"])
        M[-1] = _BIAS_SD
        return self.layout.join(
            {
                "M": M,
                "w": np.full(self.count, self._sds["subcategory_weights"]),
                "b": np.array(self._sds["intercept"]),
                "log_r": np.array(self._sds["r"] * self.learn_r),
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
        return self._among("M") | self.is_second_layer

    @cached_property
    def is_second_layer(self) -> np.ndarray:
        return self._among("w", "b", "v", *self.others.keys() - {FOCUS})

    def _among(self, *names: str) -> np.ndarray:
        positions = np.r_[*(self.layout[name] for name in names if name in self.layout.dims)]
        return self.is_free & np.isin(np.arange(self.size), positions)

    def _scales(self, u: np.ndarray) -> np.ndarray:
        return np.exp(_LOG_SCALE_SDS * u[..., self.layout.size : self._spreads.start])

    def scales(self, u: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(SCALES, np.moveaxis(self._scales(u), -1, 0), strict=True))

    def _parts_of_level(
        self, p: Mapping[str, Any], scale: Any, sigmoid: Any = expit
    ) -> tuple[Any, Any, Any]:
        """The units' mean responses; the focus; and what the pooling adds for each ``log r``."""
        focus = sigmoid(p[FOCUS]) if FOCUS in p else self.focus
        return sigmoid(_SOFTENING * p["M"][..., -1, :]), focus, _LIFT * scale * focus

    def _level(self, p: Mapping[str, Any], scale: Any, sigmoid: Any = expit) -> Any:
        """A typical bag's logit, without the intercept. For arrays or tensors."""
        responses, _, lift = self._parts_of_level(p, scale, sigmoid)
        return (p["w"] * responses).sum(axis=-1) + lift * p["log_r"]

    def theta(self, u: np.ndarray) -> np.ndarray:
        """The parameters on the directions, for `u` of shape (..., size)."""
        theta, scales = self.mean + self.sd * u[..., : self.layout.size], self._scales(u)
        for k, span in enumerate(self._scaled):
            theta[..., span] *= scales[..., k : k + 1]
        p = self.layout.split(theta)
        if "v" in p:
            p["v"] *= self.effects.factors(self.effects.from_normal(u[..., self._spreads])[0])
        p["log_r"][...] = np.log(LARGEST_R) * expit(p["log_r"]) if self.learn_r else np.log(self.r)
        p["b"] -= self._level(p, scales[..., 1])
        return theta

    def on_features(self, theta: np.ndarray) -> np.ndarray:
        """The same parameters, for the standardised features."""
        M = self.basis @ self.layout.split(theta)["M"]
        rest = theta[..., self.layout["M"].stop :]
        return np.concatenate([M.reshape(*theta.shape[:-1], -1), rest], axis=-1)

    def pull_back(self, slopes: np.ndarray, theta: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Turn derivatives in `theta`, shape (..., parameters), into those in `u`."""
        at, p, scales = self.layout, self.layout.split(theta), self._scales(u)
        pulled = np.empty((*slopes.shape[:-1], self.size))
        pulled[..., : at.size] = slopes
        own, log_r = at.split(pulled), p["log_r"]
        responses, focus, lift = self._parts_of_level(p, scales[..., 1])
        through_w, through_r = own["b"][..., None] * responses, own["b"] * lift
        own["M"][..., -1, :] -= through_w * (1 - responses) * (_SOFTENING * p["w"])
        own["w"] -= through_w
        own["log_r"][...] = (own["log_r"] - through_r) * log_r * (1 - log_r / np.log(LARGEST_R))
        if FOCUS in p:
            own[FOCUS] -= through_r * log_r * (1 - focus)
        for k, span in enumerate(self._scaled):
            by_scale = np.vecdot(pulled[..., span], theta[..., span]) - k * through_r * log_r
            pulled[..., at.size + k] = _LOG_SCALE_SDS[k] * by_scale
            pulled[..., span] *= scales[..., k : k + 1]
        if self.effects.sd:
            tau, slope = self.effects.from_normal(u[..., self._spreads])
            pulled[..., self._spreads] = (own["v"] * p["v"]) @ self.effects.members * slope
            own["v"] *= self.effects.factors(tau)
        pulled[..., : at.size] *= self.sd
        return pulled

    @cached_property
    def _scaled(self) -> tuple[slice, slice]:
        """What each of the scales multiplies: ``M`` but for its row of biases, and ``w``."""
        M = self.layout["M"]
        return slice(M.start, M.stop - self.count), self.layout["w"]

    def start(
        self, r: float, focus_logit: float, scales: tuple[float, float], linear: bool = False
    ) -> np.ndarray:
        """``u`` at these values: the prior's centre, or else a network near the `line`."""
        p = self.layout.split(gaussian := self.mean.copy())
        p["log_r"][...] = logit(np.log(np.clip(r, *_INSIDE)) / np.log(LARGEST_R))
        p.get(FOCUS, np.zeros(()))[...] = focus_logit
        if linear and self.line is not None:
            p["w"][...] = self.layout.split(self.sd)["w"] * (-1) ** np.arange(self.count)
            w = p["w"] * scales[1]
            p["M"][:-1] = np.outer(self.line, 4 * w / (w @ w)) / scales[0]
            p["M"][-1] = 0
        own = ratio(gaussian - self.mean, self.sd), np.log(scales) / _LOG_SCALE_SDS
        return np.concatenate([*own, 0 * self.effects.usual])

    @property
    def structure(self) -> Hashable:
        sds = (own.sd for own in self.others.values())
        return (
            Anchored,
            self._shape,
            self.learn_r,
            self.focus,
            self.effects,
            *sds,
            *self._sds.values(),
        )

    def coords(self, data: Training) -> dict[str, Any]:
        return {"direction": range(self._shape[0])}

    def graph_data(self, data: Training) -> Labelled:
        mean, sd = self.layout.split(self.mean), self.layout.split(self.sd)
        return {
            "anchor": (("direction", "subcategory"), mean["M"]),
            "anchor_sd": (("direction", "subcategory"), sd["M"]),
            "basis": (("input", "direction"), self.basis),
            **{
                f"{name}_mean": ((), np.array(own.mean, float)) for name, own in self.others.items()
            },
        } | ({} if self.learn_r else {"fixed_r": ((), np.array(float(self.r)))})

    def graph(self, given: Tensors, task_dims: tuple[str, ...]) -> Tensors:
        import pymc as pm

        first, second = map(pm.LogNormal, SCALES, (0, 0), _LOG_SCALE_SDS)
        raw = pm.Normal("M_raw", dims=("direction", "subcategory"))
        M = given["anchor"] + given["anchor_sd"] * raw
        sd = second * self._sds["subcategory_weights"]
        w = pm.Deterministic("w", sd * pm.Normal("w_raw", dims="subcategory"), dims="subcategory")
        level, r = pm.Normal("b_centred", 0, self._sds["intercept"]), given.get("fixed_r")
        if self.learn_r:
            r = LARGEST_R ** pm.math.sigmoid(pm.Normal("r_raw", 0, self._sds["r"]))
            r = pm.Deterministic("r", r)
        p = {"M": M, "w": w, "log_r": pm.math.log(r)}
        p |= {"v": self.effects.graph(task_dims)} if self.effects.sd else {}
        p |= {
            name: pm.Normal(name, given[f"{name}_mean"], own.sd)
            for name, own in self.others.items()
        }
        b = pm.Deterministic("b", level - self._level(p, second, pm.math.sigmoid))
        M = given["basis"] @ M[:-1].set(first * M[:-1])
        return p | {"M": pm.Deterministic("M", M, dims=("input", "subcategory")), "b": b}

    @property
    def needed(self) -> tuple[str, ...]:
        return "M", "w", "b", *["r"] * self.learn_r, *["v"] * bool(self.effects.sd), *self.others

    def parameters(self, draws: Named) -> Named:
        return {**draws, "log_r": np.log(draws.get("r", np.full_like(draws["b"], self.r)))}

    def hyperparameters(self, draws: Named) -> Labelled:
        return {name: ((), draws[name]) for name in SCALES if name in draws}

    def log_density(self, p: Named, draws: Named) -> Named:
        """`p` is on the features."""
        scales = zip(SCALES, _LOG_SCALE_SDS, strict=True)
        gaussian = {name: (np.log(draws[name]), sd) for name, sd in scales}
        biases = np.linalg.pinv(self.basis)[-1:] @ p["M"]
        level = self._level({**p, "M": biases}, draws[SCALES[1]][..., None])
        gaussian["intercept"] = p["b"] + level, self._sds["intercept"]
        for name, own in self.others.items():
            gaussian["focus" if name == FOCUS else name] = p[name] - own.mean, own.sd
        if self.learn_r:
            gaussian["r"] = logit(p["log_r"] / np.log(LARGEST_R)), self._sds["r"]
        effects = {"covariate_effect": self.effects.log_density(p["v"])} if "v" in p else {}
        # A log-normal's density is a normal's over its value.
        return effects | {
            name: normal_log_density(x, 0, sd) - (x if name in SCALES else 0)
            for name, (x, sd) in gaussian.items()
        }
