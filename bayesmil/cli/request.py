"""The column flags, as the readers take them."""

import argparse
import re
from pathlib import Path
from typing import Any

from bayesmil.bags.words import normalise
from bayesmil.data.coding import UNSEEN
from bayesmil.estimators.covariates import coding_of
from bayesmil.io.columns import Request


def column_request(args: argparse.Namespace, model: Any = None) -> Request:
    """With a `model`, the features and covariates are those that it was fitted on."""
    flags = ["bag", "label", "task", "group", "features", "event", "missing"]
    flags += ("skip_unusable", "any_encoder")
    names = getattr(model, "feature_names_in_", None)
    named = [
        *args.categorical,
        *filter(None, (fold_column(args), getattr(args, "strata", None))),
    ]
    if model is not None and not hasattr(args, "transfer_from"):
        covariates, levelled = needed_covariates(model)
    else:
        covariates = list({normalise(name): name for name in (*args.covariates, *named)}.values())
        levelled = named
    layer, obsm, by = args.layer, args.obsm, [*filter(None, [getattr(args, "by", None)])]
    part, _, key = (getattr(model, "_encoder", None) or "").partition("/")
    if layer is obsm is None and args.data[0].suffix.lower() == ".h5ad":  # As in training.
        layer, obsm = (key if part == own else None for own in ("layers", "obsm"))
    by = [] if args.data[0].is_dir() else by
    return Request(
        covariates=covariates,
        categorical=levelled,
        **{name: getattr(args, name) for name in flags},
        held_out=fold_column(args) or "",
        ignore=list({normalise(k): k for k in (*(args.ignore or ()), *by)}.values()),
        layer=layer,
        obsm=obsm,
        n_features=None if model is None else model.n_features_in_,
        feature_names=None if names is None else list(names),
    )


def fold_column(args: argparse.Namespace) -> str | None:
    """The column that makes the folds, if any does. ``--split`` may be a file or folder too."""
    split = getattr(args, "split", None)
    is_path = split and (Path(split).exists() or re.search(r"[/\\]|\.(csv|tsv|txt|xlsx)$", split))
    return getattr(args, "hold_out", None) if is_path or not split else split


def check_groups(args: argparse.Namespace, path: Path, doubt: str) -> None:
    """Stop if the command cross-validates, and the patients are in `doubt`."""
    chooses = args.model == "auto" or (args.model == "sparse" and args.n_features is None)
    if doubt and (chooses or "folds" in args or args.split or args.sensitivity is not None):
        raise ValueError(
            f"{path}: cross-validation must keep a patient's bags together, and {doubt}"
        )


def source_of_labels(args: argparse.Namespace) -> str:
    """The tables of labels, or else DATA, for messages."""
    return " and ".join(map(str, args.labels or args.data[:1]))


def needed_covariates(model: Any) -> tuple[list[str], list[str]]:
    """A fitted model's covariates, and those of them that have levels."""
    if (coding := coding_of(model)) is None:
        return [], []
    return coding.names, coding.covariate[coding.kind == UNSEEN].tolist()
