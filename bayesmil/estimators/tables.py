"""Summaries of draws, as the tables that users get."""

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.data.segments import Segments
from bayesmil.estimators.validation import check_range
from bayesmil.inference.posteriors.draws import Level


def interval_tails(prob: float) -> tuple[float, float]:
    """The quantiles that bound an equal-tailed interval."""
    check_range("prob", prob, 0, 1)
    return (1 - prob) / 2, (1 + prob) / 2


def summary_of(draws: np.ndarray, tails: tuple[float, float]) -> np.ndarray:
    """The mean and the two bounds of each column."""
    return np.vstack([draws.mean(axis=0), np.quantile(draws, tails, axis=0)])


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
