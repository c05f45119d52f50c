"""Bayesian SCC-MIL at its defaults: accuracy, speed, seeds, rare witnesses, region intervals."""

import warnings
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from bayesmil import SCCMIL, Bags
from bayesmil.inference.checks.draws import judged_draws
from bayesmil.inference.checks.mixing import THOROUGH, mixing
from benchmarks import data
from benchmarks.harness import (
    Context,
    interval_cell,
    interval_scores,
    markdown_table,
    target,
    timed_fit,
)
from benchmarks.harness.accuracy import accuracy

METHODS = ("auto", "ensemble")
NETWORKS = {"weak": (300, 3, 3.0), "strong": (600, 10, 6.0)}
"""Training bags, r, and the sd of the second layer's weights."""
WITNESSES = ((150, 80, 2), (100, 500, 3), (60, 5000, 5))
"""Bags, instances in each, and witnesses in a positive one."""
N_SETS, N_BY_NUTS, HELD_OUT = 6, {"weak": 3, "strong": 0}, 100
QUIET: dict[str, Any] = {"progress": False, "random_state": 0}


def run(context: Context) -> dict[str, str]:
    small: dict[str, Any] = {"n_subcategories": 2, "draws": 20} if context.quick else {}
    table, means = accuracy(context, {"auto": SCCMIL(**QUIET, **small)})
    auc, loss, ratio = means["auto"]
    target("mean AUC at least 0.862", auc >= 0.862)
    target("log loss at most 0.45", loss <= 0.45)
    target("at most 40 times the forest's time", ratio <= 40)
    return {
        "sccmil-accuracy": table,
        "sccmil-seeds": seeds(context, small),
        "sccmil-witnesses": witnesses(context, small),
        "sccmil-regions": regions(context, small),
    }


def seeds(context: Context, settings: dict[str, Any]) -> str:
    names = ("musk1",) if context.quick else data.SEVEN_SETS
    found = np.array(context.map(under_two_seeds, [(n, settings) for n in names], label="seeds"))
    target("nine in ten region intervals move by under 0.08", found[:, 2].max() < 0.08)
    rows = [
        ["largest R-hat", *found[:, 0]],
        ["least ESS", *(f"{ess:.0f}" for ess in found[:, 1])],
        ["nine in ten region intervals move by under", *found[:, 2]],
    ]
    return markdown_table(["", *names], rows)


def under_two_seeds(name: str, settings: dict[str, Any]) -> list[float]:
    """On the first fold. An interval moves as far as the further of its ends."""
    dataset = data.load(name)
    (train, test), ends, mixed = dataset.folds()[0], [], []
    for seed in (0, 1):
        model = SCCMIL(progress=False, random_state=seed, **settings)
        model, _ = timed_fit(model, dataset.bags[train], dataset.y[train])
        mixed.append(mixing(judged_draws(model.idata_), THOROUGH))
        ends.append(model.predict_interval(dataset.bags[test], "instance")[["lower", "upper"]])
    moved = (ends[0] - ends[1]).abs().max(axis=1).quantile(0.9)
    return [max(m.rhat for m in mixed), min(m.ess for m in mixed), moved]


def witnesses(context: Context, settings: dict[str, Any]) -> str:
    shapes = [(20, 10, 2)] if context.quick else WITNESSES
    results = context.map(on_witnesses, [(*s, settings) for s in shapes], label="rare witnesses")
    for shape, (bag_auc, _, mean, _) in zip(shapes, results, strict=True):
        target(f"{shape}: bag AUC 0.95, mean region under 0.05", bag_auc > 0.95 and mean < 0.05)
    header = ["bags", "instances", "witnesses", "bag AUC", "region AUC", "mean region probability"]
    rows = [[*s, *found[:3], f"{found[3]:.0f}"] for s, found in zip(shapes, results, strict=True)]
    return markdown_table([*header, "median r"], rows)


def on_witnesses(n_bags: int, size: int, count: int, settings: dict[str, Any]) -> list[float]:
    """Witnesses lie 2.5 sd out in five of 20 features."""
    X = np.random.default_rng(0).standard_normal((2, n_bags, size, 20), dtype=np.float32)
    y, truth = np.arange(n_bags) % 2, np.zeros((n_bags, size), dtype=bool)
    truth[y == 1, :count] = True
    X[..., :5] += 2.5 * truth[..., None]
    model, _ = timed_fit(SCCMIL(**QUIET, **settings), X[0], y)
    proba = np.ravel(model.predict_instance_proba(X[1]))
    aucs = roc_auc_score(y, model.predict_proba(X[1])[:, 1]), roc_auc_score(truth.ravel(), proba)
    return [*aucs, proba.mean(), float(model.idata_["posterior"]["r"].median())]


def regions(context: Context, settings: dict[str, Any]) -> str:
    rows = []
    for signal, network in list(NETWORKS.items())[: 1 if context.quick else None]:
        found, first = {}, N_BY_NUTS[signal]
        counts = {"auto": N_SETS, "ensemble": N_SETS, "nuts": first, "fixed": N_SETS}
        counts = {"auto": 1, "fixed": 1} if context.quick else counts
        for name, count in filter(itemgetter(1), counts.items()):
            calls = [(name, *network, seed, settings) for seed in range(count)]
            found[name] = np.array(context.map(on_network, calls, label=f"{signal}, {name}"))
        cells = [
            interval_cell(*found[n].mean(axis=0)) if n in found else "" for n in (*METHODS, "fixed")
        ]
        rows.append([signal, len(found["auto"]), *cells, ""])
        target(f"{signal} signal: coverage at least 85%", found["auto"][:, 0].mean() >= 0.85)
        if "nuts" in found:
            paired = {name: scores[:first].mean(axis=0) for name, scores in found.items()}
            cells = [interval_cell(*paired[name]) for name in (*METHODS, "fixed", "nuts")]
            rows.append([signal, f"the first {first}", *cells])
            target(
                f"{signal} signal: within 15% of NUTS",
                paired["auto"][2] <= 1.15 * paired["nuts"][2],
            )
    return markdown_table(["signal", "sets", *METHODS, "one fixed interval", "nuts"], rows)


def on_network(
    inference: str, n_bags: int, r: float, spread: float, seed: int, settings: dict[str, Any]
) -> np.ndarray:
    """A random network of 4 sub-categories on 8 features labels bags of 2 to 11 instances.

    The "fixed" interval is the central 90% of the training regions' true probabilities.
    """
    rng = np.random.default_rng(seed)
    M, offsets, w = rng.normal(size=(8, 4)), rng.normal(size=4), rng.normal(0, spread, 4)
    bags = Bags(rng.normal(size=(size, 8)) for size in rng.integers(2, 12, n_bags + HELD_OUT))
    logits = [expit(bag @ M + offsets) @ w for bag in bags]
    middle = np.median([z.max() for z in logits])
    proba = [expit(z - middle + 1) for z in logits]
    y = rng.random(len(bags)) < [np.mean(p**r) ** (1 / r) for p in proba]
    truth = np.concatenate(proba[n_bags:])
    if inference == "fixed":
        ends = np.quantile(np.concatenate(proba[:n_bags]), [0.05, 0.95])
        table = pd.DataFrame(np.tile(ends, (len(truth), 1)), columns=["lower", "upper"])
    else:
        short: dict[str, Any] = (
            {"chains": 1, "tune": 300, "draws": 400} if inference == "nuts" else {}
        )
        model = SCCMIL(inference=inference, **QUIET, **settings, **short)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            table = model.fit(bags[:n_bags], y[:n_bags]).predict_interval(bags[n_bags:], "instance")
    return interval_scores(table, truth).mean(axis=1)
