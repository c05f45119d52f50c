"""What the plots share: colours, axes, and labels made from users' text."""

from collections.abc import Iterable

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, GREY = COLOURS[0], "#808080"
DASHES = ("-", "--", "-.", ":")


def panel(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The caller's axes and their figure, or new ones of the given size in inches."""
    if ax is None:
        figure, (ax,) = panels(1, width, height)
        return figure, ax
    root = ax.get_figure(root=True)
    assert root is not None
    return root, ax


def panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """A new figure with a row of axes."""
    figure = plt.figure(figsize=(width, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False)[0])
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object, width: int = 44) -> str:
    """Users' text on one line, shortened in the middle, and never read as mathematics."""
    line = " ".join(str(text).split())
    if len(line) > width:
        line = f"{line[: width // 2]}…{line[-((width - 1) // 2) :]}"
    return line.replace("$", r"\$")


def distinct_labels(names: Iterable[object], width: int = 44) -> list[str]:
    """Shortened names, except those that shortening would make alike."""
    full = [str(name) for name in names]
    short = pd.Series([literal(name, width) for name in full])
    return [
        literal(name, len(name)) if alike else label
        for name, label, alike in zip(full, short, short.duplicated(keep=False), strict=True)
    ]


def percent(prob: float) -> str:
    """0.9 as "90%"."""
    return f"{100 * prob:g}%"


def curves(ax: Axes) -> list[Line2D]:
    """The curves already drawn on `ax` with a band."""
    return [line for line in ax.lines if line.get_gid() == "curve"]


def next_curve(ax: Axes) -> tuple[str, str]:
    """The colour and dashes of one more curve with a band on `ax`."""
    drawn = len(curves(ax))
    return COLOURS[drawn % len(COLOURS)], DASHES[drawn % len(DASHES)]


def legend(ax: Axes) -> None:
    """A legend of the curves and their bands, even if a name starts with an underscore."""
    bands = [band for band in ax.collections if band.get_gid() == "band"]
    handles = [artist for pair in zip(curves(ax), bands, strict=True) for artist in pair]
    labels = [str(handle.get_label()) for handle in handles]
    ax.legend(
        handles, labels, loc="lower right", fontsize="small", bbox_to_anchor=(0, 0.05, 1, 0.9)
    )
