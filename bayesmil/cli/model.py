"""The flags that choose a model, and the model that they choose."""

import argparse
from typing import Any

from bayesmil.bags import Bags
from bayesmil.estimators.automil import AutoMIL
from bayesmil.estimators.mirvm import MIRVM
from bayesmil.estimators.multitask import MultiTaskMIRVM
from bayesmil.estimators.sccmil import SCCMIL
from bayesmil.estimators.sparse import SparseMIRVM

_ONLY_FOR = {
    "mirvm": ("kernel", "prior", "bag_size", "share_mean", "compare", "transfer_from"),
    "mirvm or sparse": ("task",),
    "mirvm or sparse or sccmil": ("focus",),
    "mirvm or sccmil": ("smoothing",),
    "sparse": ("n_features",),
    "sccmil": ("subcategories", "loss", "margin"),
}


def check_flags(args: argparse.Namespace) -> None:
    """Refuse, before any work is done, a flag that the chosen model would ignore."""
    chosen = args.model or "mirvm"
    for model, names in _ONLY_FOR.items():
        for name in names:
            value = getattr(args, name, None)
            if chosen not in model.split(" or ") and value is not None and value is not False:
                flag = name.removeprefix("transfer_").replace("_", "-")
                raise ValueError(f"--{flag} applies only to --model {model}")
    if args.inference == "map" and chosen != "sccmil":
        raise ValueError("--inference map applies only to --model sccmil")
    if args.inference not in (None, "auto") and chosen == "auto":
        raise ValueError("--model auto chooses its members' methods, so leave out --inference")
    if not 0 <= args.seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}")
    if args.margin is not None and args.loss != "margin":
        raise ValueError("--margin applies only to --loss margin")
    if args.n_features is not None and args.n_features < 0:
        raise ValueError("--n-features must be at least 0")
    if args.subcategories is not None and args.subcategories < 1:
        raise ValueError("--subcategories must be at least 1")


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The estimator's parameters that the user set, and the seed."""
    names = ("kernel", "prior", "bag_size", "focus", "smoothing", "inference", "margin")
    settings = {name: getattr(args, name) for name in (*names, "n_features")}
    settings |= {
        "n_subcategories": args.subcategories,
        "loss": args.loss and args.loss.replace("-", "_"),
        "random_state": args.seed,
    }
    return {name: value for name, value in settings.items() if value is not None}


def make_model(args: argparse.Namespace, bags: Bags) -> Any:
    """The chosen model. MIRVM is multi-task if the bags have tasks."""
    if args.model in ("sccmil", "auto") and bags.tasks is not None:
        raise ValueError(
            f"--model {args.model} has no tasks: give one file, and --ignore any task column"
        )
    if args.model == "auto":
        return AutoMIL(n_jobs=getattr(args, "jobs", None), random_state=args.seed)
    if args.model == "sccmil":
        return SCCMIL(**given_settings(args))
    if args.model == "sparse":
        return SparseMIRVM(**given_settings(args))
    share_mean = getattr(args, "share_mean", None)
    if bags.tasks is not None:
        return MultiTaskMIRVM(share_mean=share_mean is not False, **given_settings(args))
    if share_mean:
        raise ValueError("--share-mean needs tasks: give several files, or --task COLUMN")
    return MIRVM(**given_settings(args))
