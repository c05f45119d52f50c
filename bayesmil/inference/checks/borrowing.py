"""Say what each task took over from the others."""

import numpy as np
import xarray as xr

from bayesmil.inference.checks.verdict import Check

_TAILS, _MOST_TOLD = (0.05, 0.95), 6
"""Of more tasks or pairs, those that borrowed most, or are most alike, are told."""


def summary(borrowed: np.ndarray | None) -> dict[str, np.ndarray]:
    """For the group `fit_stats`, from draws of shape (chain, draw, task)."""
    if borrowed is None:
        return {}
    lower, upper = np.quantile(borrowed, _TAILS, axis=(0, 1))
    mean = borrowed.mean(axis=(0, 1), dtype=float)
    return {"borrowing": mean, "borrowing_lower": lower, "borrowing_upper": upper}


def check_borrowing(idata: xr.DataTree) -> Check | None:
    if "fit_stats" not in idata.children or "borrowing" not in (stats := idata["fit_stats"]):
        return None
    columns = [stats[f"borrowing{end}"].to_numpy() for end in ("", "_lower", "_upper")]
    whence = "the other tasks" if stats.sizes["task"] > 1 else "the source"
    text = f"Borrowed from {whence}, from 0 (nothing) to 1 (all), with 90% intervals: "
    text += _told(stats["task"].to_numpy(), *columns)
    if "correlation" in idata["posterior"] and columns[2].any():
        draws = idata["posterior"]["correlation"]
        names = draws["pair"].to_numpy() if "pair" in draws.dims else np.array([""])
        values = draws.to_numpy().reshape(-1, len(names))
        text += " Correlation of the weights, as far as they are borrowed: "
        text += _told(names, values.mean(axis=0), *np.quantile(values, _TAILS, axis=0))
    return Check("borrowing", "ok", text)


def _told(names: np.ndarray, mean: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> str:
    shown = np.sort(np.argsort(-abs(mean), kind="stable")[:_MOST_TOLD])
    each = (f"{names[k]} {mean[k]:.2f} ({lower[k]:.2f} to {upper[k]:.2f})".strip() for k in shown)
    return (
        "; ".join(each) + f"; and {len(mean) - len(shown)} lower" * (len(mean) > len(shown)) + "."
    )
