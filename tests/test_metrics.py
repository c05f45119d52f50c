import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmil import metrics
from bayesmil.metrics import bands
from bayesmil.metrics.survival import concordance

# Few distinct scores, so that ties are common. Each bag is (label, instance scores, patient).
BAGS = st.lists(
    st.tuples(
        st.booleans(), st.lists(st.integers(0, 6), min_size=1, max_size=5), st.sampled_from("abc")
    ),
    min_size=2,
    max_size=12,
).filter(lambda bags: len({label for label, _, _ in bags}) == 2)


@given(BAGS)
def test_curves_match_counting_at_each_threshold(bags):
    y, scores, patients = zip(*bags, strict=True)
    positives = [bag for label, bag, _ in bags if label]
    negatives = [score for label, bag, _ in bags if not label for score in bag]
    thresholds = sorted({np.inf, *map(max, positives), *negatives}, reverse=True)
    found = [np.mean([any(s >= t for s in bag) for bag in positives]) for t in thresholds]
    false = np.array([sum(s >= t for s in negatives) for t in thresholds])
    for curve, divisor in [
        (metrics.candidate_roc_curve(y, scores), len(negatives)),
        (metrics.froc_curve(y, scores), len(bags)),
        (metrics.froc_curve(y, scores, groups=patients), len(set(patients))),
    ]:
        np.testing.assert_allclose(curve, [false / divisor, found, thresholds])


@given(BAGS)
def test_candidate_auc_is_the_share_of_pairs_in_order(bags):
    y, scores, _ = zip(*bags, strict=True)
    tops = [max(bag) for label, bag, _ in bags if label]
    negatives = [score for label, bag, _ in bags if not label for score in bag]
    wins = [(top > score) + (top == score) / 2 for top in tops for score in negatives]
    assert metrics.candidate_roc_auc_score(y, scores) == pytest.approx(np.mean(wins))


@given(BAGS)
def test_equal_error_rate_is_the_best_worst_error_of_a_randomised_threshold(bags):
    y = np.array([label for label, _, _ in bags])
    scores = np.array([bag[0] for _, bag, _ in bags])
    # A threshold between two integers accepts that share of the scores that tie below it.
    accepted = np.clip(scores + 1 - np.linspace(0, 7, 7001)[:, None], 0, 1)
    worst = np.maximum(accepted[:, ~y].mean(axis=1), 1 - accepted[:, y].mean(axis=1))
    assert metrics.equal_error_rate(y, scores) == pytest.approx(worst.min(), abs=1e-3)


@pytest.mark.parametrize(("no", "yes"), [(0, 1), (-1, 1), (False, True), ("benign", "tumour")])
def test_the_greater_label_is_positive_unless_another_is_named(no, yes):
    y, scores = [no, yes], [[0.1, 0.2, 0.3, 0.8], [0.0, 0.5]]
    assert metrics.candidate_roc_auc_score(y, scores) == 0.75
    assert metrics.candidate_roc_auc_score(y, scores, pos_label=no) == 1
    assert metrics.equal_error_rate(y, [0.2, 0.7]) == 0
    assert metrics.equal_error_rate(y, [0.2, 0.7], pos_label=no) == 1


@pytest.mark.parametrize(
    ("y", "scores", "options", "message"),
    [
        ([1, 1], [[1], [2]], {}, "two classes"),
        ([0, np.nan], [[1], [2]], {}, "no label for bag 1"),
        ([0, 1], [[1]], {}, "2 labels"),
        ([0, 1], [[1], []], {}, "bag 1"),
        ([0, 1], [0.2, 0.7], {}, "one score per instance"),
        ([0, 1], [[1], [2, np.nan]], {}, "bag 1, instance 1"),
        ([0, 1], [[1], [2]], {"pos_label": 2}, "pos_label"),
        ([0, 1], [[1], [2]], {"groups": ["a"]}, "each of the 2 bags"),
        ([0, 1], [[1], [2]], {"groups": ["a", None]}, "no patient for bag 1"),
    ],
)
def test_bad_input_is_named(y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.froc_curve(y, scores, **options)


@pytest.mark.parametrize(("scores", "message"), [(np.eye(2), r"\[:, 1\]"), ([0, np.nan], "bag 1")])
def test_equal_error_rate_needs_one_finite_score_per_bag(scores, message):
    with pytest.raises(ValueError, match=message):
        metrics.equal_error_rate([0, 1], scores)


@given(st.integers(1, 40), st.sampled_from([1, 3, 1000]), st.sampled_from([1, 5, 1000]))
def test_concordance_equals_a_count_of_weighted_pairs(count, times, risks):
    rng = np.random.default_rng(count)
    time, event, risk = rng.integers([times, 2, risks], size=(count, 3)).T
    weights = rng.exponential(size=(3, count)) * (rng.random((3, count)) > 0.2)
    right, pairs = np.zeros((2, 3))
    for i, j in np.ndindex(count, count):
        if event[i] and (time[j] > time[i] or (time[j] == time[i] and not event[j])):
            pairs += (both := weights[:, i] * weights[:, j])
            right += both * ((risk[i] > risk[j]) + (risk[i] == risk[j]) / 2)
    with np.errstate(invalid="ignore"):
        expected = right / pairs
    found = concordance(np.c_[time, event], risk / 7, weights)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_a_calibration_band_from_few_points_is_that_from_all(monkeypatch):
    proba, found = np.random.default_rng(0).random(1500), []
    monkeypatch.setattr(bands, "RESAMPLES", 100)
    for most in (300, 1500):
        monkeypatch.setattr(bands, "_MOST_LEVELS", most)
        rng = np.random.default_rng(0)
        found.append(bands.calibration_band(proba > 0.5, proba, (0.05, 0.95), rng)[2])
    assert 0 < abs(found[0] - found[1]).mean() < 0.002
