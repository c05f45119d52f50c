"""``bayesmil predict``."""

import argparse
from pathlib import Path

from bayesmil.cli.data import add_data_arguments, read_for_model
from bayesmil.cli.output import check_outputs, write_tables

SUMMARY = "score bags and instances with a saved model"
EXAMPLES = (
    "bayesmil predict model.nc new.csv -o bags.csv",
    "bayesmil predict model.nc new.csv -o bags.csv --instances instances.csv",
)
_INTERVAL = 0.9


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="file written by `bayesmil fit`")
    add_data_arguments(parser, labelled=False)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="CSV", help="table of bags to write"
    )
    parser.add_argument("--instances", type=Path, metavar="CSV", help="table of instances to write")


def run(args: argparse.Namespace) -> None:
    from bayesmil.io.model_file import load

    check_outputs([args.output, args.instances], inputs=[args.model, args.data])
    model = load(args.model)
    reading = read_for_model(args, model)

    bags = model.predict_interval(reading.bags, prob=_INTERVAL)
    bags.insert(1, "prediction", model.predict(reading.bags))
    tables = {args.output: bags}
    if args.instances:
        instances = model.predict_interval(reading.bags, level="instance", prob=_INTERVAL)
        instances.insert(2, "row", reading.rows)
        tables[args.instances] = instances
    write_tables({path: t.rename(columns={"mean": "probability"}) for path, t in tables.items()})

    positive = model.classes_[1]
    count = (bags["prediction"] == positive).sum()
    print(f"\npositive: {positive}, predicted for {count} of {len(bags)} bags")
    print(f"Wrote its probability, with {_INTERVAL:.0%} intervals, to", *tables)
