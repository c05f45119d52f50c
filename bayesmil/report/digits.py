"""The demo's picture: some bags of digits with their probabilities, and the pixels that matter."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayesmil.outcomes.scores import chance
from bayesmil.plots.style import BLUE, COLOURS, GREY, percent
from bayesmil.report.subject import Subject

_SIDE, _TILE, _ROW = 8, 0.86, 1.35
"""A digit's pixels along a side; its width, and the height of a bag's row, in slots."""
_SHOWN_AT = (1, 0.9, 0.7, 0.5, 0.3, 0.1, 0)
_ORANGE = COLOURS[1]


def shown_bags(subject: Subject) -> list[int]:
    """Those nearest to some probabilities from one to zero, without a look at their labels."""
    nearest = {int(np.abs(subject.columns["mean"] - p).argmin()) for p in _SHOWN_AT}
    return sorted(nearest, key=lambda k: -subject.columns["mean"][k])


def pixel_effects(subject: Subject) -> np.ndarray | None:
    """Each pixel's effect per standard deviation, as an image; None if it has no weight."""
    if subject.offers.kind not in ("linear", "average"):
        return None
    return subject.model.feature_relevance()["effect"].to_numpy().reshape(_SIDE, _SIDE)


def digits_figure(subject: Subject, truth: list[np.ndarray], digit: int) -> Figure:
    """`truth` has each bag's instance labels, which are only shown."""
    rows = shown_bags(subject)
    figure = plt.figure(figsize=(10.5, 5.6), layout="constrained")
    axes = figure.subplot_mosaic("bdl;bdp", width_ratios=[2.6, 5.8, 2.2])
    scores = subject.model.predict_instance_proba(subject.bags)
    _intervals(axes["b"], subject, rows)
    _digits(axes["d"], [(subject.bags[k], scores[k], truth[k]) for k in rows], digit)
    for key in "bd":
        axes[key].set_ylim(_ROW * (len(rows) - 0.45), -_ROW / 2)

    images, weights = np.concatenate([*subject.bags]), np.concatenate(scores)
    axes["l"].imshow((weights @ images).reshape(_SIDE, _SIDE), cmap="gray_r")
    axes["l"].set_title("What it looks for", loc="left")
    axes["l"].set(xticks=[], yticks=[], xlabel="the digits, weighted\nby their probability")
    if (effects := pixel_effects(subject)) is None:
        axes["p"].set_axis_off()
        return figure
    end = np.abs(effects).max() or 1
    shown = axes["p"].imshow(effects, cmap="RdBu_r", vmin=-end, vmax=end)
    axes["p"].set_title("Which pixels", loc="left")
    axes["p"].tick_params(length=0, labelsize="x-small")
    axes["p"].set(xticks=range(_SIDE), yticks=range(_SIDE))
    figure.colorbar(shown, cax=axes["p"].inset_axes((1.04, 0, 0.05, 1)))
    axes["p"].set_xlabel(f"ink for (red) or against an {digit},\nin log odds per sd")
    return figure


def _intervals(ax: Axes, subject: Subject, rows: list[int]) -> None:
    table, at = (
        {name: own[rows] for name, own in subject.columns.items()},
        _ROW * np.arange(len(rows)),
    )
    ax.axvline(0.5, color=GREY, linewidth=0.8, linestyle=":")
    ax.hlines(at, table["lower"], table["upper"], color=BLUE, linewidth=2.5)
    ax.plot(table["mean"], at, "o", color=BLUE, markersize=7)
    ax.set_yticks(at, [str(subject.label(k)) for k in rows])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    interval = f", {percent(subject.prob)} interval" * subject.has_intervals
    ax.set(
        xlim=(-0.05, 1.05), xticks=[0, 0.5, 1], xlabel=f"probability{interval}", ylabel="true label"
    )
    ax.set_title("Which bags", loc="left")
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)


def _digits(ax: Axes, bags: list[tuple[np.ndarray, np.ndarray, np.ndarray]], digit: int) -> None:
    for row, bag in enumerate(bags):
        top = _ROW * row - _TILE / 2 - 0.1
        for slot, (pixels, score, is_witness) in enumerate(zip(*bag, strict=True)):
            paper = 0.95 + 0.8 * score * (np.array(to_rgb(_ORANGE)) - 0.95)
            image = (1 - pixels.reshape(_SIDE, _SIDE, 1) / 16) * paper
            place = slot, slot + _TILE, top + _TILE, top
            ax.imshow(image, extent=place, aspect="auto", interpolation="nearest")
            if is_witness:
                ax.hlines(top + _TILE + 0.06, slot, slot + _TILE, color="black", linewidth=2)
            if score >= 0.05:
                text = slot + _TILE / 2, top + _TILE + 0.13, chance(score)
                ax.text(*text, ha="center", va="top", fontsize="small")
    ax.set(xlim=(-0.1, max(len(bag[0]) for bag in bags)), xticks=[], yticks=[])
    ax.set_xlabel(f"orange: taken for an {digit}; underlined: truly one")
    ax.set_title("Which digits made them so", loc="left")
    ax.spines[:].set_visible(False)
