"""Read an HDF5 array's rows straight from the file, where they lie there as they are.

Trident stores each patch as a chunk of its own, and HDF5 takes several times as long to look one up
as to read it. Consecutive chunks mostly touch, so a few dozen reads fetch a slide. They also run in
parallel, which h5py's do not.
"""

from dataclasses import dataclass
from typing import Any, Self

import h5py
import numpy as np


@dataclass(frozen=True, eq=False)
class Runs:
    """Run k has the rows ``starts[k]:starts[k + 1]``, from the byte at ``offsets[k]`` on."""

    starts: np.ndarray
    offsets: np.ndarray
    width: int
    dtype: np.dtype

    @classmethod
    def of(cls, data: Any) -> Self | None:
        """None unless the array is 2-D and of plain numbers, in unfiltered chunks of whole rows."""
        plain = data.dtype.isnative and data.id.get_type() == h5py.h5t.py_create(data.dtype)
        if not plain or data.ndim != 2 or data.file.userblock_size or not data.chunks:
            return None
        (count, width), (rows, columns) = data.shape, data.chunks
        # If the array may grow wider, HDF5 can report a chunk's place in it wrongly.
        if not columns == width == data.maxshape[1] or data.id.get_create_plist().get_nfilters():
            return None
        found: list[Any] = []
        data.id.chunk_iter(found.append)
        if len(found) != -(-count // rows):  # One that was never written holds the fill value.
            return None
        offsets = np.empty(len(found), np.int64)
        offsets[[c.chunk_offset[0] // rows for c in found]] = [c.byte_offset for c in found]
        step = rows * width * data.dtype.itemsize
        firsts = np.flatnonzero(np.diff(offsets, prepend=-step - 1) != step)
        return cls(np.append(firsts * rows, count), offsets[firsts], width, data.dtype)

    def __call__(self, path: str, rows: slice) -> np.ndarray:
        first, last, _ = rows.indices(self.starts[-1])
        values = np.empty((max(last - first, 0), self.width), self.dtype)
        size, content = self.width * self.dtype.itemsize, values.reshape(-1).view(np.uint8).data
        starts = self.starts.clip(first, last)
        used = np.flatnonzero(np.diff(starts))
        places = self.offsets[used] + (starts[used] - self.starts[used]) * size
        ends = ((starts[used + k] - first) * size for k in (0, 1))
        with open(path, "rb") as file:
            for place, start, end in np.column_stack([places, *ends]).tolist():
                file.seek(place)
                if file.readinto(content[start:end]) != end - start:
                    raise OSError("the file is cut short")
        return values
