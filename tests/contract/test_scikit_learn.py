"""Bags pass through scikit-learn's own tools."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayesmil as bm
from tests.contract.conftest import only
from tests.contract.helpers import (
    COLUMNS,
    assert_same_predictions,
    easy_bags,
    named,
)

BAGS, Y = easy_bags()
NEW_BAGS, NEW_Y = easy_bags(1, n_bags=60)


@pytest.fixture(params=[list, named], ids=["list", "Bags"])
def wrap(request):
    return request.param


@only("MIRVM-ard", "SCCMIL-map")
def test_cross_val_score_matches_a_loop(make):
    folds, bags = StratifiedKFold(2), bm.Bags(BAGS)
    expected = [
        roc_auc_score(Y[test], make().fit(bags[train], Y[train]).predict_proba(bags[test])[:, 1])
        for train, test in folds.split(Y, Y)
    ]
    scores = cross_val_score(make(), BAGS, Y, cv=folds, scoring="roc_auc")
    assert scores == pytest.approx(expected)


@pytest.mark.usefixtures("brief")
def test_bags_keep_what_they_carry_through_cross_validation(make):
    ids = np.arange(len(BAGS))
    bags = bm.Bags(
        BAGS,
        ids=ids + 100,
        tasks=["lung"] * len(BAGS),
        groups=ids // 2,
        boxes=[np.full((len(bag), 4), index) for index, bag in enumerate(BAGS)],
        feature_names=COLUMNS,
    )

    def intact(model, held_out, y):
        index = held_out.ids - 100
        assert np.array_equal(y, Y[index])
        assert np.array_equal(held_out.groups, index // 2)
        assert [box[0, 0] for box in held_out.boxes] == list(index)
        assert list(held_out.tasks) == ["lung"] * len(index)
        assert list(model.feature_names_in_) == COLUMNS
        return len(index)

    result = cross_validate(make(), bags, Y, cv=2, scoring=intact, error_score="raise")
    assert result["test_score"].sum() == len(bags)


@only("MIRVM-ard", "SCCMIL-map")
def test_grid_search(make, wrap):
    search = GridSearchCV(make(), {"random_state": [1, 2]}, cv=2, error_score="raise")
    search.fit(wrap(BAGS), Y)
    direct = make().set_params(**search.best_params_).fit(wrap(BAGS), Y)
    assert_same_predictions(search.best_estimator_, direct, wrap(NEW_BAGS))
    assert search.best_score_ > 0.7


@only("MIRVM-ard", "SCCMIL-map")
def test_pipeline(make, wrap):
    def squash(bags):
        return [np.arcsinh(bag) for bag in bags]

    pipeline = make_pipeline(FunctionTransformer(squash), make()).fit(wrap(BAGS), Y)
    expected = make().fit(squash(BAGS), Y).predict_proba(squash(NEW_BAGS))
    np.testing.assert_allclose(pipeline.predict_proba(wrap(NEW_BAGS)), expected)


@only("MIRVM", "MultiTaskMIRVM", "SCCMIL-map")
def test_calibration(make, wrap, least_score):
    # Each fit sees half of the bags, and 20 are too few for a network to learn from.
    bags, y = easy_bags(n_bags=80)
    model = CalibratedClassifierCV(make(), cv=2).fit(wrap(bags), y)
    assert roc_auc_score(NEW_Y, model.predict_proba(wrap(NEW_BAGS))[:, 1]) > least_score


@only("MIRVM", "MultiTaskMIRVM", "SCCMIL-map")
def test_one_vs_rest(make, wrap, least_score):
    def three_classes(seed):
        bags, _ = easy_bags(seed, n_bags=45, shift=0)
        y = np.arange(45) % 3
        for bag, label in zip(bags, y, strict=True):
            bag[0, label] += 6
        return wrap(bags), np.array(["a", "b", "c"])[y]

    model = OneVsRestClassifier(make()).fit(*three_classes(0))
    bags, y = three_classes(1)
    assert model.predict_proba(bags).shape == (45, 3)
    assert np.mean(model.predict(bags) == y) > least_score
