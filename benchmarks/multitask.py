"""What a small task gains, or loses, from being fitted beside large ones."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bayesmil import MIRVM, Bags, MultiTaskMIRVM
from bayesmil.datasets import make_bags
from bayesmil.datasets.bag_sets import BagDataset
from benchmarks import calibration, data
from benchmarks.harness import Context, markdown_table, target, timed_fit

type Labelled = tuple[Bags, np.ndarray]
ANIMALS = ("elephant", "tiger", "fox")
QUIET: dict[str, Any] = {"inference": "laplace", "draws": 200, "progress": False, "random_state": 0}


def run(context: Context) -> dict[str, str]:
    def scores(function: Callable[..., list[float]], task: Any) -> np.ndarray:
        seeds = range(1 if context.quick else 12 if function is birds else 30)
        return np.array(context.map(function, [(task, s) for s in seeds], label=str(task)))

    species = data.load("birds").tasks[: 1 if context.quick else None]
    per_species = {name: scores(birds, name) for name in species}
    rows = [
        row("simulated, 5 features shared", scores(simulated, True), 0.16),
        row("simulated, nothing shared", scores(simulated, False), -0.005),
        *(row(f"birds: {name}", aucs) for name, aucs in per_species.items()),
        row("birds, mean", np.mean(list(per_species.values()), axis=0), 0.02),
        *(
            row(name, scores(animals, name), -0.02)
            for name in ANIMALS[: 1 if context.quick else None]
        ),
        *(
            row(f"cq500, {n} scans", scores(scans, n))
            for n in (10, 20, 40)[: 1 if context.quick else None]
        ),
    ]
    header = [
        "target task",
        "alone",
        "together",
        "borrowed",
        "gain",
        '`borrow="all"`',
        "`share_mean`",
        "`transfer`",
    ]
    return {"multitask-gain": markdown_table(header, rows), "multitask-time": growth(context)}


def row(name: str, aucs: np.ndarray, least: float | None = None) -> list[Any]:
    gains = aucs[:, 1:-1] - aucs[:, :1]
    cells = [f"{g.mean():+.3f} ± {pd.Series(g).sem():.3f}" for g in gains.T]
    if least is not None:
        target(f"{name}: a gain of {least}", gains[:, 0].mean() >= least)
    return [name, *aucs.mean(axis=0)[:2], f"{aucs[:, -1].mean():.0%}", *cells]


def compare(own: Labelled, others: Mapping[str, Labelled], test: Labelled) -> list[float]:
    """The target task's held-out AUC alone, then in four ways beside others; what it borrowed."""
    X, y = Bags.from_tasks({"target": own, **others})
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        models: list[Any] = [MIRVM(**QUIET).fit(*own)]
        ways: list[dict[str, Any]] = [{}, {"borrow": "all"}, {"share_mean": True}]
        models += [MultiTaskMIRVM(**way, **QUIET).fit(X, y) for way in ways]
        sources = MultiTaskMIRVM(borrow="all", **QUIET).fit(*Bags.from_tasks(others))
        models.append(sources.set_params(borrow="learn").transfer(*own))
    bags = Bags(test[0], tasks=["target"] * len(test[0]))
    aucs = [roc_auc_score(test[1], model.predict_proba(bags)[:, 1]) for model in models]
    return [*aucs, models[1].borrowing_[models[1].tasks_ == "target"].item()]


def simulated_task(n_bags: int, features: np.ndarray, rng: np.random.Generator) -> BagDataset:
    coef = np.zeros(60)
    coef[features] = rng.uniform(1, 2, 5) * rng.choice([-1, 1], 5)
    return make_bags(n_bags, 60, coef=coef, random_state=int(rng.integers(2**31)))


def simulated(related: bool, seed: int) -> list[float]:
    rng = np.random.default_rng(seed)
    own = simulated_task(540, np.arange(5), rng)
    sources = [
        simulated_task(300, np.arange(5) + (0 if related else 5 * k), rng) for k in (1, 2, 3)
    ]
    others = {str(k): (source.bags, source.y) for k, source in enumerate(sources)}
    return compare((own.bags[:40], own.y[:40]), others, (own.bags[40:], own.y[40:]))


def halves(bags: Bags, y: np.ndarray, seed: int) -> tuple[np.ndarray, Labelled, Labelled]:
    """The training half's positions; ten bags of each class from it; the held-out half."""
    train, test = np.array_split(np.random.default_rng(seed).permutation(len(y)), 2)
    own = np.concatenate([train[y[train] == label][:10] for label in (0, 1)])
    return train, (bags[own], y[own]), (bags[test], y[test])


def birds(species: str, seed: int) -> list[float]:
    dataset = data.load("birds")
    labels = dict(zip(dataset.tasks, dataset.y.T, strict=True))
    train, own, test = halves(dataset.bags, labels.pop(species), seed)
    return compare(own, {name: (dataset.bags[train], y[train]) for name, y in labels.items()}, test)


def animals(animal: str, seed: int) -> list[float]:
    """The three sets draw on one pool of photographs: held-out ones stay out of every task."""
    sets = {name: data.load(name) for name in ANIMALS}
    dataset = sets.pop(animal)
    _, own, test = halves(dataset.bags, dataset.y, seed)
    held_out = {bag.tobytes() for bag in test[0]}
    others = {}
    for name, source in sets.items():
        train = [
            i
            for i in halves(source.bags, source.y, seed)[0]
            if source.bags[i].tobytes() not in held_out
        ]
        others[name] = source.bags[train], source.y[train]
    return compare(own, others, test)


def scans(count: int, seed: int) -> list[float]:
    """A few of cq500's CT scans, half of them positive, beside all of rsna's."""
    source, (bags, y, _) = (calibration.load(Context(), name) for name in ("rsna", "cq500"))
    train, _, test = halves(bags, y, seed)
    own = np.concatenate([train[y[train] == label][: count // 2] for label in (0, 1)])
    return compare((bags[own], y[own]), {"rsna": (source.bags, source.y)}, test)


def growth(context: Context) -> str:
    counts = (2, 4) if context.quick else (5, 10, 20, 50)
    rows = []
    for share in (False, True):
        seconds = context.map(fit_seconds, [(n, share) for n in counts], label="tasks, timed")
        ratio = (seconds[-1] / counts[-1]) / (seconds[0] / counts[0])
        rows.append([f"`share_mean={share}`", *seconds, f"{ratio:.2f}"])
    header = ["CPU seconds", *(f"{n} tasks" for n in counts), "time per task, last over first"]
    return markdown_table(header, rows)


def fit_seconds(n_tasks: int, share_mean: bool) -> float:
    """The median over three simulated problems, with 100 bags in each task."""
    seconds = []
    for rng in map(np.random.default_rng, range(3)):
        tasks = [simulated_task(100, np.arange(5), rng) for _ in range(n_tasks)]
        X, y = Bags.from_tasks({k: (task.bags, task.y) for k, task in enumerate(tasks)})
        model = MultiTaskMIRVM(share_mean=share_mean, **QUIET)
        seconds.append(timed_fit(model, X, y)[1])
    return float(np.median(seconds))
