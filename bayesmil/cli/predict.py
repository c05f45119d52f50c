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
_INTERVAL = 0.9
_SIDES = ("top", "left", "bottom", "right")


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CSV", help="table of bags to write"
    )
    parser.add_argument("--instances", type=Path, metavar="CSV", help="table of instances to write")
    add_map_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from bayesmil.estimators.annotated import calibrated

    check_table_names([args.output, args.instances])
    folder = maps_folder(args) if args.data[0].is_dir() and not args.no_maps else None
    inputs = read_inputs(args, outputs=[args.output, args.instances])
    model, data, found = inputs.model, inputs.bags, inputs.found
    maps = []
    if folder and data.boxes is None:
        if args.maps:
            raise ValueError(f"{args.data[0]}: the slides have no coords, so leave out --maps")
        print("  no maps, as the slides have no coords")
    elif folder:
        names = found.ids if found else [f"{name}.h5" for name in data.ids]
        maps = map_paths(folder, names, data.tasks)
        existing = [path for path in maps if path.exists()]
        check_outputs(existing, inputs=[*input_paths(args), *(found.images if found else ())])

    bags = model.predict_interval(data, prob=_INTERVAL)
    positive = (bags["mean"] > 0.5).to_numpy()
    bags.insert(list(bags).index("mean"), "prediction", inputs.classes[positive.astype(int)])
    tables: dict[Path, Iterable[pd.DataFrame]] = {args.output: [bags]}
    if args.instances:
        tables[args.instances] = _instances(inputs, bags, maps)
    write_tables({path: map(_renamed, parts) for path, parts in tables.items()})
    if maps and not args.instances:
        deque(_instances(inputs, bags, maps), maxlen=0)

    print(f"\npositive: {inputs.classes[1]}, predicted for {positive.sum()} of {len(bags)} bags")
    print(f"Wrote its probability, with {_INTERVAL:.0%} intervals, to", *tables)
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


def _instances(inputs: Inputs, bags: pd.DataFrame, maps: list[Path]) -> Iterator[pd.DataFrame]:
    """The table of instances: for a folder bag by bag, drawing any `maps` on the way."""
    from bayesmil.images.maps import Patches
    from bayesmil.runtime import progress_bar

    model, data = inputs.model, inputs.bags
    if inputs.rows is not None:
        table = model.predict_interval(data, level="instance", prob=_INTERVAL)
        table.insert(list(table).index("mean"), "row", inputs.rows)
        yield table
        return
    with progress_bar(True, "Scoring patches", len(data), "bag") as bar:
        for k in range(len(data)):
            table = model.predict_interval(data[[k]], level="instance", prob=_INTERVAL)
            if data.boxes is not None:
                for name, values in zip(_SIDES, data.boxes[k].T, strict=True):
                    table.insert(list(table).index("mean"), name, values)
            if maps:
                patches = Patches.of(model, data[[k]], inputs.found and inputs.found.images[k])
                write_map(maps[k], patches, bags.iloc[k], table, _INTERVAL)
            yield table
            bar.update()
