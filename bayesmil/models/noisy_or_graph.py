"""MIRVM as a PyMC model: the twin of `noisy_or` and `priors`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmil.models import priors
from bayesmil.models.noisy_or import LEAST_SUM, Design
from bayesmil.models.priors import Prior

ARD_NU = 2.0
"""Sampling needs a proper hyperprior for "ard": ``alpha_k ~ Gamma(1, rate = 1 / features)``."""


def noisy_or_data(
    designs: Sequence[Design], members: Sequence[np.ndarray], y: np.ndarray, prior: Prior
) -> dict[str, np.ndarray]:
    """Everything in the graph that depends on the data, so that one compilation serves all folds.

    Instances are stacked task after task; `members` holds the positions of each task's bags.
    """
    rows = np.concatenate([design.rows for design in designs])
    bag_index = [d.segments.spread(index) for d, index in zip(designs, members, strict=True)]
    varying = np.flatnonzero(prior.varies.any(axis=0))
    data = {
        "X": np.ascontiguousarray(rows[:, varying]),
        "varying": varying.astype(np.int32),
        "log_size": np.ascontiguousarray(rows[:, -1]),
        "bag_index": np.concatenate(bag_index).astype(np.int32),
        "task_start": np.cumsum([0, *map(len, bag_index)]).astype(np.int32),
        "label": y.astype(np.int32),
        "intercept_mean": prior.mean[:, -2].copy(),
        "size_mean": np.array(prior.mean[0, -1]),
    }
    if prior.kind == "fixed":
        data |= {"prior_mean": prior.mean[0, :-2].copy(), "prior_sd": np.sqrt(prior.local)}
    return data


def build_noisy_or(
    data: Mapping[str, np.ndarray], prior: Prior, coords: Mapping[str, Any]
) -> pm.Model:
    """The model on standardised features. With a "task" coordinate, parameters have that dim."""
    by_task = ("task",) if "task" in coords else ()
    dims = {
        "X": ("instance", "varying_feature"),
        "log_size": "instance",
        "bag_index": "instance",
        "label": "bag",
        "prior_mean": "feature",
        "prior_sd": "feature",
    }
    with pm.Model(coords=coords) as model:
        given = {name: pm.Data(name, values, dims=dims.get(name)) for name, values in data.items()}
        weights = pm.Deterministic("w", _weights(prior, given, by_task), dims=(*by_task, "feature"))
        center = given["intercept_mean"] if by_task else given["intercept_mean"][0]
        intercept = pm.Normal("b", center, priors.INTERCEPT_SD, dims=by_task or None)
        size_coef = pt.zeros_like(intercept)
        if prior.learn_size:
            center, (shared_sd, own_sd) = given["size_mean"], np.sqrt(prior.variance[:2, -1])
            if shared_sd:
                center = pm.Normal("c_shared", center, shared_sd)
            size_coef = pm.Normal("c", center, own_sd, dims=by_task or None)

        X, log_size, start = given["X"], given["log_size"], given["task_start"]
        weights = weights[..., given["varying"]]
        if by_task:
            spans = enumerate(slice(start[t], start[t + 1]) for t in range(len(prior.mean)))
            logits = pt.concatenate(
                [X[s] @ weights[t] + intercept[t] + size_coef[t] * log_size[s] for t, s in spans]
            )
        else:
            logits = X @ weights + intercept + size_coef * log_size
        sums = pt.zeros(given["label"].shape[0])[given["bag_index"]].inc(pt.softplus(logits))
        sums = pt.maximum(sums, LEAST_SUM)
        pm.Bernoulli("y", logit_p=sums + pt.log1mexp(-sums), observed=given["label"], dims="bag")
    return model


def _weights(prior: Prior, given: Mapping[str, Any], by_task: tuple[str, ...]) -> Any:
    """The weights, from variables that are independent a priori and so easy to sample."""
    if prior.kind == "fixed":
        raw = pm.Normal("w_raw", dims=(*by_task, "feature"))
        return given["prior_mean"] + given["prior_sd"] * raw
    scale = typical = 1 / pt.sqrt(pt.maximum(given["varying"].shape[0], 1).astype("float64"))
    if prior.kind != "ard":
        typical = priors.LOGIT_SCALE * typical
        scale = pm.Gamma("scale", prior.nu, prior.nu / typical)
    if prior.kind == "ridge":
        raw = pm.Normal("w_raw", dims=(*by_task, "feature"))
        local = pt.ones(len(prior.local))
    else:
        raw, local = _student(ARD_NU if prior.kind == "ard" else prior.nu, by_task)
    pm.Deterministic("precision", local / scale**2, dims="feature")
    if not prior.common[0]:
        return scale * raw

    # The shared mean is integrated out, which widens the tasks' average, and then drawn given that
    # average. Sampling it directly would trade it against every task's own offset.
    shared_scale = pm.Gamma("shared_scale", prior.nu, prior.nu / typical)
    pm.Deterministic("pooling", shared_scale**2 / (shared_scale**2 + scale**2))
    average, spread = raw.mean(axis=0), pt.sqrt(scale**2 + len(prior.mean) * shared_scale**2)
    unexplained = pm.Normal("w_shared_raw", dims="feature") * shared_scale / pt.sqrt(local)
    shared = (spread - scale**2 / spread) * average + scale / spread * unexplained
    pm.Deterministic("w_shared", shared, dims="feature")
    return scale * (raw - average) + spread * average


def _student(nu: float, by_task: tuple[str, ...]) -> tuple[Any, Any]:
    """``local ~ Gamma(nu / 2, nu / 2)`` and ``raw ~ Normal(0, 1 / local)``.

    With one task they are drawn in the other order: `raw` is Student-t and, given `raw`, `local` is
    a scaled Gamma variable. Then there is no funnel between a weight and its precision.
    """
    if by_task:
        local = pm.Gamma("local_precision", nu / 2, nu / 2, dims="feature")
        return pm.Normal("w_raw", tau=local, dims=(*by_task, "feature")), local
    raw = pm.StudentT("w_raw", nu, dims="feature", default_transform=_Asinh())
    gamma = pm.Gamma("precision_raw", (nu + 1) / 2, 0.5, dims="feature")
    return raw, gamma / (nu + raw**2)


class _Asinh(Transform):
    """Sample ``asinh(x)``, whose tails are exponential where those of ``x`` are polynomial."""

    name = "asinh"
    ndim_supp = 0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.arcsinh(value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.sinh(value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(pt.cosh(value))
