"""Invalid input raises a ValueError that says where the fault is."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import bayesmil as bm
from tests.contract.helpers import easy_bags, frames, long_table, named


@pytest.fixture(params=["fit", "predict", "predict_proba", "predict_instance_proba"])
def call(request, make, fitted):
    """Each method that takes bags, as a function of (bags, y)."""
    if request.param == "fit":
        return make().fit
    return lambda bags, y: getattr(fitted, request.param)(bags)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "inf"), (-np.inf, "inf")])
def test_a_value_that_is_not_finite(call, value, word):
    bags, y = easy_bags()
    bags[17][-1, 2] = value
    with pytest.raises(ValueError, match=rf"[Bb]ag 17\b.*{word}.*column 2\b"):
        call(bags, y)


def test_the_error_uses_the_names_of_the_bag_and_column(make):
    bags, y = easy_bags()
    bags[17][0, 2] = np.nan
    with pytest.raises(ValueError, match=r"slide-17.*height"):
        make().fit(named(bags), y)


def test_an_empty_bag(call):
    bags, y = easy_bags()
    bags[17] = np.empty((0, 4))
    with pytest.raises(ValueError, match=r"[Bb]ag 17\b.*empty"):
        call(bags, y)


def test_bags_with_differing_feature_counts(call):
    bags, y = easy_bags()
    bags[17] = bags[17][:, :3]
    with pytest.raises(ValueError, match=r"[Bb]ag 17 has 3 features"):
        call(bags, y)


def test_another_feature_count_at_prediction(fitted):
    with pytest.raises(ValueError, match=r"3 features.*4"):
        fitted.predict_proba(easy_bags(n_features=3)[0])


def test_another_column_name_at_prediction(in_words):
    renamed = [frame.rename(columns={"height": "depth"}) for frame in frames(easy_bags()[0])]
    with pytest.raises(ValueError, match="height"):
        in_words.predict_proba(renamed)


def test_conflicting_labels_within_a_bag(make):
    table = long_table(*easy_bags())
    table.loc[0, ["slide", "label"]] = ["slide-17", 0]
    with pytest.raises(ValueError, match=r"slide-17.*conflicting.*'label'"):
        make().fit(*bm.Bags.from_frame(table, bag="slide", label="label"))


def test_one_class_only(make):
    bags, y = easy_bags()
    with pytest.raises(ValueError, match=r"(one|1) class"):
        make().fit(bags, np.ones_like(y))


def test_more_than_two_classes(make):
    bags, _ = easy_bags()
    with pytest.raises(ValueError, match="MultiClassMIL"):
        make().fit(bags, np.arange(len(bags)) % 3)


@pytest.mark.parametrize("length", [39, 41])
def test_labels_of_the_wrong_length(make, length):
    bags, _ = easy_bags(n_bags=40)
    with pytest.raises(ValueError, match=rf"40.*{length}|{length}.*40"):
        make().fit(bags, np.arange(length) % 2)


def test_a_missing_label(make):
    bags, y = easy_bags()
    with pytest.raises(ValueError, match="slide-17"):
        make().fit(named(bags), np.where(np.arange(len(y)) == 17, np.nan, y))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_instance_proba"])
def test_predicting_before_fitting(make, method):
    with pytest.raises(NotFittedError):
        getattr(make(), method)(easy_bags()[0])
