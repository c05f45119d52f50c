import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import bayesmil as bm
from bayesmil.cli import main


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Simulated bags in data.csv, rows shuffled: one instance with a large `a` causes cancer."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    bag = np.repeat(np.arange(40), 4)
    frame = pd.DataFrame(rng.normal(size=(160, 3)), columns=["a", "b", "c"])
    frame.loc[::8, "a"] += 6
    frame.insert(0, "bag", [f"{i:03}" if i else "=1+1" for i in bag])
    frame.insert(1, "label", np.where(bag % 2, "normal", "cancer"))
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    frame.to_csv("data.csv", index=False)
    return frame


def run(command):
    return main(command.split())


def figure(name, text):
    return float(re.search(rf"{name} +([\d.]+)", text)[1])


def test_fit_and_predict_keep_the_users_classes_and_ids(table, capsys):
    assert run("fit data.csv -o m.nc") == 0
    assert "positive: cancer (20 bags)" in capsys.readouterr().out
    table[["c", "bag", "b", "a"]].assign(note="new").to_csv("new.csv", index=False)
    assert run("predict m.nc new.csv -o bags.csv --instances instances.csv") == 0
    assert "not used: column 'note'" in capsys.readouterr().out

    bags = pd.read_csv("bags.csv", dtype={"bag": str})
    truth = table.drop_duplicates("bag")
    assert list(bags) == ["bag", "prediction", "probability", "lower", "upper"]
    assert list(bags["bag"]) == list(truth["bag"].replace("=1+1", "'=1+1"))
    assert (bags["prediction"].to_numpy() == truth["label"].to_numpy()).mean() > 0.9
    X, y = bm.read_bags("data.csv")
    expected = bm.MIRVM(random_state=0).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(bags["probability"], expected, atol=1e-9)

    instances = pd.read_csv("instances.csv")
    assert list(instances) == ["bag", "instance", "row", "probability", "lower", "upper"]
    assert roc_auc_score(table["a"][instances["row"] - 2] > 3.5, instances["probability"]) > 0.99


def test_headerless_files_predict_alike_with_and_without_labels(table):
    table.to_csv("data.csv", header=False, index=False)
    table.drop(columns="label").to_csv("bare.csv", header=False, index=False)
    table.assign(label=0).to_csv("zero.csv", header=False, index=False)
    assert run("fit data.csv -o m.nc --bag 1 --label 2") == 0
    for name in ("data", "bare", "zero"):
        assert run(f"predict m.nc {name}.csv -o {name}.out") == 0
        pd.testing.assert_frame_equal(pd.read_csv(f"{name}.out"), pd.read_csv("data.out"))


def test_evaluate_matches_scikit_learn(table, capsys):
    assert run("evaluate data.csv --folds 4 --prior ridge --seed 3") == 0
    X, y = bm.read_bags("data.csv")
    folds = StratifiedKFold(4, shuffle=True, random_state=3)
    model = bm.MIRVM(prior="ridge", random_state=3)
    p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
    out = capsys.readouterr().out
    assert figure("bag AUC", out) == pytest.approx(roc_auc_score(y, p), abs=6e-4)
    assert figure("log loss", out) == pytest.approx(log_loss(y, p), abs=6e-4)


def test_evaluate_keeps_a_patient_in_one_fold(table, monkeypatch):
    table.assign(patient=pd.factorize(table["bag"])[0] // 4).to_csv("data.csv", index=False)
    fit, trained = bm.MIRVM.fit, []
    monkeypatch.setattr(bm.MIRVM, "fit", lambda m, X, y: trained.extend([X.groups]) or fit(m, X, y))
    assert run("evaluate data.csv --folds 3") == 0
    assert [set(pd.Series(groups).value_counts()) for groups in trained] == [{4}] * 3


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv -o m.nc", "missing.csv: No such file"),
        ("fit data.csv -o ./data.csv", "also an input"),
        ("fit data.csv -o nowhere/m.nc", "no folder nowhere"),
        ("fit data.csv -o m.nc --ignore label", "--label"),
        ("fit data.csv -o m.nc --positive tumour", "the labels are 'cancer', 'normal'"),
        ("evaluate data.csv --folds 30", "from 2 to 20"),
        ("predict data.csv data.csv -o p.csv", "data.csv"),
        ("predict m.nc data.csv -o p.csv --instances p.csv", "another output"),
    ],
)
def test_errors_are_one_line_and_write_nothing(table, tmp_path, capsys, command, message):
    before = (tmp_path / "data.csv").read_bytes()
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_demo(capsys):
    assert run("demo") == 0
    out = capsys.readouterr().out
    assert figure("bag AUC", out) > 0.85
    assert figure("instance AUC", out) > 0.9
    assert "Most relevant features" in out


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayesmil", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in result.stdout
    assert "numpy" not in result.stderr
