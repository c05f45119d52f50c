import numpy as np
import pandas as pd
import pytest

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


def test_evaluate(capsys):
    assert run("evaluate data.csv --model sccmil --folds 2") == 0
    assert float(capsys.readouterr().out.split("bag AUC")[1].split()[0]) > 0.85


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--subcategories 0", "--subcategories applies only to --model sccmil"),
        ("--inference map", "only to --model sccmil"),
        ("--model sccmil --prior ard", "--prior applies only to --model mirvm"),
        ("--model sccmil --transfer-from old.nc", "--transfer-from applies only"),
        ("--model sccmil --margin 0.2", "only to --loss margin"),
        ("--model sccmil --loss margin --margin 0", "margin must be"),
        ("other.csv --model sccmil", "no tasks"),
    ],
)
def test_a_flag_that_does_not_apply_is_an_error(capsys, flags, message):
    assert run(f"fit data.csv {flags} -o m.nc") == 1
    assert message in capsys.readouterr().err
