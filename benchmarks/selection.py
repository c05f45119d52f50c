"""What `SparseMIRVM` keeps, what that costs in accuracy and time, and what it finds in noise."""

import warnings
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import expit
from scipy.stats import gmean
from sklearn.metrics import jaccard_score, log_loss, roc_auc_score

from bayesmil import MIRVM, SparseMIRVM
from benchmarks.data import SEVEN_SETS, load
from benchmarks.harness import Context, markdown_table, target, timed_fit

MODELS, N_SEEDS = ("`SparseMIRVM`", "its full model", '`prior="ard"`'), 2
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


def on_fold(name: str, fold: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The test labels; each of the `MODELS`' probabilities; and how many features each selects."""
    train, test = (data := load(name)).folds()[fold]
    sparse, ard = (
        timed_fit(model, data.bags[train], data.y[train])[0]
        for model in (SparseMIRVM(**QUIET), MIRVM(prior="ard", **QUIET))
    )
    models = sparse, sparse.members_["full"], ard
    with warnings.catch_warnings(action="ignore"):
        proba = np.array([model.predict_proba(data.bags[test])[:, 1] for model in models])
    return data.y[test], proba, [int(model.support_.sum()) for model in models]


def on_all(model: Any, name: str) -> tuple[np.ndarray, float]:
    fitted, seconds = timed_fit(model, (data := load(name)).bags, data.y)
    return fitted.support_, seconds


def accuracy(context: Context) -> str:
    names = SEVEN_SETS[: 1 if context.quick else None]
    found = [on_set(context, name) for name in names]
    counts, aucs, losses, (overlap, ratios) = (
        np.transpose(own) for own in zip(*found, strict=True)
    )
    rows: list[list[object]] = []
    for label, kept, auc, loss in zip(MODELS, counts, aucs, losses, strict=True):
        rows.append([label, "features selected", *(f"{n:.1f}" for n in (*kept, kept.mean()))])
        rows += [["", "bag-level AUC", *auc, auc.mean()], ["", "log loss", *loss, loss.mean()]]
    rows.insert(3, ["", "overlap between seeds", *(f"{j:.2f}" for j in (*overlap, overlap.mean()))])
    rows.insert(4, ["", "fit time / MIRVM's", *(f"{r:.1f}" for r in (*ratios, gmean(ratios)))])
    sparse, full, ard = aucs.mean(axis=1)
    target("at most 20 features, and one on each", counts[0].mean() <= 20 and counts[0].min() >= 1)
    target("an overlap of 0.7 between seeds", overlap.mean() >= 0.7)
    target("AUC within 0.015 of the full model's", sparse >= full - 0.015)
    target("AUC 0.03 above ARD's", sparse >= ard + 0.03)
    target("at most 3 times MIRVM's time", gmean(ratios) <= 3)
    return markdown_table(["", "", *names, "mean (geometric for time)"], rows)


def on_set(context: Context, name: str) -> tuple[Any, ...]:
    """By model: features, AUC and log loss. Then the overlap and the ratio of times."""
    calls = [(name, k) for k in range(1 if context.quick else len(load(name).folds()))]
    y, proba, counts = zip(*context.map(on_fold, calls, label=name), strict=True)
    scores = [
        [score(np.hstack(y), own) for own in np.hstack(proba)]
        for score in (roc_auc_score, log_loss)
    ]
    models = [SparseMIRVM(progress=False, random_state=seed) for seed in range(N_SEEDS)]
    if context.quick:
        return counts[0], *scores, (np.nan, np.nan)
    whole = [(model, name) for model in (*models, MIRVM(**QUIET))]
    (*supports, _), seconds = zip(*context.map(on_all, whole, label="seeds"), strict=True)
    overlap = np.mean([jaccard_score(*pair, zero_division=1) for pair in combinations(supports, 2)])
    return np.mean(counts, axis=0), *scores, (overlap, np.median(seconds[:-1]) / seconds[-1])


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
