"""One bag's file, other than HDF5: a NumPy or torch array, which stays on disk, or a table."""

import json
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from bayesmil.bags.vocabulary import FEATURES
from bayesmil.data.access import dense
from bayesmil.io.columns import Request, assign_columns
from bayesmil.io.formats.detect import read_table
from bayesmil.io.limits import check_shape
from bayesmil.io.slide_file import (
    Slide,
    SlideFeatures,
    Unusable,
    checked_coords,
    patch_shape,
    places_in,
    spacing,
    stamp_of,
)

INDICES = (".index.npy", ".index.npz")


def open_array(path: Path) -> Slide:
    stamp, shape = stamp_of(path), patch_shape((array := _mapped(path)).shape)
    slide = Slide(SlideFeatures(str(path.resolve()), shape, stamp, _read_rows))
    if path.suffix == ".pt" and not hasattr(array.base, "numpy"):  # No tensor, so it is Trident's.
        slide = replace(
            slide, encoder=path.absolute().parent.name.partition("features_")[2] or None
        )
    try:
        return replace(slide, **_beside(path.absolute(), shape[0]))
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        EOFError,
        zipfile.BadZipFile,
    ):
        raise Unusable("a damaged index, file of patches or bags_config.json") from None


def _beside(path: Path, count: int) -> dict[str, Any]:
    """What Slideflow and Trident keep in other files: the patches' places, and the encoder."""
    found: dict[str, Any] = {}
    for index in filter(Path.is_file, map(path.with_suffix, INDICES)):
        places = np.load(index, mmap_mode="r")
        coords = checked_coords(places if index.suffix == ".npy" else places["arr_0"], count)
        found |= {"coords": coords, "side": spacing(coords), "centred": True}
    if (config := path.with_name("bags_config.json")).is_file():
        maker = json.loads(config.read_bytes()).get("extractor") or {}
        found["encoder"] = (
            dict(maker.get("kwargs") or {}).get("model_name")
            or maker.get("class", "").split(".")[-1]
            or None
        )
    if (patches := path.parent.parent / "patches" / f"{path.stem}_patches.h5").is_file():
        with h5py.File(patches, "r") as file:
            found["coords"], found["side"] = places_in(file, count)
    return found


def open_table(path: Path, request: Request) -> Slide:
    """The columns are chosen as in a table of many bags."""
    try:
        table = read_table(path, request.names)
        table.declared["bag"] = column = table.width
        ids = pd.Series(path.stem, table.cells.index, name=column)
        table.cells, table.verbatim = pd.concat([table.cells, ids], axis=1), None
        first = [str(cell) for cell in table.cells.iloc[0]][:-1]
        if not table.names and first == [*map(str, range(column))]:
            raise ValueError("a first row of 0, 1, ... that may be a header; name the columns")
        table.names = table.names and [*table.names, ""]
        features = assign_columns(table, replace(request, bag=None, label=False)).features
        check_shape(len(table.cells), len(features))
        names = table.names and [table.name(c) for c in features]
        return Slide(pd.DataFrame(dense(table.matrix(features)), columns=names))
    except (ValueError, OSError) as error:
        raise Unusable(str(error)) from None


def _read_rows(path: str, rows: slice) -> np.ndarray:
    array = _mapped(Path(path))
    return np.array(array.reshape(array.shape[-2:])[rows])


def _mapped(path: Path) -> Any:
    try:
        is_numpy = path.suffix.lower() == ".npy"
        array = np.lib.format.open_memmap(path, mode="r") if is_numpy else _tensor(path)
    except ImportError:
        raise
    except pickle.UnpicklingError:
        raise Unusable("damaged, or with objects other than tensors, which are not read") from None
    except Exception:  # Either library may raise anything at a bad file.
        raise Unusable("unreadable, or not an array of numbers") from None
    if array.dtype.kind not in "biuf":
        raise Unusable("not an array of numbers")
    return array


def _tensor(path: Path) -> Any:
    try:
        import torch
    except ImportError:
        raise ImportError(f"{path} needs torch: install the extra bayesmil[encoders]") from None
    # Trident saves NumPy's arrays. These make only arrays of floats, under NumPy 1's name or 2's.
    rebuild = np.empty(0).__reduce__()[0]
    allowed = [rebuild, (rebuild, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    with torch.serialization.safe_globals([*allowed, *(type(np.dtype(k)) for k in "efd")]):
        saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    tensor = (
        next(saved[key] for key in FEATURES if key in saved) if isinstance(saved, dict) else saved
    )
    if isinstance(tensor, np.ndarray):
        return tensor
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
