"""Read a photograph, whatever its depth and mode, as an upright RGB array."""

import os
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from bayesmil.images import tiff

type ImageLike = str | os.PathLike[str] | np.ndarray | Image.Image

MAX_PIXELS = 80_000_000
REVISION = 3
"""Part of the cache's key: raise it when the same file and settings give other features."""
SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")


def load_image(image: ImageLike, *, name: str | None = None) -> np.ndarray:
    """An image as an array of shape (height, width, 3): uint8, or float32 in [0, 1] if deeper.

    EXIF rotation is applied, grey is repeated in each channel, and transparent pixels turn black.

    Parameters
    ----------
    image : path, array or Pillow image
        A JPEG, PNG or TIFF file, or an array of shape (height, width) or (height, width, channels)
        that is uint8, uint16, or floating-point in [0, 1].
    name : str, optional
        What errors call the image. The default is its path.

    Raises
    ------
    ValueError
        If the image is missing, unreadable or blank, has several pages, or is a file of more than
        `MAX_PIXELS` pixels. The last is refused from its header, before it is decoded.
    """
    name = name or (os.fspath(image) if isinstance(image, str | os.PathLike) else "The image")
    rgb = load_pixels(image, name)
    if (rgb[0] == rgb[0, 0]).all() and (rgb == rgb[0]).all():
        raise ValueError(f"{name} is blank: all its pixels have the same colour.")
    return rgb


def load_pixels(image: ImageLike, name: str | None = None) -> np.ndarray:
    """As `load_image`, but it may be blank, as the mask of a negative image is."""
    name = name or str(image)
    if isinstance(image, str | os.PathLike):
        return _to_rgb(_read(Path(image), name), name)
    return _to_rgb(_decode(image) if isinstance(image, Image.Image) else np.asarray(image), name)


def as_float(pixels: np.ndarray) -> np.ndarray:
    """Unsigned integer pixels as float32 in [0, 1]. Floating-point pixels keep their values."""
    if pixels.dtype.kind == "u":
        return pixels / np.float32(np.iinfo(pixels.dtype).max)
    return pixels.astype(np.float32, copy=False)


def _read(path: Path, name: str) -> np.ndarray:
    if not path.is_file():
        raise ValueError(f"{name} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        return tiff.read(path, MAX_PIXELS) if tiff.is_tiff(path) else _read_jpeg_or_png(path)
    except (tiff.TooManyPixels, Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(
            f"{name} has more than the limit of {MAX_PIXELS:,} pixels: shrink or tile it."
        ) from None
    except tiff.NotOnePicture as error:
        raise ValueError(f"{name} {error}.") from None
    except Exception as error:  # Decoders report damage through many types of exception.
        raise ValueError(f"{name} is not a readable JPEG, PNG or TIFF image ({error}).") from error


def _read_jpeg_or_png(path: Path) -> np.ndarray:
    with Image.open(path, formats=("JPEG", "PNG")) as file:
        if file.width * file.height > MAX_PIXELS:
            raise tiff.TooManyPixels
        if ";16" not in str(file.tile):
            return _decode(file)
        # Of 16 bits of colour or transparency, Pillow would keep 8.
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        return tiff.upright(imagecodecs.png_decode(path.read_bytes()), orientation)


def _decode(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def _to_rgb(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            f"{name} needs the shape (height, width) or (height, width, 1 to 4 channels); "
            f"got {pixels.shape}."
        )
    pixels = _to_known_range(pixels, name)
    if pixels.shape[2] in (2, 4):
        over_black = pixels[..., :-1] * as_float(pixels[..., -1:])
        pixels = over_black.round().astype(np.uint8) if pixels.dtype == np.uint8 else over_black
    return np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else np.ascontiguousarray(pixels)


def _to_known_range(pixels: np.ndarray, name: str) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        return as_float(pixels)
    if pixels.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers; got {pixels.dtype}.")
    low, high = pixels.min(), pixels.max()
    if pixels.dtype.kind in "iu" and low >= 0 and high < 2**16:
        # An array of wider integers does not say its depth, so there the values must.
        shallow = high < 2**8 and pixels.dtype.itemsize != 2
        return _to_known_range(pixels.astype(np.uint8 if shallow else np.uint16), name)
    if not (low >= -1e-4 and high <= 1 + 1e-4):
        raise ValueError(
            f"{name} has values from {low} to {high}. Pixels must be 8-bit or 16-bit unsigned "
            "integers, or floating-point numbers from 0 to 1."
        )
    return as_float(pixels).clip(0, 1)
