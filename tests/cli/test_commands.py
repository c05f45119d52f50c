import argparse
import json
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import bayesmil as bm
from bayesmil.cli import flags, inputs, main
from bayesmil.metrics.scores import bag_scores
from tests import fixtures
from tests.quick import laplace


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
    assert list(bags) == [
        "bag",
        "prediction",
        "probability",
        "lower",
        "upper",
        "novelty",
        "unusual",
        "reason",
    ]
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
    assert run(laplace("fit data.csv -o m.nc --bag 1 --label 2")) == 0
    for name in ("data", "bare", "zero"):
        assert run(f"predict m.nc {name}.csv -o {name}.out") == 0
        pd.testing.assert_frame_equal(pd.read_csv(f"{name}.out"), pd.read_csv("data.out"))


def test_evaluate_matches_scikit_learn(table, capsys):
    assert run(laplace("evaluate data.csv --folds 4 --prior ridge --seed 3")) == 0
    X, y = bm.read_bags("data.csv")
    folds = StratifiedKFold(4, shuffle=True, random_state=3)
    model = bm.MIRVM(inference="laplace", prior="ridge", random_state=3)
    p = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
    out = capsys.readouterr().out
    assert figure("bag AUC", out) == pytest.approx(roc_auc_score(y, p), abs=6e-4)
    assert figure("log loss", out) == pytest.approx(log_loss(y, p), abs=6e-4)


def test_evaluate_keeps_a_patient_in_one_fold(table, monkeypatch):
    table.assign(patient=pd.factorize(table["bag"])[0] // 4).to_csv("data.csv", index=False)
    fit, trained = bm.MIRVM._fit, []
    monkeypatch.setattr(bm.MIRVM, "_fit", lambda *a: trained.append(a[1].bags.groups) or fit(*a))
    assert run(laplace("evaluate data.csv --folds 3")) == 0
    assert [set(pd.Series(groups).value_counts()) for groups in trained] == [
        {4}
    ] * 9  # The model, and two simple ones.


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit missing.csv -o m.nc", "missing.csv: No such file"),
        ("fit data.csv -o ./data.csv", "also an input"),
        ("fit data.csv -o nowhere/m.nc", "no folder nowhere"),
        ("fit data.csv -o m.nc --ignore label", "--label"),
        ("fit data.csv -o m.nc --positive tumour", "the labels are 'cancer', 'normal'"),
        ("predict m.nc data.csv -o p.xlsx", "use p.csv"),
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


@pytest.mark.parametrize("names", [(0, 1), (-1, 1), (1, 2), ("normal", "cancer")])
def test_a_saved_model_scores_what_read_bags_gives(table, names):
    labels = np.array(names)[(table["label"] == "cancer").astype(int)]
    table.assign(label=labels).to_csv("data.csv", index=False)
    assert run(laplace("fit data.csv -o m.nc")) == 0
    model, (X, y) = bm.load("m.nc"), bm.read_bags("data.csv")
    assert (
        model.score(X, y)
        == bm.MIRVM(inference="laplace", random_state=0).fit(X, y).score(X, y)
        > 0.9
    )
    assert tuple(model.class_names_) == names


def test_labels_in_a_second_file_give_the_same_model(table):
    table.drop(columns="label").to_csv("bare.csv", index=False)
    table[["bag", "label"]].drop_duplicates()[::-1].to_csv("labels.csv", index=False)
    assert (
        run(laplace("fit data.csv -o one.nc"))
        == run(laplace("fit bare.csv --labels labels.csv -o two.nc"))
        == 0
    )
    np.testing.assert_allclose(bm.load("one.nc").coef_, bm.load("two.nc").coef_)


def test_labels_are_matched_to_the_models_names(table):
    def labels(frame):
        frame.to_csv("new.csv", index=False)
        flags.add_input_arguments(parser := argparse.ArgumentParser(), labels=True)
        return inputs.read_inputs(parser.parse_args(["m.nc", "new.csv"]), labels=True).y

    assert run(laplace("fit data.csv -o m.nc --positive normal")) == 0
    expected = table.drop_duplicates("bag")["label"] == "normal"
    assert labels(table.assign(label=table["label"].str.upper())).tolist() == expected.tolist()
    assert labels(table.query("label == 'cancer'")).tolist() == [0] * 20
    assert labels(table.drop(columns="label")) is None
    with pytest.raises(ValueError, match="cancer and normal are expected"):
        labels(table.replace("cancer", "tumour"))


def test_json_is_alone_on_standard_output(table, capsys):
    table.assign(who=pd.factorize(table["bag"])[0] // 4).to_csv("data.csv", index=False)
    assert run("evaluate data.csv --folds 2 --group who --json") == 0
    out, err = capsys.readouterr()
    result = json.loads(out)
    keys = "model classes folds seed groups interval bags positive_bags scores tasks comparison"
    more = "beats_base_rate outcome rates sensitivity_wanted thresholds covariates hold_out sites"
    assert set(result) == {*keys.split(), *more.split(), "baselines", "split"}
    assert (result["groups"], result["classes"]["positive"]) == (10, "cancer")
    assert list(result["scores"]) == ["auc", "log_loss", "accuracy", "kappa"]
    assert all(s["lower"] <= s["value"] <= s["upper"] for s in result["scores"].values())
    assert "40 bags" in err


def test_scores_match_scikit_learn_and_copies_of_a_patient_add_no_certainty():
    rng = np.random.default_rng(0)
    y = rng.random(200) < (p := rng.random(200))
    scores = bag_scores(y, p)
    expected = [roc_auc_score(y, p), log_loss(y, p), np.mean(y == (p > 0.5))]
    np.testing.assert_allclose(scores["value"], [*expected, cohen_kappa_score(y, p > 0.5)])
    error = np.log(np.where(y, p, 1 - p)).std() / np.sqrt(200)
    assert np.ptp(scores.loc["log loss"]) == pytest.approx(2 * 1.645 * error, rel=0.1)
    copies = bag_scores(y.repeat(5), p.repeat(5), np.arange(200).repeat(5))
    np.testing.assert_allclose(copies, scores, atol=0.01)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["m.nc", "data.csv", "labels.csv"])
def test_no_input_is_overwritten_through_a_link(table, capsys, link, name):
    Path("m.nc").touch()
    Path("labels.csv").touch()
    link(name, "out.csv")
    assert run("predict m.nc data.csv --labels labels.csv -o out.csv") == 1
    assert "also an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (MemoryError(), 1, "out of memory"),
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(28, "No space left on device"), 1, "No space left"),
        (KeyError("x"), 1, "unexpected KeyError"),
    ],
)
def test_a_failed_write_leaves_the_old_output(table, capsys, monkeypatch, error, status, message):
    def fail(path, _):
        path.write_text("half")
        raise error

    Path("m.nc").write_bytes(old := (fixtures.FOLDER / "v1/mirvm-laplace.nc").read_bytes())
    monkeypatch.setattr("pathlib.Path.write_bytes", fail)
    assert run(laplace("fit data.csv -o m.nc")) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (sorted(os.listdir()), Path("m.nc").read_bytes()) == (["data.csv", "m.nc"], old)


def test_an_unwritable_folder_is_refused_before_reading(table, capsys, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert run("fit data.csv -o m.nc") == 1
    assert capsys.readouterr() == ("", "bayesmil: error: cannot write m.nc: permission denied\n")


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_line_once(table, capsys, monkeypatch):
    fit = bm.MIRVM._fit
    monkeypatch.setattr(bm.MIRVM, "_fit", lambda *a: warnings.warn("a\nb", stacklevel=1) or fit(*a))
    assert run(laplace("evaluate data.csv --folds 2")) == 0
    assert capsys.readouterr().err.count("bayesmil: warning: a b\n") == 1


def test_a_closed_pipe_is_one_line(table):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "bayesmil", *laplace("evaluate data.csv --folds 2").split()]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert result.returncode == 141
    assert result.stderr.splitlines()[-1] == "bayesmil: error: standard output was closed"
    assert "Traceback" not in result.stderr


def test_help_imports_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayesmil", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in result.stdout
    assert "numpy" not in result.stderr
