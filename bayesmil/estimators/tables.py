"""Summaries of draws, as the tables that users get."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesmil.bags import Bags
from bayesmil.data.memory import require_memory
from bayesmil.data.segments import Segments
from bayesmil.data.training import bag_labels
from bayesmil.estimators.validation import check_range
from bayesmil.inference.posteriors.draws import Level


def interval_tails(prob: float) -> tuple[float, float]:
    """The quantiles that bound an equal-tailed interval."""
    check_range("prob", prob, 0, 1)
    return (1 - prob) / 2, (1 + prob) / 2


def summary_of(draws: np.ndarray, tails: tuple[float, float]) -> np.ndarray:
    """The mean and the two bounds over the first axis, which they replace."""
    return np.stack([draws.mean(axis=0), *np.quantile(draws, tails, axis=0)])


def unit_table(bags: Bags, level: Level) -> pd.DataFrame:
    """A row that names each bag or instance."""
    repeats = bags.sizes if level == "instance" else 1
    table = pd.DataFrame({"bag": np.repeat(bags.ids, repeats)})
    if bags.tasks is not None:
        table["task"] = np.repeat(bags.tasks, repeats)
    if level == "instance":
        segments = Segments(bags.sizes)
        table["instance"] = np.arange(len(table)) - segments.spread(segments.offsets[:-1])
        if bags.slides is not None:
            table["slide"] = np.concatenate([np.asarray(own) for own in bags.slides])
    return table


def interval_table(bags: Bags, level: Level, summary: np.ndarray) -> pd.DataFrame:
    """Label the rows of `summary`, which are the mean and the two bounds."""
    mean, lower, upper = summary
    return unit_table(bags, level).assign(mean=mean, lower=lower, upper=upper)


def check_room(bags: Bags, level: Level, n_draws: int) -> None:
    """Before a call of `draws_array`."""
    units = len(bags) if level == "bag" else int(bags.sizes.sum())
    require_memory(
        2 * n_draws * units,
        f"All {n_draws:,} draws for {units:,} {level}s",
        "Use predict_interval, which works block by block, or pass fewer bags at a time.",
    )


def draws_array(
    bags: Bags, level: Level, values: np.ndarray, chains: int, name: str
) -> xr.DataArray:
    """Label `values` of shape (chains * draws, units)."""
    coords: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(len(values) // chains)}
    if level == "bag":
        coords["bag"] = bag_labels(bags)
    else:
        coords["instance"] = np.arange(values.shape[-1])
        coords["bag"] = ("instance", np.repeat(bag_labels(bags), bags.sizes))
    values = values.reshape(chains, -1, values.shape[-1])
    return xr.DataArray(values, coords, ("chain", "draw", level), name=name)
