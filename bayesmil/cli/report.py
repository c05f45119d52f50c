"""``bayesmil report``."""

import argparse
from typing import Any

from bayesmil.cli.inputs import read_inputs
from bayesmil.report.page import write_report
from bayesmil.report.subject import Subject


def run(args: argparse.Namespace) -> None:
    inputs = read_inputs(
        args, outputs={"report": args.output}, labels=True, binary_only=bool(args.by)
    )
    if args.by is not None and inputs.y is None:
        raise ValueError("--by compares positive with negative bags, but these have no labels")

    independent = (args.group or "").casefold() == "none"
    ids_name: Any = "nothing" if independent else "patients" if inputs.by_patient else "bags"
    subject = Subject(inputs.model, inputs.bags, inputs.y, inputs.images, args.interval, ids_name)
    data_name = ", ".join(path.resolve().name for path in args.data)
    write_report(subject, args.output, data_name=data_name, model_name=args.model.name, by=args.by)
    print(f"\nHeld-out: {subject.held_out.sum()} of {len(inputs.bags)} {subject.bag}s")
    print(f"Wrote the report to {args.output}")
