"""What the model relies on: features, prototypes, sub-categories or members."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.estimators.covariates import effect_columns, estimated_effects
from bayesmil.estimators.findings import explainers, most_relevant, stand_ins_text, why_none
from bayesmil.estimators.kinds import summary_by_kind
from bayesmil.plots.kinds import instance_summary
from bayesmil.report.parts import Bar, Table, counted, embedded, plural
from bayesmil.report.subject import Subject

_TOP, _TOP_PER_TASK = 10, 5
_MEMBERS = {
    "linear": "Linear: a weight for each feature",
    "kernel": "Kernel: likeness to training examples",
    "sccmil": "SCC-MIL: learned sub-categories",
    "set": "Set kernel: likeness of whole bags",
}


def relevance(subject: Subject) -> list[Table]:
    """The tables that suit this kind of model."""
    return [
        replace(table, caption=f"{heading}: {table.caption}") if heading else table
        for heading, model in explainers(subject.model).items()
        for table in _explained(subject, model)
    ]


def _explained(subject: Subject, model: Any) -> list[Table]:
    kind, part = subject.offers.kind, "Task" if model is subject.model else "Class"
    if kind == "subcategories":
        return [_subcategories(subject, model)]
    if kind == "kernel":
        return _by_task(_prototypes(subject, model), "Prototype", part)
    table = (
        model.feature_relevance(prob=subject.prob).reset_index().rename(columns={"feature": "name"})
    )
    if kind == "average":
        return [_members(model), *_by_task(table, "Feature", part, "Linear member: ")]
    return _by_task(table, "Feature", part)


def _prototypes(subject: Subject, model: Any) -> pd.DataFrame:
    """Each is named after its training example; without that, after the nearest instance here."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        table = model.prototypes(prob=subject.prob)
    if "bag" in table:
        form, pairs = "{} {} of training {} {}", table[["bag", "instance"]].to_numpy()
    else:
        basis, bags = model._posterior.function.predictor.basis, subject.bags
        tasks = (
            model._posterior.tasks.index(bags, or_new=True)
            if model is subject.model
            else [0] * len(bags)
        )
        owners, places = basis.nearest(bags, tasks)
        form = "like {} {} of {} {}"
        pairs = np.array([bags.ids[owners], places], dtype=object).T[table["landmark"]]
    names = [form.format(subject.instance, j + 1, subject.bag, bag) for bag, j in pairs]
    return table.assign(name=names)


def covariates(subject: Subject) -> Table | None:
    """Each one's effect. A ratio is drawn on a logarithmic axis."""
    if (table := estimated_effects(subject.model, subject.prob)) is None:
        return None
    table = table.reset_index()
    table, (name, columns) = table.rename(columns={"class": "task"}), effect_columns(subject.model)
    limit = table[["lower", "upper"]].abs().max(axis=None)
    rows = [
        {
            "Covariate": row.term + (f" ({row.task})" if "task" in table else ""),
            "Against": row.against,
            "Size": Bar.around_zero(row.mean, row.lower, row.upper, limit=limit),
            f"{name.capitalize()} (interval)": f"{point:.3g}"
            + f" ({lower:.3g} to {upper:.3g})" * subject.has_intervals,
            f"Training {plural(subject.bag)}": row.bags,
        }
        for row, (point, lower, upper) in zip(
            table.itertuples(), table[columns].to_numpy(), strict=True
        )
    ]
    odds = f"the odds of each {subject.instance} being {subject.outcome.positive}"
    changed = odds if subject.outcome.instance_is_probability else subject.outcome.target
    return Table(f"How each covariate changes {changed}", rows)


def kinds(subject: Subject, by: str) -> dict[str, Any]:
    """The table and the picture of `instance_summary`, for the bags that are scored."""
    assert subject.y is not None
    scored = subject.scored
    table = summary_by_kind(
        subject.model, subject.bags[scored], subject.y[scored], by, subject.prob
    )

    def text(row: pd.Series, name: str) -> str:
        value, lower, upper = row[[name, f"{name}_lower", f"{name}_upper"]]
        ends = f" ({lower:.2g} to {upper:.2g})" * (name == "difference" and pd.notna(lower))
        return f"{value:.2g}{ends}" if pd.notna(value) else "none"

    rows = [
        {
            by: kind,
            f"In {subject.outcome.positive}": text(row, "positive"),
            f"In {subject.outcome.negative}": text(row, "negative"),
            "Difference (interval)": text(row, "difference"),
            f"{plural(subject.bag).capitalize()} with it": int(
                row["positive_bags"] + row["negative_bags"]
            ),
        }
        for kind, row in table.head(2 * _TOP).iterrows()
    ]
    caption = f"The {len(rows)} with the largest difference, of {counted(len(table), 'kind')}"
    return {"table": Table(caption, rows), "picture": embedded(instance_summary(table))}


def advice(subject: Subject) -> str:
    """Why no feature is selected, if that is so."""
    models, kind = explainers(subject.model).values(), subject.offers.kind
    if kind not in ("linear", "average"):
        return ""
    return min(why_none(own.members_["linear"] if kind == "average" else own) for own in models)


def _by_task(table: pd.DataFrame, what: str, noun: str, prefix: str = "") -> list[Table]:
    """All tasks share one axis."""
    if "effect" in table:
        bars = shown = table[["effect", "effect_lower", "effect_upper"]]
        bar_name, name = "Size", "Per standard deviation (interval)"
    else:
        shown, bar_name, name = table[["mean", "lower", "upper"]], "Evidence", "Weight (interval)"
        bars = shown.div(table["sd"].where(table["sd"] > 0), axis=0)
    parts = list(table.groupby("task")) if "task" in table else [(None, table)]
    sparse = "rank" in table
    most = len(table) if sparse else _TOP if len(parts) == 1 else _TOP_PER_TASK
    tops = [most_relevant(part).head(most) for _, part in parts]
    limit = bars.loc[pd.concat(tops).index].abs().max(axis=None)
    tables = []
    for (task, part), top in zip(parts, tops, strict=True):
        rows = [
            {
                what: row.name,
                "Effect": _effect(row),
                bar_name: Bar.around_zero(*bars.loc[row.Index], limit=limit),
                name: "{:+.2g} ({:+.2g} to {:+.2g})".format(*shown.loc[row.Index]),
                **(_stability(row) if sparse else {}),
            }
            for row in top.itertuples()
        ]
        which = "selected" if sparse else "with the most evidence"
        text = f"The {len(top)} {which}, of {counted(len(part), what.lower())}"
        text = text if rows else f"No {what.lower()} was kept"
        tables.append(Table(prefix + text if task is None else f"{noun} {task}: {text}", rows))
    return tables


def _stability(row: Any) -> dict[str, str]:
    again = "not known" if np.isnan(row.frequency) else f"{row.frequency:.0%}"
    return {"Selected again": again, "Stand-ins": stand_ins_text(row.stand_ins)}


def _effect(row: Any) -> str:
    if row.lower <= 0 <= row.upper:
        return "unclear"
    return ("" if row.selected else "probably ") + ("raises" if row.z > 0 else "lowers")


def _subcategories(subject: Subject, model: Any) -> Table:
    table = model.top_instances(subject.bags, top=1)
    shown = table.sort_values("weight", key=np.abs, ascending=False).head(_TOP)
    limit = shown["weight"].abs().max()
    rows = [
        {
            "Sub-category": f"No. {row.subcategory}",
            "Effect": "raises" if row.weight > 0 else "lowers",
            "Strength": Bar.around_zero(row.weight, row.weight, row.weight, limit=limit),
            "Weight": f"{row.weight:+.2f}",
            "Best example here": f"{subject.instance} {row.instance + 1} of {row.bag}",
        }
        for row in shown.itertuples()
    ]
    return Table(f"The {len(shown)} strongest of {len(table)} sub-categories", rows)


def _members(model: Any) -> Table:
    rows = [
        {"Member": _MEMBERS[name], "Share": Bar(weight, 0, weight), "Weight": f"{weight:.0%}"}
        for name, weight in model.weights_.items()
    ]
    return Table("Each member's weight in the average", rows)
