"""The column flags, as the readers take them."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesmil.io.columns import Request


def column_request(args: argparse.Namespace, model: Any = None) -> Request:
    """With a `model`, the features are those that it was fitted on."""
    from bayesmil.io.columns import Request

    flags = ("bag", "label", "task", "group", "features", "skip_unusable")
    names = getattr(model, "feature_names_in_", None)
    return Request(
        **{name: getattr(args, name) for name in flags},
        ignore=args.ignore or (),
        n_features=None if model is None else model.n_features_in_,
        feature_names=None if names is None else list(names),
    )
