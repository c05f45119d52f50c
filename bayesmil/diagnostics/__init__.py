"""Judge a fit, and compare models on bags that they have not seen."""

from bayesmil.diagnostics.elpd import kfold_elpd
from bayesmil.diagnostics.transfer import compare_transfer
from bayesmil.inference.checks import Diagnosis

__all__ = ["Diagnosis", "compare_transfer", "kfold_elpd"]
