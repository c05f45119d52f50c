"""Ordered grades, in Python and on the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score, confusion_matrix, log_loss
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesmil as bm
from bayesmil.cli import main

QUICK = {"inference": "laplace", "random_state": 0, "progress": False}
WORDS = ["none", "mild", "severe", "grave"]


def graded(n_bags, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_bags, 4, 3))
    return X, np.digitize(rng.logistic(X.mean(axis=1) @ [4.0, -2.0, 0.0]), [-1.5, 0, 2])


@pytest.fixture(scope="module")
def default():
    return bm.MILOrdinal(random_state=0).fit(*graded(300))


def test_the_default_agrees_with_maximum_likelihood(default):
    (X, y), new = graded(300), graded(200, 1)[0]
    theirs = OrderedModel(y, X.mean(axis=1), distr="logit").fit(method="bfgs", disp=False)
    table, cuts = default.feature_relevance(), default.idata_["posterior"]["cut_points"]
    assert default.pooling_ == "mean"
    assert table["selected"].tolist() == [True, True, False]
    assert table["mean"].to_numpy() == pytest.approx(theirs.params[:3], abs=0.15)
    assert table["sd"].to_numpy()[:2] == pytest.approx(theirs.bse[:2], rel=0.12)
    assert np.diff(cuts.mean(["chain", "draw"])) == pytest.approx(
        np.exp(theirs.params[4:]), rel=0.06
    )
    assert default.predict_proba(new) == pytest.approx(theirs.predict(new.mean(axis=1)), abs=0.06)
    assert default.diagnose().ok


def test_intervals_follow_from_the_probabilities(default):
    X, y = graded(400, 1)
    table, proba = default.predict_interval(X), default.predict_proba(X)
    assert table.filter(like="probability_").to_numpy() == pytest.approx(proba)
    assert table["mean"].to_numpy() == pytest.approx(proba @ np.arange(4))
    assert (default.predict(X) == proba.argmax(axis=1)).all()
    assert 0.9 <= ((table["new_lower"] <= y) & (y <= table["new_upper"])).mean() < 0.995
    assert (table["new_upper"] - table["new_lower"]).mean() < 2.3


def test_random_grades_select_nothing():
    X, y = graded(120)
    model = bm.MILOrdinal(random_state=0).fit(X, np.random.default_rng(0).permutation(y))
    assert not model.support_.any()
    assert "skill" in [check.name for check in model.diagnose().checks]


def test_words_and_other_numbers_keep_their_order(tmp_path):
    X, y = graded(80)
    plain = bm.MILOrdinal(**QUICK).fit(X, y)
    words = pd.Series(pd.Categorical.from_codes(y, WORDS, ordered=True))
    bm.save(bm.MILOrdinal(**QUICK).fit(X, words), tmp_path / "model.nc")
    loaded = bm.load(tmp_path / "model.nc")
    assert loaded.predict(X).tolist() == [WORDS[k] for k in plain.predict(X)]
    assert loaded.predict_proba(X) == pytest.approx(plain.predict_proba(X))
    expected = bm.MILOrdinal(**QUICK).fit(X, y + 6).predict_interval(X)["mean"]
    assert expected.to_numpy() == pytest.approx(plain.predict_interval(X)["mean"] + 6)


def test_two_grades_are_a_logistic_regression():
    X, y = graded(300)
    theirs = LogisticRegression(C=100).fit(X.mean(axis=1), y > 1).predict_proba(X.mean(axis=1))
    assert bm.MILOrdinal(pooling="mean", **QUICK).fit(X, y > 1).predict_proba(X) == pytest.approx(
        theirs, abs=0.06
    )


@pytest.mark.parametrize("written", [lambda y: pd.cut(y, 4), lambda y: y.astype(str)])
def test_other_spellings_are_saved_and_scored(written, tmp_path):
    X, y = graded(80)
    bm.save(bm.MILOrdinal(**QUICK).fit(X, written(y)), tmp_path / "model.nc")
    plain = (bm.MILOrdinal(**QUICK).fit(X, y).predict(X) == y).mean()
    assert bm.load(tmp_path / "model.nc").score(X, written(y)) == plain


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.resize(WORDS, 80), "ordered pandas.Categorical"),
        (pd.Categorical(np.resize(WORDS, 80)), "ordered pandas.Categorical"),
        (np.arange(80) % 4 / 3, "whole numbers"),
        (np.arange(80) % 40, "the most is 30"),
        (np.ones(80), "only one class"),
        (np.r_[np.nan, np.arange(79) % 3], "bag 0 has no label"),
    ],
)
def test_what_is_no_grade_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        bm.MILOrdinal().fit(graded(80)[0], y)


def test_low_grades_are_not_called_background_among_classes():
    def bags(n, seed):
        rng = np.random.default_rng(seed)
        y, X = np.resize([0, 0, 1, 1, 2, 3, 4, 5], n), rng.normal(size=(n, 10, 3))
        X[:, :4, 0] += (1.5 * (y > 0) + 0.7 * y)[:, None]
        return X, y

    (X, y), (new, truth) = bags(160, 0), bags(320, 1)
    ours = bm.MultiClassMIL(bm.MIRVM(**QUICK), background=0).fit(X, y).predict(new)
    plain = LogisticRegression(max_iter=1000).fit(X.mean(axis=1), y).predict(new.mean(axis=1))
    assert (ours[truth > 0] == 0).mean() < (plain[truth > 0] == 0).mean() + 0.1


def test_the_commands_take_grades(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = graded(90)
    y[0] = 4  # One fold is trained without it.
    rows = pd.DataFrame(X.reshape(-1, 3), columns=[*"uvw"])
    rows.assign(bag=np.arange(90).repeat(4), label=y.repeat(4)).to_csv("data.csv", index=False)
    given = ["data.csv", "--outcome", "ordinal", "--inference", "laplace"]
    assert main(["evaluate", *given, "--folds", "3", "--json", "--predictions", "held.csv"]) == 0
    result, held = json.loads(capsys.readouterr().out), pd.read_csv("held.csv")
    scores = {name: own["value"] for name, own in result["scores"].items()}
    kappa = cohen_kappa_score(y, held["prediction"], weights="quadratic")
    assert scores["quadratic_weighted_kappa"] == pytest.approx(kappa)
    assert scores["log_loss"] == pytest.approx(log_loss(y, held.filter(like="probability_")))
    assert result["confusion"] == confusion_matrix(y, held["prediction"]).tolist()
    assert main(["evaluate", *given, "--folds", "2", "--predictions", "held.csv"]) == 0
    assert main(["fit", *given, "-o", "model.nc"]) == 0
    for _ in range(2):
        assert (
            main(["predict", "model.nc", "data.csv", "-o", "bags.csv", "--instances", "i.csv"]) == 0
        )
    assert (pd.read_csv("bags.csv")["prediction"] == bm.load("model.nc").predict(X)).all()
    assert main(["report", "model.nc", "data.csv", "-o", "page.html"]) == 0
    assert "Quadratic weighted kappa" in (tmp_path / "page.html").read_text()


def test_nearly_exact_grades_are_predicted_when_left_out():
    """A value is then far less certain than its distance from a cutpoint."""
    X = np.random.default_rng(0).normal(size=(100, 10, 3))
    X[1::2, 0, 0] += 4
    y = pd.qcut(X[..., 0].max(axis=1), 3, labels=False)
    model = bm.MILOrdinal(inference="laplace", progress=False, random_state=0).fit(X, y)
    gain = model.idata_["fit_stats"]["left_out_gain"]
    assert gain.min() > -3
    assert 0.8 < gain.mean() < np.log(3.1)
