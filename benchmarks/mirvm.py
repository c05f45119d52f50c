"""MIRVM's accuracy and speed, the published figures, and its selection of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesmil import MIRVM
from bayesmil.datasets import make_bags
from bayesmil.metrics import candidate_roc_auc_score
from benchmarks import data
from benchmarks.harness import Context, cross_validate, markdown_table, target
from benchmarks.harness.accuracy import accuracy

# Candidate AUC and features kept, from Raykar et al. (2008).
PUBLISHED = {
    "musk1": (0.942, 14),
    "musk2": (0.987, 17),
    "elephant": (0.962, 16),
    "tiger": (0.980, 19),
}
HELD_TO_PUBLISHED = ("musk2", "elephant", "tiger")
AUC_ALLOWANCE, MOST_FEATURES = 0.015, 35
N_REAL = 5


def run(context: Context) -> dict[str, str]:
    models = {
        name: MIRVM(inference=name, progress=False, random_state=0) for name in ("auto", "laplace")
    }
    table, means = accuracy(context, models)
    auc, loss, ratio = means["auto"]
    target("mean AUC at least 0.865", round(auc, 3) >= 0.865)
    target("log loss at most 0.43", round(loss, 3) <= 0.43)
    target("at most 50 times the forest's time", ratio <= 50)
    target("Laplace in the forest's time", means["laplace"][2] <= 1)
    return {
        "mirvm-accuracy": table,
        "mirvm-published": published(context),
        "mirvm-selection": selection(context, n_seeds=1 if context.quick else 20),
    }


def published(context: Context) -> str:
    """Candidate AUC and the number of features left unpruned, with the published settings."""
    names, max_folds = (["musk1"], 2) if context.quick else (list(PUBLISHED), None)
    model = MIRVM(prior="ard", bag_size="ignore", focus=1, random_state=0)
    calls = [(model, name, 0, weights, max_folds) for name in names]
    results = context.map(cross_validate, calls, label="MIRVM, as published")
    rows = []
    for name, result in zip(names, results, strict=True):
        their_auc, their_kept = PUBLISHED[name]
        counts = [np.count_nonzero(coef) for coef, _ in result.extras]
        auc, kept, least = result.candidate_auc, np.mean(counts), their_auc - AUC_ALLOWANCE
        at_mode = candidate_auc_at_mode(name, result.extras)
        if name in HELD_TO_PUBLISHED:
            target(f"{name}: candidate AUC {least:.3f}", auc >= least and kept <= MOST_FEATURES)
        spread = f"{kept:.1f} ({min(counts)} to {max(counts)})"
        rows.append([name, auc, at_mode, spread, f"{their_auc:.3f} ({their_kept})", result.auc])
    header = [
        "set",
        "candidate AUC",
        "the same, scored at the mode",
        "features kept: mean (range)",
        "published (features)",
        "bag-level AUC",
    ]
    return markdown_table(header, rows)


def selection(context: Context, n_seeds: int) -> str:
    """What ``support_`` holds on simulated bags: 300 bags, 5 of 50 features real."""
    calls = [(seed,) for seed in range(n_seeds)]
    real, false = np.transpose(context.map(count_selected, calls, label="MIRVM, simulated bags"))
    target("all real features, and one false", real.min() == N_REAL and false.mean() <= 1)
    rows = [
        [f"{kind} features selected", f"{counts.mean():.2f}", f"{counts.min()} to {counts.max()}"]
        for kind, counts in {"real": real, "false": false}.items()
    ]
    return markdown_table([f"over {n_seeds} simulated sets", "mean", "range"], rows)


def weights(model: Any) -> tuple[np.ndarray, float]:
    return model.coef_, model.intercept_


def candidate_auc_at_mode(name: str, fits: Sequence[tuple[np.ndarray, float]]) -> float:
    """Score instances as published, by ``w'x`` at the mode, instead of by their probability."""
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
    support = MIRVM(progress=False, random_state=0).fit(simulated.bags, simulated.y).support_
    real = simulated.coef != 0
    return int(np.sum(support & real)), int(np.sum(support & ~real))
