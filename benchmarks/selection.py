"""What `SparseMIRVM` keeps, what that costs in accuracy and time, and what it finds in noise."""

from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import gmean

from bayesmil import MIRVM, SparseMIRVM
from benchmarks.harness import Context, cross_validate, markdown_table, target, timed_fit

SETS = ("musk1", "musk2", "elephant", "tiger", "ucsb", "dr")
QUIET: dict[str, Any] = {"progress": False, "random_state": 0}
N_BLOCKS, BLOCK, N_REAL, N_SETS = 20, 5, 5, 10
SIMULATED = {
    "correlated blocks": (300, 0.9, 1.5),
    "correlated blocks, few bags": (100, 0.9, 1.5),
    "separable": (100, 0.0, 1000.0),
    "random labels": (300, 0.9, 0.0),
    "random labels, few bags": (100, 0.0, 0.0),
}
"""Bags, the correlation within a block, and the size of a real weight."""


def run(context: Context) -> dict[str, str]:
    return {"selection-accuracy": accuracy(context), "selection-simulated": simulated(context)}


def count_selected(model: Any) -> int:
    return int(model.support_.sum())


def accuracy(context: Context) -> str:
    names, max_folds = (SETS[:1], 1) if context.quick else (SETS, None)
    models = {
        "`SparseMIRVM`": SparseMIRVM(**QUIET),
        "`MIRVM`": MIRVM(**QUIET),
        '`prior="ard"`': MIRVM(prior="ard", **QUIET),
    }
    rows: list[list[object]] = []
    aucs, counts, seconds = [], [], []
    for label, model in models.items():
        calls = [(model, name, 0, count_selected, max_folds) for name in names]
        results = context.map(cross_validate, calls, label=label)
        aucs.append(own := [result.auc for result in results])
        counts.append(kept := [np.mean(result.extras) for result in results])
        seconds.append(np.array([np.median(result.fit_seconds) for result in results]))
        losses = [result.log_loss for result in results]
        rows.append([label, "features selected", *(f"{n:.1f}" for n in (*kept, np.mean(kept)))])
        if label != "`MIRVM`":  # Its accuracy has a table of its own.
            rows.append(["", "bag-level AUC", *own, np.mean(own)])
            rows.append(["", "log loss", *losses, np.mean(losses)])
    ratios, (sparse, full, ard) = seconds[0] / seconds[1], np.mean(aucs, axis=1)
    rows.insert(3, ["", "fit time / MIRVM's", *(f"{r:.1f}" for r in (*ratios, gmean(ratios)))])
    target("at most 20 features, and one on each", np.mean(counts[0]) <= 20 and min(counts[0]) >= 1)
    target("AUC within 0.015 of the full model's", sparse >= full - 0.015)
    target("AUC 0.03 above ARD's", sparse >= ard + 0.03)
    target("at most 3 times MIRVM's time", gmean(ratios) <= 3)
    return markdown_table(["", "", *names, "mean (geometric for time)"], rows)


def simulated(context: Context) -> str:
    rows = []
    for label, (n_bags, correlation, weight) in list(SIMULATED.items())[
        : 1 if context.quick else None
    ]:
        calls = [
            (n_bags, correlation, weight, seed) for seed in range(1 if context.quick else N_SETS)
        ]
        selected, found, listed, false = np.mean(context.map(on_blocks, calls, label=label), axis=0)
        shares = [f"{share:.0%}" if weight else "" for share in (found, listed)]
        rows.append(
            [label, n_bags, f"{selected:.1f}", *shares, f"{false if weight else selected:.1f}"]
        )
        if not weight:
            target(f"{label}: at most 0.5 features", selected <= 0.5)
        elif n_bags >= 300:
            target(f"{label}: 90% found, and one from other blocks", listed >= 0.9 and false <= 1)
    header = ["selected", "real ones selected", "or listed as a stand-in", "from other blocks"]
    return markdown_table(["", "bags", *header], rows)


def on_blocks(n_bags: int, correlation: float, weight: float, seed: int) -> list[float]:
    """Bags of 2 to 10 instances. One feature in each of the first `N_REAL` blocks is real."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 11, n_bags)
    common, own = (rng.normal(size=(sizes.sum(), N_BLOCKS, k)) for k in (1, BLOCK))
    rows = (correlation**0.5 * common + (1 - correlation) ** 0.5 * own).reshape(len(own), -1)
    real = BLOCK * np.arange(N_REAL) + rng.integers(BLOCK, size=N_REAL)
    logits = weight * (rows[:, real] @ rng.choice([-1, 1], N_REAL) - 3)
    positive, ends = rng.random(len(rows)) < expit(logits), np.cumsum(sizes)[:-1]
    y = (
        np.array([bag.any() for bag in np.split(positive, ends)])
        if weight
        else np.arange(n_bags) % 2
    )
    model, _ = timed_fit(SparseMIRVM(**QUIET), np.split(rows, ends), y)
    selected = np.flatnonzero(model.support_)
    listed = {*selected, *(k for others in model.feature_relevance()["stand_ins"] for k in others)}
    shares = [np.isin(real, list(found)).mean() for found in (selected, listed)]
    return [len(selected), *shares, int(np.sum(selected >= BLOCK * N_REAL))]
