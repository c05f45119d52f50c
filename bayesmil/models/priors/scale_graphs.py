"""The graph of weights whose scales are learned. Importing this module imports PyMC."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from bayesmil.models.parts import Tensors
from bayesmil.models.priors.shrinkage import Shrinkage


def typical_scale(given: Tensors) -> Any:
    """The weights' scale at which instance logits have unit variance."""
    return 1 / pt.sqrt(pt.maximum(given["varying"].shape[0], 1).astype("float64"))


def weights_graph(
    prior: Shrinkage,
    typical: Any,
    task_dims: tuple[str, ...],
    *,
    learn_scale: bool,
    tails: Any,
) -> Any:
    """Weights that are Student-t with `tails` degrees of freedom, or else Gaussian.

    Their scale is `typical`, or is learned with that as its prior mean.
    """
    scale = pm.Gamma("scale", prior.nu, prior.nu / typical) if learn_scale else typical
    if tails is None:
        raw, local = pm.Normal("w_raw", dims=(*task_dims, "feature")), pt.ones(len(prior.local))
    else:
        raw, local = _student(tails, task_dims)
    if np.isfinite(prior.widest):
        bounded = local + scale**2 / prior.widest**2
        raw, local = raw * pt.sqrt(local / bounded), bounded
    pm.Deterministic("precision", local / scale**2, dims="feature")
    return scale * raw


def _student(nu: Any, task_dims: tuple[str, ...]) -> tuple[Any, Any]:
    """``local ~ Gamma(nu / 2, nu / 2)`` and ``raw ~ Normal(0, 1 / local)``.

    With one task they are drawn in the other order: `raw` is Student-t and, given `raw`, `local` is
    a scaled Gamma variable. Then there is no funnel between a weight and its precision.
    """
    if task_dims:
        local = pm.Gamma("local_precision", nu / 2, nu / 2, dims="feature")
        return pm.Normal("w_raw", tau=local, dims=(*task_dims, "feature")), local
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
