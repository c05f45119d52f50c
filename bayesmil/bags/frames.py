"""Split a long table, with one row per instance, into bags."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from bayesmil.bags.matrices import column_names, listing, numeric_values, tidy_columns


def split_frame(
    frame: pd.DataFrame,
    roles: Mapping[str, Hashable | None],
    features: Sequence[Hashable] | None,
) -> tuple[list[np.ndarray], list[Hashable] | None, dict[str, np.ndarray]]:
    """Return each bag's matrix, the feature names, and each role's value per bag."""
    named = {role: column for role, column in roles.items() if column is not None}
    for role, column in named.items():
        if not isinstance(column, Hashable):
            raise ValueError(f"{role} must name one column; got {column!r}.")
    if features is None:
        features = [column for column in frame if column not in named.values()]
    if absent := [column for column in (*named.values(), *features) if column not in frame]:
        raise ValueError(f"The table has no column {listing(absent)}; it has {listing([*frame])}.")
    if both := [column for column in features if column in named.values()]:
        raise ValueError(f"Column {both[0]!r} describes the bag, so it cannot be a feature too.")
    if not len(features) or not len(frame):
        raise ValueError("The table needs at least one row and one feature column.")
    ids = frame[named["bag"]].to_numpy()
    for role, column in named.items():
        if (missing := frame[column].isna().to_numpy()).any():
            row = int(missing.argmax())
            whose = "" if role == "bag" else f" of bag {listing(ids[[row]])}"
            raise ValueError(f"Row {frame.index[row]}{whose} has no {role} in column {column!r}.")

    keys = [named[role] for role in ("task", "bag") if role in named]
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

    table = tidy_columns(frame[list(features)])
    matrix = numeric_values(table, ids)[np.argsort(bag_of_row, kind="stable")]
    arrays = np.split(np.ascontiguousarray(matrix), np.cumsum(np.bincount(bag_of_row))[:-1])
    return arrays, column_names(table), per_bag
