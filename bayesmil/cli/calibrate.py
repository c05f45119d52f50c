"""``bayesmil calibrate``."""

import argparse

import numpy as np

from bayesmil.cli.images import is_folder
from bayesmil.cli.inputs import read_inputs
from bayesmil.cli.saving import check_savable, save_model
from bayesmil.io.annotations import annotations_of
from bayesmil.io.outputs import check_outputs
from bayesmil.io.scans import Scans


def run(args: argparse.Namespace) -> None:
    _check_annotations(args)
    inputs = read_inputs(args, outputs={"model": args.output}, labels=True, binary_only=True)
    model, images = inputs.model, inputs.found.images if inputs.found else None
    check_savable(model, args)
    labels = annotations_of(
        args.annotations,
        inputs.bags,
        args.mask_step,
        args.outlined,
        Scans(args.scans, args.mpp),
        images,
    )
    ones, zeros = (np.array([(values == k).sum() for values in labels]) for k in (1, 0))
    print(
        f"{args.annotations}: {ones.sum()} positive and {zeros.sum()} negative instances, "
        f"in {np.count_nonzero(ones + zeros)} of {len(labels)} bags; "
        f"{np.count_nonzero(ones)} of those hold a positive one"
    )
    y = None
    if inputs.y is not None:
        y = model.classes_[np.where(inputs.y, model._positive, 1 - model._positive)]
    calibrated = model.calibrate_instances(inputs.bags, labels, y=y)
    saved = save_model(calibrated, inputs.extractor, args)
    print("\nInstance probabilities and maps now follow the annotations. Bags score as before.")
    print(saved)


def _check_annotations(args: argparse.Namespace) -> None:
    """What can be refused before any long work."""
    path, data = args.annotations, args.data[0]
    path.stat()
    if args.mask_step < 1:
        raise ValueError(f"--mask-step must be at least 1, not {args.mask_step}")
    check_outputs({"model": args.output}, inputs=[path])
    if path.is_dir() and is_folder(args) and path.resolve().is_relative_to(data.resolve()):
        raise ValueError(f"the masks in {path} would pass for images; move them out of {data}")
