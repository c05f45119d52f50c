"""Turn labels as written into 0 and 1, with 1 the class that a single instance can cause."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmil.bags.words import positive_index, side
from bayesmil.io.table import option

__all__: list[str] = []


@dataclass(frozen=True)
class Labels:
    """Bag labels. `classes` has the user's names for 0 and 1; it is None unless there are two."""

    y: NDArray[Any]
    classes: NDArray[Any] | None = None


def unify_spellings(text: pd.Series) -> pd.Series:
    """Numbers if all labels are numbers; otherwise text, each class spelled as it first was."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    if np.isfinite(numbers).all():
        return numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers
    return text.groupby(text.str.normalize("NFKC").str.casefold().str.rstrip(".")).transform(
        "first"
    )


def encode_labels(values: pd.Series, positive: object = None) -> Labels:
    """Encode one label per bag. More than two classes stay as they are unless one is `positive`."""
    classes = sorted(values.unique().tolist())
    if positive is not None:
        chosen = _match(classes, positive)
    elif len(classes) > 2:
        return Labels(np.array(values.tolist()))
    elif len(classes) == 1:
        sign = side(classes[0])
        return Labels(np.full(len(values), int(sign > 0) if sign else classes[0]))
    else:
        chosen = _positive_of(classes)
    y = (values == chosen).to_numpy(dtype=np.int64)
    rest = [name for name in classes if name != chosen]
    if not rest:
        return Labels(y)
    return Labels(y, np.array([rest[0] if len(rest) == 1 else f"not {chosen}", chosen]))


def _match(classes: list[Any], positive: object) -> Any:
    wanted = unify_spellings(pd.Series([str(positive).strip()])).iloc[0]
    for name in classes:
        if name in (wanted, positive) or str(name).casefold() == str(positive).strip().casefold():
            return name
    shown = ", ".join(map(repr, classes[:10]))
    raise ValueError(f"no bag has the positive label {positive!r}; the labels are {shown}")


def _positive_of(classes: list[Any]) -> Any:
    if (index := positive_index(classes)) is None:
        raise ValueError(
            f"cannot tell whether {classes[0]!r} or {classes[1]!r} is the positive class, the one "
            f"that a single instance can cause; pass {option('positive')}"
        )
    return classes[index]
