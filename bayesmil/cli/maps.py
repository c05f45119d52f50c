"""The region maps that ``bayesmil predict`` writes."""

from __future__ import annotations

import argparse
import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from bayesmil.cli.classes import class_names

if TYPE_CHECKING:
    import pandas as pd

    from bayesmil.bags import Bags
    from bayesmil.images import ImageFolder

_LARGEST_PANEL = 2000  # pixels


def add_map_arguments(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("region maps of images").add_mutually_exclusive_group()
    flags.add_argument(
        "--maps", type=Path, metavar="FOLDER", help="where they go (default: OUTPUT-maps)"
    )
    flags.add_argument("--no-maps", action="store_true", default=None, help="write tables only")


def maps_folder(args: argparse.Namespace) -> Path:
    """Where the maps go: never among the images, which they would replace or pass for."""
    folder = args.maps or args.output.with_name(f"{args.output.stem}-maps")
    maps, images = folder.resolve(), args.data[0].resolve()
    if maps.is_relative_to(images) or images.is_relative_to(maps):
        raise ValueError(
            f"the maps in {folder} would mix with the images in {args.data[0]}; "
            "choose a folder apart from them with --maps, or pass --no-maps"
        )
    tables = [path.resolve() for path in (args.output, args.instances) if path]
    if maps in tables or (folder.exists() and not folder.is_dir()):
        raise ValueError(f"{folder} is a file; choose a folder for the maps with --maps")
    if not os.access(next(path for path in (maps, *maps.parents) if path.exists()), os.W_OK):
        raise ValueError(f"cannot write to {folder}: permission denied")
    return folder


def map_paths(folder: Path, found: ImageFolder) -> list[Path]:
    """``a/b.jpg`` gives ``a/b-map.png``, or ``a/b.jpg-map.png`` if another image has that stem."""
    stems = Counter(name.rpartition(".")[0].casefold() for name in set(found.ids))
    paths = []
    for k, name in enumerate(found.ids):
        stem = name.rpartition(".")[0]
        task = "" if found.tasks is None else f"-{quote(found.tasks[k], safe=' ')}"
        paths.append(folder / f"{stem if stems[stem.casefold()] == 1 else name}{task}-map.png")
    return paths


def write_maps(
    paths: list[Path],
    images: list[Path],
    model: Any,
    data: Bags,
    bags: pd.DataFrame,
    instances: pd.DataFrame,
    prob: float,
) -> None:
    """Draw each image's map from the two tables of `predict_interval`."""
    import matplotlib.pyplot as plt

    from bayesmil.estimators.runtime import progress_bar
    from bayesmil.images.maps import Patches
    from bayesmil.io.atomic import atomic_path
    from bayesmil.plots._regions import PANEL_INCHES, region_overlay

    plt.switch_backend("agg")
    ends = data.sizes.cumsum()
    with progress_bar(True, "Drawing maps", len(paths), "map") as bar:
        for k, (path, image) in enumerate(zip(paths, images, strict=True)):
            patches, bag = Patches.of(model, data[[k]], image), bags.iloc[k]
            rows = instances.iloc[ends[k] - data.sizes[k] : ends[k]]
            figure = region_overlay(
                patches.interval_map(rows, prob, _LARGEST_PANEL),
                title=f"{bag['bag']}: P({class_names(model)[1]}) = {bag['mean']:.2f} "
                f"({bag['lower']:.2f} to {bag['upper']:.2f})",
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            dpi = max(min(max(patches.shape), _LARGEST_PANEL) / PANEL_INCHES, 100)
            with atomic_path(path) as temporary:
                figure.savefig(temporary, dpi=dpi, pil_kwargs={"compress_level": 1})
            plt.close(figure)
            bar.update()
