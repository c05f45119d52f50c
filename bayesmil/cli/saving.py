"""The model file that a command writes."""

import argparse
from pathlib import Path
from typing import Any


def add_saving_arguments(parser: argparse.ArgumentParser, metavar: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar=metavar, help="model file to write"
    )
    parser.add_argument(
        "--include-training",
        action="store_true",
        help="also keep the training bags' ids, labels and log-likelihood in it, as az.loo needs",
    )


def check_savable(source: Any, args: argparse.Namespace) -> None:
    """Refuse, before the work, what will be made from `source` if that cannot be saved."""
    from bayesmil.runtime import warn
    from bayesmil.storage.private import check_private

    if not args.include_training:
        check_private(source)
    elif "observed_data" not in source.idata_.children and "transfer_from" not in args:
        warn("the model was saved without its training bags, so there are none to include")


def save_model(model: Any, extractor: Any, args: argparse.Namespace) -> str:
    """Write it, and return what to say of that."""
    from sklearn.pipeline import make_pipeline

    from bayesmil.storage.file import save

    whole = "observed_data" in model.idata_.children and args.include_training
    if extractor is not None:
        model = make_pipeline(extractor.set_params(n_jobs=None), model)
    save(model, args.output, include_training=args.include_training)
    caution = "\nIt holds the training bags' ids and labels: share it as you would the data."
    return f"Saved the model to {args.output}" + caution * whole
