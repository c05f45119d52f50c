"""Give bags the labels, tasks and groups of a second file, joined by bag id."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmil.bags import Bags
from bayesmil.io.columns import Request
from bayesmil.io.label_table import Joined, some
from bayesmil.io.table import Column, Table, option

__all__: list[str] = []


def split_request(table: Table, request: Request) -> tuple[Request, Request]:
    """What concerns the data, and what the labels. A column is looked for in the data first."""
    here = {r: c for r in ("task", "group") if table.has(c := getattr(request, r))}
    there = {r: getattr(request, r) for r in ("task", "group") if r not in here}
    ignored: dict[bool, list[Column]] = {True: [], False: []}
    for column in request.ignore:
        ignored[table.has(column)].append(column)
    data = replace(
        request,
        label=None,
        task=here.get("task"),
        group=here.get("group"),
        ignore=ignored[True],
        labelled_elsewhere=True,
    )
    return data, Request(
        bag=request.bag if isinstance(request.bag, str) else None,
        label=request.label,
        ignore=ignored[False],
        labelled_elsewhere=True,
        **there,
    )


def attach(bags: Bags, joined: Joined) -> tuple[Bags, list[int], list[int]]:
    """The joined bags, and for each its position in `bags` and its entry in `joined`.

    The labels may list a bag under several tasks, which repeats it.
    """
    names = pd.unique(bags.ids)
    left = pd.DataFrame({"id": bags.ids, "source": range(len(bags))})
    right = pd.DataFrame({"id": names[joined.positions], "entry": range(len(joined.positions))})
    for frame, source in ((left, bags), (right, joined)):
        for key, values in (("task", source.tasks), ("group", source.groups)):
            if values is not None:
                frame[key] = values
    keys = [key for key in ("id", "task", "group") if key in left and key in right]
    both = left.merge(right, on=keys, how="outer").sort_values(["source", "entry"])
    if len(lone := both[both[["source", "entry"]].isna().any(axis=1)]):
        listed = some(map(repr, lone["id"].unique()))
        raise ValueError(f"the labels give another {' or '.join(keys[1:])} for {listed}")
    sources, entries = (both[key].astype(int).tolist() for key in ("source", "entry"))
    tasks, groups = (both[key].tolist() if key in both else None for key in ("task", "group"))
    return Bags(bags[np.array(sources)], tasks=tasks, groups=groups), sources, entries


def refuse_label_copy(bags: Bags, y: np.ndarray) -> None:
    """Stop at a feature that has one value in all positive bags and another in the rest."""
    if len(np.unique(y)) != 2 or bags.sizes.sum() < 6:
        return
    values = [bags[int(np.argmax(y == side))][0] for side in np.unique(y)]
    copies = values[0] != values[1]
    for bag, side in zip(bags, y == y.max(), strict=True):
        copies &= (bag == values[int(side)]).all(axis=0)
    if copies.any():
        k, names = int(copies.argmax()), bags.feature_names
        which = f"feature {k + 1}" if names is None else f"column {str(names[k])!r}"
        raise ValueError(
            f"{which} is a copy of the label; leave it out with {option('ignore')}, "
            f"or list it in {option('features')}"
        )
