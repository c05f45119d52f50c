"""Linear MIRVM on simulated slides on disk: peak memory, and agreement with a fit in memory."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import psutil
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

import bayesmil as bm
from benchmarks.harness import Context, markdown_table, target

TARGET = 1.5e9


def run(context: Context) -> dict[str, str]:
    count, patches, width = (12, 60, 8) if context.quick else (400, 5000, 1024)
    held_out, smaller = (4, 12) if context.quick else (40, 20)
    with TemporaryDirectory() as scratch:
        train, test = Path(scratch, "train"), Path(scratch, "test")
        size = write_slides(train, count, patches, width, seed=0)
        write_slides(test, held_out, patches, width, seed=1)
        fit_peak, seconds, (predict_peak, instances, auc) = in_fresh_process(
            fit_and_predict, train, test
        )
        gap, small_size = gap_to_memory(train, smaller)
    target("peak memory under 1.5 GB", predict_peak < TARGET)
    target("the same in memory, within 1e-6", gap < 1e-6)
    rows = [
        [
            f"peak memory, fitting {size / 1e9:.1f} GB ({seconds:.0f} CPU seconds)",
            f"{fit_peak / 1e9:.2f} GB",
        ],
        [
            f"peak memory, after also predicting intervals for {instances:,} patches",
            f"{predict_peak / 1e9:.2f} GB",
        ],
        [f"AUC on {held_out} held-out slides", f"{auc:.3f}"],
        [
            f"largest gap in a patch's probability to a fit in memory ({small_size / 1e9:.1f} GB)",
            f"{gap:.1g}",
        ],
    ]
    return {"slides": markdown_table(["", "measured"], rows)}


def write_slides(folder: Path, count: int, patches: int, width: int, *, seed: int) -> int:
    """Write CLAM's layout, and return the bytes of features. Sizes average `patches`."""
    folder.mkdir()
    rng = np.random.default_rng(seed)
    sizes = rng.permutation(np.linspace(0.2 * patches, 1.8 * patches, count).astype(int))
    lines = ["case_id,slide_id,label"]
    for k, size in enumerate(tqdm(sizes, desc="Writing slides", delay=3, leave=False)):
        features = rng.standard_normal((size, width), dtype=np.float32)
        features[: max(size // 100, 1), :5] += 2 * (k % 2)
        with h5py.File(folder / f"slide_{k:04}.h5", "w") as file:
            file.create_dataset("features", data=features, chunks=(min(32, size), width))
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(size), 80))
        lines.append(f"patient_{k},slide_{k:04},{k % 2}")
    (folder / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
    return int(sizes.sum()) * width * 4


def in_fresh_process[T](function: Callable[..., T], *arguments: Path) -> T:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_memory() -> int:
    """The most resident memory that this process has had, in bytes."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def fit_and_predict(train: Path, test: Path) -> tuple[int, float, tuple[int, int, float]]:
    start = time.process_time()
    model = bm.MIRVM(random_state=0).fit(*read(train))
    fit_peak, seconds = peak_memory(), time.process_time() - start
    bags, y = read(test)
    instances = len(model.predict_interval(bags[:10], level="instance"))
    auc = roc_auc_score(y, model.predict_proba(bags)[:, 1])
    return fit_peak, seconds, (peak_memory(), instances, auc)


def gap_to_memory(folder: Path, count: int) -> tuple[float, int]:
    """On the first `count` slides; also their size in bytes."""
    bags, y = read(folder)
    stored, arrays = bags[:count], list(bags[:count])
    on_disk, in_memory = (
        np.concatenate(bm.MIRVM(random_state=0).fit(X, y[:count]).predict_instance_proba(X[:4]))
        for X in (stored, arrays)
    )
    return np.abs(on_disk - in_memory).max(), sum(array.nbytes for array in arrays)


def read(folder: Path) -> tuple[bm.Bags, np.ndarray]:
    bags, y = bm.read_bags(folder, labels=folder / "labels.csv")
    assert y is not None
    return bags, y
