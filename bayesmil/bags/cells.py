"""Single cells, as AnnData holds them: a matrix of cells by features, beside the table `obs`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesmil.bags.matrices import Matrix, listing

ROW = "(row of obs)"
"""While `obs` is read as a table of instances, this is its only feature."""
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
        """The matrices of bags that have these `rows`. It reads in order, and holds them once."""
        owner, count = np.repeat(np.arange(len(sizes)), sizes), self.matrix.shape[0]
        step = max(_VALUES_AT_ONCE // self.matrix.shape[1], 1)
        order = np.lexsort((owner, rows // step))
        pieces: list[list[Matrix]] = [[] for _ in sizes]
        for run in np.split(order, np.flatnonzero(np.diff(rows[order] // step)) + 1):
            start = rows[run[0]] // step * step
            part = self._read(start, min(start + step, count))[rows[run] - start]
            for a, b in pairwise([0, *np.flatnonzero(np.diff(owner[run])) + 1, len(run)]):
                pieces[owner[run[a]]].append(part[a:b].copy())
        ends, found = np.cumsum(sizes), []
        for own, listed in zip(pieces, np.split(rows, ends[:-1]), strict=True):
            whole = sparse.vstack(own, "csr") if sparse.issparse(own[0]) else np.concatenate(own)
            own.clear()
            read = np.argsort(listed // step, kind="stable")
            found.append(whole if (np.diff(read) > 0).all() else whole[np.argsort(read)])
        return found

    def _read(self, start: int, stop: int) -> Matrix:
        part: Any = self.matrix[start:stop]
        part = (sparse.csr_array if sparse.issparse(part) else np.asarray)(part)
        part = part if self.columns is None else part[:, self.columns]
        if sparse.issparse(part):
            part.indices, part.indptr = sparse.safely_cast_index_arrays(part)
        return part if part.dtype == np.float64 else part.astype(np.float32, copy=False)
