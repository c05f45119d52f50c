"""What travels while linear MIRVM fits simulated slide files on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import h5py
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from distributed.comm import tcp
from sklearn.base import clone

from bayesmil import Bags, read_bags
from bayesmil.data.workers import DaskWorkers
from benchmarks.harness import Context, markdown_table
from benchmarks.scale import LINEAR, Shape, simulate

SHAPES: list[Shape] = [(100, 100, 256), (100, 4000, 256), (1000, 100, 256)]


def run(context: Context) -> dict[str, str]:
    shapes = [(20, 20, 8)] if context.quick else SHAPES
    with local_client(1 if context.quick else 2) as client:
        rows = [measure(client, shape) for shape in shapes]
    header = ["slides x patches x features", "features, MB", "passes"]
    header += ["sent per pass, kB", "sent in all, MB", "gap to a local fit"]
    return {"cluster": markdown_table(header, rows)}


def measure(client: Client, shape: Shape) -> list[object]:
    X, y = simulate(shape)
    with TemporaryDirectory() as folder:
        slides = as_slides(X, y, Path(folder))
        passes = mock.patch.object(DaskWorkers, "map", autospec=True, side_effect=DaskWorkers.map)
        with passes as calls, traffic(client) as sent:
            model = clone(LINEAR).fit(slides, y, client=client)
        gap = np.abs(model.predict_proba(X) - clone(LINEAR).fit(slides, y).predict_proba(X)).max()
    return [
        " x ".join(f"{n:,}" for n in shape),
        f"{X.nbytes / 1e6:,.0f}",
        calls.call_count,
        f"{sent.total / calls.call_count / 1e3:,.0f}",
        f"{sent.total / 1e6:,.0f}",
        f"{gap:.0e}",
    ]


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """Worker processes that talk over TCP, on loopback only."""
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        # The scheduler serves HTTP even without a dashboard, by default on every interface.
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        yield client


def as_slides(X: np.ndarray, y: np.ndarray, folder: Path) -> Bags:
    """Write each bag as a slide's file, and open the folder."""
    names = [f"slide_{i:05}" for i in range(len(X))]
    for name, bag in zip(names, X, strict=True):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file["features"] = bag
            file["coords"] = 256 * np.column_stack(np.divmod(np.arange(len(bag)), 32))
    pd.DataFrame({"slide_id": names, "label": y}).to_csv(folder / "labels.csv", index=False)
    return read_bags(folder, labels=folder / "labels.csv")[0]


@dataclass
class Traffic:
    """Bytes sent over TCP: by all processes, and by this one (the client and the scheduler)."""

    total: int = 0
    from_here: int = 0


@contextmanager
def traffic(client: Client) -> Iterator[Traffic]:
    """Count every message, once for each hop that it makes. The counts are there on exit."""
    sent = Traffic()
    before, here = sum(client.run(_bytes_sent).values()), _bytes_sent()
    yield sent
    sent.from_here = _bytes_sent() - here
    sent.total = sent.from_here + sum(client.run(_bytes_sent).values()) - before


class _Counter:
    """Wraps the function through which Dask serialises each TCP message."""

    def __init__(self, to_frames: Any) -> None:
        self.to_frames, self.total = to_frames, 0

    async def __call__(self, *arguments: Any, **options: Any) -> Any:
        frames = await self.to_frames(*arguments, **options)
        self.total += sum(memoryview(frame).nbytes for frame in frames)
        return frames


def _bytes_sent() -> int:
    """By this process, since the first call."""
    module: Any = tcp
    if not isinstance(module.to_frames, _Counter):
        module.to_frames = _Counter(module.to_frames)
    return module.to_frames.total
