"""Turn labels as written into 0 and 1, with 1 the class that a single instance can cause."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesmil.bags.covariates import MEASURED
from bayesmil.bags.events import bare, time_and_status
from bayesmil.bags.words import is_missing, positive_index, side
from bayesmil.io.columns import as_list
from bayesmil.io.covariates import bounded_numbers, respelled
from bayesmil.io.table import Table, option
from bayesmil.io.unusable import some
from bayesmil.runtime import warn

type Positive = str | float | Collection[str | float] | None

AS_WRITTEN = object()
"""As `positive`, it leaves the labels as they are."""
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Labels:
    """Bag labels. `classes` has the user's names for 0 and 1; it is None unless there are two.

    Several columns of labels make `y` a structured array.
    """

    y: NDArray[Any]
    classes: NDArray[Any] | None = None


def unify_spellings(text: pd.Series) -> pd.Series:
    """Numbers if all labels are numbers; otherwise text, each class spelled as it first was."""
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    if np.isfinite(numbers).all():
        return _whole_if_so(numbers)
    return respelled(text)


def _whole_if_so(numbers: pd.Series) -> pd.Series:
    return numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers


def unlabelled(text: pd.Series, positive: object) -> pd.Series:
    """Where there is no label. A word that the user names as `positive` is one."""
    named = [str(value).strip().casefold() for value in as_list(positive)]
    return ~text.str.casefold().isin(named) & is_missing(text)


def label_columns(roles: Mapping[str, int]) -> list[int]:
    return [column for role, column in roles.items() if role.startswith("label")]


def lacking_labels(table: Table, roles: Mapping[str, int], positive: object) -> pd.DataFrame:
    """For each column of labels, where it has none."""
    texts = {c: table.text(c).mask(table.is_coded(c), "") for c in label_columns(roles)}
    return pd.DataFrame({column: unlabelled(text, positive) for column, text in texts.items()})


def written_labels(table: Table, roles: Mapping[str, int], rows: pd.Index, event: Any) -> pd.Series:
    """Those of these `rows`. From several columns, each is a tuple of (name, value) pairs.

    With the values that are an `event`, the columns become time and event.
    """
    columns = label_columns(roles)
    parts = pd.concat([_labels_in(table, column, rows) for column in columns], axis=1)
    parts.columns = [table.name(column) or f"column {column + 1}" for column in columns]
    if event is not None and len(rows):
        if len(columns) != 2:
            raise ValueError(
                f"{option('event')} needs a time and a status, as label=[A, B] (--label A,B)"
            )
        time, status = time_and_status(parts)
        seen = _against_the_rest(status, event, "event", "censored")[0]
        parts = pd.DataFrame({"time": time, "event": seen})
    if len(columns) == 1:
        return parts.iloc[:, 0].rename(None)
    return pd.Series([tuple(row.items()) for row in parts.to_dict("records")], rows)


def _labels_in(table: Table, column: int, rows: pd.Index) -> pd.Series:
    text = table.text(column)[rows]
    if text.str.contains(r"\d").all():
        numbers, bounds = bounded_numbers(table, column, text)
        if numbers.notna().all() and (not bounds or numbers.nunique() > 2 * MEASURED):
            for message in bounds:
                warn(message)
            return _whole_if_so(numbers)
    return unify_spellings(text)


def no_label(table: Table, column: int) -> str:
    """The fault of bags without a label, with its cause if the format knows one."""
    empty = table.cells.index[table.text(column) == ""][:1]
    return "no label" + "".join(f" ({why})" for r in empty if (why := table.why_empty(r, column)))


def encode_labels(values: pd.Series, positive: object = None) -> Labels:
    """Encode one label per bag. More than two classes stay as they are, without `positive`."""
    if isinstance(values.iloc[0], tuple):
        if positive is not None and positive is not AS_WRITTEN:
            raise ValueError(
                f"{option('positive')} is for a single column of labels; "
                f"for survival, pass {option('event')}"
            )
        return Labels(np.asarray(pd.DataFrame(map(dict, values)).to_records(index=False)))
    classes = sorted(values.unique().tolist())
    if positive is AS_WRITTEN or (positive is None and len(classes) > 2):
        return Labels(np.array(values.tolist()))
    if positive is None and len(classes) == 1:
        sign = side(classes[0])
        return Labels(np.full(len(values), int(sign > 0) if sign else classes[0]))
    chosen = _positive_of(classes) if positive is None else positive
    y, chosen, rest = _against_the_rest(values, chosen, "positive label", "negative")
    name = chosen[0] if len(chosen) == 1 else " or ".join(map(str, chosen))
    names = np.array([rest[0] if len(rest) == 1 else f"not {name}", name])
    return Labels(y, names if rest else None)


def _against_the_rest(
    values: pd.Series, named: Any, what: str, other: str
) -> tuple[NDArray[Any], list[Any], list[Any]]:
    """1 where the value is one of those `named`; those; and the others."""
    classes = sorted(values.unique().tolist())
    matches = {name for value in as_list(named) for name in _match(classes, value)}
    chosen = sorted(matches, key=lambda name: str(name).casefold())
    if (absent := [name for name in chosen if name not in classes]) or not chosen:
        shown = some(map(repr, classes), 20)
        fault = f"no bag has the {what} {some(map(repr, absent))}; the labels are {shown}"
        if absent == chosen:
            raise ValueError(fault)
        warn(fault)
    if len(rest := [name for name in classes if name not in chosen]) > 1:
        warn(f"the classes {some(map(repr, rest), 100)} all count as {other}")
    return values.isin(chosen).to_numpy(dtype=np.int64), chosen, rest


def _match(classes: list[Any], value: object) -> list[Any]:
    """The class that a value names; failing that, those that it lists; failing that, itself."""
    text = str(value).strip()
    wanted = unify_spellings(pd.Series([text])).tolist()[0]
    for name in sorted(classes, key=lambda name: name != text):
        spellings = str(name).casefold(), bare(name), _TRUTHS.get(str(name).casefold())
        if name in (wanted, value) or text.casefold() in spellings:
            return [name]
    parts = text.split(" or " if " or " in text else ",")
    return [wanted] if len(parts) == 1 else [c for part in parts for c in _match(classes, part)]


def _positive_of(classes: list[Any]) -> Any:
    if (index := positive_index(classes)) is None:
        raise ValueError(
            f"cannot tell whether {classes[0]!r} or {classes[1]!r} is the positive class, the one "
            f"that a single instance can cause; pass {option('positive')}"
        )
    return classes[index]
