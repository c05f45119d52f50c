"""Linear MIRVM on large simulated data in memory: speed, memory, and how both grow."""

import time
import tracemalloc
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any
from unittest import mock

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from bayesmil import MIRVM
from benchmarks.harness import Context, markdown_table, target

type Shape = tuple[int, int, int]
"""Bags, instances per bag, features."""

SLIDES: Shape = (2000, 500, 256)
GROWTH: dict[str, tuple[Shape, Shape]] = {
    "instances": ((1000, 200, 128), (1000, 2000, 128)),
    "bags": ((10_000, 20, 128), (100_000, 20, 128)),
    "features": ((1000, 400, 64), (1000, 400, 640)),
}


def run(context: Context) -> dict[str, str]:
    shape = (100, 100, 16) if context.quick else SLIDES
    growth = {"bags": ((50, 20, 8), (500, 20, 8))} if context.quick else GROWTH
    threads = sorted({1, cpu_count()})
    timings = context.map(time_against_products, [(shape, n) for n in threads], label="products")
    ((added, gap, auc),) = context.map(memory_and_agreement, [(shape,)], label="plain path")
    target("a fit in 40 products", all(fit / product <= 40 for fit, product, _ in timings))
    target("at most 25% more memory", added <= 0.25)
    rows: list[list[object]] = [
        [
            f"fit time in products `X @ v`, {n} thread{'s' * (n > 1)}",
            f"{fit / product:.1f} ({fit:.2f} s over {product:.3f} s; {steps} steps)",
        ]
        for n, (fit, product, steps) in zip(threads, timings, strict=True)
    ]
    rows += [
        ["peak memory added, over the data's size", f"{added:.1%}"],
        ["largest gap to the plain path in a held-out probability", f"{gap:.0e}"],
        ["held-out AUC", auc],
    ]
    if find_spec("torchmil") and not context.quick:
        ((seconds, epochs, reached),) = context.map(abmil, [(shape, auc)], label="ABMIL")
        result = f"{seconds:.1f} s, {epochs:g} epochs, AUC {reached:.3f}"
        rows.append(
            [f"torchmil's ABMIL, trained towards that AUC on {threads[-1]} threads", result]
        )
    return {
        "scale-speed": markdown_table(["", "measured"], rows),
        "scale-growth": growth_table(context, growth),
    }


def simulate(shape: Shape, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """In a positive bag, 1% of the instances (at least one) move 2 sd in five features."""
    X = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
    X[1::2, : max(shape[1] // 100, 1), :5] += 2
    return X, np.arange(shape[0]) % 2


def fit(X: Any, y: np.ndarray) -> MIRVM:
    return MIRVM(inference="laplace", progress=False, random_state=0).fit(X, y)


def seconds_of(work: Callable[[], object], repeats: int) -> float:
    """The median time on the clock."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def traced_fit(X: Any, y: np.ndarray) -> tuple[MIRVM, int]:
    """The model, and the peak of the bytes allocated while fitting it."""
    tracemalloc.start()
    try:
        return fit(X, y), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def time_against_products(shape: Shape, threads: int) -> tuple[float, float, int]:
    X, y = simulate(shape)
    rows = X.reshape(-1, shape[2])
    with threadpool_limits(threads):
        steps = int(fit(X, y).n_iter_)
        product = seconds_of(lambda: rows @ rows[0], 15)
        return seconds_of(lambda: fit(X, y), 3), product, steps


def memory_and_agreement(shape: Shape) -> tuple[float, float, float]:
    (X, y), (X_new, y_new) = simulate(shape), simulate((200, *shape[1:]), seed=1)
    model, peak = traced_fit(X, y)
    proba = model.predict_proba(X_new)[:, 1]
    with mock.patch("bayesmil.data.access.LARGE", np.inf):
        plain = fit(X, y).predict_proba(X_new)[:, 1]
    return peak / X.nbytes, np.abs(proba - plain).max(), roc_auc_score(y_new, proba)


def abmil(shape: Shape, goal: float) -> tuple[float, float, float]:
    """Adam at 1e-3 on batches of 8 bags, for at most 10 epochs. Scoring is not timed."""
    import torch
    from torchmil.models import ABMIL

    torch.manual_seed(0)
    torch.set_num_threads(cpu_count())
    X, y = map(torch.from_numpy, simulate(shape))
    X_new, y_new = simulate((200, *shape[1:]), seed=1)
    network = ABMIL(in_shape=shape[1:])
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3)
    seconds, seen, auc = 0.0, 0, 0.0
    while auc < goal - 0.005 and seen < 10 * len(X):
        start = time.perf_counter()
        for batch in torch.randperm(len(X))[: len(X) // 4].split(8):
            optimiser.zero_grad()
            losses = network.compute_loss(y[batch], X[batch], None)[1]
            torch.stack(list(losses.values())).sum().backward()
            optimiser.step()
            seen += len(batch)
        seconds += time.perf_counter() - start
        with torch.no_grad():
            auc = roc_auc_score(y_new, network(torch.from_numpy(X_new)).numpy())
    return seconds, seen / len(X), auc


def growth_table(context: Context, growth: dict[str, tuple[Shape, Shape]]) -> str:
    rows = []
    for name, shapes in growth.items():
        small, large = context.map(cost, [(shape,) for shape in shapes], label=name)
        rows.append(
            [
                f"ten times the {name}",
                " to ".join(" x ".join(f"{n:,}" for n in s) for s in shapes),
                *(f"{a:.3g} to {b:.3g} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True)),
            ]
        )
    n_bags, width = (40, 500) if context.quick else (1000, 20_000)
    ((seconds, megabytes, auc),) = context.map(on_text, [(n_bags, width)], label="sparse")
    size = f"{n_bags:,} x 50 x {width:,} ({n_bags * 50 * width * 8 / 1e6:,.0f} MB if dense)"
    rows.append(
        [f"sparse word counts (held-out AUC {auc:.3f})", size, f"{seconds:.3g}", f"{megabytes:.3g}"]
    )
    return markdown_table(["", "bags x instances x features", "CPU seconds", "MB added"], rows)


def cost(shape: Shape) -> tuple[float, float]:
    X, y = simulate(shape)
    start = time.process_time()
    fit(X, y)
    return time.process_time() - start, traced_fit(X, y)[1] / 1e6


def on_text(n_bags: int, width: int) -> tuple[float, float, float]:
    """Twenty random words per instance; one instance of a positive bag has one of five markers."""
    rng, y = np.random.default_rng(0), np.arange(n_bags + 200) % 2
    bags = []
    for label in y:
        words = rng.integers(5, width, 1000)
        words[0] = rng.integers(5) if label else words[0]
        bags.append(sparse.csr_array((np.ones(1000), (np.arange(1000) // 20, words)), (50, width)))
    start = time.process_time()
    model, peak = traced_fit(bags[:n_bags], y[:n_bags])
    seconds = time.process_time() - start
    return seconds, peak / 1e6, roc_auc_score(y[n_bags:], model.predict_proba(bags[n_bags:])[:, 1])
