"""What a model expects of some bags before it sees their labels."""

from typing import Any

import numpy as np
import xarray as xr

from bayesmil.data.training import Training
from bayesmil.inference.idata import assemble, draws_dataset, label_groups, user_variables
from bayesmil.models.graph import build_graph, coords_of, parameters_of
from bayesmil.models.model import Model


def prior_predictive(
    model: Model[Any], data: Training, count: int, rng: np.random.Generator
) -> xr.DataTree:
    """The groups `prior`, `prior_predictive` and `observed_data`, with one chain."""
    import pymc as pm

    graph = build_graph(model, data)
    variables = [*graph.basic_RVs, *graph.deterministics]
    drawn = pm.draw(variables, draws=max(count, 2), random_seed=rng)
    draws = {v.name: values[None, :count] for v, values in zip(variables, drawn, strict=True)}
    theta, coords = parameters_of(model, data, draws), {"bag": data.coords["bag"]}
    named = user_variables(model, data, theta) | model.prior.hyperparameters(draws)
    named = {
        k: (dims, np.broadcast_to(v, (1, count, *v.shape[2:]))) for k, (dims, v) in named.items()
    }
    groups = {
        "prior": draws_dataset(named, coords_of(model, data)),
        "prior_predictive": draws_dataset({"y": (("bag",), draws["y"])}, coords),
        **label_groups(model.likelihood, data.y, coords["bag"]),
    }
    return assemble(groups)
