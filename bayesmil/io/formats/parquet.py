"""Parquet. A column of equally long lists or of tensors, such as an embedding, becomes several."""

import io
from typing import Any

import pandas as pd

from bayesmil.io import limits
from bayesmil.io.formats.arrays import as_text
from bayesmil.io.table import Table
from bayesmil.runtime import warn


def read_parquet(content: bytes) -> Table:
    import pyarrow.parquet as pq

    with limits.parsing("Parquet file"):
        file = pq.ParquetFile(io.BytesIO(content), page_checksum_verification=True)
        limits.check_shape(rows := file.metadata.num_rows, file.metadata.num_columns)
        groups = [file.metadata.row_group(g) for g in range(file.metadata.num_row_groups)]
        limits.check_unpacked(sum(group.total_byte_size for group in groups), len(content))
        # Lists hide their length from the shape, and repeated text its size.
        count = sum(g.column(c).num_values for g in groups for c in range(g.num_columns))
        limits.check_shape(rows, count // max(rows, 1))
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=4096, use_threads=False):
            batch.validate(full=True)
            batches.append(batch)
            limits.check_bytes(size := size + batch.nbytes)
        names = list(file.schema_arrow.names)
        index = list((file.schema_arrow.pandas_metadata or {}).get("index_columns", ()))
    if not batches:
        raise ValueError("there are no rows of data")
    columns = [
        pair
        for c, name in enumerate(names)
        for pair in _flatten(name.strip(), [batch.column(c) for batch in batches])
    ]
    cells = pd.DataFrame({c: values for c, (_, values) in enumerate(columns)})
    limits.check_shape(*cells.shape)
    names = [name for name, _ in columns]
    own = [c for c, name in enumerate(names) if not name.startswith("__index_level_")]
    cells = cells.set_axis(cells.index + 1).dropna(how="all", subset=own)
    if cells.empty:
        raise ValueError("there are no rows of data")

    def verbatim(c: int) -> pd.Series:
        floats = cells[c].dtype.kind == "f"  # The id 100 is not 100.0, though a gap made it so.
        return pd.Series(as_text(cells[c].to_numpy()), cells.index) if floats else cells[c]

    if [names[c] for c in own] == [*map(str, own)]:  # pandas's names for a frame without any
        return Table(cells[own], None, verbatim)
    return Table(cells, names, verbatim, index={c for c, name in enumerate(names) if name in index})


def _flatten(name: str, chunks: list[Any]) -> list[tuple[str, Any]]:
    import pyarrow as pa
    from pyarrow import types

    with limits.parsing("Parquet file"):
        column = pa.concat_arrays(chunks)
        if isinstance(column.type, pa.FixedShapeTensorType):
            if sum(side > 1 for side in column.type.shape) > 1:
                warn(f"each {column.type.shape} tensor in column {name!r} is read as one instance")
            column = column.storage
        if types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if types.is_decimal(column.type):
            column = column.cast(pa.string())
        if not isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            return [(name, column.to_pandas(integer_object_nulls=True))]
        lengths = column.value_lengths().fill_null(0).to_numpy()
        values = column.flatten().to_numpy(zero_copy_only=False)
    if (uneven := lengths != lengths[0]).any():
        row = uneven.argmax()
        raise ValueError(
            f"row {row + 1}, column {name!r} has {lengths[row]} values, but row 1 has {lengths[0]}"
        )
    limits.check_shape(len(lengths), int(lengths[0]))
    return [(f"{name}_{k}", part) for k, part in enumerate(values.reshape(len(lengths), -1).T)]
