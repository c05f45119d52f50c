"""How well the model predicts the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmil import plots
from bayesmil.outcomes.scores import MEANINGS, Predicted
from bayesmil.report.parts import Table, embedded, plural
from bayesmil.report.subject import Subject


@dataclass(frozen=True)
class Score:
    name: str
    value: str
    interval: str | None
    meaning: str


@dataclass(frozen=True)
class Performance:
    """Of the held-out bags if there are any, and otherwise of all.

    `pictures` has each one's data URI and how to read it, by the name of its plot.
    """

    held_out: bool
    found: Predicted
    scores: list[Score]
    by_task: Table | None
    pictures: dict[str, tuple[str, str]]


def performance(subject: Subject) -> Performance | None:
    """None if the bags have no labels."""
    if subject.y is None:
        return None
    held_out, tasks = bool(subject.held_out.any()), subject.bags.tasks
    scored = subject.scored
    found = Predicted(subject.outcome, subject.columns, subject.y, subject.units, subject.prob)[
        scored
    ]
    rows = [
        {"Task": task, plural(subject.bag).capitalize(): len(own.y)}
        | {
            s.name: s.value + f" ({s.interval})" * bool(s.interval)
            for s in shown_scores(own.estimates())
        }
        for task, own in found.by(None if tasks is None else tasks[scored]).items()
    ]
    pictures = {
        name: (embedded(getattr(plots, name)(*arguments, **options)), reading)
        for name, arguments, options, reading in subject.outcome.pictures(found)
    }
    by_task = Table("By task", rows) if len(rows) > 1 else None
    return Performance(held_out, found, shown_scores(found.estimates().dropna()), by_task, pictures)


def shown_scores(table: pd.DataFrame) -> list[Score]:
    scores = []
    for name, (value, lower, upper) in table.iterrows():
        form = (
            "{:.3f}"
            if name.endswith(("AUC", "loss", "kappa", "R²", "index", "score"))
            else "{:.0%}"
        )
        form = "{:.3g}" if name.endswith(("error", "width")) else form
        interval = f"{form.format(lower)} to {form.format(upper)}" if lower < upper else None
        shown = "undefined" if np.isnan(value) else form.format(value)
        scores.append(Score(name[0].upper() + name[1:], shown, interval, MEANINGS.get(name, "")))
    return scores


def as_table(frame: pd.DataFrame, caption: str) -> Table:
    rows: Any = frame.reset_index(allow_duplicates=True).to_dict("records")
    return Table(caption, rows)
