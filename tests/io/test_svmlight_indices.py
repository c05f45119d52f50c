"""A sparse file may not show its first or last feature. Models still get the right columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

import bayesmil as bm
from bayesmil.cli import main
from tests.quick import laplace

Y = np.arange(30) % 2
FULL = np.random.default_rng(0).normal(size=(30, 3, 4)) + np.outer(Y, [0, 2, 0, 0])[:, None]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dump(name, bags, zero_based=True):
    rows, ids = bags.reshape(90, -1), np.repeat(np.arange(30), 3)
    dump_svmlight_file(rows, Y[ids], name, query_id=ids, zero_based=zero_based)
    return name


def read(*args):
    return bm.read_bags(dump("data.svm", *args))[0]


def predicted(path):
    assert main(["predict", "m.nc", path, "-o", "p.csv"]) == 0
    return pd.read_csv("p.csv")["probability"]


@pytest.mark.parametrize("zero_based", [True, False])
def test_unwritten_ends_are_zeros(zero_based):
    assert main(laplace(f"fit {dump('train.svm', FULL, zero_based)} -o m.nc").split()) == 0
    model = bm.load("m.nc")
    for kept in ([0, 1, 1, 1], [1, 1, 1, 0], [0, 1, 1, 0]):
        right = model.predict_proba(FULL * kept)[:, 1]
        np.testing.assert_allclose(model.predict_proba(read(FULL * kept, zero_based))[:, 1], right)
        np.testing.assert_allclose(predicted("data.svm"), right, atol=1e-4)


@pytest.mark.parametrize(("zero_based", "index"), [(True, 4), (False, 0)])
def test_a_file_that_counts_from_another_index_is_refused(zero_based, index):
    model = bm.MIRVM(inference="laplace").fit(read(FULL, zero_based), Y)
    with pytest.raises(ValueError, match=f"has values at index {index}, but"):
        model.predict(read(FULL, not zero_based))


@pytest.mark.parametrize("names", [None, list("abcd")])
def test_other_models_match_by_position(names):
    model = bm.MIRVM(inference="laplace").fit(bm.Bags(FULL, feature_names=names), Y)
    bm.save(model, "m.nc")
    right = model.predict_proba(FULL)[:, 1]
    np.testing.assert_allclose(model.predict_proba(read(FULL, False))[:, 1], right)
    np.testing.assert_allclose(predicted("data.svm"), right, atol=1e-4)


def test_a_table_matches_by_position():
    bm.save(model := bm.MIRVM(inference="laplace").fit(read(FULL), Y), "m.nc")
    table = pd.DataFrame(FULL.reshape(90, 4), columns=list("abcd")).assign(bag=np.arange(90) // 3)
    Path("t.csv").write_text(table.to_csv(index=False))
    np.testing.assert_allclose(predicted("t.csv"), model.predict_proba(FULL)[:, 1], atol=1e-4)
