"""Any model as a PyMC model, assembled from its parts' graphs."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmil.data.segments import Segments
from bayesmil.data.training import Training
from bayesmil.models.layout import Labelled, Named
from bayesmil.models.model import Model

if TYPE_CHECKING:
    import pymc as pm


def graph_data(model: Model[Any], data: Training) -> Labelled:
    """All in the graph that depends on the data, so that one compilation serves all folds.

    Instances are stacked task after task, and bags keep their order.
    """
    order = np.concatenate(data.members).astype(np.int32)
    label = data.y.astype(np.int32 if data.y.dtype.kind in "biu" else np.float64)
    values: Labelled = {
        "bag_index": (("instance",), Segments(data.bags.sizes[order]).spread(order)),
        "size": (("bag",), data.bags.sizes.astype(np.float64)),
        "label": (("bag", "label_column")[: label.ndim], label),
        "bag_offset": (("bag",), np.zeros(len(label))),
    }
    if data.is_weighted:
        values["power"] = ("bag",), model.likelihood.powers(data.y, data.weights)
    for part in model.parts:
        values |= part.graph_data(data)
    return values


def coords_of(model: Model[Any], data: Training) -> dict[str, Any]:
    """The labels of the dims that users see."""
    return data.coords | {k: v for part in model.parts for k, v in part.coords(data).items()}


def structure(model: Model[Any], data: Training) -> Hashable:
    """Equal for two graphs that differ only in `graph_data`."""
    shape = data.tasks.dims, len(data.tasks), data.is_weighted
    return *(part.structure for part in model.parts), *shape


def build_graph(
    model: Model[Any], data: Training, values: Labelled | None = None, prefix: str = ""
) -> "pm.Model":
    """The model on standardised features. `values` are its `graph_data`, if they are at hand.

    "bag_offset" is added to the logit of each of a bag's instances, and "bag_logit" is the value
    that the likelihood reads.
    """
    import pymc as pm

    sizes = {dim: n for dims in model.layout.dims.values() for dim, n in dims.items()}
    coords = {dim: range(n) for dim, n in sizes.items()} | coords_of(model, data)
    if "input" in coords:
        coords["input"] = [*map(str, coords["feature"]), "(bias)"]
    with pm.Model(prefix, coords=coords) as graph:
        given = {
            name: _data(graph, name, dims, array)
            for name, (dims, array) in (values or graph_data(model, data)).items()
        }
        p, index = model.prior.graph(given, data.tasks.dims), given["bag_index"]
        offset = given["bag_offset"]
        if covariates := model.function.covariates:
            offset = offset + covariates.graph(p, given)
        logits = model.predictor.graph(p, given) + offset[index]
        pooled = model.pooling.graph(logits, index, given["size"], {**given, **p})
        pooled = pm.Deterministic("bag_logit", pooled, dims="bag")
        model.likelihood.observe(pooled, p, given)
        if "power" in given:
            observed = (pm.logp(y, graph.rvs_to_values[y]) for y in graph.observed_RVs)
            (density,) = graph.potentials or observed
            pm.Potential("sample_weight", (given["power"] - 1) * density, dims="bag")
    return graph


def _data(graph: "pm.Model", name: str, dims: tuple[str, ...], array: np.ndarray) -> Any:
    """As ``pm.Data``, which would turn float32 into float64."""
    import pymc as pm
    import pytensor

    if array.dtype != np.float32:
        return pm.Data(name, array, dims=dims or None)
    variable = pytensor.shared(array, graph.name_for(name))
    for axis, dim in enumerate(dims):
        if dim not in graph.dim_lengths:
            graph.add_coord(dim, length=variable.shape[axis])
    graph.register_data_var(variable, dims)
    return variable


def parameters_of(model: Model[Any], data: Training, draws: Named) -> np.ndarray:
    """Draws of the graph's variables, as one array of shape (chain, draw, task, parameter)."""
    needed = {name: draws[name] for name in model.prior.needed}
    if not data.tasks.dims:
        needed = {name: values[:, :, None] for name, values in needed.items()}
    return model.layout.join(model.prior.parameters(needed))
