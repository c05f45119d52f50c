"""Find an image's field of view, and lay a grid of patches over it."""

from dataclasses import dataclass

import cv2
import numpy as np

from bayesmil.images.loading import as_float


@dataclass(frozen=True)
class Patches:
    """An image at its working size, and the patches kept from it.

    Attributes
    ----------
    pixels : float32 ndarray of shape (height, width, 3), in [0, 1]
    field : bool ndarray of shape (height, width)
    corners : ndarray of shape (patches, 2)
        Each patch's top and left in `pixels`.
    size : int
        The side of a patch in `pixels`.
    boxes : ndarray of shape (patches, 4)
        Top, left, bottom and right in the original image.
    """

    pixels: np.ndarray
    field: np.ndarray
    corners: np.ndarray
    size: int
    boxes: np.ndarray

    def crops(self) -> list[np.ndarray]:
        """Each patch, as a view of `pixels`."""
        return [self.pixels[y : y + self.size, x : x + self.size] for y, x in self.corners]


@dataclass(frozen=True)
class Grid:
    """How images are cut. The fields are `PatchExtractor`'s settings."""

    patch_size: int
    stride: int
    longest_side: int | None
    min_coverage: float

    def cut(self, image: np.ndarray, name: str) -> Patches:
        """Cut an RGB image, which errors call `name`."""
        size, original = self.patch_size, np.array(image.shape[:2])
        scale = self.longest_side / original.max() if self.longest_side else 1
        height, width = shape = np.rint(original * scale).astype(int)
        if min(*shape, original.min() * 4) < size:
            resized = "" if scale == 1 else f", resized to {width} x {height}"
            raise ValueError(
                f"{name} is too small for patches of {size} pixels: "
                f"it is {original[1]} x {original[0]}{resized}."
            )
        pixels = as_float(image)
        if scale != 1:
            method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
            pixels = cv2.resize(pixels, (width, height), interpolation=method)
        field = field_of_view(pixels) if self.min_coverage else np.ones(shape, dtype=bool)
        corners = np.array([(y, x) for y in self._starts(height) for x in self._starts(width)])
        corners = corners[coverage(field, corners, size) >= self.min_coverage]
        if not len(corners):
            raise ValueError(
                f"{name} is nearly blank: no patch of {size} pixels lies in its field of view. "
                "min_coverage=0 keeps every patch."
            )
        boxes = np.hstack([corners, corners + size]) * np.tile(original / shape, 2)
        return Patches(pixels, field, corners, size, np.rint(boxes).astype(np.int64))

    def _starts(self, length: int) -> list[int]:
        """Every `stride` pixels, and once more against the far edge, so that no strip is lost."""
        last = length - self.patch_size
        return [*range(0, last, self.stride), last]


def field_of_view(pixels: np.ndarray) -> np.ndarray:
    """The convex hull of what is not nearly black, leaving out specks and thin lettering.

    Dark things inside the hull stay in view, so an ordinary photograph is in view throughout.
    """
    brightness = np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
    lit = (brightness > 0.1 * np.quantile(brightness[::4, ::4], 0.95)).astype(np.uint8)
    speck = min(lit.shape) // 200 * 2 + 3
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((speck, speck), np.uint8))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    field = np.zeros_like(lit)
    if outlines:
        cv2.fillConvexPoly(field, cv2.convexHull(np.vstack(outlines)), 1)
    return field.astype(bool)


def coverage(mask: np.ndarray, corners: np.ndarray, size: int) -> np.ndarray:
    """The fraction of each square that lies in a boolean mask."""
    total, (y, x) = cv2.integral(mask.astype(np.uint8)), corners.T
    inside = total[y + size, x + size] - total[y, x + size] - total[y + size, x] + total[y, x]
    return inside / size**2
