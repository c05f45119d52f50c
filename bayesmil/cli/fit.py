"""``bayesmil fit``."""

from __future__ import annotations

import argparse
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bayesmil.cli.cluster import check_scheduler, connected
from bayesmil.cli.data import add_data_arguments, input_paths, read_labelled
from bayesmil.cli.images import (
    extract,
    is_folder,
    make_extractor,
    outline,
    read_images,
    split_model,
)
from bayesmil.cli.model import add_model_arguments, check_flags, given_settings
from bayesmil.cli.outcome import check_outcome, outcome_model
from bayesmil.cli.output import print_summary
from bayesmil.cli.saving import add_saving_arguments, check_savable, save_model
from bayesmil.cli.threshold import add_sensitivity_argument
from bayesmil.estimators.offers import offers
from bayesmil.io.outputs import check_outputs

if TYPE_CHECKING:
    from bayesmil.estimators.multitask import MultiTaskMIRVM
    from bayesmil.images import PatchExtractor

SUMMARY = "fit a model to labelled bags and save it"
EXAMPLES = (
    "bayesmil fit train.csv -o model.nc",
    "bayesmil fit train.csv -o model.nc --bag slide --label grade --positive high",
    "bayesmil fit train.csv -o model.nc --model sparse",
    "bayesmil fit train.csv -o model.nc --model sccmil --subcategories 20",
    "bayesmil fit train.csv -o model.nc --model auto --jobs 3",
    "bayesmil fit patches.csv --labels slides.csv -o model.nc --kernel rbf",
    "bayesmil fit photos --labels labels.csv -o model.nc",
    "bayesmil fit slides --labels labels.csv -o model.nc --scheduler tcp://127.0.0.1:8786",
    "bayesmil fit slides --labels patients.csv --labels slides.csv --bag patient "
    "--covariates age,site --sensitivity 0.95 -o model.nc",
    "bayesmil fit train.csv -o model.nc --label subtype --background normal",
    "bayesmil fit train.csv -o model.nc --label months,died --outcome survival",
    "bayesmil fit north.csv south.csv -o sites.nc --share-mean",
    "bayesmil fit east.csv -o east.nc --transfer-from sites.nc",
)


def configure(parser: argparse.ArgumentParser) -> None:
    add_data_arguments(parser, labelled=True)
    add_saving_arguments(parser, "MODEL")
    parser.add_argument(
        "--transfer-from",
        type=Path,
        metavar="MODEL",
        help="fit one new task under the prior that this multi-task model learned",
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="shard the fit over the workers of this Dask cluster"
    )
    add_sensitivity_argument(parser)
    add_model_arguments(parser, tasks=True)


def run(args: argparse.Namespace) -> None:
    check_flags(args)
    check_outcome(args)
    check_scheduler(args)
    check_outputs({"model": args.output}, inputs=input_paths(args))
    with nullcontext() if args.scheduler is None else connected(args.scheduler) as client:
        _fit(args, client)


def _fit(args: argparse.Namespace, client: Any) -> None:
    from bayesmil.estimators.decision import Decision
    from bayesmil.storage.private import check_covariates

    extractor, source = _source(args) if args.transfer_from else (None, None)
    if is_folder(args):
        found = read_images(args)
        assert found.y is not None
        if extractor is None:
            outcome_model(args, *outline(found))  # Refuses unsuitable flags before the long work.
            extractor = make_extractor(args).fit(found.images)
        bags, y, classes = extract(extractor, found), outline(found)[1], found.classes
        print(f"  {bags.sizes.sum()} patches, {bags.n_features} features")
    else:
        bags, y, classes = read_labelled(args, source)
    if not args.include_training:
        check_covariates(bags)
    extras: Any = [Decision(classes, args.sensitivity, args.seed)]
    if source is None:
        model = outcome_model(args, bags, y)._fit_to(bags, y, None, client, extras)
    elif bags.tasks is not None and len(set(bags.tasks)) > 1:
        raise ValueError("--transfer-from fits one new task, but the data have several")
    else:
        model = source._transfer(bags, y, extras)
        print(f"Fitted under the prior learned from {', '.join(map(str, source.tasks_))}")
    saved = save_model(model, extractor, args)
    print_summary(model, bags)
    if args.sensitivity is not None:
        print(
            f"\nThreshold for a sensitivity of {args.sensitivity:g}: a probability above "
            f"{model.threshold_:.3g}. `bayesmil evaluate --sensitivity` measures what it achieves."
        )
    print(f"\n{saved}")


def _source(args: argparse.Namespace) -> tuple[PatchExtractor | None, MultiTaskMIRVM]:
    """The extractor and model to transfer from, with the settings that the new fit is to have."""
    from bayesmil.storage.file import load

    if args.prior or args.share_mean:
        raise ValueError("--transfer-from sets the prior, so leave out --prior and --share-mean")
    extractor, source = split_model(load(args.transfer_from), args.transfer_from, args)
    if offers(source).sparse:
        raise ValueError(f"{args.transfer_from} is a sparse model; transfer needs --model mirvm")
    if not offers(source).tasks:
        raise ValueError(
            f"{args.transfer_from} is not a multi-task model; fit one on several tasks first"
        )
    if args.kernel not in (None, source.kernel):
        raise ValueError(f"{args.transfer_from} sets the kernel, so leave out --kernel")
    check_savable(source, args)
    source.set_params(**given_settings(args))
    return extractor, source
