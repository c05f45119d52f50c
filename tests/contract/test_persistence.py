"""A stored model predicts exactly as the original did."""

import pickle

import numpy as np
import pytest

import bayesmil as bm
from tests.contract.helpers import COLUMNS, assert_same_predictions, easy_bags, frames

NEW_BAGS, _ = easy_bags(1)


@pytest.fixture(params=["pickle", "netCDF"])
def round_trip(request, tmp_path):
    def through_a_file(model):
        bm.save(model, tmp_path / "model.nc")
        return bm.load(tmp_path / "model.nc")

    if request.param == "pickle":
        return lambda model: pickle.loads(pickle.dumps(model))
    return through_a_file


def test_predictions_and_draws_are_identical(fitted, round_trip):
    loaded = round_trip(fitted)
    assert type(loaded) is type(fitted)
    assert repr(loaded) == repr(fitted)
    assert_same_predictions(loaded, fitted, NEW_BAGS)
    for level in ["bag", "instance"]:
        draws = fitted.predict_posterior(NEW_BAGS, level=level)
        assert loaded.predict_posterior(NEW_BAGS, level=level).equals(draws)


@pytest.mark.parametrize("classes", [(False, True), ("bénin", "tumeur")], ids=str)
def test_labels_and_feature_names_survive(make, round_trip, classes):
    bags, y = easy_bags()
    model = make().fit(frames(bags), np.array(classes)[y])
    loaded = round_trip(model)
    assert list(loaded.feature_names_in_) == COLUMNS
    predicted = loaded.predict([frame[COLUMNS[::-1]] for frame in frames(NEW_BAGS)])
    assert np.array_equal(predicted, model.predict(frames(NEW_BAGS)))
    assert type(predicted.tolist()[0]) is type(classes[0])
