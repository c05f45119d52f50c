"""`prior_scales` in every method, against the prior's own draws and the posterior's."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

import bayesmil as bm
from tests.quick import SHORT, assembled

RNG, Y = np.random.default_rng(0), np.arange(60) % 2
VALUES = RNG.normal(size=(60, 6, 3))
VALUES[Y == 1, 0, 0] += 4
KNOWN = {"Age": 50 + 10 * (Y + RNG.normal(size=60)), "site": [*"abc"] * 20}
X = bm.Bags([bag[: 3 + k % 4] for k, bag in enumerate(VALUES)], covariates=KNOWN)
TIGHT = {"bag_size_coef": 0.01, "focus": 0.02, "age": 0.01, "site": 0.01}
QUIET = {"progress": False, "random_state": 0}
QUICK = {"inference": "laplace", "draws": 200, **QUIET}


def spreads(model):
    """Where the prior is far narrower than the likelihood, the posterior's sd is the prior's."""
    effects = model.idata_["posterior"]["covariate_effect"].std(("chain", "draw")).to_numpy()
    return effects[..., 0] * KNOWN["Age"].std(), effects[..., 1]


@pytest.mark.parametrize("how", [QUICK, SHORT | QUIET | {"draws": 100}], ids=["laplace", "auto"])
def test_a_narrow_prior_holds_its_parameter(how, tmp_path):
    bm.save(clone(bm.MIRVM(prior_scales=TIGHT, **how)).fit(X, Y), tmp_path / "m.nc")
    model = bm.load(tmp_path / "m.nc")
    assert model.prior_scales == TIGHT
    assert model.bag_size_coef_ == pytest.approx(-0.5, abs=0.005)
    assert model.focus_ == pytest.approx(0.5, abs=0.01)
    assert spreads(model) == pytest.approx((0.01, 0.01), rel=0.3)
    scales = model.priors()["scale"].dropna()
    assert scales.to_dict() == pytest.approx(
        {
            "scale": 3**0.5,
            "intercept": 5,
            "bag_size_coef": 0.01,
            "focus": 0.02,
            "Age": 0.01,
            "site": 0.01,
        }
    )


def test_a_small_common_scale_shrinks_the_weights():
    free, held = (
        bm.MIRVM(prior="ridge", prior_scales=scales, **QUICK).fit(X, Y).coef_[0]
        for scales in (None, {"scale": 0.001})
    )
    assert abs(held) < 0.01 < 1 < free


def test_the_graph_of_nuts_draws_from_the_same_priors():
    scales = {"intercept": 0.5, "bag_size_coef": 2, "scale": 0.1, "age": 0.3}
    graph = bm.MIRVM(prior="ridge", prior_scales=scales).build_model(X, Y)
    import pymc as pm

    b, c, scale, v = pm.draw(
        [graph[k] for k in ("b", "c", "scale", "v")], 600, 0, mode="FAST_COMPILE"
    )
    assert [b.std(), c.std(), v[:, 0].std()] == pytest.approx([0.5, 2, 0.3], rel=0.1)
    assert stats.kstest(scale, stats.expon(scale=0.1).cdf).pvalue > 0.01


def test_the_other_estimators_take_them(brief):
    tasks, scales = bm.Bags(X, tasks=np.arange(60) // 30), {"age": 0.01, "site": 0.01}
    source = bm.MILRegressor(prior_scales=scales | {"noise": 0.001}, **QUICK).fit(X, Y)
    assert float(source.idata_["posterior"]["noise"].mean()) == pytest.approx(
        Y.std() * np.exp(-0.7), rel=0.01
    )
    for model in (
        bm.MultiTaskMIRVM(prior_scales=scales, **QUICK).fit(tasks, Y),
        bm.SparseMIRVM(n_features=1, prior_scales=scales, **QUICK).fit(X, Y),
        bm.SCCMIL(n_subcategories=2, inference="ensemble", prior_scales=scales, **QUIET).fit(X, Y),
        source.transfer(X[:20], Y[:20]),
    ):
        assert np.max(spreads(model)) < 0.02
        assert model.priors().loc["Age", "scale"] == 0.01


def test_a_network_has_the_scales_that_it_lists():
    scales = {"intercept": 0.1, "subcategory_weights": 0.2, "subcategory_coef": 0.3, "r": 0.4}
    prior = assembled(bm.SCCMIL(n_subcategories=2, prior_scales=scales), X, Y).model.prior
    sd = prior.layout.split(prior.sd)
    assert [sd["b"], sd["w"][0], sd["M"][0, 0], sd["log_r"]] == [*scales.values()]
    assert {name: prior.described()[name].scale for name in scales} == scales


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"prior_scales": {"sex": 1}},
            "'scale', 'intercept', 'bag_size_coef', 'focus', 'Age', 'site'",
        ),
        ({"prior_scales": {"bag_size_coef": 1}, "bag_size": "ignore"}, "not in this model"),
        ({"prior_scales": {"scale": 1}, "prior": "ard"}, "not in this model"),
        ({"prior_scales": {"age": 0}}, r"prior_scales\['age'\] must be a number"),
        ({"prior_scales": 2}, "must be a dict"),
    ],
)
def test_a_scale_without_an_effect_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        bm.MIRVM(**settings).fit(X, Y)
