import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import bayesmil as bm
from bayesmil.cli import main
from tests.contract.helpers import easy_bags, long_table


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("data.csv", "other.csv"):
        long_table(*easy_bags(shift=6)).rename(columns={"slide": "bag"}).to_csv(name, index=False)


def run(command):
    return main(command.split())


@pytest.mark.parametrize(
    ("flags", "settings", "caveat"),
    [
        ("--loss cross-entropy", {}, None),
        ("--loss margin --margin 0.2", {"loss": "margin", "margin": 0.2}, "generalised"),
        ("--loss margin --inference map", {"loss": "margin", "inference": "map"}, "point estimate"),
    ],
)
def test_fit_and_predict_equal_the_library(capsys, flags, settings, caveat):
    for command in (
        f"fit data.csv -o m.nc --model SCCMIL --subcategories 3 {flags}",
        "predict m.nc data.csv -o bags.csv --instances instances.csv",
    ):
        assert run(command) == 0
        out = capsys.readouterr().out
        assert ("sub-categories (3 of 3)" in out) == command.startswith("fit")
        for word in ("generalised", "point estimate"):
            assert (word in out) == (word == caveat)
    X, y = bm.read_bags("data.csv")
    expected = bm.SCCMIL(n_subcategories=3, random_state=0, **settings).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(pd.read_csv("bags.csv")["probability"], expected[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("--model sccmil", bm.SCCMIL(random_state=0)),
        ("--model auto", bm.AutoMIL(random_state=0)),
        (
            "--kernel rbf --inference laplace",
            bm.MIRVM(kernel="rbf", inference="laplace", random_state=0),
        ),
    ],
)
def test_evaluate(capsys, flags, model):
    assert run(f"evaluate data.csv {flags} --folds 2 --json") == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    X, y = bm.read_bags("data.csv")
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
    assert scores["auc"]["value"] == pytest.approx(roc_auc_score(y, p))
    assert scores["log_loss"]["value"] == pytest.approx(log_loss(y, p))


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        ("--model auto --jobs 1", "Members' weights"),
        ("--kernel RBF --inference laplace", "prototypes"),
    ],
)
def test_models_with_landmarks(capsys, flags, shown):
    assert run(f"fit data.csv -o m.nc {flags}") == 0
    assert shown in capsys.readouterr().out
    assert run("predict m.nc data.csv -o bags.csv --instances instances.csv") == 0
    model, (X, y) = bm.load("m.nc"), bm.read_bags("data.csv")
    np.testing.assert_allclose(pd.read_csv("bags.csv")["probability"], model.predict_proba(X)[:, 1])
    for each in (model, *getattr(model, "members_", {}).values()):
        assert each.score(X, y) == np.mean((each.predict_proba(X)[:, 1] > 0.5) == y)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--subcategories 0", "--subcategories applies only to --model sccmil"),
        ("--inference map", "only to --model sccmil"),
        ("--model sccmil --prior ard", "--prior applies only to --model mirvm"),
        ("--model sccmil --transfer-from old.nc", "--from applies only"),
        ("--model sccmil --margin 0.2", "only to --loss margin"),
        ("--model sccmil --loss margin --margin 0", "margin must be"),
        ("--model auto --kernel rbf", "--kernel applies only"),
        ("--model auto --inference nuts", "chooses its members"),
        ("--jobs 2", "--jobs is for"),
        ("other.csv --model auto", "no tasks"),
        ("other.csv --model sccmil", "no tasks"),
    ],
)
def test_a_flag_that_does_not_apply_is_an_error(capsys, flags, message):
    assert run(f"fit data.csv {flags} -o m.nc") == 1
    assert message in capsys.readouterr().err
