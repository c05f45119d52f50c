"""A stored model predicts exactly as the original did."""

import pickle

import numpy as np
import pytest

import bayesmil as bm
from tests.contract.conftest import only
from tests.contract.helpers import COLUMNS, WORDS, assert_same_predictions, easy_bags, frames

NEW_BAGS, _ = easy_bags(1)


@pytest.fixture(params=["pickle", "netCDF"])
def round_trip(request, tmp_path):
    def through_a_file(model):
        bm.save(model, tmp_path / "model.nc")
        return bm.load(tmp_path / "model.nc")

    if request.param == "pickle":
        return lambda model: pickle.loads(pickle.dumps(model))
    return through_a_file


def test_predictions_draws_labels_and_feature_names_are_identical(in_words, round_trip):
    loaded, bags = round_trip(in_words), frames(NEW_BAGS)
    assert type(loaded) is type(in_words)
    assert repr(loaded) == repr(in_words)
    assert_same_predictions(loaded, in_words, bags)
    for level in ["bag", "instance"]:
        draws = in_words.predict_posterior(bags, level=level)
        assert loaded.predict_posterior(bags, level=level).equals(draws)
    assert (tuple(loaded.classes_), loaded.positive_) == (WORDS[::-1], WORDS[1])
    assert list(loaded.feature_names_in_) == COLUMNS
    predicted = loaded.predict([frame[COLUMNS[::-1]] for frame in bags])
    assert np.array_equal(predicted, in_words.predict(bags))
    assert type(predicted.tolist()[0]) is str


@only("MIRVM-ard", "SCCMIL-map")
@pytest.mark.parametrize("classes", [(False, True), (0, 1)], ids=str)
def test_other_labels_keep_their_type(make, round_trip, classes):
    bags, y = easy_bags()
    model = make().fit(bags, np.array(classes)[y])
    predicted = round_trip(model).predict(NEW_BAGS)
    assert np.array_equal(predicted, model.predict(NEW_BAGS))
    assert type(predicted.tolist()[0]) is type(classes[0])
