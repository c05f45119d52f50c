"""What every benchmark shares: cached work, cross-validation, scores and Markdown tables."""

from benchmarks.harness.context import Context
from benchmarks.harness.cross_validation import CrossValidation, cross_validate, timed_fit
from benchmarks.harness.scores import interval_cell, interval_scores
from benchmarks.harness.tables import markdown_table, target

__all__ = [
    "Context",
    "CrossValidation",
    "cross_validate",
    "interval_cell",
    "interval_scores",
    "markdown_table",
    "target",
    "timed_fit",
]
