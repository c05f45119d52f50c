"""Pretrained networks on the fundus photographs: as encoders of patches, and fine-tuned whole."""

import time
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from bayesmil import MIRVM, Bags
from bayesmil.images import PatchExtractor
from benchmarks import data, images
from benchmarks.baselines.cnn import fine_tuned_scores
from benchmarks.harness import Context, markdown_table, target, timed_fit

RESNET, DINO = "timm/resnet18.a1_in1k", "facebook/dinov2-small"
FEATURES = {"default": "default", RESNET: "ResNet-18", DINO: "DINOv2-small at 98 pixels"}


def run(context: Context) -> dict[str, str]:
    if context.quick or not (find_spec("timm") and find_spec("transformers")):
        raise data.MissingDataError("it needs the extra `encoders`, transformers, and a full run.")
    found = images.load("fundus", quick=False)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(found.y, found.y))
    order, rows, seconds = np.argsort(np.concatenate([test for _, test in folds])), [], []
    parts = context.map(fine_tuned, folds, label="fine-tuning")
    whole, a = np.concatenate(parts)[order], found.batch_a
    aucs = roc_auc_score(found.y, whole), roc_auc_score(found.y[a], whole[a])
    for name, label in FEATURES.items():
        ((bags, each),) = context.map(described, [(name,)], label=label)
        parts = context.map(one_fold, [(bags, *fold) for fold in folds], label=label)
        held_out = pd.concat(parts).sort_index()
        scores = [*images.scores(held_out), images.scores(held_out[a])[0]]
        rows.append([f"{label}, MIRVM", *scores, f"{each:.2f}"])
        seconds.append(each)
    rows.append(["ResNet-18, fine-tuned on whole images", aucs[0], "", "", aucs[1], ""])
    target("default features in half of ResNet-18's time", seconds[0] <= seconds[1] / 2)
    header = ["", "image AUC", "patch AUC", "top patch on a lesion", "batch a: image AUC"]
    return {"encoders": markdown_table([*header, "CPU seconds to describe an image"], rows)}


def dinov2() -> Any:
    """It is not timm's, so it goes in as a module of one's own, with its normalisation."""
    from torch.nn import Sequential
    from torchvision.transforms import Normalize
    from transformers import AutoModel

    normalise = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return Sequential(normalise, AutoModel.from_pretrained(DINO))


def described(name: str) -> tuple[Bags, float]:
    """The bags, and the time from file to bag once the network is loaded."""
    import torch

    torch.set_num_threads(1)
    settings: dict[str, Any] = (
        {"features": dinov2(), "input_size": 98} if name == DINO else {"features": name}
    )
    paths, extractor = images.load("fundus", False).images, PatchExtractor(stride=96, **settings)
    extractor.transform(paths[:1])
    start = time.process_time()
    return extractor.transform(paths), (time.process_time() - start) / len(paths)


def one_fold(bags: Bags, train: np.ndarray, test: np.ndarray) -> pd.DataFrame:
    found = images.load("fundus", False)
    model = timed_fit(
        MIRVM(inference="laplace", draws=200, progress=False, random_state=0),
        bags[train],
        found.y[train],
    )[0]
    return images.predictions(model, found, bags, test)


def fine_tuned(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    found = images.load("fundus", False)
    paths = np.array(found.images)
    return fine_tuned_scores(RESNET, list(paths[train]), found.y[train], list(paths[test]))
