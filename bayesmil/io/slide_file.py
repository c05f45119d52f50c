"""One slide's HDF5 file: features that stay on disk, and the places of their patches."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bayesmil.bags.matrices import Matrix
from bayesmil.bags.stored import StoredBag
from bayesmil.bags.vocabulary import ENCODER, FEATURES
from bayesmil.io.chunk_runs import Runs

_DAMAGE = (OSError, KeyError, RuntimeError, TypeError, ValueError)
_FARTHEST = 2**30  # pixels; a corner and a side then add up within int32


class Unusable(Exception):
    """Says in a few words why a file is no bag."""


@dataclass(frozen=True, eq=False)
class SlideFeatures(StoredBag):
    """The features of a file, which is opened anew for each read.

    `stamp` is the file's size and time of change when it was checked. `read` gets rows of it.
    """

    path: str
    shape: tuple[int, int]
    stamp: tuple[int, int]
    read: Callable[[str, slice], np.ndarray]

    def __getitem__(self, rows: slice) -> np.ndarray:
        self._check_unchanged()
        try:
            values = self.read(self.path, rows)
        except (*_DAMAGE, Unusable) as error:
            self._check_unchanged()
            raise ValueError(f"{self.path}: the features cannot be read ({error})") from None
        self._check_unchanged()
        return values.astype(np.float64 if values.itemsize > 4 else np.float32, copy=False)

    def _check_unchanged(self) -> None:
        try:
            stamp = stamp_of(Path(self.path))
        except OSError as error:
            raise ValueError(
                f"{self.path} was there when its folder was opened, but cannot be reached now "
                f"({error.strerror})"
            ) from None
        if stamp != self.stamp:
            raise ValueError(f"{self.path} has changed since its folder was opened; open it again")


@dataclass(frozen=True)
class Slide:
    """`coords` has each patch's x and y. The file may show the patches' `side` and `encoder`.

    The `coords` are top left corners, unless they are `centred`. They are in pixels, or else in
    units of so many `microns`.
    """

    features: Matrix
    coords: np.ndarray | None = None
    side: int | None = None
    encoder: str | None = None
    microns: float = 0
    centred: bool = False

    def boxes(self, usual_side: int) -> np.ndarray:
        """Top, left, bottom and right; no rows without `coords`."""
        corners = np.empty((0, 2), np.int32) if self.coords is None else self.coords[:, ::-1]
        side = self.side or usual_side
        corners = corners - self.centred * (side // 2)
        return np.hstack([corners, corners + side])


def open_slide(path: Path) -> Slide:
    """Check a file's layout and read its coordinates, but none of its features."""
    try:
        stamp = stamp_of(path)
        with h5py.File(path, "r") as file:
            shape = patch_shape((features := _features(file)).shape)
            if not features.id.get_storage_size():
                raise Unusable("features that were never written")
            read, places = Runs.of(features) or _read_rows, places_in(file, shape[0])
            names = (own.attrs[k] for own in (features, file) for k in ENCODER if k in own.attrs)
            encoder = next(map(_text, names), None)
            microns = float(
                _text(file.attrs.get("unit", "")) == "um" or "tile_size_um" in file.attrs
            )
            if not microns and "feats" in file and "extractor" in file.attrs and places[1] == 224:
                microns = 256 / 224  # STAMP 1 counted the pixels of its resized tiles.
    except PermissionError:
        raise Unusable("permission denied") from None
    except BlockingIOError:
        raise Unusable("still being written") from None
    except _DAMAGE:
        raise Unusable("damaged, or not HDF5") from None
    return Slide(SlideFeatures(str(path.resolve()), shape, stamp, read), *places, encoder, microns)


def places_in(file: h5py.File, count: int) -> tuple[np.ndarray | None, int | None]:
    """The coordinates of so many patches, and their side."""
    if (places := _dataset(file, "coords")) is None:
        return None, None
    coords = checked_coords(places, count)
    # Coordinates are at level 0, so CLAM's `patch_size` holds only for patches cut there.
    at_level0 = np.array_equal(places.attrs.get("patch_level"), 0)
    stated = (
        _pixels(file.attrs, "tile_size_um")
        or ("unit" in file.attrs and _pixels(file.attrs, "tile_size"))
        or _pixels(places.attrs, "patch_size_level0")
        or (at_level0 and _pixels(places.attrs, "patch_size"))
    )
    return coords, stated or spacing(coords)


def _text(value: Any) -> str | None:
    """An attribute, without the hash of its own code that STAMP may add to an encoder's name."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return re.sub(r"[-_][0-9a-f]{8}$", "", text.strip()) or None


def _read_rows(path: str, rows: slice) -> np.ndarray:
    with h5py.File(path, "r", rdcc_nbytes=0) as file:
        features = _features(file)
        return features[0, rows] if features.ndim == 3 else features[rows]


def stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _dataset(file: h5py.File, name: str) -> Any:
    """The array of this name, or None. One that could lead to another file is refused."""
    link = file.get(name, getlink=True)
    if link is None:
        return None
    if not isinstance(link, h5py.HardLink):
        raise Unusable(f"{name} behind a link, which is not followed")
    data = file[name]
    if not isinstance(data, h5py.Dataset) or data.dtype.kind not in "fiu" or data.shape is None:
        raise Unusable(f"{name} that are not an array of numbers")
    if data.external or data.is_virtual:
        raise Unusable(f"{name} in external storage, which is not read")
    return data


def _features(file: h5py.File) -> Any:
    for key in FEATURES:
        if (features := _dataset(file, key)) is not None:
            return features
    raise Unusable("no features")


def patch_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """The patches and features of an array, which may have a leading axis of one."""
    shape = shape[1:] if len(shape) == 3 and shape[0] == 1 else shape
    if shape[:1] == (0,):
        raise Unusable("no tissue")
    if len(shape) == 1:
        raise Unusable("a slide-level embedding, not patches")
    if len(shape) != 2 or not shape[1]:
        raise Unusable("features not of shape (patches, features)")
    return shape[0], shape[1]


def checked_coords(places: Any, count: int) -> np.ndarray:
    if places.shape not in ((count, 2), (1, count, 2)):
        raise Unusable("coords that are not one x and y per patch")
    coords = places[:].astype(np.float64).reshape(count, 2)
    if not (np.abs(coords) < _FARTHEST).all():
        raise Unusable("coords that are not pixel positions")
    return coords.round().astype(np.int32)


def _pixels(attributes: Any, name: str) -> int | None:
    value = np.asarray(attributes.get(name, 0))
    valid = value.size == 1 and value.dtype.kind in "fiu" and 1 <= value.item() < _FARTHEST
    return round(value.item()) if valid else None


def spacing(coords: np.ndarray) -> int | None:
    """The commonest step along rows and columns. Each piece of tissue may have its own grid."""
    steps = []
    for points in (coords, coords[:, ::-1]):
        along, across = np.diff(points[np.lexsort(points.T)], axis=0).T
        steps.append(along[(across == 0) & (along > 0)])
    values, counts = np.unique(np.concatenate(steps), return_counts=True)
    return min(int(values[counts.argmax()]), _FARTHEST) if len(values) else None
