"""Bayesian SCC-MIL at its defaults: accuracy, speed, and its posterior over regions."""

import numpy as np
from scipy.special import expit
from scipy.stats import gmean
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from bayesmil import MIRVM, SCCMIL, Bags
from benchmarks import data
from benchmarks.harness import Context, cross_validate, markdown_table, target, timed_fit


def run(context: Context) -> dict[str, str]:
    return {"sccmil-accuracy": accuracy(context), "sccmil-regions": regions(context)}


def accuracy(context: Context) -> str:
    names, max_folds = (("musk1",), 2) if context.quick else (data.SEVEN_SETS, None)
    model = SCCMIL(progress=False, random_state=0)
    results = context.map(
        cross_validate, [(model, n, 0, None, max_folds) for n in names], label="SCC-MIL"
    )
    ratios = context.map(time_ratio, [(name,) for name in names], label="SCC-MIL, timed")
    aucs, losses = [r.auc for r in results], [r.log_loss for r in results]
    auc, loss, ratio = np.mean(aucs), np.mean(losses), gmean(ratios)
    times = [f"{value:.1f}" for value in (*ratios, ratio)]
    rows: list[list[object]] = [
        ["bag-level AUC", *aucs, auc, f"at least 0.86: {verdict(auc >= 0.86)}"],
        ["log loss", *losses, loss, f"at most 0.47: {verdict(loss <= 0.47)}"],
        ["fit time over a pooled random forest's", *times, f"at most 25: {verdict(ratio <= 25)}"],
    ]
    return markdown_table(["", *names, "mean (geometric for time)", "target"], rows)


def time_ratio(name: str) -> float:
    dataset = data.load(name)
    train = dataset.folds()[0][0]
    bags, y = dataset.bags[train], dataset.y[train]
    ours = timed_fit(SCCMIL(progress=False, random_state=0), bags, y)[1]
    pooled = [bag.mean(axis=0) for bag in bags]
    return ours / timed_fit(RandomForestClassifier(random_state=0), pooled, y)[1]


def regions(context: Context) -> str:
    seeds = [(seed,) for seed in range(1 if context.quick else 20)]
    ours, linear, near, far = np.mean(context.map(on_clusters, seeds, label="clusters"), axis=0)
    covered, width = np.mean(context.map(on_own_model, seeds, label="own model"), axis=0)
    met = verdict(covered >= 0.85)
    rows: list[list[object]] = [
        ["four positive clusters: instance AUC, SCC-MIL", ours, ""],
        ["the same, linear MIRVM", linear, ""],
        ["mean width of the 90% intervals, regions like those in training", near, ""],
        [
            "the same regions, moved 8 sd in a random direction",
            far,
            f"wider: {verdict(far > near)}",
        ],
        [
            "bags drawn from the model: coverage of region probabilities",
            covered,
            f"at least 0.85: {met}",
        ],
        ["the mean width of those intervals", width, ""],
    ]
    return markdown_table([f"mean over {len(seeds)} simulated sets", "", "target"], rows)


def on_clusters(seed: int) -> list[float]:
    """Positive instances lie 4 sd out, either way along either of two axes."""
    rng, y = np.random.default_rng(seed), np.arange(400) % 2
    centers = 4 * np.vstack([np.eye(2, 10), -np.eye(2, 10)])
    labels = [np.arange(rng.integers(5, 21)) < label * rng.integers(1, 4) for label in y]
    bags = Bags(rng.normal(size=(len(on), 10)) + np.outer(on, rng.choice(centers)) for on in labels)
    test, truth = bags[200:], np.concatenate(labels[200:])
    models = [
        cls(progress=False, random_state=seed).fit(bags[:200], y[:200]) for cls in (SCCMIL, MIRVM)
    ]
    aucs = [roc_auc_score(truth, np.concatenate(m.predict_instance_proba(test))) for m in models]
    directions = rng.normal(size=(50, 10))
    moved = [bag + 8 * d / np.linalg.norm(d) for bag, d in zip(test[:50], directions, strict=True)]
    tables = [models[0].predict_interval(X, "instance") for X in (test[:50], moved)]
    return [*aucs, *((table["upper"] - table["lower"]).mean() for table in tables)]


def on_own_model(seed: int) -> list[float]:
    """A network of 4 random sub-categories on 8 features, pooled with r = 3; 300 training bags."""
    rng = np.random.default_rng(seed)
    M, offsets, w = rng.normal(size=(8, 4)), rng.normal(size=4), rng.normal(0, 3, 4)
    bags = Bags(rng.normal(size=(size, 8)) for size in rng.integers(2, 12, 400))
    proba = [expit((expit(bag @ M + offsets) - 0.5) @ w - 0.5) for bag in bags]
    y = rng.random(400) < [np.mean(p**3) ** (1 / 3) for p in proba]
    model = SCCMIL(progress=False, random_state=seed).fit(bags[:300], y[:300])
    table, truth = model.predict_interval(bags[300:], "instance"), np.concatenate(proba[300:])
    inside = (table["lower"] <= truth) & (truth <= table["upper"])
    return [inside.mean(), (table["upper"] - table["lower"]).mean()]
