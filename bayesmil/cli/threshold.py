"""``--sensitivity`` and ``--interval``: a threshold from the training bags, and a level."""

from __future__ import annotations

import argparse
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from bayesmil.bags import Bags

_FOLDS = 5


def _share(text: str) -> float:
    try:
        value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = 0
    if not 0 < value < 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1, such as 0.95, not {text}")
    return value


def add_sensitivity_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sensitivity",
        type=_share,
        metavar="SHARE",
        help="choose the threshold that finds this share of positive bags, such as 0.95, by "
        "cross-validation within the training bags (default: a threshold of 0.5)",
    )


def add_interval_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--interval",
        type=_share,
        default=0.9,
        metavar="SHARE",
        help="the probability within each interval (default: %(default)s)",
    )


def choose_threshold(
    model: Any, bags: Bags, y: NDArray[Any], args: argparse.Namespace, *, progress: bool = True
) -> float:
    """From the probabilities that clones of `model` give these bags when they are held out."""
    import numpy as np

    from bayesmil.diagnostics.folds import class_proba, map_folds
    from bayesmil.estimators.folds import inner_folds
    from bayesmil.metrics.clinical import positives_needed, threshold_for

    if (count := int(y.sum())) < (needed := positives_needed(args.sensitivity)):
        raise ValueError(
            f"a sensitivity of {args.sensitivity:g} needs {needed} positive bags to train on, but "
            f"there are {count}; those allow --sensitivity {100 * count // (count + 1) / 100:g}"
        )
    if not (folds := inner_folds(bags, y, _FOLDS, args.seed)):
        raise ValueError(
            "--sensitivity needs at least two bags, or groups, of each class to train on"
        )
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # The whole fit has warned.
        parts = map_folds(class_proba, model, bags, y, folds, progress=progress)
    proba = np.concatenate(parts)[:, 1]
    positives = proba[y[np.concatenate([test for _, test in folds])] == 1]
    return threshold_for(positives, args.sensitivity)
