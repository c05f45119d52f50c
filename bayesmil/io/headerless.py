"""Find the bag and label columns of a table without a header, from their values."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesmil.bags.words import is_missing
from bayesmil.io.table import Table, option


def is_label_like(values: ArrayLike, bags: ArrayLike) -> bool:
    """Whether all rows of each bag have the same value."""
    codes, groups = (pd.factorize(np.asarray(column))[0] for column in (values, bags))
    known = codes >= 0
    one_of_each = np.zeros(len(groups), dtype=codes.dtype)
    one_of_each[groups[known]] = codes[known]
    return bool((one_of_each[groups] == codes)[known].all())


def without_missing(text: pd.Series) -> pd.Series:
    """A column that may be the label, with NaN for a missing one. Ids are too many to look at."""
    return text.mask(is_missing(text)) if text.nunique() < 20 else text


def guess_bag_and_label(
    table: Table,
    roles: dict[str, int],
    free: list[int],
    *,
    find_label: bool,
    n_features: int | None,
) -> None:
    """Add "bag", and "label" if there is one, to `roles`.

    Bag ids are text or whole numbers in one of the first two columns. A label takes two values,
    one for each bag, in one of the first three columns or the last. Exactly one reading must fit.
    """
    if n_features is not None and len(free) == n_features + ("bag" not in roles):
        find_label = False
    keys = {c: key for c in free[:3] + free[-1:] if (key := _discrete(table, c)) is not None}
    bags = [roles["bag"]] if "bag" in roles else [c for c in free[:2] if c in keys]
    if "label" in roles:
        labels = [roles["label"]]
        keys[roles["label"]] = table.text(roles["label"]).str.casefold()
    else:
        labels = [c for c in keys if find_label and keys[c].nunique() == 2]
        if find_label and not labels and n_features is not None:
            labels = [c for c in keys if keys[c].nunique() == 1]

    if "bag 2" in roles and "label" not in roles and labels:
        raise ValueError(f"there is no header to say which is the label; pass {option('label')}")
    if "bag 2" in roles:
        return

    pairs = [(bag, label) for bag in bags for label in labels if bag != label]
    fitting = [(b, c) for b, c in pairs if is_label_like(keys[c], table.text(b))]
    # Any label fits a column of instance ids, so those count as bags only if nothing else does.
    repeating = [bag for bag in bags if not table.text(bag).is_unique and bag not in labels]
    if repeating:
        fitting = [(bag, label) for bag, label in fitting if bag in repeating]
    if len(fitting) == 1:
        roles["bag"], roles["label"] = fitting[0]
        return

    advice = f"pass {option('bag')} and {option('label')}, or label=False if there are no labels"
    if fitting:
        readings = "; or ".join(
            f"bag in {table.describe(bag)}, label in {table.describe(label)}"
            for bag, label in fitting
        )
        raise ValueError(f"there is no header, and several layouts fit ({readings}); {advice}")
    if pairs and "label" not in roles:
        bag, label = next((pair for pair in pairs if pair[0] in repeating), pairs[0])
        mixed = keys[label].groupby(table.text(bag)).nunique().idxmax()
        raise ValueError(
            f"there is no header, and {table.describe(label)} looks like the label but has "
            f"conflicting values in bag {mixed!r} of {table.describe(bag)}; mend it, or {advice}"
        )
    if "bag" in roles:
        return
    # Nested columns may be (class, bag) as well as (bag, instance) or (patient, bag).
    nested = len(repeating) == 2 and any(
        is_label_like(keys[a], keys[b]) for a, b in (repeating, repeating[::-1])
    )
    if not bags or bags[0] != free[0] or nested:
        raise ValueError(f"there is no header to say which column holds the bag ids; {advice}")
    named = [bag for bag in repeating if np.isnan(table.numbers(bag)).all()]
    roles["bag"] = (named or bags)[0]


def _discrete(table: Table, column: int) -> pd.Series | None:
    """A column's values if they are whole numbers or text, without letter case."""
    numbers = table.numbers(column)
    known = numbers[np.isfinite(numbers)]
    if 2 * len(known) > len(numbers):
        if (known != known.round()).any():
            return None
        if not table.text(column).str.match(r"0\d").any():  # 007 is an id, and is not 7
            return pd.Series(numbers, table.cells.index)
    return without_missing(table.text(column)).str.casefold()
