"""Padding is left out however the bags were saved, and annotations still find their instances."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import bayesmil as bm

SIZES = [6, 2, 4, 5]
REAL = np.arange(6) < np.c_[SIZES]
X = np.random.default_rng(0).normal(size=(4, 6, 3)) * REAL[..., None]
ROWS, BAG = X.reshape(24, 3), np.arange(24) // 6


def slide(path, values):
    with h5py.File(f"{path}.h5", "w") as file:
        file["features"] = values
        file["coords"] = 256 * np.arange(12).reshape(6, 2) * values.any(axis=1)[:, None]


def each(write):
    def folder(path):
        path.mkdir()
        for k, values in enumerate(X):
            write(path / f"s{k}", values)

    return folder


WRITERS = {
    "a.csv": lambda p: pd.DataFrame(ROWS, columns=[*"uvw"]).assign(bag=BAG).to_csv(p, index=False),
    "a.npz": lambda p: np.savez(p, X=ROWS, sizes=[6] * 4),
    "a.mat": lambda p: savemat(p, {"features": ROWS, "bag_ids": BAG}),
    "arrays": each(np.save),
    "slides": each(slide),
}


@pytest.mark.parametrize("name", WRITERS)
def test_padding_is_left_out(tmp_path, name):
    WRITERS[name](tmp_path / name)
    with pytest.warns(UserWarning, match="7 rows are padding") as caught:
        bags = bm.read_bags(tmp_path / name)[0]
    assert len(caught) == 1
    assert bags.sizes.tolist() == SIZES == [len(each) for each in bags.boxes or bags]
    np.testing.assert_allclose(np.vstack(list(bags)), X[REAL])
    np.testing.assert_allclose(bags._items[1][1:5], X[1, 1:2])


@pytest.mark.parametrize("first", [0, 1])
def test_annotations_may_cover_the_padding_and_count_from_one(tmp_path, first):
    labels = np.arange(24) % 5 == 0
    table = pd.DataFrame({"bag": BAG, "instance": np.arange(24) % 6 + first, "label": labels})
    table.to_csv(path := Path(tmp_path, "marks.csv"), index=False)
    found = bm.read_annotations(path, bm.Bags(X, padded=True))
    np.testing.assert_array_equal(np.concatenate(found), labels[REAL.ravel()])


def test_rows_picked_from_predictions_count_from_zero(tmp_path):
    bags, path = bm.Bags(X, padded=True), tmp_path / "marks.csv"
    path.write_text("bag,instance,label\n0,2,1\n2,1,0\n")
    with pytest.raises(ValueError, match=r"marks.csv: .* from 1"):
        bm.read_annotations(path, bags)
    path.write_text("bag,instance,mean,lower,upper,label\n0,2,.8,.7,.9,1\n2,1,.2,.1,.3,0\n")
    assert bm.read_annotations(path, bags)[0][2] == 1
