"""`metrics.agreement` against scikit-learn, SciPy, published figures and simulated truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta
from sklearn.metrics import cohen_kappa_score

from bayesmil.metrics import agreement

# The one confusion table that fits Table II of Manivannan et al. (2017) and their 91.63%.
FIRST, SECOND = (np.repeat(side, [675, 21, 53, 135]) for side in ([1, 1, 0, 0], [1, 0, 1, 0]))


def test_the_papers_annotators():
    table = agreement(FIRST, {"A1": FIRST, "A2": SECOND})
    assert list(table.index) == [("model", "A1"), ("model", "A2"), ("A1", "A2")]
    row = table.loc["A1", "A2"]
    assert (round(row["accuracy"], 4), round(row["kappa"], 2)) == (0.9163, 0.73)
    jeffreys = beta(810.5, 74.5).interval(0.9)
    np.testing.assert_allclose(row[["accuracy_lower", "accuracy_upper"]], jeffreys, atol=1e-3)
    assert table["kappa_lower"].iloc[0] < table["kappa_upper"].iloc[0] == 1


def test_missing_annotations_are_counted_and_left_out_pair_by_pair():
    predicted, a, b = np.random.default_rng(0).choice(["x", "y", "z"], (3, 60)).astype(object)
    a[:3], b[3:] = [None, np.nan, " "], None
    table = agreement(predicted, pd.DataFrame({"a": a, "b": b}))
    assert table[["n", "missing"]].to_numpy().tolist() == [[57, 3], [3, 57], [0, 60]]
    assert table["kappa"].iloc[0] == pytest.approx(cohen_kappa_score(predicted[3:], a[3:]))
    assert table.iloc[2, 2:].isna().all()


def test_kappa_is_undefined_for_one_class():
    row = agreement([1, 1, 1], [1.0, 1.0, np.nan]).iloc[0]
    assert row["accuracy"] == 1
    assert row.filter(like="kappa").isna().all()


def test_intervals_cover_the_true_kappa():
    rng, covered = np.random.default_rng(0), []
    for cells in rng.choice(4, (200, 60), p=[0.4, 0.1, 0.1, 0.4]):
        row = agreement(cells // 2, cells % 2).iloc[0]
        covered.append(row["kappa_lower"] < 0.6 < row["kappa_upper"])
    assert 0.84 < np.mean(covered) < 0.96


def test_copies_within_a_group_add_no_certainty():
    copied = agreement(FIRST.repeat(9), SECOND.repeat(9), groups=np.arange(884).repeat(9))
    np.testing.assert_allclose(copied.iloc[:, 2:], agreement(FIRST, SECOND).iloc[:, 2:], atol=5e-3)


@pytest.mark.parametrize(
    ("predicted", "annotations", "message"),
    [
        ([0, 1], ["no", "yes"], "same classes"),
        (["no", "yes"], ["no", "Yes"], "same classes"),
        ([0.2, 0.7], [0, 1], "same classes"),
        ([0, 1], {"a": [0]}, "'a' have shape"),
        ([0, None], [0, 1], "item 1"),
        ([0, 1], {"model": [0, 1]}, "rename"),
        (pd.Series([0, 1]), pd.Series([1, 0], [1, 0]), "align"),
    ],
)
def test_bad_input(predicted, annotations, message):
    with pytest.raises(ValueError, match=message):
        agreement(predicted, annotations)
