"""Baselines, strata, their check and scores over time, against simulated truth and lifelines."""

import json

import lifelines
import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import proportional_hazard_test

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.inference.checks.hazards import score_test
from bayesmil.metrics.survival import OverTime
from tests.quick import SHORT

QUICK = {
    "pooling": "mean",
    "inference": "laplace",
    "draws": 300,
    "progress": False,
    "random_state": 0,
}
GRID = np.geomspace(1e-6, 100, 4000)
HAZARDS = {
    "weibull": lambda t: (t / 2) ** 1.5,
    "bathtub": lambda t: 0.35 * t**0.4 + (t / 3) ** 5,
    "falling": lambda t: 1.5 * t**0.5,
}


def study(seed, *hazards, n=400):
    """The first feature's mean is the log hazard ratio. Each stage has its cumulative hazard."""
    rng, stage = np.random.default_rng(seed), np.arange(n) % len(hazards)
    X = rng.normal(size=(n, 1, 3)) * 0.8 + rng.normal(size=(n, 4, 3))
    reached = rng.exponential(size=n) / np.exp(X[..., 0].mean(axis=1))
    time = np.choose(stage, [np.interp(reached, HAZARDS[name](GRID), GRID) for name in hazards])
    leaves = rng.uniform(1, 10, n)
    y = pd.DataFrame({"time": np.minimum(time, leaves), "event": time < leaves})
    return bm.Bags(X, covariates={"Stage": stage + 1} if hazards[1:] else None), y


def curves(model, bags, times):
    return model.predict_survival(bags, times)["mean"].to_numpy().reshape(len(bags), -1)


def true_curves(bags, name, times):
    return np.exp(-np.exp([[bag[:, 0].mean()] for bag in bags]) * HAZARDS[name](np.array(times)))


def hazards_check(model):
    return next(check for check in model.diagnose().checks if check.name == "proportional hazards")


@pytest.mark.parametrize("seed", range(3))
def test_the_evidence_keeps_a_true_weibull(seed):
    model = bm.MILSurvival(**QUICK).fit(*study(seed, "weibull"))
    assert model.baseline_ == "weibull"
    assert float(model.idata_["posterior"]["shape"].mean()) == pytest.approx(1.5, rel=0.15)
    assert hazards_check(model).status == "ok"


def test_the_default_follows_a_hazard_that_falls_and_then_rises(tmp_path):
    (bags, y), times = study(0, "bathtub"), [0.1, 1, 2, 3, 4]
    bm.save(bm.MILSurvival(random_state=0, **SHORT).fit(bags, y), tmp_path / "m.nc")
    model, weibull = bm.load(tmp_path / "m.nc"), bm.MILSurvival(baseline="weibull", **QUICK)
    truth = true_curves(bags, "bathtub", times)
    assert model.baseline_ == "flexible"
    assert abs(curves(model, bags, times) - truth).mean() < 0.05
    assert abs(curves(weibull.fit(bags, y), bags, times) - truth).mean() > 0.1
    cox = lifelines.CoxPHFitter().fit(y.assign(x=[b[:, 0].mean() for b in bags]), "time", "event")
    assert model.coef_[0] == pytest.approx(cox.params_["x"], abs=0.06)
    table = model.predict_interval(bags[:1])
    ends = curves(model, bags[:1], table.loc[0, ["new_lower", "new_upper"]].to_numpy(float))
    np.testing.assert_allclose(ends[0], [0.95, 0.05], atol=0.015)


def test_strata_mend_hazards_that_cross(tmp_path):
    (bags, y), times = study(0, "weibull", "falling"), [0.2, 1, 3]
    check = hazards_check(bm.MILSurvival(**QUICK).fit(bags, y))
    assert check.status == "warning"
    assert "'Stage'" in check.message
    bm.save(bm.MILSurvival(strata="stage", **QUICK).fit(bags, y), tmp_path / "m.nc")
    model = bm.load(tmp_path / "m.nc")
    assert hazards_check(model).status == "ok"
    shapes = model.idata_["posterior"]["shape"].mean(("chain", "draw")).to_series()
    assert shapes.to_dict() == pytest.approx({"1": 1.5, "2": 0.5}, rel=0.15)
    for k, name in enumerate(("weibull", "falling")):
        own = bags[k::2]
        assert abs(curves(model, own, times) - true_curves(own, name, times)).mean() < 0.05
    frame = y.assign(x=[bag[:, 0].mean() for bag in bags], stage=bags.covariates["Stage"])
    cox = lifelines.CoxPHFitter().fit(frame, "time", "event", strata="stage")
    assert model.coef_[0] == pytest.approx(cox.params_["x"], abs=0.06)
    assert model.covariate_effects().empty
    with pytest.warns(UserWarning, match="'Stage' is 7"):
        new = curves(model, bm.Bags(bags[:5], covariates={"stage": [7] * 5}), times)
    assert (np.diff(new) < 0).all()
    assert model.transfer(bags[:30], y[:30]).score(bags, y) > 0.65


def test_the_bags_without_a_stratum_are_one():
    bags, y = study(1, "weibull", "falling")
    model = bm.MILSurvival(strata="stage", **QUICK)
    model.fit(bm.Bags(bags, covariates={"stage": [1, None] * 200}), y)
    shapes = model.idata_["posterior"]["shape"].mean(("chain", "draw")).to_series()
    assert shapes.to_dict() == pytest.approx({"1.0": 1.5, "(missing)": 0.5}, rel=0.15)


def test_strata_are_not_credited_to_the_instances(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, stage = np.random.default_rng(0), np.arange(120) % 2
    time, noise = rng.weibull(np.where(stage, 5, 0.5)), rng.normal(size=120)
    pd.DataFrame({"bag": range(120), "x": noise, "time": time, "event": 1, "Stage": stage}).to_csv(
        "s.csv", index=False
    )
    flags = "s.csv --outcome survival --strata stage --baseline weibull --inference laplace"
    assert main(f"evaluate {flags} --folds 2 --json".split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["baselines"]["covariates alone"]["verdict"] != "better"
    assert result["baselines"]["base rate"]["gains"]["integrated_brier_score"]["lower"] > 0
    for command in [f"fit {flags} -o m.nc", *["predict m.nc s.csv -o p.csv"] * 2]:
        assert main(command.split()) == 0
    out = capsys.readouterr().out
    assert "weibull, for each Stage" in out
    assert "Empty" not in out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strata": "site"}, "must name a covariate, but the bags have 'Stage'"),
        ({"strata": ["Stage"]}, "the name of one covariate"),
        ({"baseline": "cox"}, "baseline must be one of"),
        ({"baseline": "flexible"}, "needs 30 different times"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        bm.MILSurvival(**settings).fit(*study(0, "weibull", "falling", n=20))


def test_the_test_of_proportional_hazards_is_near_that_of_lifelines():
    """That one takes the variance within the risk sets to be constant."""
    rng, x = np.random.default_rng(0), np.arange(300.0) % 2
    frame = pd.DataFrame({"time": rng.weibull(1 + 0.6 * x), "event": rng.random(300) < 0.8, "x": x})
    cox = lifelines.CoxPHFitter().fit(frame, "time", "event")
    expected = proportional_hazard_test(cox, frame, "rank").p_value[0]
    y, risk = frame[["time", "event"]].to_numpy(float), cox.params_["x"] * x
    trend, p = score_test(y, risk, x[:, None], np.ones(300))
    assert trend[0] > 0
    assert expected < 0.05
    assert np.log(p[0]) == pytest.approx(np.log(expected), abs=0.3)


def waves():
    k = np.arange(60.0)
    risk, times = np.sin(1.7 * k), np.array([0.5, 1.0, 1.5, 2.0])
    y = np.c_[np.exp(np.cos(2.3 * k) - 0.8 * risk), k % 3 > 0]
    return y, times, np.exp(-0.6 * np.exp(risk)[:, None] * times)


def test_scores_over_time_are_those_of_scikit_survival():
    """From its version 0.28: cumulative_dynamic_auc, brier_score and integrated_brier_score."""
    scores, once = OverTime.of(*waves()), np.ones((1, 60))
    found = [score(k, once)[0] for score in (scores.auc, scores.brier) for k in range(4)]
    found += [scores.mean_auc(once)[0], scores.integrated_brier(once)[0]]
    auc, brier = [0.848948, 0.777388, 0.817909, 0.849495], [0.123684, 0.193499, 0.18044, 0.155444]
    np.testing.assert_allclose(found, [*auc, *brier, 0.825392, 0.171168], atol=1e-6)


def test_the_numbers_at_risk_are_those_of_lifelines():
    y, risk = waves()[0], np.arange(60)
    ax = bm.plots.kaplan_meier(pd.DataFrame(y, columns=["time", "event"]), risk).axes[0]
    table = lifelines.KaplanMeierFitter().fit(*y[40:].T).event_table["at_risk"]
    expected = table.reindex(ax.get_xticks(), method="bfill").fillna(0)
    assert [int(text.get_text()) for text in ax.texts[-len(expected) :]] == expected.tolist()
