"""Split a long table, with one row per instance, into bags."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags.matrices import column_names, listing, numeric_values, tidy_columns
from bayesmil.bags.names import check_one_place, compound_ids
from bayesmil.bags.vocabulary import PATIENT
from bayesmil.bags.words import normalise, unmeasured


def split_frame(
    frame: pd.DataFrame,
    roles: Mapping[str, Any],
    features: Sequence[Hashable] | None,
) -> tuple[list[np.ndarray], list[Hashable] | None, dict[str, np.ndarray], np.ndarray]:
    """Return each bag's matrix, the feature names, each role's value per bag, and the rows.

    The "bag" may be a list of columns. A "group" of False makes each id its own.
    """
    named = {role: column for role, column in roles.items() if column is not None}
    parts = named["bag"] if isinstance(named["bag"], list) and named["bag"] else [named["bag"]]
    named |= {f"bag {k + 1}" if k else "bag": column for k, column in enumerate(parts)}
    if independent := named.get("group") is False:
        del named["group"]
    vouched = [*(() if features is None else features), named.get("label"), named.get("task")]
    patients = [c for c in frame if normalise(str(c)) in PATIENT and c not in vouched]
    for role, column in named.items():
        if not isinstance(column, Hashable):
            raise ValueError(f"{role} must name one column; got {column!r}.")
    if features is None:
        aside = {*named.values(), *patients, *unmeasured(frame)}
        features = [column for column in frame if column not in aside]
    if absent := [column for column in (*named.values(), *features) if column not in frame]:
        raise ValueError(f"The table has no column {listing(absent)}; it has {listing([*frame])}.")
    if both := [column for column in features if column in named.values()]:
        raise ValueError(f"Column {both[0]!r} describes the bag, so it cannot be a feature too.")
    if not len(features) or not len(frame):
        raise ValueError("The table needs at least one row and one feature column.")
    ids = compound_ids([frame[column] for column in parts]).to_numpy()
    for role, column in named.items():
        if (missing := frame[column].isna().to_numpy()).any():
            row = int(missing.argmax())
            whose = "" if role.startswith("bag") else f" of bag {listing(ids[[row]])}"
            raise ValueError(f"Row {frame.index[row]}{whose} has no {role} in column {column!r}.")

    tasks = frame[named["task"]] if "task" in named else None
    check_one_place(parts, ids, dict(frame.items()), tasks)
    keys = [column for role, column in named.items() if role.startswith(("task", "bag"))]
    bag_of_row = frame.groupby(keys, sort=False, observed=True).ngroup().to_numpy()
    first_row = np.unique(bag_of_row, return_index=True)[1]
    per_bag = {}
    for role, column in named.items():
        values = frame[column].to_numpy()
        per_bag[role] = values[first_row]
        if (differs := values != per_bag[role][bag_of_row]).any():
            rows = bag_of_row == bag_of_row[differs.argmax()]
            raise ValueError(
                f"Bag {listing(ids[rows][:1])} has conflicting {role}s in column {column!r}: "
                f"{listing(pd.unique(values[rows]))}."
            )
    per_bag["bag"] = ids[first_row]
    if independent:
        per_bag["group"] = per_bag["bag"]
    elif "group" not in named and (others := [c for c in patients if [c] != parts]):
        coarsest = frame[min(others, key=lambda column: frame[column].nunique())].iloc[first_row]
        per_bag["group"] = np.where(coarsest.isna(), per_bag["bag"].astype(object), coarsest)

    table = tidy_columns(frame[list(features)])
    matrix = numeric_values(table, ids)[order := np.argsort(bag_of_row, kind="stable")]
    arrays = np.split(np.ascontiguousarray(matrix), np.cumsum(np.bincount(bag_of_row))[:-1])
    return arrays, column_names(table), per_bag, order
