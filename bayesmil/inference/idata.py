"""Lay a fit out as the `xarray.DataTree` that ArviZ expects."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.special import expit

from bayesmil.data.blocks import Copied
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.checks import borrowing
from bayesmil.inference.checks.draws import pointwise
from bayesmil.inference.checks.focus import evenness
from bayesmil.inference.checks.hazards import hazard_trends
from bayesmil.inference.fit import Result
from bayesmil.inference.left_out import as_proba, importance_weights
from bayesmil.models.graph import coords_of
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.model import BagFunction, Model
from bayesmil.models.parts import Likelihood

_JUDGED_REGIONS, _JUDGED_BAGS = 200, 40
"""Enough to show chains that disagree, and few enough to keep the tree small."""
_BAGS_AT_ONCE = 500
"""Their values in 4,000 draws take 16 MB."""
_MANY_WEIGHTS, _LARGEST_GAIN = 1_000_000, 1e15
"""So many draws of weights keep the sampler's float32, unless their units might leave its range."""


class Regions(NamedTuple):
    """A fixed sample of instances: at `positions` among all, and `chosen` in a smaller `block`."""

    positions: np.ndarray
    block: Copied
    chosen: np.ndarray

    @classmethod
    def among(cls, block: Copied) -> Self:
        rng = np.random.default_rng(0)
        bags = np.sort(rng.permutation(len(block.log_size))[:_JUDGED_BAGS])
        few, own = block.segments.only(bags)
        chosen = few.sample(_JUDGED_REGIONS, rng)
        return cls(np.flatnonzero(own)[chosen], block[bags], chosen)

    def logits(self, function: BagFunction, theta: np.ndarray) -> np.ndarray:
        """For `theta` of shape (chain, draw, parameter)."""
        each = [function.focused(self.block, own)[:, self.chosen] for own in theta]
        return np.array(each, dtype=float)

    def variable(self, function: BagFunction, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.positions, self.logits(function, theta)


def tree_of(
    model: Model[Any], data: Training, fit: Result, rng: np.random.Generator
) -> xr.DataTree:
    """A fit's `idata_`."""
    shape, labels = fit.posterior.shape, data.coords["bag"][data.kept]
    variables = user_variables(model, data, fit.posterior.theta) | {
        name: (dims, np.broadcast_to(values, (*shape, *values.shape[2:])))
        for name, (dims, values) in fit.hyperparameters.items()
    }
    coords, attrs = coords_of(model, data) | {"bag": labels}, {"n_bags": len(data.y), **fit.attrs}
    if not model.predictor.identified:
        theta = fit.posterior.theta[:, :, 0]
        found = fit.regions or Regions.among(data.sample).variable(model.function, theta)
        coords["region"], regions = found
        variables["bag_proba"] = ("bag",), expit(fit.logits)
        variables["region_proba"] = ("region",), expit(regions)
        attrs["judge_on"] = "bag_proba region_proba"
    if model.likelihood.generalised and shape != (1, 1):
        attrs |= {"generalised": 1, "posterior_kind": "generalised (Gibbs), under the margin loss"}
    likelihood = model.likelihood_at(fit.posterior.theta[:, :, 0]).of_labels
    groups = {
        "posterior": draws_dataset(variables, coords),
        **pointwise_groups(fit.logits, data, rng, likelihood),
        **fit.groups,
    }
    by_task = {**fit.by_task, **borrowing.summary(fit.borrowed)}
    groups["fit_stats"] = fit_stats(data, likelihood, fit.left_out, by_task)
    if "event" in likelihood.plain.observed(data.y):
        weights = importance_weights(groups["log_likelihood"]["y"].to_numpy())
        given = fit.logits, weights, model.function.coding, likelihood.plain
        groups["fit_stats"] = groups["fit_stats"].assign(hazard_trends(data, *given))
    if fit.log_prior:
        groups["log_prior"] = draws_dataset({k: ((), v) for k, v in fit.log_prior.items()}, {})
        if len(data.kept) < len(data.y):
            groups["log_likelihood"]["other_bags"] = ("chain", "draw"), _rest(fit, data, likelihood)
    tree = assemble(groups, **attrs)
    if "focus" in variables:
        tree["posterior"]["focus"].attrs["evenness"] = evenness(fit.posterior, data, tree)
    return tree


def _rest(fit: Result, data: Training, likelihood: Likelihood) -> np.ndarray:
    """The summed log-likelihood of the bags that are not kept, which power-scaling needs."""
    rest, total = np.setdiff1d(np.arange(len(data.y)), data.kept), np.zeros(fit.posterior.shape)
    for part in np.array_split(rest, 1 + len(rest) // _BAGS_AT_ONCE):
        values = training_logits(fit.posterior, data.bags[part])
        total += likelihood.log_density(values, data.y[part]) @ data.weights[part]
    return total


def tree_of_classes(
    proba: np.ndarray,
    data: Training,
    classes: np.ndarray,
    shared: xr.DataTree | None,
    rng: np.random.Generator,
) -> xr.DataTree:
    """The `idata_` of several classes, from draws of shape (chain, draw, bag, class).

    A label is the position of each bag's class, or a 0/1 column for each. `shared` is a fit
    whose tasks are the classes that instances cause; its `task` becomes the dim `cause`.
    """
    y, coords = data.y[data.kept], {"bag": data.coords["bag"][data.kept], "class": classes}
    dims, weights = ("bag", "class")[: y.ndim], data.weights[data.kept]
    if y.ndim == 1:
        own, drawn = proba[:, :, np.arange(len(y)), y, None], rng.random(proba.shape[:3])
        drawn = (proba.cumsum(axis=-1)[..., :-1] < drawn[..., None]).sum(axis=-1, dtype=np.int16)
    else:
        own, drawn = np.where(y, proba, 1 - proba), (rng.random(proba.shape) < proba).view(np.int8)
    posterior = draws_dataset({"bag_proba": (("bag", "class"), proba)}, coords)
    others = {}
    if shared is not None:
        posterior = posterior.assign(
            shared["posterior"].to_dataset().rename(task="cause").data_vars
        )
        others = sampler_statistics(shared)
    density = np.log(own.clip(min=np.finfo(float).tiny)).sum(axis=-1) * weights
    groups = {
        "posterior": posterior,
        "log_likelihood": draws_dataset({"y": (("bag",), density)}, coords),
        "posterior_predictive": draws_dataset({"y": (dims, drawn)}, coords),
        "observed_data": xr.Dataset({"y": (dims, y)}, {dim: coords[dim] for dim in dims}),
    }
    return assemble(groups | others, inference="classes", n_bags=len(data.y))


def sampler_statistics(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    """Its group `sample_stats`, if any, for a tree whose draws follow from its own one by one."""
    return {name: tree[name].to_dataset() for name in {"sample_stats"} & {*tree.children}}


def fit_stats(
    data: Training, likelihood: Likelihood, left_out: np.ndarray | None, by_task: Named
) -> xr.Dataset:
    """What the checks need beside the draws. A model without tasks has one, with an empty name."""
    stats: dict[str, Any] = {name: ("task", values) for name, values in by_task.items()}
    stats["n_bags"] = "task", [len(y) for y in data.labels]
    stats["task_index"] = "bag", data.tasks.index(data.bags)[data.kept]
    stats["n_dependent"] = (), np.count_nonzero(~data.alone)
    y, plain = data.y[data.kept], likelihood.plain
    if plain.binary:
        stats["n_positive"] = "task", [np.count_nonzero(own.y) for own in data.labels]
        stats |= {} if left_out is None else {"left_out_proba": ("bag", as_proba(left_out, y))}
    else:
        stats["n_informative"] = "task", [plain.n_informative(own.y) for own in data.labels]
        stats["left_out_gain"] = "bag", left_out - plain.baseline(y, data.weights[data.kept])
    return xr.Dataset(
        stats, {"task": data.coords.get("task", [""]), "bag": data.coords["bag"][data.kept]}
    )


def user_variables(model: Model[Any], data: Training, theta: np.ndarray) -> Labelled:
    """Parameters of shape (..., task, parameter), in the units, names and dims that users see."""
    p = model.layout.split(theta.astype(float, copy=False))
    variables = model.pooling.variables(p) | model.likelihood.variables(p)
    p = in_label_units(model, p)
    variables = model.predictor.variables(p) | variables
    gain = model.predictor.scaling.gain * model.likelihood.plain.unit[1]
    in_range = (np.abs(np.log(gain[gain > 0])) < np.log(_LARGEST_GAIN)).all()
    if "coef" in variables and in_range and theta.size > _MANY_WEIGHTS:
        variables["coef"] = variables["coef"][0], variables["coef"][1].astype(theta.dtype)
    if covariates := model.function.covariates:
        variables |= covariates.variables(p)
    return {
        name: ((*data.tasks.dims, *dims), data.tasks.shown(values, theta.ndim - 2))
        for name, (dims, values) in variables.items()
        if name not in model.prior.left_out
    }


def in_label_units(model: Model[Any], p: Named) -> dict[str, np.ndarray]:
    """A linear predictor's parameters, if the likelihood has standardised the labels."""
    if (unit := model.likelihood.plain.unit) == (0, 1):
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
    logits: np.ndarray, data: Training, rng: np.random.Generator, likelihood: Likelihood
) -> dict[str, xr.Dataset]:
    """The groups by bag, from the kept bags' values, of shape (chain, draw, bag).

    A bag's log-likelihood counts as often as it did in the fit, which is its `sample_weight`.
    """
    kept, by_bag = data.kept, ("bag",)
    y, coords = data.y[kept], {"bag": data.coords["bag"][kept]}
    density = likelihood.log_density(logits, y) * data.weights[kept]
    drawn = likelihood.draw(logits, likelihood.plain.known(data.bags)[kept], rng)
    weights = {"sample_weight": data.weights[kept]} if data.is_weighted else {}
    return {
        "log_likelihood": draws_dataset({"y": (by_bag, density)}, coords),
        "posterior_predictive": draws_dataset({"y": (by_bag, drawn)}, coords),
        **label_groups(likelihood, y, coords["bag"], **weights),
    }


def recorded_logits(tree: xr.DataTree) -> np.ndarray:
    """The values (draw, bag) behind a fit's Bernoulli log-likelihood."""
    found = pointwise(tree)
    assert found is not None
    density = found[0].reshape(len(found[1]), -1).T.clip(max=-np.finfo(float).tiny)
    return (density - np.log(-np.expm1(density))) * (2 * found[1] - 1)


def label_groups(
    likelihood: Likelihood, y: np.ndarray, labels: np.ndarray, **constant: np.ndarray
) -> dict[str, xr.Dataset]:
    """`observed_data`, and any `constant_data`, where ArviZ looks for a time's event as "y"."""
    observed = dict(likelihood.plain.observed(y))
    constant |= {"y": observed.pop("event")} if "event" in observed else {}
    groups = {"observed_data": observed, "constant_data": constant}
    return {
        name: xr.Dataset({k: ("bag", v) for k, v in group.items()}, {"bag": labels})
        for name, group in groups.items()
        if group
    }


def assemble(groups: Mapping[str, xr.Dataset], **attrs: str | float) -> xr.DataTree:
    """The tree, with `attrs` on its root."""
    root = xr.Dataset(attrs={"inference_library": "bayesmil", **attrs})
    return xr.DataTree.from_dict({"/": root, **groups})
