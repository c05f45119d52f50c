"""``bayesmil fit``."""

import argparse
from contextlib import nullcontext
from typing import Any

from bayesmil.cli.cluster import check_scheduler, connected
from bayesmil.cli.data import input_paths, read_labelled
from bayesmil.cli.images import (
    extract,
    images_of,
    is_folder,
    make_extractor,
    outline,
    read_images,
    thumbnails,
)
from bayesmil.cli.model import check_flags
from bayesmil.cli.outcome import check_outcome, outcome_model
from bayesmil.cli.output import print_kinds, print_summary
from bayesmil.cli.saving import check_savable, save_model
from bayesmil.cli.source import in_its_terms, open_source
from bayesmil.cli.splits import for_fitting, training_part
from bayesmil.estimators.decision import Decision
from bayesmil.estimators.kinds import kinds_of
from bayesmil.io.outputs import check_outputs
from bayesmil.storage.private import check_covariates


def run(args: argparse.Namespace) -> None:
    check_flags(args)
    check_scheduler(args)
    check_outputs({"model": args.output}, inputs=input_paths(args))
    with nullcontext() if args.scheduler is None else connected(args.scheduler) as client:
        _fit(args, client)


def _fit(args: argparse.Namespace, client: Any) -> None:
    extractor, source = open_source(args)
    check_outcome(args)
    if source is not None:
        check_savable(source, args)
    if is_folder(args):
        found = read_images(args)
        assert found.y is not None
        train = training_part(thumbnails(found, args.jobs), args) if args.split else slice(None)
        if extractor is None:
            outcome_model(args, *outline(found))  # Refuses unsuitable flags before the long work.
            extractor = make_extractor(args).fit(images_of(found, train))
        bags, y, classes = extract(extractor, found), outline(found)[1], found.classes
        print(f"  {bags.sizes.sum()} patches, {bags.n_features} features")
    else:
        bags, y, classes = read_labelled(args, source)
        train = training_part(bags, args) if args.split else slice(None)
    bags, y = for_fitting(bags, None, args)[train], y[train]
    if args.by is not None:
        kinds_of(bags, args.by)  # Refuses an unknown column before the long work.
    if not args.include_training:
        check_covariates(bags)
    y, classes = in_its_terms(args, bags, y, classes)
    extras: Any = [Decision(args.sensitivity, args.seed)]
    model = outcome_model(args, bags, y)._fit_to(bags, y, None, client, extras, names=classes)
    saved = save_model(model, extractor, args)
    if classes is not None and model.positive_ == 0:
        print(f"\nThe model's positive class is {classes[0]}: its probabilities are of that one.")
    print_summary(model, bags)
    if args.by is not None:
        print_kinds(model.instance_summary(bags, y, args.by))
    if args.sensitivity is not None:
        print(
            f"\nThreshold for a sensitivity of {args.sensitivity:g}: a probability above "
            f"{model.threshold_:.3g}. `bayesmil evaluate --sensitivity` measures what it achieves."
        )
    print(f"\n{saved}")
