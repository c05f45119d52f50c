"""What every benchmark shares: cached work, cross-validation and Markdown tables."""

from benchmarks.harness.context import Context
from benchmarks.harness.cross_validation import CrossValidation, cross_validate, timed_fit
from benchmarks.harness.tables import markdown_table, verdict

__all__ = ["Context", "CrossValidation", "cross_validate", "markdown_table", "timed_fit", "verdict"]
