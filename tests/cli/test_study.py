"""The commands, on the simulated study."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import recall_score, roc_auc_score

import bayesmil as bm
from bayesmil.cli import main
from tests.contract.helpers import easy_bags, long_table
from tests.quick import laplace

DATA = "study/slides --labels study/patients.csv --labels study/slides.csv --bag patient"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("study")):
        bm.datasets.make_study("study", 60, n_sites=3, random_state=0)
        bm.datasets.make_study("new", 4, n_sites=3, random_state=1)
        yield


def at_sites():
    """A table of 60 bags, from three sites. The manual's example does the same with slides."""
    bags, y = easy_bags(n_bags=60)
    table = long_table(bags, y).rename(columns={"slide": "bag"})
    number = pd.factorize(table["bag"])[0]
    return table.assign(age=40 + number % 7, site=[f"site {1 + k // 20}" for k in number])


def test_the_scores_are_those_of_the_written_predictions(capsys):
    at_sites().replace({"label": {0: "normal", 1: "cancer"}}).to_csv("sites.csv", index=False)
    flags = "--covariates age --hold-out site --sensitivity 0.8 --predictions held.csv --json"
    assert main(laplace(f"evaluate sites.csv {flags}").split()) == 0
    result, table = json.loads(capsys.readouterr().out), pd.read_csv("held.csv")
    y, called = (table[name] == "cancer" for name in ("label", "prediction"))
    assert result["rates"]["sensitivity"]["value"] == pytest.approx(recall_score(y, called))
    auc, alone = (roc_auc_score(y, table[name]) for name in ("probability", "covariates_alone"))
    assert result["covariates"]["auc_gain"]["value"] == pytest.approx(auc - alone)
    assert result["covariates"]["auc_gain"]["lower"] > 0
    assert table.groupby("fold")["held_out"].unique().map(list).sum() == [*result["sites"]]


def test_a_sites_own_labels_do_not_move_its_threshold(capsys):
    table = at_sites()
    swapped = table["label"].mask(table["site"] == "site 1", 1 - table["label"])
    found = []
    for labels in (table["label"], swapped):
        table.assign(label=labels).to_csv("sites.csv", index=False)
        flags = "--hold-out site --sensitivity 0.8 --json --prior ridge"
        assert main(laplace(f"evaluate sites.csv {flags}").split()) == 0
        found.append(json.loads(capsys.readouterr().out)["thresholds"])
    assert found[0][0] == found[1][0]
    assert found[0][1] != found[1][1]


def test_predicting_without_the_covariates_says_so(capsys):
    assert main(laplace(f"fit {DATA} --covariates age,sex,site -o m.nc").split()) == 0
    assert main(["predict", "m.nc", "new/slides", "-o", "bare.csv"]) == 1
    assert "the covariates age, sex, site need a table" in capsys.readouterr().err


def test_a_patients_photographs_are_one_bag():
    Path("photos").mkdir()
    rng, rows = np.random.default_rng(0), []
    for k in range(16):
        Image.fromarray(rng.integers(60, 120 + 120 * (k % 4 > 1), (64, 64, 3), np.uint8)).save(
            f"photos/{k}.png"
        )
        rows.append(
            {"image": f"{k}.png", "patient": f"P{k // 2}", "age": k // 2, "label": int(k % 4 > 1)}
        )
    pd.DataFrame(rows).to_csv("eyes.csv", index=False)
    data = ["photos", "--labels", "eyes.csv", "--bag", "patient", "--jobs", "1"]
    flags = laplace("--covariates age --patch-size 32 -o eyes.nc")
    assert main(["fit", *data, *flags.split()]) == 0
    outputs = ["-o", "eyes-bags.csv", "--instances", "eyes-patches.csv", "--no-maps"]
    assert main(["predict", "eyes.nc", *data, *outputs]) == 0
    assert set(pd.read_csv("eyes-patches.csv").groupby("bag")["slide"].nunique()) == {2}
    assert len(pd.read_csv("eyes-bags.csv")) == 8


def test_simulated_studies_of_other_seeds_share_no_patient(tmp_path):
    studies = [bm.datasets.make_study(tmp_path / f"{s}", 5, random_state=s) for s in (0, 1, None)]
    assert len({name for own in studies for name in pd.read_csv(own.labels[0])["patient"]}) == 15
