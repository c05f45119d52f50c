"""What it means for a fit that several bags are of one group."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys

_EXCEPTIONS = 0.1
"""A label is the group's own if its bags disagree at most this often, as a share of what chance
gives. That allows for a few slips, or second tumours."""


class Grouping(NamedTuple):
    """`codes` numbers each bag's group, anew in each task. It is one of three cases.

    - No group has two bags, and nothing follows.
    - The label is the group's, as is a patient's diagnosis or survival. It was observed once, so
      the bags that repeat it get equal `shares` of one label. An effect would be infinite there.
    - Each bag has its own label, and each group `has_effect`: see `bayesmil.models.grouped`.
    """

    codes: np.ndarray
    shares: np.ndarray
    has_effect: bool = False

    @classmethod
    def of(cls, bags: Bags, y: np.ndarray, tasks: np.ndarray) -> Self:
        """`tasks` numbers each bag's task."""
        if bags.groups is None:
            return cls(np.arange(len(y)), np.ones(len(y)))
        codes = _numbered(tasks, pd.factorize(level_keys(bags.groups))[0])
        labels = _numbered(y.reshape(len(y), -1)[:, 0])
        alike, together = _peers(codes, labels), _peers(codes)
        if not (repeated := together > 1).any():
            return cls(codes, np.ones(len(y)))
        differing = ((together - alike)[repeated] / (together[repeated] - 1)).mean()
        by_chance = (1 - _peers(tasks, labels) / _peers(tasks)).mean()
        if differing <= _EXCEPTIONS * by_chance:
            return cls(codes, 1 / alike)
        return cls(codes, np.ones(len(y)), has_effect=True)


def _numbered(*columns: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]


def _peers(*columns: np.ndarray) -> np.ndarray:
    """How many bags agree with each one in all these columns, itself among them."""
    return np.bincount(codes := _numbered(*columns))[codes]
