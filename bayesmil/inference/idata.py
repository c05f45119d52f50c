"""Lay a fit out as the `xarray.DataTree` that ArviZ expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesmil.data.access import instances
from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.inference.fit import Fit
from bayesmil.models.graph import coords_of
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.model import Model
from bayesmil.models.parts import Likelihood

_JUDGED_REGIONS = 200
"""Enough instances to show chains that disagree, and few enough to keep the tree small."""


def tree_of(model: Model[Any], data: Training, fit: Fit, rng: np.random.Generator) -> xr.DataTree:
    """A fit's `idata_`."""
    shape, labels = fit.posterior.shape, data.coords["bag"][data.kept]
    variables = user_variables(model, data, fit.posterior.theta) | {
        name: (dims, np.broadcast_to(values, (*shape, *values.shape[2:])))
        for name, (dims, values) in fit.hyperparameters.items()
    }
    coords, attrs = coords_of(model, data) | {"bag": labels}, {"n_bags": len(data.y), **fit.attrs}
    if not model.predictor.identified:
        segments = Segments(data.bags.sizes)
        coords["region"] = segments.sample(_JUDGED_REGIONS, rng)
        alone = instances(data.bags, *segments.locate(coords["region"]))
        regions = fit.posterior.logits(alone, "instance").reshape(*shape, -1)
        variables["bag_proba"] = ("bag",), expit(fit.logits)
        variables["region_proba"] = ("region",), expit(regions)
        attrs["judge_on"] = "bag_proba region_proba"
    if model.likelihood.generalised and shape != (1, 1):
        attrs |= {"generalised": 1, "posterior_kind": "generalised (Gibbs), under the margin loss"}
    groups = {
        "posterior": draws_dataset(variables, coords),
        **pointwise_groups(fit.logits, data.y[data.kept], labels, rng, model.likelihood.of_labels),
        **fit.groups,
    }
    groups["fit_stats"] = fit_stats(data, fit.left_out, fit.by_task)
    if fit.log_prior:
        groups["log_prior"] = draws_dataset({k: ((), v) for k, v in fit.log_prior.items()}, {})
    return assemble(groups, **attrs)


def fit_stats(data: Training, left_out: np.ndarray | None, by_task: Named) -> xr.Dataset:
    """What the checks need beside the draws. A model without tasks has one, with an empty name."""
    counts = {
        "n_bags": [len(y) for y in data.labels],
        "n_positive": [np.count_nonzero(y) for y in data.labels],
    }
    stats: dict[str, Any] = {
        name: ("task", values) for name, values in (counts | {**by_task}).items()
    }
    stats["task_index"] = "bag", data.tasks.index(data.bags)[data.kept]
    if left_out is not None:
        stats["left_out_proba"] = "bag", left_out
    return xr.Dataset(
        stats, {"task": data.coords.get("task", [""]), "bag": data.coords["bag"][data.kept]}
    )


def user_variables(model: Model[Any], data: Training, theta: np.ndarray) -> Labelled:
    """Parameters of shape (..., task, parameter), in the units, names and dims that users see."""
    p = model.layout.split(theta)
    variables = model.predictor.variables(p) | model.pooling.variables(p)
    if (coding := model.function.coding) is not None:
        variables["covariate_effect"] = ("term",), p["v"] * coding.gain
    return {
        name: ((*data.tasks.dims, *dims), data.tasks.shown(values, theta.ndim - 2))
        for name, (dims, values) in variables.items()
        if name not in model.prior.left_out
    }


def draws_dataset(variables: Labelled, coords: Mapping[str, Any]) -> xr.Dataset:
    """Arrays of shape (chain, draw, ...), each given with the names of its other dimensions."""
    data = xr.Dataset(
        {name: (("chain", "draw", *dims), v) for name, (dims, v) in variables.items()}
    )
    labels = {dim: coords.get(str(dim), np.arange(size)) for dim, size in data.sizes.items()}
    return data.assign_coords(labels)


def pointwise_groups(
    logits: np.ndarray,
    y: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    likelihood: Likelihood,
) -> dict[str, xr.Dataset]:
    """Log-likelihood, replicated and observed labels, from values of shape (chain, draw, bag)."""
    coords, by_bag = {"bag": labels}, ("bag",)
    return {
        "log_likelihood": draws_dataset({"y": (by_bag, likelihood.log_density(logits, y))}, coords),
        "posterior_predictive": draws_dataset(
            {"y": (by_bag, likelihood.draw(logits, rng))}, coords
        ),
        "observed_data": xr.Dataset({"y": ("bag", y)}, coords),
    }


def assemble(groups: Mapping[str, xr.Dataset], **attrs: str | float) -> xr.DataTree:
    """The tree, with `attrs` on its root."""
    root = xr.Dataset(attrs={"inference_library": "bayesmil", **attrs})
    return xr.DataTree.from_dict({"/": root, **groups})
