"""``bayesmil predict``."""

from __future__ import annotations

import argparse
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bayesmil.cli.data import input_paths
from bayesmil.cli.inputs import Inputs, add_input_arguments, read_inputs
from bayesmil.cli.maps import add_map_arguments, map_paths, maps_folder, write_map
from bayesmil.cli.output import check_outputs, check_table_names, print_caveats, write_tables
from bayesmil.cli.threshold import add_interval_argument

if TYPE_CHECKING:
    import pandas as pd

SUMMARY = "score bags and instances with a saved model"
EXAMPLES = (
    "bayesmil predict model.nc new.csv -o bags.csv",
    "bayesmil predict model.nc new.csv -o bags.csv --instances instances.csv",
    "bayesmil predict model.nc photos -o bags.csv --maps maps",
    "bayesmil predict model.nc slides -o bags.csv --instances patches.csv",
    "bayesmil predict sites.nc new.csv -o bags.csv --as-task north",
)
_SIDES = ("top", "left", "bottom", "right")
type _Maps = dict[tuple[int, str | None], Path]
"""By a bag's position, and the slide within it."""


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CSV", help="table of bags to write"
    )
    parser.add_argument("--instances", type=Path, metavar="CSV", help="table of instances to write")
    add_interval_argument(parser)
    add_map_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from bayesmil.bags.patients import slides_of
    from bayesmil.estimators.annotated import calibrated
    from bayesmil.estimators.base import quiet_triage
    from bayesmil.io.unusable import some

    check_table_names([args.output, args.instances])
    folder = maps_folder(args) if args.data[0].is_dir() and not args.no_maps else None
    inputs = read_inputs(args, outputs=[args.output, args.instances])
    model, data, found = inputs.model, inputs.bags, inputs.found
    maps: _Maps = {}
    if folder and data.boxes is None:
        if args.maps:
            raise ValueError(f"{args.data[0]}: the slides have no coords, so leave out --maps")
        print("  no maps, as the slides have no coords")
    elif folder:
        shown = [(k, slide) for k in range(len(data)) for slide in slides_of(data, k)]
        names = [f"{slide or data.ids[k]}{'' if found else '.h5'}" for k, slide in shown]
        tasks = None if data.tasks is None else data.tasks[[k for k, _ in shown]]
        maps = dict(zip(shown, map_paths(folder, names, tasks), strict=True))
        existing = [path for path in maps.values() if path.exists()]
        check_outputs(existing, inputs=[*input_paths(args), *(found.images if found else ())])

    bags, threshold = (
        model.predict_interval(data, prob=args.interval),
        getattr(model, "threshold_", 0.5),
    )
    positive = (bags["mean"] > threshold).to_numpy()
    bags = bags.join(quiet_triage(model, data)[["information", "novelty", "unusual"]])
    bags.insert(list(bags).index("mean"), "prediction", inputs.classes[positive.astype(int)])
    tables: dict[Path, Iterable[pd.DataFrame]] = {args.output: [bags]}
    if args.instances:
        tables[args.instances] = _instances(inputs, bags, maps, args.interval)
    write_tables({path: map(_renamed, parts) for path, parts in tables.items()})
    if maps and not args.instances:
        deque(_instances(inputs, bags, maps, args.interval), maxlen=0)

    print(f"\npositive: {inputs.classes[1]}, predicted for {positive.sum()} of {len(bags)} bags")
    if threshold != 0.5:
        print(f"That is where its probability is above the model's threshold, {threshold:.3g}")
    if len(odd := bags[bags["unusual"]].sort_values("novelty", kind="stable")):
        print(
            f"Unlike the training bags, so check them first: {some(map(str, odd['bag']))}. "
            "About one ordinary bag in twenty is called so."
        )
    print(f"Wrote its probability, with {100 * args.interval:g}% intervals, to", *tables)
    if maps:
        print(f"Wrote a map of each {'image' if found else 'slide'} to {folder}")
    if (maps or args.instances) and not calibrated(model, data).all():
        print(
            "The instances' probabilities rank them, but do not say how many are positive; "
            "for that, see `bayesmil calibrate`."
        )
    print_caveats(model)


def _renamed(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={"mean": "probability"})


def _instances(
    inputs: Inputs, bags: pd.DataFrame, maps: _Maps, prob: float
) -> Iterator[pd.DataFrame]:
    """The table of instances: for a folder bag by bag, drawing any `maps` on the way."""
    from bayesmil.bags.patients import slides_of
    from bayesmil.images.maps import Patches
    from bayesmil.runtime import progress_bar

    model, data, images = inputs.model, inputs.bags, inputs.images
    if inputs.rows is not None:
        table = model.predict_interval(data, level="instance", prob=prob)
        table.insert(list(table).index("mean"), "row", inputs.rows)
        yield table
        return
    with progress_bar(True, "Scoring patches", len(data), "bag") as bar:
        for k in range(len(data)):
            table = model.predict_interval(data[[k]], level="instance", prob=prob)
            if data.boxes is not None:
                for name, values in zip(_SIDES, data.boxes[k].T, strict=True):
                    table.insert(list(table).index("mean"), name, values)
            for slide in slides_of(data, k) if maps else ():
                image = images and images[slide or data.ids[k]]
                patches = Patches.of(model, data[[k]], image, slide=slide)
                write_map(maps[k, slide], patches, bags.iloc[k], table, prob, slide)
            yield table
            bar.update()
