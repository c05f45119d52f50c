"""``bayesmil predict``."""

import argparse
from dataclasses import replace
from pathlib import Path

from bayesmil.cli.data import add_data_arguments, read_for_model
from bayesmil.cli.images import extract, outline, read_images, split_model
from bayesmil.cli.maps import map_paths, maps_folder, write_maps
from bayesmil.cli.output import check_outputs, print_caveats, write_tables
from bayesmil.cli.tasks import with_model_tasks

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
    parser.add_argument("model", type=Path, metavar="MODEL", help="file written by `bayesmil fit`")
    add_data_arguments(parser, labelled=False)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CSV", help="table of bags to write"
    )
    parser.add_argument("--instances", type=Path, metavar="CSV", help="table of instances to write")
    parser.add_argument(
        "--as-task", metavar="NAME", help="the model's task that all these bags belong to"
    )


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from bayesmil.io.model_file import load

    outputs = [args.output, args.instances]
    check_outputs(outputs, inputs=filter(None, [args.model, args.labels, *args.data]))
    extractor, model = split_model(load(args.model), args.model, args)
    folder = None if extractor is None or args.no_maps else maps_folder(args)
    if extractor is None:
        data, rows = read_for_model(args, model)
        places = {"row": rows}
    else:
        found = read_images(args, labelled=False)
        check_outputs(outputs, inputs=found.images)
        tasks = with_model_tasks(args.data[0], outline(found), model, args.as_task).tasks
        data = extract(extractor, replace(found, tasks=None if tasks is None else tasks.tolist()))
        assert data.boxes is not None
        places = dict(zip(_SIDES, np.concatenate(data.boxes).T, strict=True))

    bags = model.predict_interval(data, prob=_INTERVAL)
    bags.insert(list(bags).index("mean"), "prediction", model.predict(data))
    tables = {args.output: bags}
    if args.instances or folder:
        instances = model.predict_interval(data, level="instance", prob=_INTERVAL)
    if args.instances:
        for name, values in places.items():
            instances.insert(list(instances).index("mean"), name, values)
        tables[args.instances] = instances
    write_tables({path: t.rename(columns={"mean": "probability"}) for path, t in tables.items()})

    positive = model.classes_[1]
    count = (bags["prediction"] == positive).sum()
    print(f"\npositive: {positive}, predicted for {count} of {len(bags)} bags")
    print(f"Wrote its probability, with {_INTERVAL:.0%} intervals, to", *tables)
    if folder:
        write_maps(map_paths(folder, found), found.images, model, data, bags, instances, _INTERVAL)
        print(f"Wrote a map of each image to {folder}")
    print_caveats(model)
