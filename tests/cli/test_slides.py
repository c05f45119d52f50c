import json
import sys
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import bayesmil as bm
from bayesmil.cli import main
from tests.quick import laplace

FIT = "fit slides --labels labels.csv -o model.nc --inference laplace"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Sixteen slides in slides/, the first two also in new/, and labels.csv."""
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).normal(size=(16, 30, 4)).astype(np.float32)
    values[1::2, :3, 0] += 4
    for folder, count in {"slides": 16, "new": 2}.items():
        Path(folder).mkdir()
        for k in range(count):
            with h5py.File(f"{folder}/s.{k:02}.h5", "w") as file:
                file["features"] = values[k]
                file["coords"] = np.column_stack(np.divmod(np.arange(30), 5)) * 64
    frame = pd.DataFrame({"case_id": np.arange(16) // 2, "label": ["normal", "tumor"] * 8})
    frame["slide_id"] = [f"s.{k:02}" for k in range(16)]
    frame.to_csv("labels.csv", index=False)
    return frame


def run(command):
    assert main(command.split()) == 0


def error(command, capsys):
    capsys.readouterr()
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


def test_fit_and_predict_match_python():
    run(FIT)
    run("predict model.nc new -o bags.csv --instances patches.csv")
    model = bm.MIRVM(inference="laplace", random_state=0).fit(
        *bm.read_bags("slides", labels="labels.csv")
    )
    new, _ = bm.read_bags("new")
    patches, expected = pd.read_csv("patches.csv"), model.predict_interval(new, "instance")
    assert pd.read_csv("bags.csv")["prediction"].tolist() == ["normal", "tumor"]
    assert patches["bag"].tolist() == expected["bag"].tolist()
    np.testing.assert_allclose(patches[["probability", "upper"]], expected[["mean", "upper"]], 1e-5)
    np.testing.assert_array_equal(patches[["top", "left", "bottom", "right"]], np.vstack(new.boxes))
    maps = sorted(Path("bags-maps").iterdir())
    assert [path.name for path in maps] == ["s.00-map.png", "s.01-map.png"]
    assert Image.open(maps[0]).width > 600


def test_evaluate_keeps_patients_together(capsys):
    run(laplace("evaluate slides --labels labels.csv --folds 2 --json"))
    result = json.loads(capsys.readouterr().out)
    assert (result["bags"], result["groups"]) == (16, 8)
    assert result["scores"]["auc"]["value"] > 0.8


def test_tasks(table):
    pd.concat([table.assign(task="a"), table.assign(task="b")]).to_csv("labels.csv", index=False)
    run(FIT)
    run("predict model.nc new -o bags.csv --as-task b")
    assert pd.read_csv("bags.csv")["task"].tolist() == ["b", "b"]
    assert Path("bags-maps/s.01-b-map.png").exists()


def test_skipped_slides_are_listed_and_a_report_has_maps(table, capsys):
    table.assign(label=table["label"].mask(table.index < 2)).to_csv("labels.csv", index=False)
    assert "no label: 's.00', 's.01'" in error(FIT, capsys)
    run(f"{FIT} --skip-unusable")
    assert "skipped 2 slides (no label: 's.00', 's.01')" in capsys.readouterr().err
    table[:2].to_csv("new/new.csv", index=False)
    run("report model.nc new --labels new.csv -o report.html")
    assert "Held-out: 2 of 2 slides" in capsys.readouterr().out
    assert "most probable" in Path("report.html").read_text(encoding="utf-8")


def test_slides_without_coords_get_tables_only(capsys):
    run(FIT)
    for path in Path("new").iterdir():
        with h5py.File(path, "a") as file:
            del file["coords"]
    run("predict model.nc new -o bags.csv --instances patches.csv")
    assert "no maps" in capsys.readouterr().out
    assert len(pd.read_csv("patches.csv")) == 60


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit slides -o model.nc", "give it as --labels"),
        (f"{FIT} --patch-size 9", "holds slides' features"),
        ("fit slides --labels labels.csv -o slides/s.00.h5", "also an input"),
    ],
)
def test_mistakes(command, message, capsys):
    assert message in error(command, capsys)


def test_fit_on_a_cluster(capsys):
    distributed = pytest.importorskip("distributed")
    run(FIT)
    bags, _ = bm.read_bags("slides")
    local = bm.load("model.nc").predict_proba(bags)
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
    ) as cluster:  # fmt: skip
        command = f"{FIT} --scheduler {cluster.scheduler_address}"
        assert "nor to NUTS" in error(f"{command} --inference nuts", capsys)
        with mock.patch.dict(sys.modules, distributed=None):
            assert "bayesmil[dask]" in error(command, capsys)
        with mock.patch("distributed.Client", side_effect=OSError("Timed out")):
            assert "no Dask scheduler answered" in error(command, capsys)
        with mock.patch("bayesmil.cli.cluster._PATIENCE", 2):
            assert "has no workers" in error(command, capsys)
        cluster.scale(1)
        run(command)
        assert cluster.scheduler.n_tasks > 0
    np.testing.assert_allclose(bm.load("model.nc").predict_proba(bags), local, atol=1e-3)
