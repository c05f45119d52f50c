import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from bayesmil.datasets import load_digit_bags, make_bags


@pytest.mark.parametrize("make", [load_digit_bags, make_bags])
def test_a_bag_is_positive_when_an_instance_is(make):
    data = make(random_state=0)
    assert [labels.max() for labels in data.instance_labels] == list(data.y)
    assert [len(labels) for labels in data.instance_labels] == list(data.bags.sizes)


@pytest.mark.parametrize("make", [load_digit_bags, make_bags])
def test_the_seed_decides_the_bags(make):
    first, again, other = (np.vstack(list(make(random_state=seed).bags)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("digit", range(10))
def test_digit_bags_hold_each_image_once_with_its_true_label(digit):
    digits = load_digits()
    truth = dict(zip(map(tuple, digits.data), digits.target, strict=True))
    data = load_digit_bags(digit=digit, random_state=digit)
    images = [tuple(image) for bag in data.bags for image in bag]
    assert len(set(images)) == len(images)
    assert [truth[image] == digit for image in images] == list(np.hstack(data.instance_labels))
    assert data.y.mean() == 0.5
    assert list(data.bags.feature_names) == digits.feature_names
    assert data.coef is None


def test_simulated_probabilities_are_the_noisy_or_of_the_weights():
    data = make_bags(random_state=0)
    magnitudes = np.abs(data.coef[data.coef != 0])
    assert (len(data.bags), data.bags.n_features, len(magnitudes)) == (300, 50, 5)
    assert np.all((magnitudes >= 1) & (magnitudes <= 2))
    assert (min(data.bags.sizes), max(data.bags.sizes)) == (2, 20)
    for index, bag in enumerate(data.bags):
        proba = 1 / (1 + np.exp(-bag @ data.coef - data.intercept))
        assert data.instance_proba[index] == pytest.approx(proba)
        assert data.bag_proba[index] == pytest.approx(1 - np.prod(1 - proba))


def test_logistic_regression_on_the_instance_labels_finds_the_weights():
    data = make_bags(4000, 4, 2, random_state=0)
    fit = LogisticRegression().fit(np.vstack(list(data.bags)), np.hstack(data.instance_labels))
    assert fit.coef_[0] == pytest.approx(data.coef, abs=0.08)
    assert fit.intercept_[0] == pytest.approx(data.intercept, abs=0.15)


@pytest.mark.parametrize("size_range", [(1, 1), (2, 20), (60, 60)])
@pytest.mark.parametrize("coef", [[0.0], [1.0, -2.0], [50.0]])
def test_half_the_simulated_bags_are_positive(coef, size_range):
    data = make_bags(3000, coef=coef, size_range=size_range, random_state=0)
    assert data.y.mean() == pytest.approx(0.5, abs=0.035)


def test_given_weights_give_new_bags_from_the_same_model():
    first = make_bags(20, 7, 3, random_state=0)
    second = make_bags(30, coef=first.coef, random_state=1)
    assert np.array_equal(second.coef, first.coef)
    assert second.intercept == first.intercept
    assert second.bags.n_features == 7


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (load_digit_bags, {"n_bags": 1000}, "none is used twice"),
        (load_digit_bags, {"digit": 10}, "digit must be"),
        (make_bags, {"n_bags": 0}, "n_bags"),
        (make_bags, {"n_features": 3}, "n_relevant"),
        (make_bags, {"size_range": (5, 2)}, "size_range"),
        (make_bags, {"size_range": 5}, "size_range"),
        (make_bags, {"coef": [1, np.nan]}, "coef"),
    ],
)
def test_impossible_requests_are_refused(make, options, message):
    with pytest.raises(ValueError, match=message):
        make(**options)
