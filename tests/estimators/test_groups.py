"""Several bags of one group say less than as many independent bags."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.metrics import log_loss

import bayesmil as bm

SEEDED = {"random_state": 0, "progress": False}
QUICK = {"inference": "laplace", **SEEDED}


def slides(seed, patients, each, width=20, within=0.3):
    rng, group = np.random.default_rng(seed), np.arange(patients).repeat(each)
    X = rng.normal(size=(patients, 1, width))[group] + within * rng.normal(
        size=(len(group), 4, width)
    )
    return bm.Bags(X, groups=group), group, rng


def test_a_patients_random_label_is_not_learned_from_four_slides():
    (X, group, _), (new, others, _) = slides(0, 20, 4), slides(1, 200, 1)
    model = bm.MIRVM(**SEEDED).fit(X, group % 2)
    assert log_loss(others % 2, model.predict_proba(new)) < 0.85
    assert not model.support_.any()
    assert (model.idata_["constant_data"]["sample_weight"] == 0.25).all()


def test_a_patients_measurement_is_fitted_as_if_given_once():
    """An effect for each patient would explain it exactly, and leave every weight at zero."""
    X, group, rng = slides(0, 60, 4, width=2)
    y = (np.mean(X[::4], axis=1)[:, 0] + 0.5 * rng.normal(size=60))[group]
    y += 0.1 * rng.normal(size=240)  # Measuring it again changes nothing.
    each, once = (
        bm.MILRegressor(pooling="mean", **QUICK).fit(X[::k], y[::k]).feature_relevance()
        for k in (1, 4)
    )
    assert each["mean"].to_numpy() == pytest.approx(once["mean"], abs=0.08)
    assert each["sd"].to_numpy() == pytest.approx(once["sd"], rel=0.2)


def test_a_few_slides_that_disagree_do_not_hide_the_patients_signal():
    X, group, rng = slides(0, 36, 4, width=2, within=1.4)
    y = (np.mean(X, axis=1)[:, 0].reshape(36, 4).mean(axis=1) + rng.normal(0, 0.5, 36) > 0)[group]
    y[::20] ^= True
    grouped, plain = (bm.MIRVM(**QUICK).fit(own, y).coef_[0] for own in (X, list(X)))
    assert grouped == pytest.approx(plain, rel=0.25)


def test_groups_that_are_the_classes_get_a_warning():
    X, group, _ = slides(0, 2, 30)
    with pytest.warns(UserWarning, match="as much as 2 would"):
        bm.MIRVM(**QUICK).fit(X, group)


@pytest.fixture(scope="module")
def measured():
    X, group, rng = slides(0, 15, 20, width=2, within=4)
    y = np.mean(X, axis=1)[:, 0] + rng.normal(size=15)[group] + 0.5 * rng.normal(size=300)
    settings = {"pooling": "mean", "precision": 0.01, **SEEDED}
    return X, y, bm.MILRegressor(**settings).fit(X, y), settings


@pytest.mark.parametrize("inference", ["auto", "laplace"])
def test_own_labels_give_the_linear_mixed_model(measured, inference):
    X, y, model, settings = measured
    model = model if inference == "auto" else bm.MILRegressor(**settings | QUICK).fit(X, y)
    mixed = sm.MixedLM(y, sm.add_constant(np.mean(X, axis=1)), X.groups).fit()
    table, posterior = model.feature_relevance(), model.idata_["posterior"]
    assert table["mean"].to_numpy() == pytest.approx(mixed.fe_params[1:], abs=0.03)
    assert table["sd"].to_numpy() == pytest.approx(mixed.bse_fe[1:], rel=0.12)
    assert posterior["group_sd"].median() == pytest.approx(mixed.cov_re[0, 0] ** 0.5, rel=0.08)
    assert posterior["noise"].median() == pytest.approx(mixed.scale**0.5, rel=0.08)


def test_every_bag_is_predicted_as_of_a_new_group(measured, tmp_path):
    X, _, model, _ = measured
    table = model.predict_interval(X)
    assert (
        table["new_upper"] - table["new_lower"]
    ).median() > 3.29 * 0.95  # Noise alone gives 1.6.
    bm.save(model, tmp_path / "model.nc")
    strangers = bm.Bags(X, groups=X.groups + 100)
    pd.testing.assert_frame_equal(bm.load(tmp_path / "model.nc").predict_interval(strangers), table)


@pytest.mark.parametrize(
    "model", [bm.MIRVM(**SEEDED), bm.SCCMIL(n_subcategories=3, **SEEDED)], ids=["MIRVM", "SCCMIL"]
)
def test_probabilities_are_those_of_the_population(model):
    """Those within a site would be nearly twice as steep."""
    rng, group = np.random.default_rng(0), np.arange(15).repeat(20)
    x, effects = rng.normal(size=(300, 2)), 2.5 * stats.norm.ppf((np.arange(15) + 0.5) / 15)
    X, y = bm.Bags(x[:, None], groups=group), rng.logistic(3 * x[:, 0] + effects[group]) > 0
    marginal = sm.Logit(y, sm.add_constant(x)).fit(disp=False).predict()
    assert abs(model.fit(X, y).predict_proba(X)[:, 1] - marginal).mean() < 0.05
    assert 1.5 < model.idata_["posterior"]["group_sd"].median() < 3.8


def test_the_graph_has_an_effect_for_each_group(measured):
    import pymc as pm

    X, y, model, _ = measured
    graph = model.build_model(X, y)
    z = np.linspace(-1, 1, 15)
    fixed = pm.do(
        graph, {"group_raw": z, "group_logit": 0.0, "w": np.zeros(2), "b": 0.0, "log_noise": -9.0}
    )
    drawn, effects = pm.draw([fixed["y"], fixed["group_effect"]], random_seed=0)
    assert effects == pytest.approx(2.5 * y.std() * z)
    assert drawn == pytest.approx(y.mean() + effects[X.groups], abs=0.01)
