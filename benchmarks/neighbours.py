"""What smoothing over neighbouring patches gains, and how far SCC-MIL's maps move with the seed."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesmil import MIRVM, SCCMIL, Bags
from benchmarks import images
from benchmarks.harness import Context, markdown_table, target, timed_fit

SETS = {"fundus": "default", "simulated, clearer": "rnfl"}
WAYS: dict[str, dict[str, Any]] = {"none": {"smoothing": 0}, "learned": {}, "boxes shuffled": {}}
MODELS = {
    "MIRVM, Laplace": (MIRVM(inference="laplace"), WAYS),
    "SCC-MIL": (SCCMIL(), WAYS | {"learned, another seed": {"random_state": 1}}),
}


def run(context: Context) -> dict[str, str]:
    rows = []
    for name, kind in list(SETS.items())[context.quick :]:
        extractor, folds = images.setup(context, name, kind)
        for label, (model, ways) in MODELS.items():
            found = {}
            for way, settings in list(ways.items())[context.quick : 2 if context.quick else None]:
                short = {"n_subcategories": 2, "draws": 8} if context.quick else {}
                own = {k: v for k, v in short.items() if hasattr(model, k)} | settings
                fit = clone(model).set_params(**{"progress": False, "random_state": 0} | own)
                given = fit, "shuffled" in way, extractor, name, context.quick
                parts = context.map(one_fold, [(*given, *fold) for fold in folds], label=way)
                found[way] = pd.concat(parts).sort_index()
                scores = images.scores(found[way])
                moved = movement(found["learned"], found[way]) if "seed" in way else ""
                rows.append([name, label, way, found[way]["smoothing"].mean(), *scores[:2], moved])
            if not context.quick:
                check(f"{name}, {label}", rows[-len(ways) :])
    header = ["set", "model", "smoothing", "its amount", "image AUC", "patch AUC"]
    return {"neighbours": markdown_table([*header, "nine in ten intervals move by under"], rows)}


def check(name: str, rows: list[list[Any]]) -> None:
    none, learned, shuffled, *again = rows
    target(f"{name}: smoothing lifts the patch AUC", learned[5] > none[5])
    target(f"{name}: shuffled boxes cost under 0.005", shuffled[5] > none[5] - 0.005)
    for row in again:
        target(f"{name}: the seed moves the AUC by under 0.02", abs(row[4] - learned[4]) < 0.02)
        target(f"{name}: and nine in ten intervals by under 0.08", row[6] < 0.08)


def movement(first: pd.DataFrame, second: pd.DataFrame) -> float:
    moved = np.vstack(first["ends"].tolist()) - np.vstack(second["ends"].tolist())
    return float(np.quantile(np.abs(moved).max(axis=1), 0.9))


def one_fold(
    model: Any,
    shuffled: bool,
    extractor: Any,
    name: str,
    quick: bool,
    train: np.ndarray,
    test: np.ndarray,
) -> pd.DataFrame:
    """Shuffled boxes mislead the model alone: its patches are scored at their true places."""
    found, rng = images.load(name, quick), np.random.default_rng(0)
    placed = clone(extractor).fit([found.images[i] for i in train]).transform(found.images)
    bags = Bags(placed, boxes=[*map(rng.permutation, placed.boxes)]) if shuffled else placed
    model, _ = timed_fit(model, bags[train], found.y[train])
    ends = [model.predict_interval(bags[[i]], "instance")[["lower", "upper"]] for i in test]
    return images.predictions(model, found, bags, test).assign(
        touched=[images.touches(found.masks[i], placed.boxes[i]) for i in test],
        ends=[own.to_numpy() for own in ends],
        smoothing=model.smoothing_,
    )
