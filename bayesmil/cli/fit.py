"""``bayesmil fit``."""

import argparse
from pathlib import Path

from bayesmil.cli.data import add_data_arguments, read_labelled
from bayesmil.cli.model import add_model_arguments, make_model
from bayesmil.cli.output import check_outputs, print_relevance

SUMMARY = "fit a model to labelled bags and save it"
EXAMPLES = (
    "bayesmil fit train.csv -o model.nc",
    "bayesmil fit train.csv -o model.nc --bag slide --label grade --positive high",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, labelled=True)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="model file to write"
    )
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from bayesmil.io.model_file import save

    check_outputs([args.output], inputs=[args.data])
    bags, y, classes = read_labelled(args)
    model = make_model(args).fit(bags, y)
    # Named only now: `fit` sorts its labels, which would make `cancer` negative beside `normal`.
    model.classes_ = classes
    save(model, args.output)
    print_relevance(model)
    print(f"\nSaved the model to {args.output}")
