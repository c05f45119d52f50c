"""What it means for a fit that several bags are of one group."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.bags.covariates import level_keys

_SHARED, _SHARED_AT_SITES = 1 / 3, 0.7
"""The labels' correlation within groups from which effects can cost accuracy. Sites, which are
fewer than their bags, teach little by their differences, so that there is less to lose."""


class Grouping(NamedTuple):
    """`codes` numbers each bag's group, anew in each task. Groups that repeat count in one way:

    - Each `has_effect`, which `bayesmil.models.grouped` integrates out.
    - But where the label is largely the group's, as a patient's diagnosis is, effects would explain
      it whole. The weights would then rest on differences within groups, and fall to zero. So each
      of a group's ``m`` bags has the `shares` ``1 / (1 + (m - 1) rho)`` of a label (Kish 1965),
      with ``rho`` the labels' correlation within groups. One that all repeat counts once.
    """

    codes: np.ndarray
    shares: np.ndarray
    has_effect: bool = False

    @classmethod
    def of(cls, bags: Bags, y: np.ndarray, tasks: np.ndarray) -> Self:
        """`tasks` numbers each bag's task."""
        groups = np.arange(len(y)) if bags.groups is None else level_keys(bags.groups)
        codes = pd.factorize(pd.factorize(groups)[0] * (tasks.max() + 1) + tasks)[0]
        if (sizes := np.bincount(codes)[codes]).max() == 1:
            return cls(codes, np.ones(len(y)))
        ranks = pd.Series(y.reshape(len(y), -1)[:, 0]).groupby(tasks).rank(pct=True)
        within, overall = (ranks.groupby(by).transform("var").mean() for by in (codes, tasks))
        rho = 1 - within / overall if overall else 0
        are_sites = (codes.max() + 1) / (tasks.max() + 1) < np.median(sizes)
        if rho > (_SHARED_AT_SITES if are_sites else _SHARED):
            return cls(codes, 1 / (1 + (sizes - 1) * rho))
        return cls(codes, np.ones(len(y)), has_effect=True)
