"""Give bags the labels, tasks and groups of a second file, joined by bag id."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.io.columns import Request, parts_of
from bayesmil.io.label_table import Joined
from bayesmil.io.table import Table
from bayesmil.io.unusable import some


def split_request(table: Table, request: Request) -> tuple[Request, Request]:
    """What concerns the data, and what the labels. A column is looked for in the data first."""
    here = {r: c for r in ("task", "group") if table.has(c := getattr(request, r))}
    # The bag may be a column of the labels alone, which then join the data's bags by patient.
    parts = parts_of(request.bag, table)
    elsewhere = not all(map(table.has, parts))
    data = replace(
        request,
        bag=None if elsewhere else request.bag,
        covariates=[
            c
            for c in request.covariates
            if isinstance(c, str) and not c.isdecimal() and table.has(c)
        ],
        label=None,
        task=here.get("task"),
        group=here.get("group"),
        ignore=[*filter(table.has, request.ignore)],
        missing=[(c, code) for c, code in request.missing if c is None or table.has(c)],
        event=None,
        labelled_elsewhere=True,
    )
    return data, replace(
        request,
        bag=request.bag if parts else None,
        features=None,
        ignore=[column for column in request.ignore if column not in data.ignore],
        missing=[pair for pair in request.missing if pair[0] is None or pair not in data.missing],
        covariates=[column for column in request.covariates if column not in data.covariates],
        bag_is_here=elsewhere,
        labelled_elsewhere=True,
        task=None if "task" in here else request.task,
        group=None if "group" in here else request.group,
    )


def attach(bags: Bags, joined: Joined) -> pd.DataFrame:
    """The joined rows, each with its bag's position as "source". Other bags go among the faults.

    The labels may list a bag under several tasks, which repeats it. Where both files name the
    same groups, they must agree on whose each bag is.
    """
    ours, theirs = (
        set(() if bags.groups is None else bags.groups),
        set(joined.rows.get("group", ())),
    )
    same = 2 * len(ours & theirs) >= max(len(ours), len(theirs))
    left = pd.DataFrame({"position": pd.factorize(bags.ids)[0], "source": range(len(bags))})
    for key, values in (("task", bags.tasks), ("group", bags.groups if same else None)):
        if values is not None:
            left[key] = values
    right = joined.rows.assign(entry=np.arange(len(joined.rows)))
    keys = [key for key in ("position", "task", "group") if key in left and key in right]
    both = left.merge(right, on=keys, how="right")
    if len(lone := both.loc[both["source"].isna(), "bag"].unique()):
        listed = some(map(repr, lone))
        raise ValueError(f"the labels give another {' or '.join(keys[1:])} for {listed}")
    lacking = left[left["position"].isin(both["position"]) & ~left["source"].isin(both["source"])]
    for bag in lacking.itertuples():
        joined.faults["no label"].append(f"{bags.ids[bag.source]} ({bag.task})")
    return both.astype({"source": int}).sort_values(["source", "entry"])
