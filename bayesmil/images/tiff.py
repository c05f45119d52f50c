"""The picture in a TIFF file. tifffile gives its samples, and the tags say what they mean."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_PILLOW_MODES: dict[int, str] = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}


class TooManyPixels(Exception):
    """The header gives a size that is over the limit."""


class NotOnePicture(Exception):
    """Says what a sound file has in place of one grey or colour picture."""


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read(path: Path, max_pixels: int) -> np.ndarray:
    """The largest page, upright, as grey or RGB with any alpha last. Smaller ones are previews."""
    with tifffile.TiffFile(path) as file:
        pages = [page.aspage() for page in file.pages]
        pages += [below.aspage() for page in pages for below in page.pages or ()]
        areas = [page.imagelength * page.imagewidth for page in pages]
        page = pages[int(np.argmax(areas))]
        if max(areas) > max_pixels:
            raise TooManyPixels
        if (count := areas.count(max(areas)) * page.imagedepth) > 1:
            raise NotOnePicture(f"has {count} pages: save each as an image of its own")
        if page.samplesperpixel > 5:
            raise NotOnePicture(f"has {page.samplesperpixel} channels: save it as grey or RGB")
        is_jpeg = page.compression == COMPRESSION.JPEG
        if page.compression == COMPRESSION.OJPEG or (page.is_subsampled and not is_jpeg):
            with Image.open(path, formats=["TIFF"]) as image:  # tifffile does not decode these.
                image.seek(page.treeindex[0])
                return np.asarray(image.convert("RGB"))
        # The axes are separate planes, depth, height, width and interleaved samples.
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
        return upright(_colours(samples, page), page.tags.valueof("Orientation", 1))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an orientation of TIFF or EXIF, which says where the first row and column belong."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def _colours(samples: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    kind, extra = page.photometric, page.extrasamples
    if kind == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG:
        kind = PHOTOMETRIC.RGB  # The decoder has converted it.
    if kind in _GREY and samples.shape[2] == 3 and not any(extra):
        kind, extra = PHOTOMETRIC.RGB, ()  # Three bands that their writer did not call colours.
    count = 1 if kind in (*_GREY, PHOTOMETRIC.PALETTE) else 3 + (kind == PHOTOMETRIC.SEPARATED)
    colour, alpha = np.split(_full_range(samples, page.bitspersample), [count], axis=2)
    if kind == PHOTOMETRIC.PALETTE:
        assert page.colormap is not None
        # Entries have 16 bits, though some programs write only 8.
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        colour = palette.T.astype(np.uint8)[samples[..., 0].astype(np.intp)]
    elif kind == PHOTOMETRIC.MINISWHITE:
        colour = ~colour if colour.dtype.kind == "u" else 1 - colour
    elif kind in _PILLOW_MODES:
        data = (colour >> 8 * (colour.itemsize - 1)).astype(np.uint8).tobytes()
        image = Image.frombytes(_PILLOW_MODES[kind], colour.shape[1::-1], data)
        colour = np.asarray(image.convert("RGB"))
    elif kind not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        raise NotOnePicture(f"has colours of the kind {PHOTOMETRIC(kind).name}: save it as RGB")
    if count == 1 and extra[:1] == (EXTRASAMPLE.UNSPECIFIED,):
        raise NotOnePicture(f"has {samples.shape[2]} channels: save it as grey or RGB")
    if extra[:1] in ((EXTRASAMPLE.UNSPECIFIED,), (EXTRASAMPLE.ASSOCALPHA,)) or not alpha.size:
        return colour  # Associated alpha has already darkened the colours.
    if alpha.dtype != colour.dtype:
        alpha = (alpha >> 8).astype(np.uint8)
    return np.dstack([colour, alpha[..., 0]])


def _full_range(samples: np.ndarray, bits: int | tuple[int, ...]) -> np.ndarray:
    """Integers as uint8 or uint16, by the file's depth and never by this picture's brightness."""
    if samples.dtype.kind == "f" or samples.min() < 0 or samples.max() >= 2**16:
        return samples
    if isinstance(bits, tuple):
        return samples  # tifffile stretches colours of unequal depths.
    depth = min(bits, 16)
    full = np.uint8 if depth <= 8 else np.uint16
    if depth not in (8, 16):
        samples = np.rint(samples * ((255 if depth < 8 else 65535) / (2**depth - 1)))
    return samples.astype(full, copy=False)
