"""MODEL and DATA together: a saved model, and the bags that it is to score."""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.bags.vocabulary import PATIENT
from bayesmil.bags.words import normalise
from bayesmil.cli import images
from bayesmil.cli.classes import describe_classes, match_classes
from bayesmil.cli.data import describe_table, input_paths, read_table
from bayesmil.cli.request import source_of_labels
from bayesmil.cli.slides import is_slides, open_slides
from bayesmil.cli.tasks import check_stems, with_model_tasks
from bayesmil.estimators.offers import offers, outcome_of
from bayesmil.images import PatchExtractor
from bayesmil.images.folder import ImageFolder
from bayesmil.io.labels import AS_WRITTEN, Labels, encode_labels
from bayesmil.io.outputs import check_outputs
from bayesmil.io.table import NoColumnError, naming
from bayesmil.storage.file import load


@dataclass(frozen=True)
class Inputs:
    """A saved model, and DATA with that model's features and tasks.

    Attributes
    ----------
    model
        The estimator, without the `extractor` that precedes it for images.
    y
        As the model's outcome has `observed` them. None without labels.
    rows
        For tables: each instance's row in its file.
    found
        For images: ``found.images`` has each image's file.
    by_patient
        Whether the column of bag ids is named as one of patients.
    """

    model: Any
    bags: Bags
    y: NDArray[Any] | None
    rows: NDArray[Any] | None = None
    extractor: PatchExtractor | None = None
    found: ImageFolder | None = None
    by_patient: bool = False

    @property
    def images(self) -> dict[str, Path] | None:
        """Each image's file, by its id."""
        found = self.found
        return None if found is None else dict(zip(found.ids, found.images, strict=True))


def read_inputs(
    args: argparse.Namespace,
    *,
    outputs: Mapping[str, Path | None] | None = None,
    labels: bool = False,
    binary_only: bool = False,
) -> Inputs:
    """Load MODEL, read DATA for it, and say what was understood.

    With `labels`, those that DATA has are matched to the model's classes. `outputs` are the files
    that the command will write, by kind: they are checked before any long work.
    """
    check_outputs(outputs or {}, inputs=input_paths(args))
    extractor, model = images.split_model(load(args.model), args.model, args)
    outcome = outcome_of(model)
    if not outcome.has_positive and (binary_only or getattr(args, "positive", None)):
        what = (
            "--by" if getattr(args, "by", None) else "this command" if binary_only else "--positive"
        )
        raise ValueError(
            f"{what} is for two classes, but {args.model} has --outcome {outcome.name}"
        )
    if labels and args.label is None and (usual := outcome.usual_columns):
        try:
            named = argparse.Namespace(**vars(args) | {"label": usual})
            return _read(named, extractor, model, labels)
        except NoColumnError as error:
            if error.name not in (None, *usual):
                raise
        print(f"No labels: found no columns {', '.join(usual)}; name them with --label")
        labels = False
    return _read(args, extractor, model, labels)


def _read(
    args: argparse.Namespace, extractor: PatchExtractor | None, model: Any, labels: bool
) -> Inputs:
    if extractor is None:
        return (_read_slides if is_slides(args) else _read_tables)(args, model, labels)
    found = images.find_images(
        args, positive=AS_WRITTEN, labelled=_together(args, labels), model=model
    )
    images.describe_images(args, found)
    y = _image_labels(args, model, images.outline(found)[0]) if labels else None
    each = images.outline(replace(found, patients=None))[0]
    tasks = with_model_tasks(args.data[0], each, model, args.as_task).tasks
    found = replace(found, y=None, tasks=None if tasks is None else tasks.tolist())
    return Inputs(model, images.extract(extractor, found), y, extractor=extractor, found=found)


def _together(args: argparse.Namespace, labels: bool) -> bool:
    """Whether the labels decide which bags there are, or which columns of --labels are used."""
    return labels and bool(args.skip_unusable or args.labels)


def _read_slides(args: argparse.Namespace, model: Any, labels: bool) -> Inputs:
    found, y = open_slides(args, model, with_labels=labels), None
    if found.labels is not None:
        read = partial(encode_labels, found.labels)
        y = _folder_labels(args, read, model, found.bags)
    return Inputs(model, with_model_tasks(args.data[0], found.bags, model, args.as_task), y)


def _read_tables(args: argparse.Namespace, model: Any, labels: bool) -> Inputs:
    check_stems(args.data)
    if len(args.data) > 1 and (args.as_task is not None or not offers(model).tasks):
        cause = "the model has no tasks" if args.as_task is None else "--as-task names only one"
        raise ValueError(f"several files are several tasks, but {cause}; give one file at a time")

    def read_labels(path: Path, positive: object) -> Labels | None:
        return read_table(path, args, model, positive=positive).labels

    parts, rows, ys = {}, [], {}
    for path in args.data:
        reading = read_table(
            path, args, model, positive=AS_WRITTEN, with_labels=_together(args, labels)
        )
        describe_table(path, reading, args)
        bags = with_model_tasks(path, reading.bags, model, args.as_task)
        parts[path.stem] = bags, bags.tasks
        rows.append(reading.rows)
        read = partial(read_labels, path)
        if labels and (y := _labels(path, read, model, bags, args)) is not None:
            ys[path] = y
    if ys and (bare := [path for path in args.data if path not in ys]):
        raise ValueError(f"{bare[0]} has no labels, but {next(iter(ys))} has; label all or none")
    if len(parts) > 1:
        # The tasks ride in the place of labels, since a file's own column outranks its stem.
        joined, tasks = Bags.from_tasks({k: (b, np.asarray(t)) for k, (b, t) in parts.items()})
        bags = Bags(joined, tasks=tasks)
    y = np.concatenate([*ys.values()]) if ys else None
    by_patient = normalise(reading.columns["bag"].removeprefix("column")) in PATIENT
    return Inputs(model, bags, y, np.concatenate(rows), by_patient=by_patient)


def _image_labels(args: argparse.Namespace, model: Any, bags: Bags) -> NDArray[Any] | None:
    def read(positive: object) -> Labels | None:
        found = images.find_images(args, positive=positive)
        return None if found.y is None else Labels(images.outline(found)[1], found.classes)

    return _folder_labels(args, read, model, bags)


def _folder_labels(
    args: argparse.Namespace, read: Callable[[object], Labels | None], model: Any, bags: Bags
) -> NDArray[Any] | None:
    try:
        return _labels(source_of_labels(args), read, model, bags, args)
    except ValueError as error:
        if args.labels or getattr(args, "positive", None) is not None:
            raise
        print(f"  no labels: {error}")  # Subfolders need not be classes.
        return None


def _labels(
    path: Path | str,
    read: Callable[[object], Labels | None],
    model: Any,
    bags: Bags,
    args: argparse.Namespace,
) -> NDArray[Any] | None:
    """Labels by the model's names. A model of 0 and 1 takes them as `read_bags` gives them."""
    if not (outcome := outcome_of(model)).has_positive:
        return _outcome_labels(path, read, outcome, bags, args.event)
    read, names, positive = cache(read), outcome.names, getattr(args, "positive", None)
    positive = positive and tuple(positive)
    if positive is None and names.tolist() != [0, 1]:
        y = match_classes(path, read, names)
    elif (labels := read(positive)) is None:
        y = None
    elif labels.classes is not None:
        if names.tolist() != [0, 1] and str(labels.classes[1]).lower() == str(names[0]).lower():
            raise ValueError(f"{names[0]} is the model's negative class; leave out --positive")
        y, names = labels.y, labels.classes
    elif set(labels.y.tolist()) <= {0, 1}:
        y = labels.y
    else:
        raise ValueError(f"{path}: cannot tell which class is the positive one; pass --positive")
    if y is not None:
        describe_classes(y, names)
    return y


def _outcome_labels(
    path: Path | str, read: Callable[[object], Labels | None], outcome: Any, bags: Bags, event: Any
) -> NDArray[Any] | None:
    if (labels := read(AS_WRITTEN)) is None:
        return None
    with naming(path):
        y = outcome.observed(labels.y, bags)
    print(f"  {outcome.name}: {outcome.understood(labels.y, bags, event)}")
    return y
