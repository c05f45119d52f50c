"""The default features of a patch: its colour, local contrast and texture."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayesmil.images.patches import Patches

_CELL = 4


def describe(patches: Patches) -> dict[str, np.ndarray]:
    """Each feature's value in every patch, by name."""
    features = {}
    for index, colour in enumerate(("red", "green", "blue")):
        channel = np.ascontiguousarray(patches.pixels[..., index])
        for scale in (1, 2, 4):
            fine, coarse = (cv2.GaussianBlur(channel, (0, 0), s) for s in (scale, 2 * scale))
            band = (fine - coarse)[::_CELL, ::_CELL] * patches.field[::_CELL, ::_CELL]
            y, x = (patches.corners // _CELL).T
            cells = sliding_window_view(band, (patches.size // _CELL,) * 2)[y, x]
            features[f"{colour}_bright_{scale}px"] = cells.max(axis=(1, 2))
            features[f"{colour}_dark_{scale}px"] = -cells.min(axis=(1, 2))
            features[f"{colour}_texture_{scale}px"] = cells.std(axis=(1, 2))
    return features
