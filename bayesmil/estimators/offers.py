"""What an estimator can tell its user, for the command line and the report to ask."""

from typing import Any, Literal, NamedTuple


class Offers(NamedTuple):
    """`kind` says how the model explains itself.

    That is by `feature_relevance` ("linear"), `prototypes` ("kernel"), `top_instances`
    ("subcategories"), or `weights_` and the linear member's features ("average").
    `outcome` is "binary", "classes", "labels", "share", "count", "continuous" or "survival".
    """

    kind: Literal["linear", "kernel", "subcategories", "average"]
    tasks: bool = False
    intervals: bool = True
    generalised: bool = False
    sparse: bool = False
    outcome: str = "binary"


def offers(estimator: Any) -> Offers:
    """By its settings, so it need not be fitted."""
    return estimator._offers()
