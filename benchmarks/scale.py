"""Large simulated data in memory: speed, memory, how both grow, and the size of model files."""

import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from bayesmil import MIRVM, SCCMIL, AutoMIL, save
from benchmarks.harness import Context, markdown_table, target, timed_fit

type Shape = tuple[int, int, int]
"""Bags, instances per bag, features."""

SLIDES: Shape = (2000, 500, 256)
WITNESSES = {(2, 5): 30, (1, 10): 40}
"""Their shift and its number of features; and the target for a fit on one thread, in products."""
LINEAR = MIRVM(inference="laplace", progress=False, random_state=0)
NETWORK_GROWTH = (200, 20, 64), (2000, 20, 64)
GROWTH: dict[str, tuple[Shape, Shape]] = {
    "instances": ((1000, 200, 128), (1000, 2000, 128)),
    "bags": ((10_000, 20, 128), (100_000, 20, 128)),
    "features": ((1000, 400, 64), (1000, 400, 640)),
}


def run(context: Context) -> dict[str, str]:
    shape = (100, 100, 16) if context.quick else SLIDES
    growth = {"bags": ((50, 20, 8), (500, 20, 8))} if context.quick else GROWTH
    calls = [(shape, n, *witnesses) for n in sorted({1, cpu_count()}) for witnesses in WITNESSES]
    calls, rows = calls[:1] if context.quick else calls, list[list[object]]()
    timings = context.map(time_against_products, calls, label="products")
    for (_, n, shift, count), (seconds, product) in zip(calls, timings, strict=True):
        name = f"witnesses {shift} sd out in {count} features, {n} thread{'s' * (n > 1)}"
        target(name, seconds / product <= (WITNESSES[shift, count] if n == 1 else 45))
        measured = f"{seconds / product:.0f} ({seconds:.2f} s over {product:.3f} s)"
        rows.append([f"fit time in products `X @ v`: {name}", measured])
    ((added, gap, auc),) = context.map(memory_and_agreement, [(shape,)], label="plain path")
    target("at most 25% more memory", added <= 0.25)
    rows += [
        ["peak memory added, over the data's size", f"{added:.1%}"],
        ["largest gap in a held-out probability to a plain search on a float64 copy", f"{gap:.0e}"],
        ["held-out AUC", auc],
    ]
    return {
        "scale-speed": markdown_table(["", "measured"], rows),
        "scale-growth": growth_table(context, growth),
        "scale-files": files_table(context),
    }


def simulate(
    shape: Shape, seed: int = 0, shift: int = 2, count: int = 5
) -> tuple[np.ndarray, np.ndarray]:
    """In a positive bag, 1% of the instances (at least one) move `shift` sd in `count` features."""
    X = np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)
    X[1::2, : max(shape[1] // 100, 1), :count] += shift
    return X, np.arange(shape[0]) % 2


def seconds_of(work: Callable[[], object], repeats: int) -> float:
    """The median time on the clock."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def traced(model: Any, X: Any, y: np.ndarray) -> tuple[float, float]:
    """A fit's CPU seconds, and the peak of the megabytes allocated during it."""
    tracemalloc.start()
    try:
        return timed_fit(model, X, y)[1], tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def time_against_products(
    shape: Shape, threads: int, shift: int, count: int
) -> tuple[float, float]:
    """Laplace's fit, with all its starts."""
    X, y = simulate(shape, 0, shift, count)
    rows = X.reshape(-1, shape[2])
    with threadpool_limits(threads):
        product = seconds_of(lambda: rows @ rows[0], 15)
        return seconds_of(lambda: timed_fit(LINEAR, X, y), 3), product


def memory_and_agreement(shape: Shape) -> tuple[float, float, float]:
    (X, y), (X_new, y_new) = simulate(shape), simulate((200, *shape[1:]), seed=1)
    added = traced(LINEAR, X, y)[1] * 1e6 / X.nbytes
    proba = timed_fit(LINEAR, X, y)[0].predict_proba(X_new)[:, 1]
    with (
        mock.patch("bayesmil.data.access.LARGE", np.inf),
        mock.patch("bayesmil.inference.subsets._COSTLY", np.inf),
    ):
        plain = timed_fit(LINEAR, X, y)[0].predict_proba(X_new)[:, 1]
    return added, np.abs(proba - plain).max(), roc_auc_score(y_new, proba)


def growth_table(context: Context, growth: dict[str, tuple[Shape, Shape]]) -> str:
    rows, network = [], {} if context.quick else {"bags, SCC-MIL": NETWORK_GROWTH}
    for name, shapes in (growth | network).items():
        small, large = context.map(cost, [(shape, name in network) for shape in shapes], label=name)
        target(f"ten times the {name}, in 12 times the time", large[0] <= 12 * small[0])
        rows.append(
            [
                f"ten times the {name}",
                " to ".join(" x ".join(f"{n:,}" for n in s) for s in shapes),
                *(f"{a:.3g} to {b:.3g} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True)),
            ]
        )
    n_bags, width = (40, 500) if context.quick else (1000, 20_000)
    ((seconds, megabytes, product, auc),) = context.map(on_text, [(n_bags, width)], label="sparse")
    # Through SciPy's products alone the fit takes 400 of these.
    target("sparse bags in 50 of SciPy's products of their means", seconds <= 50 * product)
    size = f"{n_bags:,} x 50 x {width:,} ({n_bags * 50 * width * 8 / 1e6:,.0f} MB if dense)"
    rows.append(
        [f"sparse word counts (held-out AUC {auc:.3f})", size, f"{seconds:.3g}", f"{megabytes:.3g}"]
    )
    return markdown_table(["", "bags x instances x features", "CPU seconds", "MB added"], rows)


def cost(shape: Shape, network: bool) -> tuple[float, float]:
    """A network's fit is too long to repeat, and tracing adds little to it."""
    X, y = simulate(shape)
    if network:
        return traced(SCCMIL(progress=False, random_state=0), X, y)
    return timed_fit(LINEAR, X, y)[1], traced(LINEAR, X, y)[1]


def on_text(n_bags: int, width: int) -> tuple[float, float, float, float]:
    """Twenty random words per instance; one instance of a positive bag has one of five markers."""
    rng, y = np.random.default_rng(0), np.arange(n_bags + 200) % 2
    bags = []
    for label in y:
        words = rng.integers(5, width, 1000)
        words[0] = rng.integers(5) if label else words[0]
        bags.append(sparse.csr_array((np.ones(1000), (np.arange(1000) // 20, words)), (50, width)))
    model, seconds = timed_fit(LINEAR, bags[:n_bags], y[:n_bags])
    megabytes = traced(LINEAR, bags[:n_bags], y[:n_bags])[1]
    means = sparse.csr_array([bag.mean(axis=0) for bag in bags[:n_bags]])
    auc = roc_auc_score(y[n_bags:], model.predict_proba(bags[n_bags:])[:, 1])
    return seconds, megabytes, seconds_of(lambda: (means @ means.T).toarray(), 3), auc


def files_table(context: Context) -> str:
    shape = (20, 3, 4) if context.quick else (200, 10, 1536)
    models = [MIRVM()] if context.quick else [MIRVM(), SCCMIL(), AutoMIL()]
    sizes = context.map(file_megabytes, [(model, shape) for model in models], label="files")
    target("files of at most 40 MB", max(sizes) <= 40)
    names = [f"`{type(model).__name__}()`" for model in models]
    return markdown_table(["", *names], [["saved file, MB", *(f"{size:.0f}" for size in sizes)]])


def file_megabytes(model: Any, shape: Shape) -> float:
    fitted = timed_fit(model.set_params(progress=False, random_state=0), *simulate(shape))[0]
    with TemporaryDirectory() as folder:
        save(fitted, path := Path(folder, "model.nc"))
        return path.stat().st_size / 1e6
