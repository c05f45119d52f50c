"""``--from MODEL``: the saved model that a fit to a new site starts from."""

import argparse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesmil.bags import Bags
from bayesmil.cli.images import split_model
from bayesmil.cli.model import given_settings
from bayesmil.cli.request import needed_covariates
from bayesmil.estimators.transfer import successor
from bayesmil.images import PatchExtractor
from bayesmil.storage.file import load

_SET_BY_IT = {"prior": "prior", "share_mean": "prior", "focus": "pooling", "pooling": "pooling"}
_SET_BY_IT |= {"background": "classes", "compare": "comparison"}


def open_source(args: argparse.Namespace) -> tuple[PatchExtractor | None, Any]:
    """Any extractor, and the estimator. It settles the outcome, the covariates and the model."""
    if (path := args.transfer_from) is None:
        return None, None
    for name, what in _SET_BY_IT.items():
        if getattr(args, name, None) not in (None, False):
            raise ValueError(f"--from sets the {what}, so leave out --{name.replace('_', '-')}")
    if len(args.data) > 1:
        raise ValueError("--from fits one new task, so give one file")
    extractor, source = split_model(load(path), path, args)
    if not hasattr(source, "transfer"):
        raise ValueError(f"{path} has no weights to pass on; fit the source with --model mirvm")
    if (outcome := source._outcome).has_positive:  # The commands' labels are 1 for that class.
        vars(source).update(classes_=np.arange(2), _positive=1, class_names_=outcome.names)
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


def in_its_terms(source: Any, bags: Bags, y: NDArray[Any], classes: Any) -> tuple[Any, Any]:
    """Labels that were read as written become 0 and 1, with their names, for two classes."""
    if source is None:
        return y, classes
    if bags.tasks is not None and len(set(bags.tasks)) > 1:
        raise ValueError("--from fits one new task, but the data have several")
    if classes is not None or not source._outcome.has_positive:
        return y, classes
    outcome, y = source._outcome.adopt(y, bags)
    return y, outcome.names
