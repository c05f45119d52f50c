"""A large sparse file stays sparse, and reads as it would if it were filled in."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import bayesmil as bm
from bayesmil.bags.container import align
from bayesmil.bags.indexed import index_names

BAG = np.tile(np.arange(8), 3)
Y = BAG % 2
X = sparse.random_array((24, 200), density=0.02, rng=0).toarray()
X[0, 0] = X[1, -1] = 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Files of 200 columns count as large."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayesmil.bags.matrices._FEW_COLUMNS", 100)


def pairs(row, form, first=1):
    return [form.format(k + first, row[k]) for k in np.flatnonzero(row)]


def svmlight(X, y=Y):
    rows = [" ".join(pairs(row, "{}:{}")) for row in X]
    Path("data").write_text("".join(map("{} qid:{} {}\n".format, y, BAG, rows)))


def declared(X):
    return "".join(f"@attribute w{k} numeric\n" for k in range(X.shape[1]))


def arff(X):
    head = f"@relation r\n@attribute bag numeric\n{declared(X)}@attribute class {{0,1}}\n@data\n"
    rows = [",".join(pairs(row, "{} {}", 0)) for row in np.c_[BAG, X, Y].astype(object)]
    Path("data").write_text(head + "".join(f"{{{row.replace(' 1.0', ' 1')}}}\n" for row in rows))


def relational(X):
    head = f"@relation r\n@attribute id string\n@attribute bag relational\n{declared(X)}@end bag\n"
    rows = np.array(["{" + ",".join(pairs(row, "{} {}", 0)) + "}" for row in X])
    bags = ['{},"{}",{}\n'.format(k, "\\n".join(rows[k::8]), k % 2) for k in range(8)]
    Path("data").write_text(head + "@attribute class {0,1}\n@data\n" + "".join(bags))


def variables(X):
    savemat("data", {"features": sparse.csc_array(X), "bag_ids": BAG, "labels": Y}, False)


def cells(X):
    cell = np.empty((8, 2), object)
    for k in range(8):
        cell[k] = sparse.csc_array(np.c_[X, Y][k::8]), k % 2
    savemat("data", {"data": cell}, False)


FORMATS = [svmlight, arff, relational, variables, lambda X: variables(X.T), cells]


@pytest.mark.parametrize("write", FORMATS)
def test_values_are_those_written(write):
    write(X)
    bags, y = bm.read_bags("data")
    assert y.tolist() == [0, 1] * 4
    np.testing.assert_array_equal([bag.toarray() for bag in bags], [X[k::8] for k in range(8)])


@pytest.mark.parametrize("write", [svmlight, arff, variables])
def test_bad_cells_and_leaks_are_found(write):
    bad, copy, hint = X.copy(), X.copy(), X.copy()
    bad[3, 5], copy[:, 5], hint[:, 5] = np.inf, Y, Y * (np.arange(24) < 8)
    for values, message in [(bad, "holds 'inf'"), (copy, "is a copy of the label")]:
        write(values)
        with pytest.raises(ValueError, match=f"column (6|'w5') {message}"):
            bm.read_bags("data")
    write(hint)
    with pytest.warns(UserWarning, match=r"column (6|'w5') may label the instances"):
        bm.read_bags("data")


def test_rows_follow_their_bags_when_some_are_skipped_or_joined():
    svmlight(X, np.where(BAG == 2, "nan", Y.astype(str)))
    with pytest.warns(UserWarning, match="no label"):
        bags = bm.read_bags("data", skip_unusable=True, ignore=[1])[0]
    np.testing.assert_array_equal(bags[2].toarray(), np.delete(X, 1, axis=1)[3::8])
    svmlight(X)
    table = pd.DataFrame({"slide": range(8), "patient": list("abab" * 2), "label": Y[:8]})
    table.to_csv("labels.csv", index=False)
    bags = bm.read_bags("data", labels="labels.csv", bag="patient")[0]
    np.testing.assert_array_equal(bags[1].toarray(), np.vstack([X[k::8] for k in (1, 3, 5, 7)]))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_narrow_file_stays_sparse_beside_a_wide_model(form):
    bags = bm.Bags([form(X[:3, :50])], feature_names=index_names(range(1, 51)))
    (bag,) = align(bags, np.array(index_names(range(300)), dtype=object))
    np.testing.assert_array_equal(bag.toarray(), np.pad(X[:3, :50], ((0, 0), (1, 249))))


def test_memory_follows_the_values(monkeypatch):
    monkeypatch.setattr("bayesmil.bags.matrices._FEW_COLUMNS", 100_000)
    Path("data").write_text(
        "".join(f"{k // 3 % 2} qid:{k // 3} {5000 - k}:2\n" for k in range(900))
    )
    tracemalloc.start()
    try:
        assert bm.read_bags("data")[0].n_features == 5000
        assert tracemalloc.get_traced_memory()[1] < 900 * 5000 * 8 / 5
    finally:
        tracemalloc.stop()


def test_a_model_file_does_not_grow_with_the_unused_features():
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((24, 5000))], format="csr")
    bags = [wide[np.flatnonzero(k == BAG)] for k in range(8)]
    bm.save(model := bm.MIRVM(inference="laplace", draws=200).fit(bags, Y[:8]), "m.nc")
    assert Path("m.nc").stat().st_size < model.idata_["posterior"]["coef"].nbytes / 2
