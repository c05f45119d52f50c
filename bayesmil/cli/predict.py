"""``bayesmil predict``."""

import argparse
from pathlib import Path

from bayesmil.cli.data import add_data_arguments, read_for_model
from bayesmil.cli.output import check_outputs, print_caveats, write_tables

SUMMARY = "score bags and instances with a saved model"
EXAMPLES = (
    "bayesmil predict model.nc new.csv -o bags.csv",
    "bayesmil predict model.nc new.csv -o bags.csv --instances instances.csv",
    "bayesmil predict sites.nc new.csv -o bags.csv --as-task north",
)
_INTERVAL = 0.9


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
    from bayesmil.io.model_file import load

    check_outputs([args.output, args.instances], inputs=[args.model, *args.data])
    model = load(args.model)
    data, rows = read_for_model(args, model)

    bags = model.predict_interval(data, prob=_INTERVAL)
    bags.insert(list(bags).index("mean"), "prediction", model.predict(data))
    tables = {args.output: bags}
    if args.instances:
        instances = model.predict_interval(data, level="instance", prob=_INTERVAL)
        instances.insert(list(instances).index("mean"), "row", rows)
        tables[args.instances] = instances
    write_tables({path: t.rename(columns={"mean": "probability"}) for path, t in tables.items()})

    positive = model.classes_[1]
    count = (bags["prediction"] == positive).sum()
    print(f"\npositive: {positive}, predicted for {count} of {len(bags)} bags")
    print(f"Wrote its probability, with {_INTERVAL:.0%} intervals, to", *tables)
    print_caveats(model)
