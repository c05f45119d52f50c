"""The flags that choose a model, and the model that they choose."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesmil.bags import Bags
    from bayesmil.estimators.mirvm import MIRVM

_CHOICES = {
    "--prior": (("hierarchical", "ard", "ridge"), "prior on the weights"),
    "--bag-size": (("learn", "ignore"), "whether to correct for the size of a bag"),
    "--inference": (("laplace", "nuts"), "Laplace approximation or MCMC"),
}


def add_model_arguments(parser: argparse.ArgumentParser, *, tasks: bool = False) -> None:
    flags = parser.add_argument_group("model")
    for flag, (choices, meaning) in _CHOICES.items():
        flags.add_argument(
            flag,
            type=str.lower,
            choices=choices,
            help=f"{meaning} (default: {choices[0]})",
        )
    if tasks:
        flags.add_argument(
            "--share-mean",
            action="store_true",
            help="let tasks share their weights too, as for one problem at several sites",
        )
    flags.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The estimator's parameters that the user set, and the seed."""
    settings = {name: getattr(args, name) for name in ("prior", "bag_size", "inference")}
    return {name: value for name, value in settings.items() if value} | {"random_state": args.seed}


def make_model(args: argparse.Namespace, bags: Bags) -> MIRVM:
    """A multi-task model if the bags have tasks."""
    from bayesmil.estimators.mirvm import MIRVM
    from bayesmil.estimators.multitask import MultiTaskMIRVM

    share_mean = getattr(args, "share_mean", False)
    if bags.tasks is not None:
        return MultiTaskMIRVM(share_mean=share_mean, **given_settings(args))
    if share_mean:
        raise ValueError("--share-mean needs tasks: give several files, or --task COLUMN")
    return MIRVM(**given_settings(args))
