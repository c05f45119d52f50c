"""MIRVM against its targets: accuracy, the published figures, feature selection and speed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier

from bayesmil import MIRVM
from bayesmil.datasets import make_bags
from bayesmil.metrics import candidate_roc_auc_score
from benchmarks import data
from benchmarks.harness import Context, cross_validate, markdown_table, timed_fit, verdict

LEAST_MEAN_AUC = 0.85
MOST_MEAN_LOG_LOSS = 0.46
# Candidate AUC and features kept, from Raykar et al.'s ICML 2008 talk on MIRVM.
PUBLISHED = {
    "musk1": (0.942, 14),
    "musk2": (0.987, 17),
    "elephant": (0.962, 16),
    "tiger": (0.980, 19),
}
HELD_TO_PUBLISHED = ("musk2", "elephant", "tiger")
AUC_ALLOWANCE = 0.015
MOST_FEATURES = 35
N_REAL = 5
MOST_FALSE_FEATURES = 1
MOST_TIME_RATIO = 1


def run(context: Context) -> dict[str, str]:
    names = ("musk1", "tiger") if context.quick else data.SEVEN_SETS
    max_folds = 2 if context.quick else None
    return {
        "mirvm-accuracy": accuracy(context, names, max_folds),
        "mirvm-published": published(context, names, max_folds),
        "mirvm-selection": selection(context, n_seeds=2 if context.quick else 20),
        "mirvm-speed": speed(context, names, max_folds),
    }


def accuracy(context: Context, names: Sequence[str], max_folds: int | None) -> str:
    """Bag-level AUC and log loss with the default settings."""
    calls = [(MIRVM(random_state=0), name, 0, None, max_folds) for name in names]
    results = context.map(cross_validate, calls, label="MIRVM, defaults")
    aucs = [result.auc for result in results]
    losses = [result.log_loss for result in results]
    auc, loss = np.mean(aucs), np.mean(losses)
    auc_target = f"at least {LEAST_MEAN_AUC}: {verdict(auc >= LEAST_MEAN_AUC)}"
    loss_target = f"at most {MOST_MEAN_LOG_LOSS}: {verdict(loss <= MOST_MEAN_LOG_LOSS)}"
    return markdown_table(
        ["", *names, "mean", "target"],
        [["bag-level AUC", *aucs, auc, auc_target], ["log loss", *losses, loss, loss_target]],
    )


def published(context: Context, names: Sequence[str], max_folds: int | None) -> str:
    """Candidate AUC and the number of features left unpruned, with the talk's settings."""
    names = [name for name in names if name in PUBLISHED]
    model = MIRVM(prior="ard", bag_size="ignore", random_state=0)
    calls = [(model, name, 0, weights, max_folds) for name in names]
    results = context.map(cross_validate, calls, label="MIRVM, the talk's settings")
    rows = []
    for name, result in zip(names, results, strict=True):
        their_auc, their_kept = PUBLISHED[name]
        counts = [np.count_nonzero(coef) for coef, _ in result.extras]
        auc, kept, least = result.candidate_auc, np.mean(counts), their_auc - AUC_ALLOWANCE
        at_mode = candidate_auc_at_mode(name, result.extras)
        target = "none"
        if name in HELD_TO_PUBLISHED:
            met = verdict(auc >= least and kept <= MOST_FEATURES)
            target = f"at least {least:.3f} with at most {MOST_FEATURES} features: {met}"
        spread = f"{kept:.1f} ({min(counts)} to {max(counts)})"
        rows.append(
            [name, auc, at_mode, spread, f"{their_auc:.3f} ({their_kept})", result.auc, target]
        )
    header = [
        "set",
        "candidate AUC",
        "the same, scored at the mode",
        "features kept: mean (range)",
        "the talk (features)",
    ]
    return markdown_table([*header, "bag-level AUC", "target"], rows)


def selection(context: Context, n_seeds: int) -> str:
    """What ``support_`` holds on simulated bags: 300 bags, 5 of 50 features real."""
    calls = [(seed,) for seed in range(n_seeds)]
    real, false = np.transpose(context.map(count_selected, calls, label="MIRVM, simulated bags"))
    return markdown_table(
        [f"over {n_seeds} simulated sets", "mean", "range", "target"],
        [
            [
                "real features selected",
                f"{real.mean():.2f}",
                f"{real.min()} to {real.max()}",
                f"all {N_REAL}: {verdict(real.min() == N_REAL)}",
            ],
            [
                "false features selected",
                f"{false.mean():.2f}",
                f"{false.min()} to {false.max()}",
                f"mean at most {MOST_FALSE_FEATURES}: "
                + verdict(false.mean() <= MOST_FALSE_FEATURES),
            ],
        ],
    )


def speed(context: Context, names: Sequence[str], max_folds: int | None) -> str:
    """CPU time of a default fit, over that of a default random forest on mean-pooled bags."""
    calls = [(name, max_folds) for name in names]
    ours, forest = np.transpose(context.map(fit_seconds, calls, label="MIRVM and forest, timed"))
    ratio = gmean(ours / forest)
    target = f"at most {MOST_TIME_RATIO}: {verdict(ratio <= MOST_TIME_RATIO)}"
    return markdown_table(
        ["CPU seconds per fit", *names, "geometric mean", "target"],
        [
            ["MIRVM", *ours, gmean(ours), ""],
            ["mean pooling + random forest", *forest, gmean(forest), ""],
            ["ratio", *(f"{value:.2f}" for value in [*ours / forest, ratio]), target],
        ],
    )


def weights(model: Any) -> tuple[np.ndarray, float]:
    return model.coef_, model.intercept_


def candidate_auc_at_mode(name: str, fits: Sequence[tuple[np.ndarray, float]]) -> float:
    """Score instances as the talk does, by ``w'x`` at the mode, instead of by their probability."""
    dataset = data.load(name)
    labels: list[int] = []
    scores: list[np.ndarray] = []
    for (_, test), (coef, intercept) in zip(dataset.folds(), fits, strict=False):
        labels.extend(dataset.y[test])
        scores.extend(bag @ coef + intercept for bag in dataset.bags[test])
    return candidate_roc_auc_score(labels, scores)


def count_selected(seed: int) -> tuple[int, int]:
    """Return the numbers of real and of false features selected on one simulated set."""
    simulated = make_bags(300, 50, N_REAL, random_state=seed)
    support = MIRVM(random_state=0).fit(simulated.bags, simulated.y).support_
    real = simulated.coef != 0
    return int(np.sum(support & real)), int(np.sum(support & ~real))


def fit_seconds(name: str, max_folds: int | None) -> NDArray[np.float64]:
    """Return the median times of MIRVM and of the forest, fitted in turn on the same folds.

    The pooling is not timed. A set with one split is fitted three times, so that the median
    leaves out the imports of a first fit.
    """
    dataset = data.load(name)
    pooled = np.array([bag.mean(axis=0) for bag in dataset.bags])
    folds = dataset.folds()[:max_folds]
    seconds = [
        [
            timed_fit(MIRVM(random_state=0), dataset.bags[train], dataset.y[train])[1],
            timed_fit(RandomForestClassifier(random_state=0), pooled[train], dataset.y[train])[1],
        ]
        for train, _ in (folds * 3 if len(folds) == 1 else folds)
    ]
    return np.median(seconds, axis=0)
