"""Region maps, drawn over the photograph or alone for a slide."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from bayesmil.estimators.validation import check_range
from bayesmil.images.maps import Patches, RegionMap
from bayesmil.plots.style import literal, percent

PANEL_INCHES = 4.0  # Along a map's longer side.
_TILE = 2.1
_TILE_PIXELS = 600


def region_overlay(
    regions: RegionMap,
    *,
    outline: ArrayLike | None = None,
    title: str | None = None,
    alpha: float = 0.6,
) -> Figure:
    """The photograph, and over a grey copy of it the posterior mean and the interval width.

    Both scales run from 0 to 1, so that maps can be compared, and rise steadily in lightness, so
    that colour-blind readers lose nothing. A slide without a picture gets the two maps alone.

    Parameters
    ----------
    regions : RegionMap
        From `bayesmil.images.region_map`.
    outline : array-like, optional
        A mask, with the shape of the image or of the map, whose non-zero regions are outlined.
    title : str, optional
    alpha : float, default 0.6
        The maps' opacity over a picture.
    """
    if not isinstance(regions, RegionMap):
        raise ValueError("regions must be the result of bayesmil.images.region_map(model, image).")
    check_range("alpha", alpha, 0, 1, closed=True)
    mask = _mask(outline, regions.shape, regions.step)
    maps = [
        (regions.mean, "viridis", "P(patch positive), posterior mean"),
        (regions.width, "magma", f"Width of the {percent(regions.prob)} interval"),
    ]
    count = 2 + (regions.image is not None)
    width, height = _inches(regions.shape, PANEL_INCHES)
    figure = plt.figure(
        figsize=(count * (max(width, 2.6) + 0.1), height + 0.75 + 0.3 * bool(title)),
        layout="constrained",
    )
    axes = figure.subplots(1, count)
    grey = _grey(regions.image)
    if regions.image is not None:
        axes[0].imshow(regions.image, cmap="gray", extent=_extent(regions.shape))
    for ax, (values, colours, label) in zip(axes[-2:], maps, strict=True):
        scale = _draw(ax, values, regions.step, grey, colours, alpha)
        figure.colorbar(scale, ax=ax, location="bottom", label=label, shrink=0.9, pad=0.02)
    for ax in axes:
        _frame(ax, regions.shape, mask)
    if title:
        figure.suptitle(literal(title, 100))
    return figure


def subcategory_maps(
    model: Any,
    X: Any,
    *,
    image: Any = None,
    shape: tuple[int, int] | None = None,
    outline: ArrayLike | None = None,
    alpha: float = 0.6,
) -> Figure:
    """Where each sub-category of an `SCCMIL` responds, as in figure 2 of the paper's supplement.

    Panels are sorted by the sub-category's weight towards the positive class. They show one point
    of the posterior, as ``predict_subcategories`` does.

    Parameters
    ----------
    model, X, image, shape
        As for `bayesmil.images.region_map`.
    outline, alpha
        As for `region_overlay`.
    """
    check_range("alpha", alpha, 0, 1, closed=True)
    patches = Patches.of(model, X, image, shape)
    if not hasattr(patches.estimator, "predict_subcategories"):
        raise ValueError(f"A {type(patches.estimator).__name__} has no sub-categories: use SCCMIL.")
    (responses,) = patches.estimator.predict_subcategories(patches.bag)
    maps, step = patches.blend(responses, _TILE_PIXELS)
    mask, grey = _mask(outline, patches.shape, step), _grey(patches.image)
    weights = patches.estimator.subcategory_weights_
    rows = -(-len(weights) // max(5, int(np.sqrt(len(weights)))))
    columns = -(-len(weights) // rows)
    width, height = _inches(patches.shape, _TILE)

    size = (columns * max(width, 1.6) + 0.9, rows * (height + 0.3))
    figure = plt.figure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(len(weights))]
    for ax, k in zip(axes, np.argsort(-weights, kind="stable"), strict=True):
        scale = _draw(ax, maps[..., k], step, grey, "viridis", alpha)
        _frame(ax, patches.shape, mask)
        ax.set_title(f"{k}: weight {weights[k]:+.2f}", fontsize="medium")
    figure.colorbar(scale, ax=axes, label="Sub-category response", shrink=0.9, pad=0.01)
    return figure


def _draw(
    ax: Axes, values: np.ndarray, step: int, grey: np.ndarray | None, colours: str, alpha: float
) -> ScalarMappable:
    """Draw a map, and return its scale at full opacity."""
    if grey is not None:
        ax.imshow(grey, cmap="gray", extent=_extent(grey.shape))
    scale = ScalarMappable(Normalize(0, 1), colours)
    ax.imshow(
        values,
        cmap=scale.cmap,
        vmin=0,
        vmax=1,
        alpha=1 if grey is None else alpha,
        extent=_extent(values.shape, step),
        gid="map",
    )
    return scale


def _frame(ax: Axes, shape: tuple[int, int], mask: tuple[np.ndarray, int] | None) -> None:
    if mask is not None and mask[0].any():
        inside, step = np.pad(mask[0], 1), mask[1]  # The padding closes regions at the border.
        y, x = (step * (np.arange(side) - 0.5) for side in inside.shape)
        lines = ax.contour(x, y, inside, [0.5], colors="white", linewidths=0.9)
        lines.set_path_effects([withStroke(linewidth=2, foreground="black")])
    ax.set(xlim=(0, shape[1]), ylim=(shape[0], 0), xticks=[], yticks=[])


def _mask(
    outline: ArrayLike | None, shape: tuple[int, int], step: int
) -> tuple[np.ndarray, int] | None:
    """The regions to outline, and the size of their pixels."""
    if outline is None:
        return None
    mask = np.asarray(outline) != 0
    mask = mask[..., :3].any(axis=-1) if mask.ndim == 3 else mask
    for size in (1, step):
        if mask.shape == tuple(-(-side // size) for side in shape):
            return mask, size
    raise ValueError(f"outline must be a mask of the image's shape {shape}, not {mask.shape}.")


def _grey(image: np.ndarray | None) -> np.ndarray | None:
    return image.mean(axis=-1, dtype=np.float32) if image is not None and image.ndim == 3 else image


def _extent(shape: tuple[int, ...], step: int = 1) -> tuple[float, float, float, float]:
    return 0, shape[1] * step, shape[0] * step, 0


def _inches(shape: tuple[int, int], longer: float) -> tuple[float, float]:
    return longer * shape[1] / max(shape), max(longer * shape[0] / max(shape), 1)
