"""What names and labels mean as people write them: which class is positive, and which is none."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesmil.bags import vocabulary

_EXCEL_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def normalise(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def spaced(name: Any) -> str:
    """A name's words in lower case, with a space before and after each."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", f" {name} ").casefold()


def unmeasured[T](names: Iterable[T]) -> set[T]:
    """In a table of cell profiles, the columns of metadata, object numbers and positions."""
    words = {name: spaced(name) for name in names}
    if not any(vocabulary.PROFILE.search(str(name)) for name in words):
        return set()
    return {name for name, own in words.items() if vocabulary.NOT_MEASURED.search(own)}


def side(label: Any) -> int:
    """+1 for a label that means positive, -1 for one that means negative, otherwise 0."""
    if not np.isnan(number := _number(label)):
        return 1 if number > 0 else -1
    return vocabulary.SIDES.get(_key(label).removesuffix("tissue"), 0)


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

    The other labels count too. ``unknown`` is a class beside ``known``, and ``Null`` beside
    ``Present``. What may be a class or a mark is settled by `_is_mark`.
    """
    codes, labels = pd.factorize(np.asarray(values, dtype=object).ravel())
    keys = {label: _key(label) for label in labels}
    unsure = {k for k in labels if str(k).strip() in ("-", "None", "Null", *vocabulary.REDCAP)}
    missing = {
        label
        for label, key in keys.items()
        if (vocabulary.MISSING.fullmatch(key) or _EXCEL_ERROR.fullmatch(str(label)))
        and not any(key in (f"un{other}", f"not{other}") for other in keys.values())
        and (key != "null" or vocabulary.BESIDE_NULL.isdisjoint(keys.values()))
    } - unsure
    rest = [*{keys[k]: k for k in labels if k not in missing and k not in unsure}.values()]
    redcap = not {"nask", "asku", "navu"}.isdisjoint(keys.values())
    missing |= {label for label in unsure if _is_mark(str(label).strip(), rest, redcap)}
    return np.array([*(label in missing for label in labels), True])[codes]


def _is_mark(text: str, others: list[Any], redcap: bool) -> bool:
    """Whether it marks a missing value, beside the `others` that surely are values."""
    numbers = bool(others) and not np.isnan([*map(_number, others)]).any()
    opposed = len(others) == 2 and positive_index(others) is not None and not sum(map(side, others))
    if text == "Null":
        genotype = not vocabulary.BESIDE_NULL.isdisjoint(map(_key, others))
        return numbers or (len(others) != 1 and not genotype)
    if len(others) < 2:
        return text in vocabulary.REDCAP and (numbers or redcap)
    if text == "-":
        return not any("+" in str(other) for other in others)
    if text == "None":
        return min(map(side, others)) < 0 or (opposed and not numbers)
    return numbers or opposed or redcap or text == "NI"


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
