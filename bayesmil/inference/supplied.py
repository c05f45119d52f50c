"""Take draws that the user made from a graph, perhaps a changed one, as a posterior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayesmil.bags.matrices import listing
from bayesmil.data.training import Training
from bayesmil.inference.blockwise import training_logits
from bayesmil.inference.fit import Effort, Result
from bayesmil.inference.posteriors.draws import Draws
from bayesmil.models.graph import build_graph, parameters_of
from bayesmil.models.model import Model

_AGREE = 1e-3
"""In a bag's logit, or relative to a large one. A graph may hold its instances in float32."""
_FLAGS = {
    **{name: name for name in ("diverging", "energy", "lp", "maxdepth_reached", "step_size")},
    "logp": "lp",
    "reached_max_treedepth": "maxdepth_reached",
}
"""The statistics that `diagnose` and ArviZ read, under nutpie's names and PyMC's."""


@dataclass(frozen=True)
class Supplied(Effort):
    """`idata` has a posterior group with the variables of `build_model`."""

    idata: xr.DataTree

    def fit(self, model: Model[Any], data: Training, rng: np.random.Generator) -> Result:
        if not isinstance(self.idata, xr.DataTree) or "posterior" not in self.idata.children:
            raise ValueError("idata must have a posterior group, as the result of pm.sample has.")
        posterior, graph = self.idata["posterior"].to_dataset(), build_graph(model, data)
        draws = self._draws(posterior, graph, model.prior.needed)
        groups, attrs = {}, {"inference": "supplied"}
        if "sample_stats" in self.idata.children:
            stats = self.idata["sample_stats"]
            flags = {ours: stats[name] for name, ours in _FLAGS.items() if name in stats}
            groups = {"sample_stats": xr.Dataset(flags)} if flags else {}
        fit = Result.of_draws(
            model,
            data,
            parameters_of(model, data, draws),
            draws,
            n_iter=posterior.sizes["draw"],
            attrs=attrs,
            groups=groups,
        )
        added = sorted(set(map(str, posterior)) - {*graph.named_vars, *map(str, graph.value_vars)})
        if lost := _left_out(fit.posterior, data, draws, added):
            return replace(fit, attrs=attrs | {"left_out": lost})
        return fit

    def _draws(self, posterior: xr.Dataset, graph: Any, needed: tuple[str, ...]) -> dict[str, Any]:
        """The graph's variables, in its order of dims and labels. A fixed one is repeated."""
        fixed = self.idata.children.get("constant_data", xr.DataTree()).to_dataset()
        if missing := [name for name in needed if name not in posterior and name not in fixed]:
            raise ValueError(
                f"The draws have no {listing(missing)}. They must come from build_model's graph, "
                f"with the variables {listing(needed)}; they have {listing([*posterior])}."
            )
        draws = {}
        for name in graph.named_vars:
            if name not in posterior and not (name in fixed and name in (*needed, "bag_offset")):
                continue
            values = posterior[name] if name in posterior else fixed[name]
            values = values.expand_dims(
                {dim: posterior.sizes[dim] for dim in ("chain", "draw") if dim not in values.dims}
            )
            dims = graph.named_vars_to_dims.get(name, ())
            draws[name] = _ordered(values, {dim: graph.coords[dim] for dim in dims})
            if name in needed and not np.isfinite(draws[name]).all():
                raise ValueError(
                    f"Some draws of {name!r} are not finite. Was sampling interrupted?"
                )
        return draws


def _ordered(values: xr.DataArray, coords: dict[str, Any]) -> np.ndarray:
    """As an array of shape (chain, draw, ...), whose other axes follow `coords`."""
    if set(coords) <= set(values.dims):
        values = values.transpose("chain", "draw", *coords, ...)
    array, shape = values.transpose("chain", "draw", ...).to_numpy(), [*map(len, coords.values())]
    if list(array.shape[2:]) != shape and array.size != array.shape[0] * array.shape[1]:
        raise ValueError(
            f"Each draw of {values.name!r} has shape {array.shape[2:]}, but this model of these "
            f"bags has {tuple(shape)}. Pass the settings, X and y that built the graph."
        )
    if list(array.shape[2:]) != shape:
        one = array.reshape(*array.shape[:2], *[1] * len(shape))
        return np.broadcast_to(one, (*array.shape[:2], *shape))
    for axis, (dim, labels) in enumerate(coords.items(), start=2):
        if dim in values.indexes and set(values.indexes[dim]) == set(labels):
            array = array.take(values.indexes[dim].get_indexer(list(labels)), axis=axis)
    return array


def _left_out(posterior: Draws, data: Training, draws: dict[str, Any], added: list[str]) -> str:
    """What the draws depend on that predictions will lack, if anything."""
    own = f" ({listing(added)})" if added else ""
    if np.any(draws.get("bag_offset", 0)):
        return (
            f"The draws depend on bag_offset{own}, which new bags do not have. Every prediction, "
            "and the log-likelihood in idata_, is for an offset of zero."
        )
    if "bag_logit" not in draws:
        return own and (
            f"The draws have variables of their own{own} and no bag_logit, so it cannot be checked "
            "that the bags do not depend on them. Predictions leave them out."
        )
    ours = training_logits(posterior, data.bags)
    if not np.allclose(ours, draws["bag_logit"], rtol=_AGREE, atol=_AGREE):
        raise ValueError(
            "The parameters in these draws do not give their bag_logit, so they cannot predict. "
            f"Either the bags depend on something else too{own}, or the graph was built with other "
            "settings or other bags."
        )
    return ""
