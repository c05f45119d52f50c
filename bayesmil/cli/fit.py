"""``bayesmil fit``."""

import argparse
from contextlib import nullcontext
from typing import Any

from bayesmil.cli.cluster import check_scheduler, connected
from bayesmil.cli.data import input_paths, read_labelled
from bayesmil.cli.images import (
    extract,
    is_folder,
    make_extractor,
    outline,
    read_images,
    split_model,
)
from bayesmil.cli.model import check_flags, given_settings
from bayesmil.cli.outcome import check_outcome, held_class, outcome_model
from bayesmil.cli.output import print_summary
from bayesmil.cli.saving import check_savable, save_model
from bayesmil.estimators.decision import Decision
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.offers import offers
from bayesmil.images import PatchExtractor
from bayesmil.io.outputs import check_outputs
from bayesmil.storage.file import load
from bayesmil.storage.private import check_covariates


def run(args: argparse.Namespace) -> None:
    check_flags(args)
    check_outcome(args)
    check_scheduler(args)
    check_outputs({"model": args.output}, inputs=input_paths(args))
    with nullcontext() if args.scheduler is None else connected(args.scheduler) as client:
        _fit(args, client)


def _fit(args: argparse.Namespace, client: Any) -> None:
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
    extras: Any = [Decision(args.sensitivity, args.seed)]
    if source is None:
        model = outcome_model(args, bags, y)._fit_to(bags, y, None, client, extras, names=classes)
    elif bags.tasks is not None and len(set(bags.tasks)) > 1:
        raise ValueError("--transfer-from fits one new task, but the data have several")
    else:
        model = source._transfer(bags, y, extras, classes)
        print(f"Fitted under the prior learned from {', '.join(map(str, source.tasks_))}")
    saved = save_model(model, extractor, args)
    if classes is not None and model.positive_ == 0:
        print(f"\nThe model's positive class is {classes[0]}: its probabilities are of that one.")
    print_summary(model, bags)
    if args.sensitivity is not None:
        print(
            f"\nThreshold for a sensitivity of {args.sensitivity:g}: a probability above "
            f"{model.threshold_:.3g}. `bayesmil evaluate --sensitivity` measures what it achieves."
        )
    print(f"\n{saved}")


def _source(args: argparse.Namespace) -> tuple[PatchExtractor | None, MultiTaskMIRVM]:
    """The extractor and model to transfer from, with the settings that the new fit is to have."""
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
    source.set_params(**given_settings(args), **held_class(args))
    return extractor, source
