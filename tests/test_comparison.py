"""`compare` against scikit-learn's own cross-validation and scores."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bayesmil as bm
from bayesmil.cli import main

QUICK = {"inference": "laplace", "draws": 100, "progress": False, "random_state": 0}
Y = np.arange(90) % 2
X = np.random.default_rng(0).normal(size=(90, 12, 3))
X[Y == 1, 0, 0] += 4
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def pooled(how, estimator):
    return make_pipeline(FunctionTransformer(lambda X: np.array([how(b, 0) for b in X])), estimator)


@pytest.fixture(scope="module")
def table():
    models = {"$mirvm$": bm.MIRVM(**QUICK), "maxima": pooled(np.max, LogisticRegression())}
    return bm.compare(models, X, Y, cv=3)


def test_the_scores_are_those_of_the_same_folds(table):
    for name, model in {
        "$mirvm$": bm.MIRVM(**QUICK),
        "maxima": pooled(np.max, LogisticRegression()),
    }.items():
        proba = cross_val_predict(model, X, Y, cv=FOLDS, method="predict_proba")[:, 1]
        expected = [roc_auc_score(Y, proba), log_loss(Y, proba)]
        assert table.loc[name, ["auc", "log_loss"]].tolist() == pytest.approx(expected)
    assert table.loc["base rate", ["auc", "log_loss"]].tolist() == pytest.approx(
        [0.5, 0.693], abs=0.01
    )
    means = cross_val_predict(
        pooled(np.mean, LogisticRegression()), X, Y, cv=FOLDS, method="predict_proba"
    )
    assert table.loc["bag means", "auc"] == pytest.approx(roc_auc_score(Y, means[:, 1]), abs=0.03)


def test_the_best_comes_first_and_the_simple_models_are_worse(table):
    assert table.index[2:].tolist() == ["bag means", "base rate"]
    assert table["verdict"].iloc[[0, 2, 3]].tolist() == ["best", "worse", "worse"]
    for score in ("auc", "log_loss"):
        lower, value, upper = (table[f"{score}_difference{k}"] for k in ("_lower", "", "_upper"))
        np.testing.assert_allclose(value, table[score] - table[score].iloc[0], atol=1e-9)
        assert ((lower < value) & (value < upper)).iloc[1:].all()


def test_the_interval_is_that_of_a_paired_mean():
    one, other = pooled(np.max, LogisticRegression()), pooled(np.mean, LogisticRegression())
    row = bm.compare({"max": one, "mean": other}, X, Y, cv=FOLDS).loc["mean"]
    losses = [
        -np.log(cross_val_predict(m, X, Y, cv=FOLDS, method="predict_proba")[np.arange(90), Y])
        for m in (other, one)
    ]
    width = row["log_loss_difference_upper"] - row["log_loss_difference_lower"]
    assert width == pytest.approx(2 * 1.96 * np.subtract(*losses).std() / 90**0.5, rel=0.1)


def test_the_picture_shows_the_table(table):
    first, second = bm.plots.comparison(table).axes
    assert r"\$mirvm\$" in [label.get_text() for label in first.get_yticklabels()]
    for ax, score in ((first, "log_loss"), (second, "auc")):
        points = np.vstack([line.get_xydata() for line in ax.lines[1:]])
        np.testing.assert_allclose(points[points[:, 1].argsort(), 0], table[f"{score}_difference"])
    with pytest.raises(ValueError, match="the result of"):
        bm.plots.comparison(table[["auc"]])


def test_patients_stay_whole_so_that_random_labels_beat_nothing():
    rng, patient = np.random.default_rng(0), np.arange(96) // 4
    values = rng.normal(size=(24, 1, 20))[patient] + 0.2 * rng.normal(size=(96, 3, 20))
    bags, y = bm.Bags(values, groups=patient), np.array(["well", "ill"])[patient % 2]
    models = {"means": pooled(np.mean, LogisticRegression())}
    assert bm.compare(models, values, y, cv=3).loc["base rate", "verdict"] == "worse"
    for cv in (3, GroupKFold(3)):
        assert bm.compare(models, bags, y, cv=cv).loc["base rate", "verdict"] != "worse"
    with pytest.raises(ValueError, match="patient 0 is on both sides"):
        bm.compare(models, bags, y, cv=KFold(3, shuffle=True, random_state=0))


def test_a_measurement_that_a_covariate_explains():
    age = np.random.default_rng(1).normal(size=90)
    y, bags = age + 0.3 * np.cos(np.arange(90)), bm.Bags(X, covariates={"age": age})
    models = {"ours": bm.MILRegressor(**QUICK), "ridge": pooled(np.mean, Ridge())}
    table = bm.compare(models, bags, y, cv=(folds := KFold(3)))
    expected = root_mean_squared_error(y, cross_val_predict(models["ridge"], X, y, cv=folds))
    assert table.loc["ridge", "root_mean_squared_error"] == pytest.approx(expected)
    assert table.loc["covariates alone", "r2"] > 0.9
    assert set(table.index[-2:]) == {"ridge", "base rate"}


TOP = X[..., 0].max(axis=1)
KINDS = {
    "classes": (
        bm.MultiClassMIL(bm.MIRVM(**QUICK)),
        np.array([*"abc"])[Y * (1 + (X[:, 0, 1] > 0))],
    ),
    "labels": (bm.MultiClassMIL(bm.MIRVM(**QUICK)), pd.DataFrame({"a": Y, "b": TOP > 4})),
    "grades": (bm.MILOrdinal(**QUICK), pd.cut(TOP, [-9, 2, 4, 9], labels=["low", "mid", "high"])),
    "count": (bm.MILRegressor("count", **QUICK), (X[..., 1] > 0).sum(axis=1)),
    "share": (bm.MILRegressor("share", **QUICK), (X[..., 1] > 0).mean(axis=1)),
    "time": (bm.MILSurvival(**QUICK), {"time": np.exp(X[:, 1, 2] - TOP), "event": TOP % 1 > 0.2}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_outcome_beats_its_base_rate(kind):
    model, y = KINDS[kind]
    table = bm.compare({"ours": model}, X, y, cv=2)
    assert table["verdict"][["ours", "base rate"]].tolist() == ["best", "worse"]
    assert table.notna().all(axis=None)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ([bm.MIRVM()], "must be a dict"),
        ({"base rate": DummyClassifier()}, "adds a row 'base rate' itself"),
        ({"a": bm.MILRegressor(), "b": bm.MIRVM()}, "'b' predicts no amount"),
        ({"a": bm.MIRVM}, "'a' is no estimator"),
        ({"a": bm.MIRVM(), "b": bm.MILRegressor()}, "'b' needs predict_proba"),
    ],
)
def test_what_cannot_be_compared_is_named(models, message):
    with pytest.raises(ValueError, match=message):
        bm.compare(models, X, Y)


def test_evaluate_has_the_same_baselines(table, tmp_path, capsys):
    rows = pd.DataFrame(X.reshape(-1, 3), columns=[*"abc"])
    rows.assign(bag=np.arange(90).repeat(12), label=Y.repeat(12)).to_csv(
        path := tmp_path / "b.csv", index=False
    )
    assert main(["evaluate", str(path), "--folds", "3", "--inference", "laplace", "--json"]) == 0
    for name, own in json.loads(capsys.readouterr().out)["baselines"].items():
        found = [own["scores"][score]["value"] for score in ("auc", "log_loss")]
        assert found == pytest.approx(table.loc[name, ["auc", "log_loss"]].tolist(), abs=0.01)
