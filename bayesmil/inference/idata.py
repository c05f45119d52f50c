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
from bayesmil.models.likelihoods.outcome import Outcome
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
    likelihood = model.likelihood.of_labels.at(model.layout.split(fit.posterior.theta[:, :, 0]))
    y, sizes = data.y[data.kept], data.bags.sizes[data.kept]
    groups = {
        "posterior": draws_dataset(variables, coords),
        **pointwise_groups(fit.logits, y, sizes, labels, rng, likelihood),
        **fit.groups,
    }
    groups["fit_stats"] = fit_stats(data, likelihood, fit.left_out, fit.by_task)
    if fit.log_prior:
        groups["log_prior"] = draws_dataset({k: ((), v) for k, v in fit.log_prior.items()}, {})
    return assemble(groups, **attrs)


def tree_of_classes(
    proba: np.ndarray,
    y: np.ndarray,
    coords: Mapping[str, np.ndarray],
    by_task: xr.Dataset | None,
    rng: np.random.Generator,
    n_bags: int,
) -> xr.DataTree:
    """The `idata_` of several classes, from draws of shape (chain, draw, bag, class).

    `y` is the position of each bag's class, or a 0/1 column for each. `by_task` is a posterior
    whose tasks are the classes that instances cause; its `task` becomes the dim `cause`.
    """
    dims = ("bag", "class")[: y.ndim]
    if y.ndim == 1:
        own, drawn = proba[:, :, np.arange(len(y)), y, None], rng.random(proba.shape[:3])
        drawn = (proba.cumsum(axis=-1)[..., :-1] < drawn[..., None]).sum(axis=-1, dtype=np.int16)
    else:
        own, drawn = np.where(y, proba, 1 - proba), (rng.random(proba.shape) < proba).view(np.int8)
    posterior = draws_dataset({"bag_proba": (("bag", "class"), proba)}, coords)
    if by_task is not None:
        posterior = posterior.assign(by_task.rename(task="cause").data_vars)
    density = np.log(own.clip(min=np.finfo(float).tiny)).sum(axis=-1)
    groups = {
        "posterior": posterior,
        "log_likelihood": draws_dataset({"y": (("bag",), density)}, coords),
        "posterior_predictive": draws_dataset({"y": (dims, drawn)}, coords),
        "observed_data": xr.Dataset({"y": (dims, y)}, {dim: coords[dim] for dim in dims}),
    }
    return assemble(groups, inference="classes", n_bags=n_bags)


def fit_stats(
    data: Training, likelihood: Likelihood, left_out: np.ndarray | None, by_task: Named
) -> xr.Dataset:
    """What the checks need beside the draws. A model without tasks has one, with an empty name."""
    stats: dict[str, Any] = {name: ("task", values) for name, values in by_task.items()}
    stats["n_bags"] = "task", [len(y) for y in data.labels]
    stats["task_index"] = "bag", data.tasks.index(data.bags)[data.kept]
    stats["n_dependent"] = (), np.count_nonzero(~data.alone)
    if isinstance(likelihood, Outcome):
        stats["n_informative"] = "task", [likelihood.n_informative(y) for y in data.labels]
        stats["left_out_gain"] = "bag", left_out - likelihood.baseline(data.y[data.kept])
    else:
        stats["n_positive"] = "task", [np.count_nonzero(y) for y in data.labels]
        stats |= {} if left_out is None else {"left_out_proba": ("bag", left_out)}
    return xr.Dataset(
        stats, {"task": data.coords.get("task", [""]), "bag": data.coords["bag"][data.kept]}
    )


def user_variables(model: Model[Any], data: Training, theta: np.ndarray) -> Labelled:
    """Parameters of shape (..., task, parameter), in the units, names and dims that users see."""
    p = model.layout.split(theta)
    variables = model.pooling.variables(p) | model.likelihood.variables(p)
    p = in_label_units(model, p)
    variables = model.predictor.variables(p) | variables
    if (coding := model.function.coding) is not None:
        variables["covariate_effect"] = ("term",), p["v"] * coding.gain
    return {
        name: ((*data.tasks.dims, *dims), data.tasks.shown(values, theta.ndim - 2))
        for name, (dims, values) in variables.items()
        if name not in model.prior.left_out
    }


def in_label_units(model: Model[Any], p: Named) -> dict[str, np.ndarray]:
    """A linear predictor's parameters, if the likelihood has standardised the labels."""
    if (unit := model.likelihood.unit) == (0, 1):
        return dict(p)
    scaled = {name: unit[1] * values for name, values in p.items()}
    return scaled | {"b": scaled["b"] + unit[0]}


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
    sizes: np.ndarray,
    labels: np.ndarray,
    rng: np.random.Generator,
    likelihood: Likelihood,
) -> dict[str, xr.Dataset]:
    """Log-likelihood, replicated and observed labels, from values of shape (chain, draw, bag)."""
    coords, by_bag = {"bag": labels}, ("bag",)
    return {
        "log_likelihood": draws_dataset({"y": (by_bag, likelihood.log_density(logits, y))}, coords),
        "posterior_predictive": draws_dataset(
            {"y": (by_bag, likelihood.draw(logits, sizes, rng))}, coords
        ),
        "observed_data": observed_data(likelihood, y, labels),
    }


def recorded_logits(tree: xr.DataTree) -> np.ndarray:
    """The values (draw, bag) behind a one-chain fit's Bernoulli log-likelihood."""
    density = tree["log_likelihood"]["y"].to_numpy()[0].clip(max=-np.finfo(float).tiny)
    return (density - np.log(-np.expm1(density))) * (2 * tree["observed_data"]["y"].to_numpy() - 1)


def observed_data(likelihood: Likelihood, y: np.ndarray, labels: np.ndarray) -> xr.Dataset:
    """The group of that name."""
    return xr.Dataset({k: ("bag", v) for k, v in likelihood.observed(y).items()}, {"bag": labels})


def assemble(groups: Mapping[str, xr.Dataset], **attrs: str | float) -> xr.DataTree:
    """The tree, with `attrs` on its root."""
    root = xr.Dataset(attrs={"inference_library": "bayesmil", **attrs})
    return xr.DataTree.from_dict({"/": root, **groups})
