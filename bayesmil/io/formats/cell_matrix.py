"""An AnnData's matrix of cells by features, in memory or on disk, as a matrix for each bag."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags.matrices import Matrix, listing

_VALUES_AT_ONCE = 2**24


def matrix_path(parts: Mapping[str, Iterable[str]], layer: str | None, obsm: str | None) -> str:
    """Such as "X" or "obsm/X_pca", given the keys of "layers" and "obsm"."""
    if layer is not None and obsm is not None:
        raise ValueError("Features come from a layer or from obsm: give one of them.")
    part, key = ("layers", layer) if obsm is None else ("obsm", obsm)
    if key is None or ((part, key) == ("layers", "X") and key not in parts[part]):
        return "X"
    if key not in (keys := [k for k in parts[part] if k is not None]):
        raise ValueError(f"There is no {key!r} in {part}, which has {listing(keys) or 'nothing'}.")
    return f"{part}/{key}"


@dataclass(frozen=True)
class Cells:
    """`matrix` may be on disk, and gives runs of rows. Its `columns` have these `names`."""

    matrix: Any
    names: list[str]
    columns: np.ndarray | None

    @classmethod
    def of(cls, matrix: Any, path: str, genes: Iterable[Any], wanted: Sequence[Any] | None) -> Self:
        """With the `wanted` features, or all."""
        if matrix is None or len(matrix.shape) != 2:
            raise ValueError(
                f"{path} holds no matrix: name a layer= or an obsm= (--layer, --obsm)."
            )
        if isinstance(matrix, pd.DataFrame):
            genes, matrix = matrix.columns, matrix.to_numpy()
        elif path.startswith("obsm/"):
            genes = (f"{path.removeprefix('obsm/')}_{k}" for k in range(matrix.shape[1]))
        if getattr(matrix, "format", None) == "csc":  # A run of its rows would take a whole pass.
            matrix = sparse.csr_array(matrix[:, :])
        names = pd.Index([*map(str, genes)])
        own = names if wanted is None else pd.Index([*map(str, wanted)])
        if len(again := names[names.duplicated() & names.isin(own)]):
            raise ValueError(f"The genes {listing(again)} recur: call var_names_make_unique().")
        if len(absent := own[~own.isin(names)]):
            raise ValueError(f"{path} lacks the features {listing(absent)}.")
        place = {name: k for k, name in enumerate(names)}
        return cls(
            matrix, own.tolist(), None if own.equals(names) else np.array([place[k] for k in own])
        )

    def by_bag(self, rows: np.ndarray, sizes: np.ndarray) -> list[Matrix]:
        """The matrices of bags that have these `rows`, which are held only once on the way."""
        first, width = self._read(0, 1), len(self.names)
        if not sparse.issparse(first):
            bags = [np.empty((size, width), first.dtype) for size in sizes]
            for k, places, part in self._pieces(rows, sizes):
                bags[k][places] = part
            return bags
        starts = [np.zeros(size + 1, np.int64) for size in sizes]
        for k, places, part in self._pieces(rows, sizes):
            starts[k][places + 1] = np.diff(part.indptr)
        starts = [own.cumsum() for own in starts]
        values, columns = (
            [np.empty(own[-1], t) for own in starts] for t in (first.dtype, np.int32)
        )
        for k, places, part in self._pieces(rows, sizes):
            at = (starts[k][places] - part.indptr[:-1]).repeat(np.diff(part.indptr))
            at += np.arange(part.nnz)
            values[k][at], columns[k][at] = part.data, part.indices
        return [
            sparse.csr_array((a, b, c.astype(np.int32)), (len(c) - 1, width))
            for a, b, c in zip(values, columns, starts, strict=True)
        ]

    def _pieces(self, rows: np.ndarray, sizes: np.ndarray) -> Iterator[tuple[int, Any, Matrix]]:
        """In the order of the matrix: a bag, some places in it, and their rows."""
        owner = np.repeat(np.arange(len(sizes)), sizes)
        place = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[owner]
        step = max(_VALUES_AT_ONCE // self.matrix.shape[1], 1)
        order = np.lexsort((owner, rows // step))
        for run in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
            start = rows[run[0]] // step * step
            part = self._read(start, min(start + step, self.matrix.shape[0]))
            for own in np.split(run, np.flatnonzero(np.diff(owner[run])) + 1):
                yield owner[own[0]], place[own], part[rows[own] - start]

    def _read(self, start: int, stop: int) -> Matrix:
        part: Any = self.matrix[start:stop]
        part = (sparse.csr_array if sparse.issparse(part) else np.asarray)(part)
        part = part if self.columns is None else part[:, self.columns]
        return part if part.dtype == np.float64 else part.astype(np.float32, copy=False)
