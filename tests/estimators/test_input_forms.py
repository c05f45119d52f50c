"""Ways of handing over data and settings that could go wrong without a word."""

import numpy as np
import pandas as pd
import pytest

import bayesmil as bm

DATA = bm.datasets.make_bags(36, 3, 2, random_state=0)
A, Y = list(DATA.bags), DATA.y
IDS = [f"b{i}" for i in range(36)]


@pytest.mark.parametrize("labels", [[0, 1, 2], ["x", "y", 2], [5, 6, 7]])
def test_columns_align_whatever_their_labels(labels):
    frames = [pd.DataFrame(bag, columns=labels) for bag in A]
    model = bm.MIRVM(inference="laplace").fit(frames, Y)
    reversed_ = [frame[labels[::-1]] for frame in frames]
    np.testing.assert_allclose(model.predict_proba(reversed_), model.predict_proba(A))


def test_labels_indexed_by_id_in_another_order_are_refused():
    bags, y = bm.Bags(A, ids=IDS), pd.Series(Y, index=IDS).sort_index()
    with pytest.raises(ValueError, match=r"y.loc\[bags.ids\]"):
        bm.MIRVM(inference="laplace").fit(bags, y)
    np.testing.assert_allclose(
        bm.MIRVM(inference="laplace").fit(bags, y.loc[bags.ids]).coef_,
        bm.MIRVM(inference="laplace").fit(A, Y).coef_,
    )


@pytest.mark.parametrize("y", [Y.astype(object), pd.Series(Y, dtype="Int64")])
def test_integer_labels_stay_integers(y):
    assert bm.MIRVM(inference="laplace").fit(A, y).predict(A).dtype.kind == "i"


def test_z_agrees_with_the_selection():
    data = bm.datasets.make_bags(300, 160, random_state=0)
    model = bm.MIRVM(inference="laplace", draws=50, random_state=0).fit(data.bags, data.y)
    assert model.support_.any()
    table = model.feature_relevance()
    np.testing.assert_array_equal(table["z"].abs() > 2.5, table["selected"])


def test_unusual_settings_fit_and_save(tmp_path):
    bags = bm.Bags(A, ids=pd.MultiIndex.from_product([range(18), ["a", "b"]]), tasks=[1, 2] * 18)
    model = bm.MultiTaskMIRVM(
        inference="laplace", bag_size=-1, random_state=np.random.default_rng(0)
    ).fit(bags, Y)
    bm.save(model, tmp_path / "m.nc")
    loaded = bm.load(tmp_path / "m.nc")
    assert loaded.random_state.random() == model.random_state.random()
    as_floats = bm.Bags(A, tasks=[1.0, 2.0] * 18)
    np.testing.assert_array_equal(loaded.predict_proba(as_floats), model.predict_proba(bags))


FRAME = pd.DataFrame(A[0], columns=list("xyz"))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([FRAME, FRAME[list("xyzx")]], "Bag 1 repeats the columns 'x'"),
        ([A[0], np.ma.masked_equal([[1, -999, 2]], -999)], "Bag 1 has NaN in column 1"),
        ({"a": A[0], "b": A[1]}, "X is a mapping"),
        (DATA.bags[:0], "no bags"),
    ],
)
def test_doubtful_input_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        bm.MIRVM().fit(X, [0, 1])
