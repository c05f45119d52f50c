"""What an estimator can tell its user, for the command line and the report to ask."""

from typing import Any, Literal, NamedTuple


class Offers(NamedTuple):
    """`kind` says how the model explains itself.

    That is by `feature_relevance` ("linear"), `prototypes` ("kernel"), `top_instances`
    ("subcategories"), or `weights_` and the linear member's features ("average").
    """

    kind: Literal["linear", "kernel", "subcategories", "average"]
    tasks: bool = False
    intervals: bool = True
    generalised: bool = False
    sparse: bool = False


def offers(estimator: Any) -> Offers:
    """By its settings, so it need not be fitted."""
    return estimator._offers()


def outcome_of(estimator: Any) -> Any:
    """Its `Outcome`, with all that a fit has learned of the labels."""
    return estimator._outcome
