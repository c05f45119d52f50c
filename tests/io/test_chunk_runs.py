"""Whatever reads a bag's file in part, or past its library, must give what that library gives."""

import h5py
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bayesmil.io.bag_file import open_array
from bayesmil.io.chunk_runs import Runs
from bayesmil.io.slide_file import open_slide

WIDTH = 4
TYPES = st.sampled_from(["f4", "f4", "f4", "f2", "f8", "i2", "u1", "i8", ">f4", ">f2", ">i4"])
ROWS = st.tuples(st.integers(0, 45), st.integers(0, 45)).map(lambda ends: slice(*sorted(ends)))
# Most layouts are near Trident's, or few would take the fast path.
ODDITIES = {
    "userblock_size": [512],
    "columns": [1, 3],
    "max columns": [None, WIDTH + 1, 3 * WIDTH],
    "filters": [{"compression": "gzip"}, {"shuffle": True}, {"fletcher32": True}],
    "unwritten": [1],
    "resize": [(-5, 0), (1, 0), (20, 0), (0, -1)],
    "early": [True],
}
ODD = st.lists(st.sampled_from([(k, v) for k in ODDITIES for v in ODDITIES[k]]), max_size=2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("layouts")


def write(path, dtype, rows, most, libver, odd):
    """In three parts, out of order, and with another array's chunks between them."""
    values, creation = np.random.default_rng(0).uniform(1, 99, (30, WIDTH)), None
    if "early" in odd:
        creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    layout = {
        "chunks": (rows, odd.get("columns", WIDTH)),
        "maxshape": (most, odd.get("max columns", WIDTH)),
        **odd.get("filters", {}),
    }
    with h5py.File(path, "w", libver=libver, userblock_size=odd.get("userblock_size")) as file:
        data = file.create_dataset(
            "features", (30, WIDTH), dtype, fillvalue=7, dcpl=creation, **layout
        )
        for start in (10, 0, 20)[odd.get("unwritten", 0) :]:
            data[start : start + 10] = values[start : start + 10]
            file[f"other {start}"] = values
            file.flush()
        data.resize(np.minimum(np.add(data.shape, odd.get("resize", 0)), most or 99))


@settings(max_examples=60)
@given(
    dtype=TYPES,
    rows=st.sampled_from([1, 4, 7, 30]),
    most=st.sampled_from([None, 30, 50]),
    libver=st.sampled_from(["earliest", "v110", "latest"]),
    odd=ODD.map(dict),
    some=ROWS,
)
@example(dtype="f4", rows=1, most=30, libver="latest", odd={"max columns": None}, some=slice(3, 9))
def test_slides_read_as_h5py_does(folder, dtype, rows, most, libver, odd, some):
    write(path := folder / "a.h5", dtype, rows, most, libver, odd)
    with h5py.File(path) as file:
        expected = file["features"][:]
    stored = open_slide(path).features
    if not odd and np.dtype(dtype).isnative:
        assert isinstance(stored.read, Runs)
    np.testing.assert_array_equal(stored[:], expected)
    np.testing.assert_array_equal(stored[some], expected[some])


@given(dtype=TYPES, order=st.sampled_from("CF"), axis=st.booleans(), some=ROWS)
def test_arrays_read_as_numpy_does(folder, dtype, order, axis, some):
    values = np.random.default_rng(0).uniform(1, 99, (30, WIDTH)).astype(dtype)
    np.save(path := folder / "a.npy", np.asarray(values[None] if axis else values, order=order))
    np.testing.assert_array_equal(open_array(path).features[some], values[some])
