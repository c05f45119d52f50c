"""Labels beyond yes and no: classes, labels, grades, shares, counts, measurements and survival."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import cohen_kappa_score, log_loss, r2_score, roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier

from bayesmil import MIRVM, Bags, MILOrdinal, MILRegressor, MILSurvival, MultiClassMIL
from bayesmil.estimators.folds import Fold
from bayesmil.metrics.survival import concordance
from benchmarks import calibration, data
from benchmarks.harness import Context, interval_cell, interval_scores, markdown_table, target

TRIPLES = ((1, 4, 7), (2, 5, 8), (3, 6, 9))
BRIER = {"rsna": 0.05, "fundus": 0.026}
GRADES = (1e-9, 0.15, 0.3, 0.45)
"""The shares of positive slices at which the grades 1 to 4 begin."""
N_TRAIN, N_TEST, N_SETS = 400, 1000, 5


def run(context: Context) -> dict[str, str]:
    how: dict[str, Any] = {"progress": False, "random_state": 0}
    how |= {"inference": "laplace", "draws": 50} if context.quick else {}
    return {
        "outcomes-simulated": simulated(context, how),
        "outcomes-classes": classes(context, how),
        "outcomes-labels": labels(context, how),
        "outcomes-amounts": amounts(context, how),
        "outcomes-grades": grades(context, how),
    }


def by_fold(
    context: Context, function: Any, given: tuple[Any, ...], folds: Any, label: str
) -> tuple[np.ndarray, list[Any]]:
    """The tested bags' positions, and the result of each fold."""
    folds = list(folds)[: 1 if context.quick else None]
    results = context.map(function, [(*given, fold) for fold in folds], label=label)
    return np.concatenate([test for _, test in folds]), results


def pooled(bags: Bags) -> np.ndarray:
    return np.array([bag.mean(axis=0) for bag in bags])


def digit_bags(digits: tuple[int, ...]) -> tuple[Bags, np.ndarray]:
    """200 bags of 2 to 11 images. A quarter have none of `digits`, the rest one or two of one."""
    images, rng = load_digits(), np.random.default_rng(digits)
    pools = {k: list(rng.permutation(np.flatnonzero(images.target == k))) for k in digits}
    pools[0] = list(rng.permutation(np.flatnonzero(~np.isin(images.target, digits))))
    y, bags = np.resize([0, *digits], 200), []
    for label in y:
        size, count = rng.integers(2, 12), rng.integers(1, 3)
        bags.append(images.data[[pools[label * (k < count)].pop() for k in range(size)]])
    return Bags(bags), y


def classes(context: Context, how: dict[str, Any]) -> str:
    found = []
    for digits in TRIPLES[: 1 if context.quick else None]:
        bags, y = digit_bags(digits)
        folds = StratifiedKFold(5, shuffle=True, random_state=0).split(y, y)
        tested, parts = by_fold(context, on_classes, (bags, y, how), folds, f"digits {digits}")
        truth = np.unique(y, return_inverse=True)[1][tested]
        each = np.concatenate(parts, axis=1)
        found.append([[np.mean(p.argmax(axis=1) == truth), log_loss(truth, p)] for p in each])
    means = np.mean(found, axis=0)
    target("digits: accuracy 0.90 and log loss 0.32", means[0, 0] >= 0.9 and means[0, 1] <= 0.32)
    names = ["`MultiClassMIL`", "`OneVsRestClassifier(MIRVM())`", "pooled forest"]
    rows = [[name, *row] for name, row in zip(names, means, strict=True)]
    return markdown_table(["model", "accuracy", "log loss"], rows)


def on_classes(bags: Bags, y: np.ndarray, how: dict[str, Any], fold: Fold) -> list[np.ndarray]:
    train, test = fold
    models: list[tuple[Any, Any]] = [
        (MultiClassMIL(MIRVM(**how), background=0), bags),
        (OneVsRestClassifier(MIRVM(**how)), bags),
        (RandomForestClassifier(random_state=0), pooled(bags)),
    ]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return [model.fit(X[train], y[train]).predict_proba(X[test]) for model, X in models]


def labels(context: Context, how: dict[str, Any]) -> str:
    birds = data.load("birds")
    folds = KFold(5, shuffle=True, random_state=0).split(birds.y)
    tested, parts = by_fold(context, on_labels, (birds.bags, birds.y, how), folds, "birds")
    aucs = [roc_auc_score(birds.y[tested], p, average=None) for p in np.concatenate(parts, axis=1)]
    target("birds: no lower than separate fits", aucs[0].mean() >= aucs[1].mean())
    names = ["`MultiClassMIL`", "separate fits"]
    rows = [[name, *own, own.mean()] for name, own in zip(names, aucs, strict=True)]
    return markdown_table(["AUC", *birds.tasks, "mean"], rows)


def on_labels(bags: Bags, y: np.ndarray, how: dict[str, Any], fold: Fold) -> list[np.ndarray]:
    train, test = fold
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        joint = MultiClassMIL(MIRVM(**how)).fit(bags[train], y[train]).predict_proba(bags[test])
        alone = [MIRVM(**how).fit(bags[train], own).predict_proba(bags[test]) for own in y[train].T]
    return [joint, np.array(alone)[..., 1].T]


def amounts(context: Context, how: dict[str, Any]) -> str:
    rows, sets = [], [("rsna", "share"), ("rsna", "count"), ("fundus", "share")]
    for name, outcome in sets[: 1 if context.quick else None]:
        bags, positive, truth = calibration.load(context, name)
        y = np.array([own.mean() if outcome == "share" else own.sum() for own in truth])
        folds = StratifiedKFold(5, shuffle=True, random_state=0).split(positive, positive)
        tested, parts = by_fold(context, on_amounts, (bags, y, outcome, how), folds, name)
        table = pd.concat(parts)
        ours, forest = (np.abs(table[c] - y[tested]).mean() for c in ("mean", "forest"))
        errors = np.concatenate(table["proba"].tolist()) - np.concatenate(
            [truth[k] for k in tested]
        )
        brier, intervals = np.mean(errors**2), interval_scores(of_labels(table), y[tested])
        rows.append(
            [name, outcome, ours, forest, f"{brier:.4f}", interval_cell(*intervals.mean(1))]
        )
        target(f"{name} {outcome}: error", ours <= (0.8 if outcome == "share" else 1) * forest)
        target(f"{name} {outcome}: instance Brier score", brier <= BRIER[name])
    header = ["set", "label", "mean absolute error", "pooled forest's", "instance Brier score"]
    return markdown_table([*header, "intervals for labels"], rows)


def on_amounts(
    bags: Bags, y: np.ndarray, outcome: str, how: dict[str, Any], fold: Fold
) -> pd.DataFrame:
    """For counts, the forest is told each bag's size."""
    train, test = fold
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = MILRegressor(outcome, **how).fit(bags[train], y[train])
    X = pooled(bags) if outcome == "share" else np.column_stack([pooled(bags), bags.sizes])
    forest = RandomForestRegressor(10 if "draws" in how else 100, random_state=0)
    return model.predict_interval(bags[test]).assign(
        forest=forest.fit(X[train], y[train]).predict(X[test]),
        proba=model.predict_instance_proba(bags[test]),
    )


def grades(context: Context, how: dict[str, Any]) -> str:
    found = calibration.load(context, "rsna")
    y = np.digitize([np.mean(own == 1) for own in found.labels], GRADES)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(y, y)
    tested, parts = by_fold(context, on_grades, (found.bags, y, how), folds, "rsna grades")
    scores = [
        [
            cohen_kappa_score(y[tested], p.argmax(axis=1), weights="quadratic"),
            log_loss(y[tested], p),
        ]
        for p in np.concatenate(parts, axis=1)
    ]
    target("grades: the forest's kappa", scores[0][0] >= scores[-1][0])
    target("grades: a lower log loss than the forest's", scores[0][1] < scores[-1][1])
    names = ["`MILOrdinal`", "`MultiClassMIL`", "pooled forest"]
    rows = [[name, *row] for name, row in zip(names, scores, strict=True)]
    return markdown_table(["model", "quadratic weighted kappa", "log loss"], rows)


def on_grades(bags: Bags, y: np.ndarray, how: dict[str, Any], fold: Fold) -> np.ndarray:
    """The forest sees each bag's mean, maximum and minimum."""
    train, test = fold
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        models: Any = MILOrdinal(**how), MultiClassMIL(MIRVM(**how), 0)
        ours = [model.fit(bags[train], y[train]).predict_proba(bags[test]) for model in models]
    X = np.array([np.r_[bag.mean(axis=0), bag.max(axis=0), bag.min(axis=0)] for bag in bags])
    forest = RandomForestClassifier(10 if "draws" in how else 500, random_state=0)
    return np.array([*ours, forest.fit(X[train], y[train]).predict_proba(X[test])])


def of_labels(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(lower=table["new_lower"], upper=table["new_upper"])


def simulated(context: Context, how: dict[str, Any]) -> str:
    rows = []
    for outcome, slack in {"continuous": 0.05, "survival": 0.02}.items():
        for pooling in ("mean", "softmax")[context.quick :]:
            calls = [(outcome, pooling, k, how) for k in range(1 if context.quick else N_SETS)]
            results = context.map(on_simulated, calls, label=f"{outcome}, {pooling}")
            ours, best, chosen, *cells = np.mean(results, axis=0)
            intervals = interval_cell(*cells[:3]), interval_cell(*cells[3:])
            rows.append([outcome, pooling, f"{chosen:.0%}", ours, best, *intervals])
            target(f"{outcome}, {pooling}: near the true model", best - ours <= slack)
            target(f"{outcome}, {pooling}: cover", all(0.85 <= c <= 0.95 for c in cells[::3]))
    header = ["label", "true pooling", "chosen in", "R² or C-index", "the true model's"]
    return markdown_table([*header, "intervals for the mean or risk", "for a new label"], rows)


def on_simulated(outcome: str, pooling: str, seed: int, how: dict[str, Any]) -> list[float]:
    """Five of 20 features count, in bags of 2 to 20. The soft maximum has r = 3."""
    rng, train, test = np.random.default_rng(seed), slice(N_TRAIN), slice(N_TRAIN, None)
    bags = Bags(rng.normal(size=(size, 20)) for size in rng.integers(2, 21, N_TRAIN + N_TEST))
    coef = np.r_[rng.uniform(0.5, 1, 5) * rng.choice([-1, 1], 5), np.zeros(15)]
    logits = [bag @ coef for bag in bags]
    soft = pooling == "softmax"
    values = np.array([logsumexp(3 * z, b=1 / len(z)) / 3 if soft else z.mean() for z in logits])
    model: Any
    if outcome == "continuous":
        y = label = rng.normal(values, 0.5)
        model, best = MILRegressor(**how), r2_score(label[test], values[test])
    else:
        values -= values[train].mean()
        label = rng.weibull(1.5, len(bags)) * np.exp(-values / 1.5)
        followed = rng.exponential(2.5, len(bags))
        y = np.column_stack([np.minimum(label, followed), label < followed])
        model, best = (
            MILSurvival(**how),
            concordance(y[test], values[test], np.ones((1, N_TEST)))[0],
        )
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        table = model.fit(bags[train], y[train]).predict_interval(bags[test])
    pairs = (table, values[test]), (of_labels(table), label[test])
    cells = [cell for pair in pairs for cell in interval_scores(*pair).mean(axis=1)]
    return [model.score(bags[test], y[test]), best, model.pooling_ == pooling, *cells]
