"""``bayesmil predict``."""

import argparse
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from bayesmil.bags.patients import on_slide, slides_of
from bayesmil.cli.inputs import Inputs, read_inputs
from bayesmil.cli.maps import map_paths, maps_folder, write_map
from bayesmil.cli.output import bag_table, print_caveats, write_tables
from bayesmil.cli.tiles import KIND, write_tiles
from bayesmil.estimators.annotated import calibrated
from bayesmil.estimators.findings import most_unusual, of_class, quiet_triage
from bayesmil.estimators.offers import outcome_of
from bayesmil.images.maps import Patches
from bayesmil.io.outputs import check_replaceable
from bayesmil.io.scans import Scans
from bayesmil.io.unusable import some
from bayesmil.outcomes.scores import columns_of
from bayesmil.runtime import progress_bar

_BAGS, _INSTANCES, _CURVES = "table of bags", "table of instances", "table of curves"
_SIDES = ("top", "left", "bottom", "right")
_ONLY_RANKS = "The instances' probabilities rank them, but do not say how many are positive"
type _Maps = dict[int, list[tuple[str | None, Any, Path]]]
"""By a bag's position: the slide within it, the class, and the file."""
type _Tiles = dict[int, list[tuple[str | None, tuple[float, Any], Path]]]
"""The same, with the slide's `placing` for the class."""


def run(args: argparse.Namespace) -> None:
    paths = {_BAGS: args.output, _INSTANCES: args.instances, _CURVES: args.curves}
    folder = maps_folder(args) if args.data[0].is_dir() and not args.no_maps else None
    inputs = read_inputs(args, outputs=paths)
    model, data, outcome = inputs.model, inputs.bags, outcome_of(inputs.model)
    if args.curves and not hasattr(model, "predict_survival"):
        raise ValueError(f"--curves is for a model of survival, which {args.model} is not")
    maps = _plan_maps(args, inputs, folder) if folder else {}
    tiles = _plan_tiles(args, inputs)
    name = "probability" if outcome.instance_is_probability else "value"

    intervals = model.predict_interval(data, prob=args.interval)
    bags = bag_table(outcome, data, columns := columns_of(intervals), {})
    bags = bags.join(quiet_triage(model, data)[["novelty", "unusual", "reason"]])
    tables: dict[str, Iterable[pd.DataFrame]] = {_BAGS: [bags]}
    instances = _instances(inputs, intervals, maps, tiles, name, args.interval)
    if args.instances:
        tables[_INSTANCES] = (part.rename(columns={"mean": name}) for part in instances)
    if args.curves:
        curves = model.predict_survival(data, prob=args.interval)
        tables[_CURVES] = [curves.rename(columns={"mean": "survival"})]
    write_tables({kind: (paths[kind], parts) for kind, parts in tables.items()})
    if maps or tiles:
        deque(instances, maxlen=0)

    print(f"\n{outcome.verdict(columns)}")
    if len(odd := most_unusual(bags)):
        print(
            f"Unlike the training bags, so check them first: {some(map(str, odd['bag']))}. "
            "The column `reason` says why. About one ordinary bag in twenty is called so."
        )
    what = "the probabilities" if outcome.has_positive else "the predictions"
    files = " and ".join(str(paths[kind]) for kind in tables)
    print(f"Wrote {what}, with {100 * args.interval:g}% intervals, to {files}")
    if maps:
        print(f"Wrote a map of each {'image' if inputs.found else 'slide'} to {folder}")
    if tiles:
        print(f"Wrote each one's tiles to {args.geojson}; in QuPath, drop a file on its open slide")
    if (maps or tiles or args.instances) and outcome.drawn == "probability":
        if not outcome.has_positive:
            print(f"{_ONLY_RANKS}.")
        elif not calibrated(model, data).all():
            print(f"{_ONLY_RANKS}; for that, see `bayesmil calibrate`.")
    print_caveats(model)


def _plan_maps(args: argparse.Namespace, inputs: Inputs, folder: Path) -> _Maps:
    data, found = inputs.bags, inputs.found
    if data.boxes is None:
        if args.maps:
            raise ValueError(f"{args.data[0]}: the slides have no coords, so leave out --maps")
        print("  no maps, as the slides have no coords")
        return {}
    classes = outcome_of(inputs.model).mapped
    shown = [(k, s, c) for k in range(len(data)) for s in slides_of(data, k) for c in classes]
    names = [f"{slide or data.ids[k]}{'' if found else '.h5'}" for k, slide, _ in shown]
    parts = [
        name if data.tasks is None or name is not None else data.tasks[k] for k, _, name in shown
    ]
    paths = map_paths(folder, names, parts, "-map.png")
    maps: _Maps = {}
    for (k, slide, name), path in zip(shown, paths, strict=True):
        check_replaceable(path, "map")  # It may lie behind a linked folder.
        maps.setdefault(k, []).append((slide, name, path))
    return maps


def _plan_tiles(args: argparse.Namespace, inputs: Inputs) -> _Tiles:
    data, scans = inputs.bags, Scans(args.scans, args.mpp)
    if args.geojson is None:
        if scans != Scans():
            raise ValueError("--scans and --mpp are for --geojson")
        return {}
    if data.boxes is None:
        raise ValueError(f"{args.data[0]}: the slides have no coords, so leave out --geojson")
    if args.geojson.is_file():
        raise ValueError(f"{args.geojson} is a file; give --geojson a folder")
    shown = [(k, slide) for k in range(len(data)) for slide in slides_of(data, k)]
    names = [str(slide or data.ids[k]) for k, slide in shown]
    parts = [None if data.tasks is None else data.tasks[k] for k, _ in shown]
    files = [name + ".h5" * (not inputs.found) for name in names]
    tiles: _Tiles = {}
    for (k, slide), name, path in zip(
        shown, names, map_paths(args.geojson, files, parts, ".geojson"), strict=True
    ):
        check_replaceable(path, KIND)
        tiles.setdefault(k, []).append((slide, scans.placing(data, name), path))
    return tiles


def _instances(
    inputs: Inputs, intervals: pd.DataFrame, maps: _Maps, tiles: _Tiles, quantity: str, prob: float
) -> Iterator[pd.DataFrame]:
    """The table of instances: for a folder bag by bag, with any `maps` and `tiles` on the way."""
    model, data, images = inputs.model, inputs.bags, inputs.images
    each = len(intervals) // len(data)  # There is a row for each class.
    if inputs.rows is not None:
        table = model.predict_interval(data, level="instance", prob=prob)
        table.insert(list(table).index("mean"), "row", inputs.rows.repeat(each))
        yield table
        return
    with progress_bar(True, "Scoring patches", len(data), "bag") as bar:
        for k in range(len(data)):
            table = model.predict_interval(data[[k]], level="instance", prob=prob)
            if data.boxes is not None:
                for side, values in zip(_SIDES, data.boxes[k].T, strict=True):
                    table.insert(list(table).index("mean"), side, values.repeat(each))
            for slide, name, path in maps.get(k, ()):
                image = images and images[slide or data.ids[k]]
                patches = Patches.of(model, data[[k]], image, slide=slide)
                whole = of_class(intervals.iloc[k * each : (k + 1) * each], name).iloc[0]
                write_map(path, patches, whole, table, prob, slide)
            for slide, (scale, origin), path in tiles.get(k, ()):
                assert data.boxes is not None
                own = on_slide(data, k, slide)
                write_tiles(
                    path, data.boxes[k][own] * scale - origin, table[own.repeat(each)], quantity
                )
            yield table
            bar.update()
