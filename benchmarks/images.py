"""From photographs to regions: each kind of feature, on real and on simulated retinas.

``../shared/data/fundus`` has ``images/``, ``labels.csv`` (image, label, batch) and a PNG in
``masks/`` for each positive image. The masks are used for scoring only.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import LinearSVC

from bayesmil import MIRVM, SCCMIL
from bayesmil.datasets import make_retina_images
from bayesmil.images import PatchExtractor, rnfl
from benchmarks import data
from benchmarks.harness import Context, markdown_table, target

FUNDUS = data.FOLDER.parent / "fundus"
LABELS = {"default": "default", "rnfl": "RNFL"}
BASELINE = "pooled LLC, linear SVM"
CONTRASTS = {"simulated": 0.04, "simulated, clearer": 0.1}
TARGETS = (0.93, 0.88, 0.85)


@dataclass(frozen=True, eq=False)
class Photographs:
    images: list[Any]
    y: np.ndarray
    masks: list[np.ndarray | None]
    batch_a: np.ndarray | None = None


def run(context: Context) -> dict[str, str]:
    cv2.setNumThreads(1)
    return {"images-fundus": fundus(context), "images-simulated": simulated(context)}


def load(name: str, quick: bool) -> Photographs:
    if name in CONTRASTS:
        count, size = (4, 200) if quick else (40, 600)
        made = make_retina_images(count, size=size, contrast=CONTRASTS[name], random_state=0)
        return Photographs(list(made.images), made.y, list(made.masks))
    if not FUNDUS.is_dir():
        raise data.MissingDataError(f"{FUNDUS} is missing; benchmarks/images.py describes it.")
    table = pd.read_csv(FUNDUS / "labels.csv")
    table = table.groupby("label").head(2) if quick else table
    paths = [FUNDUS / "images" / image for image in table["image"]]
    masks = [
        np.asarray(Image.open(FUNDUS / "masks" / f"{path.stem}.png")) > 0 if label else None
        for path, label in zip(paths, table["label"], strict=True)
    ]
    return Photographs(paths, table["label"].to_numpy(), masks, (table["batch"] == "a").to_numpy())


def fundus(context: Context) -> str:
    rows = accuracy(context, "fundus", ["default"] if context.quick else list(LABELS))
    best = max((row for row in rows if row[0] == "default"), key=lambda row: row[2])
    scores = ["image AUC", "patch AUC", "top patch on a lesion"]
    for score, value, least in zip(scores, best[2:5], TARGETS, strict=True):
        target(f"{best[1]}: {score} at least {least}", value >= least)
    batch = [f"batch a: {score}" for score in scores[:2]]
    return markdown_table(["features", "model", *scores, *batch], [row[:7] for row in rows])


def simulated(context: Context) -> str:
    header = ["contrast", "model", "image AUC", "patch AUC", "top patch on striations"]
    rows = [
        [f"{CONTRASTS[name]:g}", *row[1:5]]
        for name in list(CONTRASTS)[: 1 if context.quick else None]
        for row in accuracy(context, name, ["rnfl"])
    ]
    clearer: list[Any] = [row[2] for row in rows if row[:2] == ["0.1", "SCC-MIL"]]
    target("SCC-MIL on the clearer retinas: at least 0.9", all(auc >= 0.9 for auc in clearer))
    return markdown_table(header, rows)


def setup(context: Context, name: str, kind: str) -> tuple[PatchExtractor, list[Any]]:
    """The extractor of this `kind` of features, and the folds."""
    photographs, memory = load(name, context.quick), context.cache / "patches"
    extractor = PatchExtractor(
        features=kind, memory=None if context.quick else memory, random_state=0
    )
    if name in CONTRASTS:  # Enlarging them would add nothing but work.
        extractor.set_params(longest_side=len(photographs.images[0]), patch_size=120)
    splitter = StratifiedKFold(2 if context.quick else 5, shuffle=True, random_state=0)
    return extractor, list(splitter.split(photographs.y, photographs.y))


def accuracy(context: Context, name: str, kinds: list[str]) -> list[list[Any]]:
    photographs, rows = load(name, context.quick), []
    for kind in kinds:
        extractor, folds = setup(context, name, kind)
        calls = [(extractor, name, context.quick, *fold) for fold in folds]
        results = context.map(one_fold, calls, label=f"{name}, {LABELS[kind]}")
        for model in results[0]:
            held_out = pd.concat(result[model] for result in results).sort_index()
            whole, batch = scores(held_out), photographs.batch_a
            alone = [] if batch is None else scores(held_out[batch])[:2]
            rows.append([LABELS[kind], model, *whole, *alone])
    return rows


def one_fold(
    extractor: PatchExtractor, name: str, quick: bool, train: np.ndarray, test: np.ndarray
) -> dict[str, pd.DataFrame]:
    """Each model's predictions for the test images. The dictionary sees only the training ones."""
    photographs = load(name, quick)
    images, y = photographs.images, photographs.y
    bags = clone(extractor).fit([images[i] for i in train]).transform(images)
    results = {}
    short: dict[str, Any] = {"n_init": 1, "n_subcategories": 2, "draws": 20} if quick else {}
    for label, model in {"MIRVM": MIRVM(), "SCC-MIL": SCCMIL(**short)}.items():
        model.set_params(progress=False, random_state=0).fit(bags[train], y[train])
        results[label] = predictions(model, photographs, bags, test)
    if extractor.features == "rnfl":
        pooled = np.array([pooled_llc(bag) for bag in bags])
        svm = LinearSVC(class_weight="balanced", random_state=0)
        if not quick:
            svm = GridSearchCV(svm, {"C": [0.01, 0.1, 1, 10]}, scoring="roc_auc", cv=3)
        svm.fit(pooled[train], y[train])
        results[BASELINE] = pd.DataFrame(
            {"y": y[test], "image": svm.decision_function(pooled[test])}, index=test
        )
    return results


def predictions(model: Any, found: Photographs, bags: Any, test: np.ndarray) -> pd.DataFrame:
    """For each test image and its patches, beside the truth."""
    columns = {
        "y": found.y[test],
        "touched": [touches(found.masks[i], bags.boxes[i]) for i in test],
        "image": model.predict_proba(bags[test])[:, 1],
        "patches": model.predict_instance_proba(bags[test]),
    }
    return pd.DataFrame(columns, index=test)


def pooled_llc(bag: np.ndarray) -> np.ndarray:
    """One vector an image: the mean of its patches' codes, normalised as they were."""
    return rnfl.normalise((np.sign(bag) * bag**2).mean(axis=0, keepdims=True))[0]


def touches(mask: np.ndarray | None, boxes: np.ndarray) -> np.ndarray:
    if mask is None:
        return np.zeros(len(boxes), dtype=bool)
    return np.array([mask[top:bottom, left:right].any() for top, left, bottom, right in boxes])


def scores(held_out: pd.DataFrame) -> list[Any]:
    """Image AUC, AUC over all patches of all images, and the share of top patches that hit."""
    image = roc_auc_score(held_out["y"], held_out["image"])
    if "patches" not in held_out:
        return [image, "", ""]
    patch = roc_auc_score(*(np.concatenate(held_out[c].tolist()) for c in ("touched", "patches")))
    positive = held_out[held_out["y"] == 1]
    return [image, patch, np.mean([r.touched[r.patches.argmax()] for r in positive.itertuples()])]
