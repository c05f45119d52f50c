"""Save and load fitted models. The layout is described in docs/model-files.md."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from sklearn.utils.validation import check_is_fitted

from bayesmil import __version__
from bayesmil.io.atomic import atomic_path
from bayesmil.io.codec import Codec

FORMAT_VERSION = 1
_GROUP = "bayesmil"
_VERSION = "bayesmil_format_version"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one netCDF file, which ArviZ opens too.

    The file holds the settings, the posterior, each feature's mean and spread, and the training
    bags' ids and labels. It holds no pickle and no training features. It is written whole or not
    at all.
    """
    check_is_fitted(model)
    codec = Codec()
    manifest = json.dumps(codec.encode(model)).encode()
    arrays = {**codec.arrays, "manifest": np.frombuffer(manifest, dtype=np.uint8)}
    stored = {name: ([f"{name}_{k}" for k in range(a.ndim)], a) for name, a in arrays.items()}

    # The estimator's own results lie at the root, where ArviZ looks for them.
    own = getattr(model[-1] if hasattr(model, "steps") else model, "idata_", None)
    root = next((name for name, tree in codec.trees.items() if tree is own), "")
    tree = codec.trees[root].copy() if root else xr.DataTree()
    tree[_GROUP] = xr.DataTree(xr.Dataset(stored, attrs={"root_tree": root}))
    for name, other in codec.trees.items():
        if name != root:
            tree[f"{_GROUP}/{name}"] = other.copy()
    tree[_GROUP].attrs |= {"checksum": _checksum(tree), "written_by": f"bayesmil {__version__}"}
    tree.attrs = {**tree.attrs, _VERSION: FORMAT_VERSION}
    with atomic_path(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf", encoding=_compression(tree))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is damaged, is not a bayesmil model, or comes from a newer release.
    """
    with Path(path).open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf", phony_dims="sort") as opened:
                tree = opened.load()
        except Exception as error:  # HDF5 reports damage through many types of exception.
            raise ValueError(f"{path} is damaged, or is not a bayesmil model file.") from error
    version = tree.attrs.pop(_VERSION, None)
    if not isinstance(version, int | np.integer):
        raise ValueError(f"{path} is not a bayesmil model file: it has no format version.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer bayesmil. "
            f"This release reads versions up to {FORMAT_VERSION}: upgrade bayesmil."
        )
    if _GROUP not in tree.children or tree[_GROUP].attrs.get("checksum") != _checksum(tree):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")

    for node in tree.subtree:
        for variable in node.variables.values():
            variable.encoding = {}
    stored = tree[_GROUP]
    trees = {name: child.copy() for name, child in stored.children.items()}
    trees[stored.attrs["root_tree"]] = tree.drop_nodes(_GROUP)
    arrays = {str(name): array.to_numpy() for name, array in stored.data_vars.items()}
    try:
        return Codec(arrays, trees).decode(json.loads(arrays["manifest"].tobytes()))
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or needs a newer bayesmil: {error!r}.") from error


def _checksum(tree: xr.DataTree) -> str:
    """SHA-256 over every variable's path and values."""
    digest = hashlib.sha256()
    for node in sorted(tree.subtree, key=lambda node: node.path):
        for name, variable in sorted(node.to_dataset(inherit=False).variables.items()):
            values = variable.to_numpy()
            digest.update(f"{node.path}/{name}".encode())
            if values.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(values, dtype="<f8").tobytes())
            else:
                digest.update(json.dumps(values.astype(str).tolist()).encode())
    return digest.hexdigest()


def _compression(tree: xr.DataTree) -> dict[str, dict[str, Any]]:
    """Compress the variables that mostly repeat themselves."""
    light = {"zlib": True, "complevel": 1}
    return {
        node.path: {
            str(name): light
            for name, array in node.data_vars.items()
            if array.ndim and array.size and (array.dtype.itemsize == 1 or name == "precision")
        }
        for node in tree.subtree
    }
