"""Single cells, from AnnData. Its `obs` is read as a table, and then the rows of its matrix."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from bayesmil.bags.container import Bags, fields_of
from bayesmil.bags.indexed import is_named
from bayesmil.bags.notes import notes_of
from bayesmil.bags.words import normalise
from bayesmil.io.columns import Request, as_list
from bayesmil.io.formats.arrays import as_text
from bayesmil.io.formats.cell_matrix import Cells, matrix_path
from bayesmil.io.header import known_names
from bayesmil.io.labels import AS_WRITTEN
from bayesmil.io.limits import parsing
from bayesmil.io.reading import Reading, as_y, read_rows
from bayesmil.io.table import Table, naming
from bayesmil.runtime import warn

_ROW = "(row of obs)"
"""While `obs` is read, this is its only feature."""


def from_anndata(adata: Any, *, covariates: Any, features: Any, **given: Any) -> tuple[Bags, Any]:
    """For `Bags.from_anndata`."""
    request = Request(covariates=as_list(covariates), **given)
    place = matrix_path({"layers": adata.layers, "obsm": adata.obsm}, request.layer, request.obsm)
    part, _, key = place.partition("/")
    cells = Cells.of(
        getattr(adata, part)[key] if key else adata.X, place, adata.var_names, features
    )
    reading = _read("obs", adata.obs.copy(), cells, place, request, {"positive": AS_WRITTEN})
    if reading.doubt:
        warn(f"obs: {reading.doubt}")
    y = as_y(reading.labels)
    own = adata.obs.get(request.label) if isinstance(request.label, str) else None
    if own is not None and own.dtype == "category" and own.cat.ordered:
        y = own.array[reading.rows[reading.bags.sizes.cumsum() - 1] - 1]
    return reading.bags, y


def read_h5ad(path: Path, request: Request, how: dict[str, Any]) -> Reading:
    """`how` has the options of `read_file`."""
    try:
        from anndata.io import read_elem, sparse_dataset
    except ImportError:
        raise ImportError(f'{path} needs anndata: pip install "bayesmil[anndata]"') from None
    path.stat()
    read: Any = read_elem
    wanted = request.features or (
        request.feature_names if is_named(request.feature_names) else None
    )
    with naming(path), parsing(".h5ad file"):
        file = h5py.File(path, "r")
    with file:
        with naming(path):
            if file.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None):
                raise ValueError("it has a link to another file, which is not followed")
            parts = {name: file.get(name, ()) for name in ("layers", "obsm")}
            place = matrix_path(parts, request.layer, request.obsm)
            with parsing(".h5ad file"):
                obs, genes, matrix = read(file["obs"]), read(file["var"]).index, file.get(place)
                if isinstance(matrix, h5py.Group):
                    thin = matrix.attrs["encoding-type"].endswith("_matrix")
                    matrix = sparse_dataset(matrix) if thin else read(matrix)
            cells = Cells.of(matrix, place, genes, wanted)
        return _read(path, obs, cells, place, request, how)


def _read(
    source: Path | str,
    obs: pd.DataFrame,
    cells: Cells,
    place: str,
    request: Request,
    how: dict[str, Any],
) -> Reading:
    reading = read_rows(
        source, _table(obs, request.names), replace(request, features=[_ROW]), **how
    )
    known, rows = reading.bags, reading.rows - 1
    with naming(source), parsing("matrix"):
        matrices = cells.by_bag(rows, known.sizes)
    bags = Bags(matrices, **fields_of(known), feature_names=cells.names, padded=False)
    bags._notes, bags._aliases = notes_of(obs, rows, bags.sizes, named=True), known._aliases
    bags.encoder = None if request.any_encoder else place
    return replace(reading, bags=bags, columns=reading.columns | {"features": place})


def _table(obs: pd.DataFrame, expected: Collection[str]) -> Table:
    """Its one feature counts from 1. Measurements are left out, unless they are named."""
    known = known_names(expected)
    names = [k for k, own in obs.items() if own.dtype.kind != "f" or normalise(k) in known]
    columns = [obs[name].array for name in names] + [np.arange(1.0, len(obs) + 1)]
    cells = pd.DataFrame(dict(enumerate(columns)), range(1, len(obs) + 1))

    def verbatim(column: int) -> pd.Series:
        codes, values = pd.factorize(cells[column].array)
        return pd.Series(np.append(as_text(np.asarray(values)), "")[codes], cells.index)

    return Table(cells, [*names, _ROW], verbatim, place=lambda row: f"cell {obs.index[row - 1]!r}")
