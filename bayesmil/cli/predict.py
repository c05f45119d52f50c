"""``bayesmil predict``."""

import argparse
from pathlib import Path

from bayesmil.cli.data import input_paths
from bayesmil.cli.inputs import add_input_arguments, read_inputs
from bayesmil.cli.maps import add_map_arguments, map_paths, maps_folder, write_maps
from bayesmil.cli.output import check_outputs, check_table_names, print_caveats, write_tables

SUMMARY = "score bags and instances with a saved model"
EXAMPLES = (
    "bayesmil predict model.nc new.csv -o bags.csv",
    "bayesmil predict model.nc new.csv -o bags.csv --instances instances.csv",
    "bayesmil predict model.nc photos -o bags.csv --maps maps",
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
    import numpy as np

    check_table_names([args.output, args.instances])
    folder = maps_folder(args) if args.data[0].is_dir() and not args.no_maps else None
    inputs = read_inputs(args, outputs=[args.output, args.instances])
    model, data, found = inputs.model, inputs.bags, inputs.found
    if found and folder:
        maps = map_paths(folder, found)
        existing = [path for path in maps if path.exists()]
        check_outputs(existing, inputs=[*input_paths(args), *found.images])

    bags = model.predict_interval(data, prob=_INTERVAL)
    positive = (bags["mean"] > 0.5).to_numpy()
    bags.insert(list(bags).index("mean"), "prediction", inputs.classes[positive.astype(int)])
    tables = {args.output: bags}
    if args.instances or folder:
        instances = model.predict_interval(data, level="instance", prob=_INTERVAL)
    if args.instances:
        places = {"row": inputs.rows}
        if found and data.boxes is not None:
            places = dict(zip(_SIDES, np.concatenate(data.boxes).T, strict=True))
        for name, values in places.items():
            instances.insert(list(instances).index("mean"), name, values)
        tables[args.instances] = instances
    write_tables({path: t.rename(columns={"mean": "probability"}) for path, t in tables.items()})

    print(f"\npositive: {inputs.classes[1]}, predicted for {positive.sum()} of {len(bags)} bags")
    print(f"Wrote its probability, with {_INTERVAL:.0%} intervals, to", *tables)
    if found and folder:
        write_maps(maps, found.images, model, data, bags, instances, _INTERVAL)
        print(f"Wrote a map of each image to {folder}")
    print_caveats(model)
