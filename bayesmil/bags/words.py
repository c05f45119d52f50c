"""What labels mean as people write them: which class is positive, and which label is none."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

_POSITIVE = (
    "positive pos yes y true t present abnormal cancer tumor tumour malignant disease diseased "
    "sick case active lesion anomaly defect defective"
)
_NEGATIVE = "negative neg no n false f absent normal healthy benign control inactive none"
_SIDES = dict.fromkeys(["+", *_POSITIVE.split()], 1) | dict.fromkeys(["-", *_NEGATIVE.split()], -1)
_MISSING = re.compile(
    r"|na|nan|nat|null|missing|unk|nodata|nolabel|discrepancy|un(known|labell?ed|available)"
    r"|not(known|labell?ed|available|applicable|evaluated|reported|assessed|performed|done)"
)
_EXCEL_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def normalise(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def side(label: Any) -> int:
    """+1 for a label that means positive, -1 for one that means negative, otherwise 0."""
    if not np.isnan(number := _number(label)):
        return 1 if number > 0 else -1
    return _SIDES.get(_key(label).removesuffix("tissue"), 0)


def positive_index(classes: Sequence[Any]) -> int | None:
    """Which of two distinct labels one instance can cause; None if their names do not say."""
    first, second = map(_number, classes)
    if not np.isnan(first) and not np.isnan(second):
        return int(second >= first)
    keys, sides = [*map(_key, classes)], [*map(side, classes)]
    for k in (0, 1):
        if keys[1 - k] in [negation + keys[k] for negation in ("non", "not", "no")]:
            return 1 - k if sides[k] < 0 else k  # `not healthy` is the positive one of its pair.
    return None if sides[0] == sides[1] else int(sides[1] > sides[0])


def is_missing(values: ArrayLike) -> NDArray[np.bool_]:
    """Where labels are None, NaN or empty, or say so: ``NA``, ``?``, ``[Not Available]``, ...

    The other labels count too. ``unknown`` is a class beside ``known``; ``-`` and ``None`` are
    the negative class, unless there are two classes without them, of which one is negative.
    """
    codes, labels = pd.factorize(np.asarray(values, dtype=object).ravel())
    keys = {label: _key(label) for label in labels}
    unsure = {label for label in labels if str(label).strip() in ("-", "None")}
    missing = {
        label
        for label, key in keys.items()
        if (_MISSING.fullmatch(key) or _EXCEL_ERROR.fullmatch(str(label)))
        and not any(key in (f"un{other}", f"not{other}") for other in keys.values())
    }
    rest = keys.keys() - missing - unsure
    if unsure and len(rest) > 1 and min(map(side, rest)) < 0:
        missing |= unsure
    return np.array([*(label in missing for label in labels), True])[codes]


def _key(label: Any) -> str:
    """A label's letters and digits. Without any, ``+`` or ``++`` stands, and ``?`` is nothing."""
    text = label.decode(errors="replace") if isinstance(label, bytes) else str(label)
    text = unicodedata.normalize("NFKC", text).strip().replace("\N{MINUS SIGN}", "-")
    return normalise(text) or (text if text == "-" or text.strip("?.-_'[]()\u2013\u2014") else "")


def _number(label: Any) -> float:
    try:
        return float(label)
    except (TypeError, ValueError):
        return np.nan
