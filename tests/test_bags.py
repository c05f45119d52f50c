import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bayesmil import Bags
from bayesmil.bags.annotations import as_instance_labels
from bayesmil.bags.container import align, as_bags
from bayesmil.data.access import block_spans, cut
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


SIZES = np.array([12, 3, 7, 11, 1, 5, 9, 2])
REAL = np.arange(12) < SIZES[:, None]
FULL = np.random.default_rng(0).normal(size=(8, 12, 4))
PADDED = FULL * REAL[..., None]
strictly = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    "X",
    [
        PADDED,
        PADDED.tolist(),
        PADDED[..., :1],
        [*map(pd.DataFrame, PADDED)],
        [*map(sparse.csr_array, PADDED)],
        np.eye(4)[FULL.argmax(axis=2)] * REAL[..., None],
        np.where(PADDED, PADDED, np.nan),
        np.ma.masked_array(FULL, PADDED == 0),
    ],
    ids=["array", "lists", "one feature", "frames", "sparse", "one-hot", "NaN", "masked"],
)
def test_padding_is_left_out_with_one_warning(X):
    with pytest.warns(UserWarning, match="46 rows are padding") as caught:
        assert as_bags(X).sizes.tolist() == SIZES.tolist()
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*are padding")
def test_a_bag_loses_the_same_padding_in_any_batch():
    for k, size in enumerate(SIZES):
        for batch in ([k], [k, k, k]):
            np.testing.assert_array_equal(Bags(PADDED[batch])[0], FULL[k, :size])
    stray = PADDED.copy()
    stray[0, 4] = 0
    assert Bags(stray).sizes.tolist() == SIZES.tolist()


def test_batches_may_be_padded_to_sizes_of_their_own():
    X = [*PADDED, *np.pad(PADDED, ((0, 0), (0, 4), (0, 0)))]
    with pytest.warns(UserWarning, match="124 rows are padding"):
        bags = Bags(X)
    assert bags.sizes.tolist() == [*SIZES, *SIZES]
    found = as_instance_labels([bag[:, 0] > 0 for bag in X[::-1]], bags[::-1])
    np.testing.assert_array_equal(np.concatenate(found), np.vstack(list(bags[::-1]))[:, 0] > 0)


@strictly
def test_boxes_slides_and_labels_are_trimmed_with_their_bag():
    boxes, labels = np.arange(8 * 12 * 4).reshape(8, 12, 4), FULL[..., 0] > 0
    bags = Bags(PADDED, boxes=boxes, slides=boxes[..., 0], feature_names="abcd", padded=True)
    np.testing.assert_array_equal(np.vstack(bags.boxes), boxes[REAL])
    np.testing.assert_array_equal(np.concatenate(bags.slides), boxes[REAL][:, 0])
    found = as_instance_labels(labels, align(Bags(bags)[:], np.array([*"dcba"])))
    np.testing.assert_array_equal(np.concatenate(found), labels[REAL])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (PADDED[:, ::-1], "Bag 1, 2, 3 and 4 more begins with rows of zeros"),
        (PADDED[:, ::-1, :1], "begins with"),
        ([np.roll(x, (12 - n) // 2, 0) for x, n in zip(PADDED, SIZES, strict=True)], "begins with"),
        ([*PADDED, 0 * PADDED[0]], "Bag 8 holds only rows of zeros"),
    ],
)
def test_other_padding_is_refused(X, message):
    with pytest.raises(ValueError, match=f"{message}.* padding.*padded=False"):
        Bags(X)


@strictly
@pytest.mark.parametrize("shape", [(1, 6, 3), (40, 2, 1), (40, 3, 2), (60, 10, 5), (5, 40, 30)])
def test_zero_rows_among_counts_are_instances(shape):
    rng = np.random.default_rng(0)
    for rate in [0.02, 0.1, 0.3, 1] * 5:
        assert (Bags(rng.poisson(rate, shape)).sizes == shape[1]).all()


def test_padding_that_cannot_be_told_from_instances_is_named():
    counts = np.random.default_rng(0).poisson(0.3, FULL.shape) * REAL[..., None]
    with pytest.warns(UserWarning, match="are kept.* padding.*padded=True"):
        assert (Bags(np.tile(counts, (5, 1, 1))).sizes == 12).all()


@strictly
def test_bags_that_are_made_from_bags_keep_their_rows():
    bags = Bags(PADDED, feature_names="abcd", padded=False)
    joined = Bags.from_tasks({"a": (bags, SIZES)})[0]
    for made in (Bags(bags), bags._with_values(PADDED), align(bags, np.array([*"dcba"])), joined):
        assert (made.sizes == 12).all()
    assert [block.sizes[0] for block in cut(bags[[1]], 6)] == [6, 6]


def marked(instances, labels):
    table = pd.DataFrame({"bag": 1, "instance": instances, "label": labels})
    return as_instance_labels(table, Bags([FULL[0], FULL[1, :4]]))[1]


def test_annotations_count_from_one_only_if_they_must():
    np.testing.assert_array_equal(marked([2, 4], [1, 0]), [np.nan, 1, np.nan, 0])
    np.testing.assert_array_equal(marked([2, 3, 0], [1, 0, None]), [np.nan, np.nan, 1, 0])
    for instances in ([1, 2], [2, 3], [0, 4]):
        with pytest.raises(ValueError, match="from 1"):
            marked(instances, [1, 0])
