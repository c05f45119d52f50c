"""What the estimators of labels beyond yes and no all keep to."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_score

import bayesmil as bm
from tests.outcomes import KINDS, LEAST_SCORE, estimator, simulate


@pytest.fixture(scope="module", params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def model(kind):
    return estimator(kind).fit(*simulate(kind))


def assert_same(first, second, bags, others=None, atol=0.0):
    for level in ("bag", "instance"):
        tables = first.predict_interval(bags, level), second.predict_interval(others or bags, level)
        np.testing.assert_allclose(*(table["mean"] for table in tables), rtol=0, atol=atol)


@pytest.mark.parametrize(
    "settings", [{}, {"kernel": "rbf", "n_landmarks": 40, "length_scale": 0.8}]
)
def test_it_predicts_new_bags(kind, settings):
    model = estimator(kind, **settings).fit(*simulate(kind))
    assert model.score(*simulate(kind, 300, seed=1)) > LEAST_SCORE[kind] - 0.1 * bool(settings)


def test_it_cross_validates_by_group(kind):
    bags, y = simulate(kind)
    scores = cross_val_score(estimator(kind), bags, y, groups=np.arange(150) // 3, cv=GroupKFold(2))
    assert scores.min() > LEAST_SCORE[kind] - 0.15


def test_summaries_are_those_of_the_draws(kind, model):
    bags = simulate(kind, 5, seed=1)[0]
    for level in ("bag", "instance"):
        draws = model.predict_posterior(bags, level).to_numpy()
        draws, table = draws.reshape(200, -1), model.predict_interval(bags, level, prob=0.8)
        expected = np.vstack([draws.mean(axis=0), np.quantile(draws, [0.1, 0.9], axis=0)])
        np.testing.assert_allclose(table[["mean", "lower", "upper"]].T, expected, atol=1e-5)


def test_a_bags_prediction_does_not_depend_on_the_others(kind, model):
    bags = simulate(kind, 5, seed=1)[0]
    together = model.predict_interval(bags).query("bag == 'b3'").reset_index(drop=True)
    pd.testing.assert_frame_equal(model.predict_interval(bags[[3]]), together, atol=1e-5)


def test_it_saves_loads_pickles_and_clones(kind, model, tmp_path):
    bm.save(model, tmp_path / "model.nc")
    bags, y = simulate(kind)
    loaded = bm.load(tmp_path / "model.nc")
    verdict = model.diagnose()
    for copy in (loaded, pickle.loads(pickle.dumps(model)), clone(model).fit(bags, y)):
        assert repr(copy) == repr(model)
        assert_same(copy, model, bags[:5])
        assert copy.diagnose() == verdict
        assert copy.feature_relevance().equals(model.feature_relevance())
        assert copy.triage(bags[:5]).equals(model.triage(bags[:5]))


def test_units_order_and_sparse_input_change_nothing(kind, model):
    bags, y = simulate(kind)
    other = [sparse.csr_array(bag[::-1] * [1e-4, 1, 1e5]) for bag in bags]
    refit = estimator(kind).fit(other, y)
    means = (m.predict_interval(X)["mean"] for m, X in [(model, bags[:9]), (refit, other[:9])])
    np.testing.assert_allclose(*means, atol=0.05)


def test_slides_on_disk_fit_as_arrays_do(kind, model, tmp_path):
    bags, y = simulate(kind)
    for k, bag in enumerate(bags):
        np.save(tmp_path / f"{k:03}.npy", bag)
    on_disk = bm.read_bags(tmp_path)[0]
    assert_same(model, estimator(kind).fit(on_disk, y), bags[:5], on_disk[:5], atol=0.02)


def test_a_covariate_that_is_the_label_in_disguise_gets_a_clear_effect(kind):
    bags, y = simulate(kind)
    hidden = bm.Bags([bag[:, 1:] for bag in bags], covariates={"u": [b[:, 0].max() for b in bags]})
    effects = estimator(kind).fit(hidden, y).covariate_effects()
    row = effects.loc["wren", "u"] if kind in ("classes", "labels") else effects.loc["u"]
    assert row["lower"] > 0
    assert row["bags"] == len(bags)


def test_random_labels_select_nothing_and_are_said_to(kind):
    bags, y = simulate(kind, 200, sizes=(5, 6))
    model = estimator(kind).fit(
        bags[np.random.default_rng(0).permutation(200)], y.to_numpy() if hasattr(y, "iloc") else y
    )
    assert not model.feature_relevance()["selected"].any()
    assert "skill" in [check.name for check in model.diagnose().checks]


def test_bad_input_is_refused_and_leaves_the_fit(kind, model):
    bags, y = simulate(kind)
    before = model.predict_interval(bags[:3])
    with pytest.raises(ValueError, match="149 labels, but there are 150 bags"):
        model.fit(bags, y[1:])
    with pytest.raises(ValueError, match="'b2' has no label"):
        model.fit(bags, pd.DataFrame(y).astype(object).drop(2).reindex(range(150)).squeeze())
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict([np.zeros((2, 2))])
    assert model.predict_interval(bags[:3]).equals(before)
