import json
import re

import numpy as np
import pandas as pd
import pytest

import bayesmil as bm
from bayesmil.cli import main
from tests.quick import laplace


def run(command):
    return main(command.split())


@pytest.fixture(autouse=True)
def sites(tmp_path, monkeypatch):
    """Simulated: a large `a` causes cancer in the north, and a small one in the south."""
    monkeypatch.chdir(tmp_path)
    rng, bag, frames = np.random.default_rng(0), np.repeat(np.arange(30), 3), {}
    for name, shift in {"north": 5, "south": -5}.items():
        frame = pd.DataFrame(rng.normal(size=(90, 3)), columns=["a", "b", "c"])
        frame.loc[::6, "a"] += shift
        frames[name] = frame.assign(
            bag=[f"{name}{i}" for i in bag], label=np.where(bag % 2, "normal", "cancer")
        )
        frames[name].to_csv(f"{name}.csv", index=False)
    south = frames["south"]
    south.iloc[:, ::-1].to_csv("new.csv", index=False)
    south.query("label == 'normal'").to_csv("well.csv", index=False)
    south.replace({"normal": "no", "cancer": "yes"}).to_csv("other.csv", index=False)
    pd.concat(f.assign(site=name) for name, f in frames.items()).to_csv("all.csv", index=False)


def test_files_and_a_column_give_the_same_tasks(capsys):
    assert run(laplace("fit north.csv south.csv -o files.nc")) == 0
    assert run(laplace("fit all.csv --task site -o column.nc")) == 0
    assert run("predict files.nc north.csv south.csv -o files.out --instances i.out") == 0
    assert run("predict column.nc all.csv --task site -o column.out") == 0
    assert run("predict files.nc new.csv --as-task south -o new.out") == 0
    files = pd.read_csv("files.out")
    assert list(files)[:3] == ["bag", "task", "prediction"]
    assert list(pd.read_csv("i.out"))[:4] == ["bag", "task", "instance", "row"]
    assert (files["prediction"] == ["cancer", "normal"] * 30).mean() > 0.9
    pd.testing.assert_frame_equal(files, pd.read_csv("column.out"))
    np.testing.assert_allclose(pd.read_csv("new.out")["probability"], files["probability"][30:])
    assert run("predict files.nc new.csv -o new.out") == 1
    assert "knows north, south" in capsys.readouterr().err
    assert run("predict files.nc new.csv -o new.out --as-task west") == 0
    assert "'west' is new" in capsys.readouterr().err


def test_evaluate_reports_each_task(capsys):
    assert (
        run(laplace("evaluate north.csv south.csv well.csv --folds 2 --compare --positive cancer"))
        == 0
    )
    out = capsys.readouterr().out
    assert "cancer (0 bags)" in out
    assert re.search(r"well +15 +- .*\n(.*\n)+well +one class", out)


def test_a_new_site_starts_from_a_saved_model(capsys):
    assert run(laplace("fit south.csv -o m.nc")) == 0
    assert run("fit well.csv --from m.nc -o new.nc") == 0  # Of one class.
    assert "Borrowed from the source" in capsys.readouterr().out
    expected = bm.load("m.nc").transfer(bm.read_bags("well.csv")[0], ["normal"] * 15)
    np.testing.assert_allclose(bm.load("new.nc").coef_, expected.coef_)
    assert bm.load("new.nc").class_names_.tolist() == ["normal", "cancer"]
    assert run("evaluate new.csv --from m.nc") == 1
    assert "was trained on bag" in capsys.readouterr().err
    assert run("evaluate north.csv --from m.nc --folds 2 --json") == 0
    found = json.loads(capsys.readouterr().out)
    assert found["transfer"]["source"]["scores"]["auc"]["value"] < 0.5
    assert (
        found["transfer"]["alone"]["scores"]["auc"]["value"] > 0.8 < found["scores"]["auc"]["value"]
    )
    assert run("evaluate north.csv --from m.nc --folds 2") == 0
    assert re.search(r"as it is .*\nthese bags alone .*\ntransfer ", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("north.csv old/north.csv", "both be the task 'north'"),
        ("north.csv other.csv", "same names in every file"),
        ("north.csv --share-mean", "needs tasks"),
        ("north.csv --transfer-from m.nc", "also an input"),
        ("north.csv --transfer-from x.nc --prior ard", "sets the prior"),
    ],
)
def test_mistakes(command, message, capsys):
    assert run(f"fit {command} -o m.nc") == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("codes", [(0, 1), (2, 1), ("LUAD", "LUSC")], ids=str)
def test_a_new_site_has_the_sources_positive_class_without_being_told(codes):
    for name in ("south", "well"):
        frame = pd.read_csv(f"{name}.csv")
        frame["label"] = np.where(frame["label"] == "cancer", *codes)
        frame.to_csv(f"{name}.csv", index=False)
    assert run(laplace(f"fit south.csv -o m.nc --positive {codes[0]}")) == 0
    for name in ("south", "well"):
        assert run(f"fit {name}.csv --from m.nc -o {name}.nc") == 0
        assert run(f"predict {name}.nc south.csv -o out.csv") == 0
        assert (pd.read_csv("out.csv")["prediction"] == [*codes] * 15).mean() > 0.8
