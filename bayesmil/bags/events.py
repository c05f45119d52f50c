"""For survival: which column has the times, and which values say that an event was seen."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.bags import vocabulary
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import normalise, side, spaced

_CODED = re.compile(r"^\s*(\d)\s*:\s*(?=[^\W\d])")
_SETTLE = "name the value that is an event with --event, or read_bags(..., event=...)"


def time_and_status(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """By name; or of two columns, the status is that of booleans, of words or of fewer values."""
    names = [normalise(str(name)) for name in table]
    if names.count("time") == names.count("event") == 1:
        return table.iloc[:, names.index("time")], table.iloc[:, names.index("event")]
    if len(names) == 2:
        columns = [own for _, own in table.items()]
        ranks = [_like_a_status(own) for own in columns]
        if ranks[0] != ranks[1] and min(own.nunique() for own in columns) < 10:
            time, status = columns if ranks[0] < ranks[1] else columns[::-1]
            return time, status
    raise ValueError(f"y needs the columns time and event, but it has {listing(list(table))}.")


def _like_a_status(values: pd.Series) -> tuple[bool, bool, bool, int]:
    words = pd.to_numeric(values, errors="coerce").isna().all()
    named = normalise(str(values.name)) != "time"
    return pd.api.types.is_bool_dtype(values), words, named, -values.nunique()


def meaning(name: Any) -> int:
    """What a 1 says under this name: +1 that there was an event, -1 that there was none, or 0."""
    for digit, word in re.findall(r"\b([01])\s*[=:]\s*([^\W\d]+)", str(name)):  # (0=alive, 1=dead)
        if state(word):
            return state(word) * (2 * int(digit) - 1)
    if vocabulary.NEGATED.search(words := spaced(name)):
        return 1
    if vocabulary.NO_EVENT.search(words):
        return 0 if vocabulary.OF_EVENTS.search(words) else -1
    return 0 if vocabulary.EITHER_WAY.search(words) else 1


def state(value: Any) -> int:
    """+1 for a word that says that an event was seen, -1 for one that says not, otherwise 0."""
    return vocabulary.STATES.get(normalise(_CODED.sub("", str(value))), 0)


def bare(value: Any) -> Any:
    """The digit of cBioPortal's ``1:DECEASED``; any other value as it is."""
    return coded[1] if (coded := _CODED.match(str(value))) else value


def event_values(name: Any, values: Sequence[Any]) -> list[Any]:
    """Those of a column's distinct `values` that are an event.

    A word such as ``dead`` speaks for itself. For 1 and 0, or yes and no, the name decides.
    """
    rest = [bare(value) for value in values if not state(value)]
    numbers = pd.to_numeric(pd.Series(rest, dtype=object), errors="coerce").astype(float)
    if not np.where(numbers.isna(), [*map(side, rest)], numbers.isin([0, 1])).all():
        raise ValueError(
            f"event must be 1 or 0, but column {name!r} has {listing(values)}: {_SETTLE}."
        )
    # R and pandas write truth values for 1 and 0, but people answer a question.
    answers = all(normalise(str(value)) in ("yes", "y", "no", "n") for value in rest)
    asks = answers and not vocabulary.OF_EVENTS.search(spaced(name))
    if not (sign := meaning(name) or -asks) and rest:
        raise ValueError(
            f"A column named {name!r} marks the events in some studies, and the censored times "
            f"in others: {_SETTLE}; or rename it event or censored."
        )
    return [value for value in values if (state(value) or sign * side(bare(value))) > 0]
