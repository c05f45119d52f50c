"""``bayesmil report``."""

import argparse
from pathlib import Path
from typing import Any

from bayesmil.cli.inputs import add_input_arguments, read_inputs
from bayesmil.cli.threshold import add_interval_argument

SUMMARY = "write one HTML page on how a saved model does on some data"
EXAMPLES = (
    "bayesmil report model.nc test.csv -o report.html",
    "bayesmil report model.nc photos --labels labels.csv -o report.html",
    "bayesmil report sites.nc north.csv south.csv -o report.html",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser, labels=True)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="HTML", help="page to write"
    )
    add_interval_argument(parser)


def run(args: argparse.Namespace) -> None:
    inputs = read_inputs(args, outputs={"report": args.output}, labels=True)

    from bayesmil.report.page import write_report
    from bayesmil.report.subject import Subject

    independent = (args.group or "").casefold() == "none"
    ids_name: Any = "nothing" if independent else "patients" if inputs.by_patient else "bags"
    subject = Subject(inputs.model, inputs.bags, inputs.y, inputs.images, args.interval, ids_name)
    data_name = ", ".join(path.resolve().name for path in args.data)
    write_report(subject, args.output, data_name=data_name, model_name=args.model.name)
    print(f"\nHeld-out: {subject.held_out.sum()} of {len(inputs.bags)} {subject.bag}s")
    print(f"Wrote the report to {args.output}")
