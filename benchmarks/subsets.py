"""Intervals from a sampler that reads a subset of each large bag, and from one that reads all."""

from contextlib import nullcontext
from unittest import mock

import numpy as np

from benchmarks.harness import Context, interval_cell, markdown_table, target
from benchmarks.intervals import KINDS, Setting, covered

METHODS = {
    "auto, on a subset": "auto",
    "laplace": "laplace",
    "the same chains, on all instances": "all",
}


def run(context: Context) -> dict[str, str]:
    setting = Setting(100, 64, (1500, 1500), n_sets=4, lesions=True)
    setting = Setting(20, 6, (9, 9), n_sets=1, lesions=True) if context.quick else setting
    rows, scores = [], {}
    for label, method in list(METHODS.items())[: 1 if context.quick else None]:
        calls = [(method, setting, seed) for seed in range(setting.n_sets)]
        found, warned = zip(*context.map(measure, calls, label=label), strict=True)
        scores[method] = np.mean(found, axis=0)
        rows.append([label, *(interval_cell(*k) for k in scores[method]), f"{np.mean(warned):.0%}"])
    if "all" in scores:
        ratios = scores["auto"][:, 2] / scores["all"][:, 2]
        target("interval scores within 15% of those on all instances", ratios.max() <= 1.15)
    return {
        "subsets": markdown_table([f"{setting}; {setting.n_sets} sets", *KINDS, "warned"], rows)
    }


def measure(method: str, setting: Setting, seed: int) -> tuple[list[np.ndarray], bool]:
    whole = mock.patch("bayesmil.inference.fit._AFFORDABLE", np.inf)
    with whole if method == "all" else nullcontext():
        return covered("laplace" if method == "laplace" else "auto", setting, seed)
