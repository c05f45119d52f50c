"""AnnData's ``.h5ad``. Its `obs` is read as a table, and then the matrix's rows."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from bayesmil.bags.cells import ROW, Cells, matrix_path
from bayesmil.bags.words import normalise
from bayesmil.io.formats.arrays import as_text
from bayesmil.io.header import known_names
from bayesmil.io.limits import parsing
from bayesmil.io.table import Table


@contextmanager
def open_cells(
    path: Path, layer: str | None, obsm: str | None, wanted: Sequence[Any] | None
) -> Iterator[tuple[pd.DataFrame, Cells, str]]:
    """`obs`, the matrix with the `wanted` features, and its path in the file."""
    try:
        from anndata.io import read_elem, sparse_dataset
    except ImportError:
        raise ImportError(f'{path} needs anndata: pip install "bayesmil[anndata]"') from None
    path.stat()
    read: Any = read_elem
    with parsing(".h5ad file"):
        file = h5py.File(path, "r")
    with file:
        if file.visititems_links(lambda _, link: isinstance(link, h5py.ExternalLink) or None):
            raise ValueError("it has a link to another file, which is not followed")
        place = matrix_path({k: file.get(k, ()) for k in ("layers", "obsm")}, layer, obsm)
        with parsing(".h5ad file"):
            obs, genes, matrix = (
                read(file["obs"]),
                read(file["var"]).index,
                file.get(place),
            )
            if isinstance(matrix, h5py.Group):
                thin = matrix.attrs["encoding-type"].endswith("_matrix")
                matrix = sparse_dataset(matrix) if thin else read(matrix)
        yield obs, Cells.of(matrix, place, genes, wanted), place


def obs_table(obs: pd.DataFrame, expected: Collection[str]) -> Table:
    """Its one feature, `ROW`, counts from 1. Measurements are left out, unless they are named."""
    known = known_names(expected)
    names = [k for k, own in obs.items() if own.dtype.kind != "f" or normalise(k) in known]
    columns = [obs[name].array for name in names] + [np.arange(1.0, len(obs) + 1)]
    cells = pd.DataFrame(dict(enumerate(columns)), range(1, len(obs) + 1))

    def verbatim(column: int) -> pd.Series:
        codes, values = pd.factorize(cells[column].array)
        return pd.Series(np.append(as_text(np.asarray(values)), "")[codes], cells.index)

    return Table(cells, [*names, ROW], verbatim, place=lambda row: f"cell {obs.index[row - 1]!r}")
