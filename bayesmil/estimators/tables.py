"""Summaries of draws, as the tables that users get."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmil.bags import Bags
from bayesmil.bags.notes import instance_names
from bayesmil.data.memory import require_memory
from bayesmil.data.segments import Segments
from bayesmil.data.training import bag_labels
from bayesmil.inference.posteriors.draws import Level


def unit_table(bags: Bags, level: Level) -> pd.DataFrame:
    """A row that names each bag or instance."""
    repeats = bags.sizes if level == "instance" else 1
    table = pd.DataFrame({"bag": np.repeat(bags.ids, repeats)})
    if bags.tasks is not None:
        table["task"] = np.repeat(bags.tasks, repeats)
    if level == "instance":
        segments = Segments(bags.sizes)
        table["instance"] = np.arange(len(table)) - segments.spread(segments.offsets[:-1])
        if (names := instance_names(bags._notes)) is not None:
            table["name"] = names
        if bags.slides is not None:
            table["slide"] = np.concatenate([np.asarray(own) for own in bags.slides])
    return table


def interval_table(
    bags: Bags,
    level: Level,
    summary: np.ndarray,
    names: Sequence[str] = ("mean", "lower", "upper"),
    **each: Any,
) -> pd.DataFrame:
    """From (names, units); or (names, rows, units), with a row for `each` class or time."""
    table = unit_table(bags, level)
    if summary.ndim == 3:
        table, summary = table.merge(pd.DataFrame(each), how="cross"), summary.mT
    return table.assign(**dict(zip(names, summary.reshape(len(names), -1), strict=True)))


def check_room(bags: Bags, level: Level, n_draws: int) -> None:
    """Before a call of `draws_array`."""
    units = len(bags) if level == "bag" else int(bags.sizes.sum())
    require_memory(
        2 * n_draws * units,
        f"All {n_draws:,} draws for {units:,} {level}s",
        "Use predict_interval, which works block by block, or pass fewer bags at a time.",
    )


def draws_array(
    bags: Bags, level: Level, values: np.ndarray, chains: int, name: str, classes: Any
) -> xr.DataArray:
    """Label `values` of shape (chains * draws, units), or (chains * draws, classes, units)."""
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(len(values) // chains)}
    if level == "bag":
        coords["bag"] = bag_labels(bags)
    else:
        coords["instance"] = np.arange(values.shape[-1])
        coords["bag"] = ("instance", np.repeat(bag_labels(bags), bags.sizes))
    if values.ndim == 3:
        coords["class"], values = classes, values.mT
    dims = ("chain", "draw", level, "class")[: values.ndim + 1]
    return xr.DataArray(values.reshape(chains, -1, *values.shape[1:]), coords, dims, name=name)
