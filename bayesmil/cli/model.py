"""The flags that choose a model, and the model that they choose."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bayesmil.estimators.mirvm import MIRVM

_CHOICES = {
    "--prior": (("hierarchical", "ard", "ridge"), "prior on the weights"),
    "--bag-size": (("learn", "ignore"), "whether to correct for the size of a bag"),
    "--inference": (("laplace", "nuts"), "Laplace approximation or MCMC"),
}


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("model")
    for flag, (choices, meaning) in _CHOICES.items():
        flags.add_argument(
            flag,
            type=str.lower,
            choices=choices,
            default=choices[0],
            help=f"{meaning} (default: %(default)s)",
        )
    flags.add_argument("--seed", type=int, default=0, help="random seed (default: %(default)s)")


def make_model(args: argparse.Namespace) -> MIRVM:
    from bayesmil.estimators.mirvm import MIRVM

    return MIRVM(
        prior=args.prior, bag_size=args.bag_size, inference=args.inference, random_state=args.seed
    )
