import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmil import Bags
from bayesmil.data.access import block_spans
from bayesmil.data.segments import Segments

sizes = st.lists(st.integers(1, 9), min_size=1, max_size=12).map(np.array)


@given(sizes, st.integers(1, 30))
def test_blocks_cover_every_bag_once_and_respect_the_limit(sizes, most):
    parts = [sizes[span] for span in block_spans(sizes, most)]
    np.testing.assert_array_equal(np.concatenate(parts), sizes)
    assert all(part.sum() <= most or len(part) == 1 for part in parts)


@given(sizes)
def test_weighted_rows_equal_a_loop(sizes):
    rng, segments = np.random.default_rng(0), Segments(sizes)
    weights, rows = rng.normal(size=sizes.sum()), rng.normal(size=(sizes.sum(), 2))
    expected = [w @ r for w, r in zip(segments.split(weights), segments.split(rows), strict=True)]
    np.testing.assert_allclose(segments.weighted_rows(weights, rows), expected, atol=1e-12)


def test_one_id_under_two_tasks_makes_two_bags():
    frame = pd.DataFrame(
        {"id": list("abaa"), "site": list("xxyx"), "y": [1, 0, 0, 1], "f": range(4)}
    )
    bags, y = Bags.from_frame(frame, bag="id", label="y", task="site")
    assert [bag.ravel().tolist() for bag in bags] == [[0, 3], [1], [2]]
    assert (bags.ids.tolist(), bags.tasks.tolist()) == (list("aba"), list("xxy"))
    assert y.tolist() == [1, 0, 0]


def test_arrays_are_held_by_reference():
    array = np.ones((3, 2), dtype=np.float32)
    assert Bags([array])[[0, 0]][1] is array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["a"]}, "ids needs one value for each of 2 bags"),
        ({"groups": ["a", None]}, "groups has no value for the bag at position 1"),
        ({"boxes": [np.zeros((2, 4)), np.zeros((1, 4))]}, r"boxes of bag 1 need shape \(2, 4\)"),
        ({"feature_names": ["a", "a"]}, "repeated: 'a'"),
    ],
)
def test_bad_descriptions_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        Bags(np.zeros((2, 2, 2)), **options)
