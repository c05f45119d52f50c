"""A folder with one .npy, .csv or .pt file per bag."""

import pickle
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayesmil import read_bags

BAGS = [np.random.default_rng(k).normal(size=(k + 1, 3)).round(3) for k in range(8)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.csv").write_text("bag,label\n" + "".join(f"b{k},{k % 2}\n" for k in range(8)))


def write(suffix, save):
    for k, bag in enumerate(BAGS):
        save(f"b{k}.{suffix}", bag)


def assert_read(atol=0, **options):
    bags, y = read_bags(".", labels="labels.csv", **options)
    assert (bags.ids.tolist(), y.tolist()) == ([f"b{k}" for k in range(8)], [0, 1] * 4)
    assert bags.sizes.tolist() == list(range(1, 9))
    np.testing.assert_allclose(
        np.vstack(list(pickle.loads(pickle.dumps(bags)))), np.vstack(BAGS), atol=atol
    )
    return bags


def named(x):
    return pd.DataFrame(x, columns=["u", "v", "w"])


WRITERS = {
    "npy": np.save,
    "npy with a leading axis": lambda path, x: np.save(path, x[None]),
    "npy in column order": lambda path, x: np.save(path, np.asfortranarray(x)),
    "csv without a header": lambda path, x: np.savetxt(path, x, delimiter=","),
    "csv with numbered columns": lambda path, x: pd.DataFrame(x).to_csv(path, index=False),
    "csv with numbered columns and rows": lambda path, x: pd.DataFrame(x).to_csv(path),
    "csv with names and an index": lambda path, x: named(x).to_csv(path, sep=";", decimal=","),
    "csv with instance names": lambda path, x: named(x).assign(patch="p").to_csv(path, index=False),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_ways_to_save_a_bag(kind):
    write(kind[:3], WRITERS[kind])
    assert_read()


def test_columns_are_matched_by_name_and_may_be_left_out():
    write("csv", lambda path, x: named(x).assign(note="x").to_csv(path, index=False))
    pd.read_csv("b3.csv").iloc[:, ::-1].to_csv("b3.csv", index=False)
    with pytest.raises(ValueError, match=r"column 'note' holds 'x'.*ignore="):
        assert_read()
    assert assert_read(ignore="note").feature_names.tolist() == ["u", "v", "w"]
    assert_read(features=["u", "v", "w"])


def test_a_table_of_many_bags_is_not_taken_for_one():
    named(BAGS[3]).assign(bag=[1, 1, 2, 2]).to_csv("b0.csv", index=False)
    with pytest.raises(ValueError, match=r"'bag' is named like an id.*'b0'"):
        read_bags(".", labels="labels.csv")


def test_unusable_arrays_are_named():
    write("npy", np.save)
    np.save("b0.npy", BAGS[0].astype(object))
    np.save("b1.npy", np.ones((2, 5)))
    Path("b2.npy").write_bytes(Path("b2.npy").read_bytes()[:-8])
    with pytest.warns(UserWarning, match=r"numbers: 'b0', 'b2'; 5 features.* have 3: 'b1'"):
        assert len(read_bags(".", labels="labels.csv", skip_unusable=True)[0]) == 5
    Path("b3.pt").touch()
    with pytest.raises(ValueError, match="'b3' has 2 files"):
        read_bags(".")


def test_without_torch_the_extra_is_named(monkeypatch):
    Path("b0.pt").touch()
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"b0\.pt needs torch.*bayesmil\[encoders\]"):
        read_bags(".")


def test_tensors():
    torch = pytest.importorskip("torch", reason="needs torch, from the extra `encoders`")
    write("pt", lambda path, x: torch.save(torch.tensor(x, requires_grad=True), path))
    torch.save({"features": torch.tensor(BAGS[1][None])}, "b1.pt")
    torch.save(torch.tensor(BAGS[2]), "b2.pt", _use_new_zipfile_serialization=False)
    assert_read()
    torch.save(torch.tensor(BAGS[3]).bfloat16(), "b3.pt")
    assert_read(atol=0.02)
    torch.save({"features": torch.tensor(BAGS[4]), "scale": Fraction(1, 2)}, "b4.pt")
    with pytest.raises(ValueError, match="objects other than tensors, which are not read: 'b4'"):
        assert_read()


@pytest.mark.filterwarnings("error")
def test_a_wide_table_and_one_whose_header_looks_like_an_instance():
    wide = np.random.default_rng(0).normal(size=(4, 200))
    write("csv", lambda path, _: pd.DataFrame(wide).to_csv(path, index=False))
    np.testing.assert_allclose(read_bags(".", labels="labels.csv")[0][0], wide)
    pd.DataFrame([[4, 0, 7], [2, 2, 9]]).to_csv("b0.csv", index=False)
    with pytest.raises(ValueError, match="may be a header; name the columns: 'b0'"):
        read_bags(".", labels="labels.csv")
