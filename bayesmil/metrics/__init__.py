"""Measures for multiple-instance classifiers. For bag-level measures, use `sklearn.metrics`."""

from bayesmil.metrics.annotators import agreement
from bayesmil.metrics.detection import (
    candidate_roc_auc_score,
    candidate_roc_curve,
    equal_error_rate,
    froc_curve,
)

__all__ = [
    "agreement",
    "candidate_roc_auc_score",
    "candidate_roc_curve",
    "equal_error_rate",
    "froc_curve",
]
