"""How often the model is right, and whether its probabilities mean what they say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmil import plots
from bayesmil.metrics.clinical import rates
from bayesmil.metrics.scores import bag_scores
from bayesmil.report.parts import Table, chance, embedded, plural
from bayesmil.report.subject import Subject

_BINS = 5


@dataclass(frozen=True)
class Score:
    name: str
    value: str
    interval: str | None


@dataclass(frozen=True)
class Performance:
    """Of the held-out bags if there are any, and otherwise of all.

    `counts` is the confusion matrix, with a row for each true class. With one class there are no
    scores and no pictures.
    """

    held_out: bool
    counts: np.ndarray
    scores: list[Score]
    rates: list[Score]
    by_task: Table | None
    bins: Table
    roc: str | None
    calibration: str | None


def performance(subject: Subject) -> Performance | None:
    """None if the bags have no labels."""
    if subject.y is None:
        return None
    held_out = bool(subject.held_out.any())
    scored = subject.held_out if held_out else np.ones(len(subject.y), dtype=bool)
    bags, y, proba = subject.bags[scored], subject.y[scored], subject.proba[scored]
    counts = np.bincount(2 * y + (proba > subject.threshold), minlength=4).reshape(2, 2)

    by_task = None
    if bags.tasks is not None and len(tasks := np.unique(bags.tasks)) > 1:
        rows = []
        for task in tasks:
            own = bags.tasks == task
            found = _scores(
                subject, y[own], proba[own], None if bags.groups is None else bags.groups[own]
            )
            cells = {s.name: s.value + (f" ({s.interval})" if s.interval else "") for s in found}
            rows.append({"Task": task, plural(subject.bag).capitalize(): own.sum(), **cells})
        by_task = Table("By task", rows)

    scores, roc, calibration = [], None, None
    if y.min() < y.max():
        scores = _scores(subject, y, proba, bags.groups)
        roc = embedded(plots.roc(y, proba, groups=bags.groups, prob=subject.prob))
        calibration = embedded(plots.calibration(y, proba, prob=subject.prob))
    bins = _bins(subject, y, proba)
    called = shown_scores(rates(y, proba > subject.threshold, bags.groups, subject.prob).dropna())
    return Performance(held_out, counts, scores, called, by_task, bins, roc, calibration)


def _scores(
    subject: Subject, y: np.ndarray, proba: np.ndarray, groups: np.ndarray | None
) -> list[Score]:
    return shown_scores(
        bag_scores(y, proba, groups, prob=subject.prob, threshold=subject.threshold)
    )


def shown_scores(table: pd.DataFrame) -> list[Score]:
    scores = []
    for name, (value, lower, upper) in table.iterrows():
        form = "{:.3f}" if name.endswith(("AUC", "loss", "kappa", "R²", "index")) else "{:.0%}"
        form = "{:.3g}" if name.endswith(("error", "width")) else form
        interval = f"{form.format(lower)} to {form.format(upper)}" if lower < upper else None
        shown = "undefined" if np.isnan(value) else form.format(value)
        scores.append(Score(name[0].upper() + name[1:], shown, interval))
    return scores


def _bins(subject: Subject, y: np.ndarray, proba: np.ndarray) -> Table:
    bins = np.minimum((proba * _BINS).astype(int), _BINS - 1)
    rows = [
        {
            "Probability given": f"{k / _BINS:.0%} to {(k + 1) / _BINS:.0%}",
            "Expected": chance(proba[bins == k].mean()),
            "Observed": f"{y[bins == k].mean():.0%} ({y[bins == k].sum()} of {(bins == k).sum()})",
        }
        for k in np.unique(bins)
    ]
    return Table(f"Share of {plural(subject.bag)} that are {subject.positive}", rows)
