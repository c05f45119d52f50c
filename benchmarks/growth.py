"""How each command's time and memory grow with ten times the bags, or the instances."""

import io
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stderr, redirect_stdout
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from bayesmil.cli import main
from benchmarks.harness import Context, markdown_table, target

type Size = tuple[int, int]
"""Bags, and instances per bag."""

USUAL: Size = (200, 20)
TINY: Size = (20, 4)
FEATURES = 20
COMMANDS = {
    "fit": "fit old.csv -o model.nc",
    "predict": "predict model.nc new.csv -o bags.csv --instances instances.csv",
    "evaluate": "evaluate old.csv --folds 2",
    "report": "report model.nc new.csv -o report.html",
    "calibrate": "calibrate model.nc new.csv --annotations marks.csv -o calibrated.nc",
}
_SURVIVAL = " --label time,event"


def run(context: Context) -> dict[str, str]:
    bags, instances = TINY if context.quick else USUAL
    sizes = [(bags, instances), (10 * bags, instances), (bags, 10 * instances)]
    rows = []
    for outcome in ["binary"] if context.quick else ["binary", "survival"]:
        calls = [(outcome, size, context.quick) for size in sizes[: 1 if context.quick else None]]
        usual, *larger = context.map(costs, calls, label=outcome)
        larger = larger or [usual, usual]
        for name, cost in usual.items():
            ratios = np.divide([each[name] for each in larger], cost)
            target(f"{name}, {outcome}: at most 12 times the time and memory", ratios.max() <= 12)
            cells = ["{:.1f}x, {:.1f}x".format(*pair) for pair in ratios]
            rows.append([f"`{name}`", outcome, "{:.2f} s, {:.0f} MB".format(*cost), *cells])
    header = ["command", "labels", f"{bags} bags of {instances}"]
    return {
        "growth": markdown_table([*header, "ten times the bags", "ten times the instances"], rows)
    }


def costs(outcome: str, size: Size, quick: bool) -> dict[str, tuple[float, float]]:
    """Each command's CPU seconds and added megabytes, after a tiny run has imported its code."""
    names = ["fit"] if quick else [*COMMANDS][: 4 if outcome == "survival" else None]
    lines = {name: COMMANDS[name] + _flags(name, outcome, quick) for name in names}
    with TemporaryDirectory() as folder, chdir(folder):
        write(outcome, TINY)
        for line in () if quick else lines.values():
            measured(line)
        apart(write, outcome, size)
        return {name: apart(measured, line) for name, line in lines.items()}


def _flags(name: str, outcome: str, quick: bool) -> str:
    fits = name in ("fit", "evaluate")
    labels = _SURVIVAL + " --outcome survival" * fits
    return labels * (outcome == "survival") + " --inference laplace" * (fits and quick)


def apart[T](function: Callable[..., T], *arguments: Any) -> T:
    """In a forked process, which has this one's imports but a peak of memory of its own."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def measured(line: str) -> tuple[float, float]:
    start, held, said = time.process_time(), peak(), io.StringIO()
    with redirect_stdout(said), redirect_stderr(said):
        status = main(line.split())
    if status:
        raise RuntimeError(f"bayesmil {line} failed: {said.getvalue()}")
    return time.process_time() - start, peak() - held


def peak() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def write(outcome: str, size: Size) -> None:
    """Every other bag has a tenth of its instances moved, and dies sooner. A tenth is annotated."""
    n_bags, n_instances = size
    bag, instance = np.divmod(np.arange(n_bags * n_instances), n_instances)
    witness = (bag % 2 == 1) & (instance % 10 == 0)
    for seed, name in enumerate(["old", "new"]):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(len(bag), FEATURES)) + np.outer(witness, np.arange(FEATURES) < 3)
        death, loss = rng.exponential(size=(2, n_bags))[:, bag] / [1 + 2 * (bag % 2), 1 + 0 * bag]
        survival = {"time": np.minimum(death, loss), "event": (death < loss).astype(int)}
        labels = survival if outcome == "survival" else {"label": bag % 2}
        table = pd.DataFrame(X.round(4)).add_prefix("x").assign(bag=bag + seed * n_bags, **labels)
        table.to_csv(f"{name}.csv", index=False)
    marks = pd.DataFrame({"bag": bag + n_bags, "instance": instance, "label": witness})
    marks[bag % 10 == 1].to_csv("marks.csv", index=False)
