"""The region maps that ``bayesmil predict`` writes."""

import argparse
import os
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from bayesmil.cli.slides import is_slides
from bayesmil.estimators.offers import outcome_of
from bayesmil.images.maps import Patches
from bayesmil.io.atomic import atomic_path
from bayesmil.io.outputs import MAP_MARK, check_replaceable

_LARGEST_PANEL, _SLIDE_PANEL = 2000, 1000  # pixels


def maps_folder(args: argparse.Namespace) -> Path:
    """Where the maps go: never among the images, which they would replace or pass for."""
    folder = args.maps or args.output.with_name(f"{args.output.stem}-maps")
    maps, images = folder.resolve(), args.data[0].resolve()
    if maps.is_relative_to(images) or images.is_relative_to(maps):
        kind = "slides" if is_slides(args) else "images"
        raise ValueError(
            f"the maps in {folder} would mix with the {kind} in {args.data[0]}; "
            "choose a folder apart from them with --maps, or pass --no-maps"
        )
    tables = [path.resolve() for path in (args.output, args.instances, args.curves) if path]
    if maps in tables or (folder.exists() and not folder.is_dir()):
        raise ValueError(f"{folder} is a file; choose a folder for the maps with --maps")
    if not os.access(next(path for path in (maps, *maps.parents) if path.exists()), os.W_OK):
        raise ValueError(f"cannot write to {folder}: permission denied")
    for path in folder.rglob("*-map.png"):
        check_replaceable(path, "map")
    return folder


def map_paths(folder: Path, names: list[str], parts: list[Any], end: str) -> list[Path]:
    """``a/b.jpg`` gives ``a/b-map.png``, or ``a/b.jpg-map.png`` if another file has that stem.

    A task or a class among the `parts` comes before the `end`.
    """
    stems = Counter(name.rpartition(".")[0].casefold() for name in set(names))
    paths = []
    for k, name in enumerate(names):
        stem = name.rpartition(".")[0]
        part = "" if parts[k] is None else f"-{quote(str(parts[k]), safe=' ')}"
        paths.append(folder / f"{stem if stems[stem.casefold()] == 1 else name}{part}{end}")
    return paths


def write_map(
    path: Path,
    patches: Patches,
    bag: pd.Series,
    instances: pd.DataFrame,
    prob: float,
    slide: str | None,
) -> None:
    """Draw one map from its bag's rows in the two tables of `predict_interval`."""
    import matplotlib.pyplot as plt

    from bayesmil.plots.regions import PANEL_INCHES, region_overlay

    plt.switch_backend("agg")
    patches = patches.cropped()
    side = _SLIDE_PANEL if patches.image is None else _LARGEST_PANEL
    name = bag["bag"] if slide is None else f"{slide}, of {bag['bag']}"
    figure = region_overlay(
        patches.interval_map(instances, prob, side, bag.get("class")),
        title=f"{name}: {outcome_of(patches.estimator).headline(bag)}",
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    dpi = max(min(max(patches.shape), side) / PANEL_INCHES, 100)
    with atomic_path(path, "map") as temporary:
        figure.savefig(temporary, dpi=dpi, metadata=MAP_MARK, pil_kwargs={"compress_level": 1})
    figure.clear()  # Frees the pixels now, not at some later garbage collection.
    plt.close(figure)
