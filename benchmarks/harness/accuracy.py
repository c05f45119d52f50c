"""The accuracy and speed of some estimators on the seven sets, as one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier

from benchmarks import data
from benchmarks.harness.context import Context
from benchmarks.harness.cross_validation import cross_validate, timed_fit
from benchmarks.harness.tables import markdown_table


def accuracy(
    context: Context, models: Mapping[str, Any]
) -> tuple[str, dict[str, tuple[float, float, float]]]:
    """The table, and each model's mean AUC, log loss, and fit time over a forest's."""
    names, max_folds = (("musk1",), 1) if context.quick else (data.SEVEN_SETS, None)
    forest = np.array(context.map(forest_seconds, [(name,) for name in names], label="forest"))
    rows: list[list[object]] = []
    means = {}
    for label, model in models.items():
        calls = [(model, name, 0, None, max_folds) for name in names]
        results = context.map(cross_validate, calls, label=f"{type(model).__name__}, {label}")
        aucs, losses = [r.auc for r in results], [r.log_loss for r in results]
        ratios = [np.median(result.fit_seconds) for result in results] / forest
        means[label] = auc, loss, ratio = (
            float(np.mean(aucs)),
            float(np.mean(losses)),
            gmean(ratios),
        )
        rows += [
            [label, "bag-level AUC", *aucs, auc],
            ["", "log loss", *losses, loss],
            ["", "fit time / forest's", *(f"{value:.1f}" for value in (*ratios, ratio))],
        ]
    return markdown_table(["inference", "", *names, "mean (geometric for time)"], rows), means


def forest_seconds(name: str) -> float:
    """The median CPU time of a default random forest on a training fold's mean-pooled bags."""
    dataset = data.load(name)
    train = dataset.folds()[0][0]
    pooled, y = np.array([bag.mean(axis=0) for bag in dataset.bags[train]]), dataset.y[train]
    forest = RandomForestClassifier(random_state=0)
    return float(np.median([timed_fit(forest, pooled, y)[1] for _ in range(5)]))
