"""Judge a fit, and compare models on bags that they have not seen."""

from bayesmil.diagnostics.elpd import kfold_elpd
from bayesmil.inference.diagnosis import Diagnosis

__all__ = ["Diagnosis", "kfold_elpd"]
