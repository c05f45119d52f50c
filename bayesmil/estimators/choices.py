"""The one table in which strings become parts. It imports late, for the command line."""

from importlib import import_module
from typing import Any

_PARTS = {
    "prior": {
        "hierarchical": "models.priors.hierarchical:Hierarchical",
        "ard": "models.priors.ard:ARD",
        "ridge": "models.priors.ridge:Ridge",
    },
    "kernel": {"linear": "models.predictors.linear:Linear", "rbf": "models.predictors.rbf:RBF"},
    "loss": {
        "cross_entropy": "models.likelihoods.balanced:CrossEntropy",
        "margin": "models.likelihoods.balanced:Margin",
    },
    "init": {"kmeans": "models.priors.anchors:K_MEANS", "random": "models.priors.anchors:RANDOM"},
    "mirvm inference": {
        "auto": "inference.auto:Auto",
        "laplace": "inference.laplace:Laplace",
        "nuts": "inference.nuts:Nuts",
    },
    "sccmil inference": {
        "auto": "inference.network.methods:Sampled",
        "ensemble": "inference.network.methods:Ensemble",
        "nuts": "inference.nuts:Nuts",
        "map": "inference.algorithm_1:Algorithm1",
    },
}


def choices(setting: str) -> tuple[str, ...]:
    """The strings that a setting takes, the default first."""
    return tuple(_PARTS[setting])


def part(setting: str, choice: str) -> Any:
    """What one of them stands for."""
    module, name = _PARTS[setting][choice].split(":")
    return getattr(import_module(f"bayesmil.{module}"), name)
