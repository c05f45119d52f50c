"""Bayesian multiple-instance learning.

Labels belong to bags; bayesmil says which bags are positive, which instances and features made
them so, and how sure that is.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayesmil import datasets, diagnostics, images, metrics, plots
    from bayesmil.bags import Bags
    from bayesmil.diagnostics.comparison import compare
    from bayesmil.estimators.automil import AutoMIL
    from bayesmil.estimators.mirvm import MIRVM
    from bayesmil.estimators.multiclass import MultiClassMIL
    from bayesmil.estimators.multitask import MultiTaskMIRVM
    from bayesmil.estimators.ordinal import MILOrdinal
    from bayesmil.estimators.regressor import MILRegressor
    from bayesmil.estimators.sccmil import SCCMIL
    from bayesmil.estimators.sparse import SparseMIRVM
    from bayesmil.estimators.survival import MILSurvival
    from bayesmil.io.annotations import read_annotations
    from bayesmil.io.reading import read_bags
    from bayesmil.io.splits import read_splits
    from bayesmil.storage.file import load, save

__version__ = version("bayesmil")
__all__ = [
    "MIRVM",
    "SCCMIL",
    "AutoMIL",
    "Bags",
    "MILOrdinal",
    "MILRegressor",
    "MILSurvival",
    "MultiClassMIL",
    "MultiTaskMIRVM",
    "SparseMIRVM",
    "compare",
    "datasets",
    "diagnostics",
    "images",
    "load",
    "metrics",
    "plots",
    "read_annotations",
    "read_bags",
    "read_splits",
    "save",
]

# Names resolve on first use, so that `bayesmil --help` does not wait for scikit-learn.
_HOMES = {
    "AutoMIL": "estimators.automil",
    "Bags": "bags",
    "MILOrdinal": "estimators.ordinal",
    "MILRegressor": "estimators.regressor",
    "MILSurvival": "estimators.survival",
    "MultiClassMIL": "estimators.multiclass",
    "MIRVM": "estimators.mirvm",
    "MultiTaskMIRVM": "estimators.multitask",
    "SCCMIL": "estimators.sccmil",
    "SparseMIRVM": "estimators.sparse",
    "compare": "diagnostics.comparison",
    "load": "storage.file",
    "read_annotations": "io.annotations",
    "read_bags": "io.reading",
    "read_splits": "io.splits",
    "save": "storage.file",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"bayesmil.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"bayesmil.{name}")
    raise AttributeError(f"module 'bayesmil' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
