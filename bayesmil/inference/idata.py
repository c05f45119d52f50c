"""Lay a fit out as the `xarray.DataTree` that ArviZ expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmil.bags import Bags
from bayesmil.models.noisy_or import log_likelihood

MOST_BAGS = 2_000
"""The pointwise groups hold at most this many bags, so that the tree stays small."""


def kept_bags(n_bags: int) -> np.ndarray:
    """The training bags that the pointwise groups hold: all, or a fixed random sample."""
    return np.sort(np.random.default_rng(0).permutation(n_bags)[:MOST_BAGS])


def bag_labels(bags: Bags) -> np.ndarray:
    """Bag ids as coordinates, which ArviZ needs to be distinct.

    Repeated ids are told apart by their task (``"id (task)"``), then by a count (``"id #2"``).
    """
    labels = pd.Series(bags.ids)
    if labels.is_unique:
        return bags.ids
    labels = labels.astype(str)
    if bags.tasks is not None:
        labels += " (" + bags.tasks.astype(str) + ")"
    count = labels.groupby(labels).cumcount()
    return labels.where(count == 0, labels + " #" + (count + 1).astype(str)).to_numpy(dtype=str)


def coords_of(bags: Bags) -> dict[str, np.ndarray]:
    """The "feature" and "bag" coordinates. Features without names are numbered."""
    names = bags.feature_names
    features = np.arange(bags.n_features) if names is None else names
    return {"feature": features, "bag": bag_labels(bags)}


def draws_dataset(
    variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]], coords: Mapping[str, Any]
) -> xr.Dataset:
    """Arrays of shape (chain, draw, ...), each given with the names of its other dimensions."""
    data = xr.Dataset(
        {name: (("chain", "draw", *dims), v) for name, (dims, v) in variables.items()}
    )
    labels = {dim: coords.get(str(dim), np.arange(size)) for dim, size in data.sizes.items()}
    return data.assign_coords(labels)


def pointwise_groups(
    logits: np.ndarray, y: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Log-likelihood, replicated and observed labels, from logits of shape (chain, draw, bag)."""
    pointwise = log_likelihood(logits, y)
    # A replicate differs from its label unless a uniform draw falls below that label's probability.
    differs = rng.random(logits.shape, dtype=np.float32) >= np.exp(pointwise.astype(np.float32))
    replicated = differs ^ y.astype(np.int8)
    coords = {"bag": labels}
    return {
        "log_likelihood": draws_dataset({"y": (("bag",), pointwise)}, coords),
        "posterior_predictive": draws_dataset({"y": (("bag",), replicated)}, coords),
        "observed_data": xr.Dataset({"y": ("bag", y)}, coords),
    }


def assemble(groups: Mapping[str, xr.Dataset], **attrs: str | float) -> xr.DataTree:
    """The tree, with `attrs` on its root."""
    root = xr.Dataset(attrs={"inference_library": "bayesmil", **attrs})
    return xr.DataTree.from_dict({"/": root, **groups})
