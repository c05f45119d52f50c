"""``--from MODEL``: the saved model that a fit to a new site starts from."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.bags.matrices import listing
from bayesmil.bags.words import positive_index
from bayesmil.cli.images import split_model
from bayesmil.cli.model import given_settings
from bayesmil.cli.outcome import held_class
from bayesmil.cli.request import needed_covariates
from bayesmil.estimators.transfer import successor
from bayesmil.images import PatchExtractor
from bayesmil.storage.file import load

_SET_BY_IT = {"prior": "prior", "share_mean": "prior", "focus": "pooling", "pooling": "pooling"}
_SET_BY_IT |= {"background": "classes", "compare": "comparison", "smoothing": "smoothing"}
_SET_BY_IT |= {"baseline": "baseline", "strata": "baseline"}


def open_source(args: argparse.Namespace) -> tuple[PatchExtractor | None, Any]:
    """Any extractor, and the estimator. It settles the outcome, the covariates and the model."""
    if (path := args.transfer_from) is None:
        return None, None
    for name, what in _SET_BY_IT.items():
        if (given := getattr(args, name, None)) is not None and given is not False:
            raise ValueError(f"--from sets the {what}, so leave out --{name.replace('_', '-')}")
    if len(args.data) > 1:
        raise ValueError("--from fits one new task, so give one file")
    extractor, source = split_model(load(path), path, args)
    if not hasattr(source, "transfer"):
        raise ValueError(f"{path} has no weights to pass on; fit the source with --model mirvm")
    if (outcome := source._outcome).has_positive:  # Labels are read as they are written.
        vars(source).pop("class_names_", None)
        vars(source).update(outcome.by_name.results)
    args.successor = model = successor(source)
    inner = getattr(model, "_inner", model)
    for name, own in {"kernel": inner.kernel, "outcome": outcome.name}.items():
        if getattr(args, name) not in (None, own):
            raise ValueError(f"{path} sets the {name}, so leave out --{name}")
    inner.set_params(**given_settings(args))
    model.set_params(**{"estimator": inner} if inner is not model else {}, random_state=args.seed)
    names, levelled = needed_covariates(source)
    args.covariates, args.categorical = [*args.covariates, *names], [*args.categorical, *levelled]
    args.outcome = outcome.name
    return extractor, source


def in_its_terms(
    args: argparse.Namespace, bags: Bags, y: NDArray[Any], names: Any
) -> tuple[Any, Any]:
    """Two classes become 0 and 1, with their names, here and in the source."""
    if "successor" not in args:
        return y, names
    if bags.tasks is not None and len(set(bags.tasks)) > 1:
        raise ValueError("--from fits one new task, but the data have several")
    if not (theirs := (source := args.successor._source)._outcome).has_positive:
        return y, names
    if names is None:
        ours, y = theirs.adopt(y, bags)
        names = ours.names
        if names[1] != theirs.names[1] and positive_index(names.tolist()) is None:
            raise ValueError(
                f"the classes {listing(names)} are not the source's {listing(theirs.names)}; say "
                "which is positive with --positive"
            )
    known, held = theirs.names, held_class(args)
    if source.positive is None and not args.positive and positive_index(known.tolist()) == 0:
        # The evidence overruled the source's labels, which are coded as any others are.
        y, names = (1 - y, names[::-1]) if names[1] == known[1] else (y, names)
        known = known[::-1]
    index = int(bool(held) or known[1] == theirs.names[1])
    vars(source).update(classes_=np.arange(2), _positive=index, class_names_=known, **held)
    args.successor.set_params(**held)
    return y, names
