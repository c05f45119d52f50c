"""The model file that a command writes."""

import argparse
from typing import Any

from sklearn.pipeline import make_pipeline

from bayesmil.runtime import warn
from bayesmil.storage.file import save
from bayesmil.storage.private import check_private


def check_savable(source: Any, args: argparse.Namespace) -> None:
    """Refuse, before the work, what will be made from `source` if that cannot be saved."""
    if not args.include_training:
        check_private(source)
    elif "observed_data" not in source.idata_.children and "transfer_from" not in args:
        warn("the model was saved without its training bags, so there are none to include")


def save_model(model: Any, extractor: Any, args: argparse.Namespace) -> str:
    """Write it, and return what to say of that."""
    whole = "observed_data" in model.idata_.children and args.include_training
    if extractor is not None:
        model = make_pipeline(extractor.set_params(n_jobs=None), model)
    save(model, args.output, include_training=args.include_training)
    caution = "\nIt holds the training bags' ids and labels: share it as you would the data."
    return f"Saved the model to {args.output}" + caution * whole
