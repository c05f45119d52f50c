"""Outputs replace only their own kind, and a report's held-out bags are held-out."""

import shutil
import stat
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.io.outputs import check_replaceable
from bayesmil.report.subject import Subject
from tests import fixtures
from tests.quick import laplace

RNG = np.random.default_rng(0)
X, OTHER, Y = RNG.normal(size=(24, 5, 4)), RNG.normal(size=(24, 5, 4)), np.arange(24) % 2


def run(command):
    return main(command.split())


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("safety")):
        table = pd.DataFrame(np.vstack(X)).add_prefix("x").assign(bag=np.arange(120) // 5)
        table.assign(label=Y.repeat(5)).to_csv("t.csv", index=False)
        assert run(laplace("fit t.csv -o m.nc")) == 0
        assert run("predict m.nc t.csv -o p.csv --instances i.csv") == 0
        pd.read_csv("i.csv").assign(label=0).to_csv("marks.csv", index=False)
    return folder


@pytest.fixture
def files(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "files"))
    Path("thesis.csv").write_text("chapter,words\n1,9000\n")
    Path("link.csv").symlink_to("thesis.csv")
    Path("hard.csv").hardlink_to("t.csv")


def test_an_output_replaces_no_other_kind_and_is_refused_before_the_work(files, capsys):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for name in ("thesis.csv", "link.csv", "hard.csv", "marks.csv"):
        for command in (
            "fit t.csv -o",
            "predict m.nc t.csv -o",
            "predict m.nc t.csv -o p.csv --instances",
            "evaluate t.csv --predictions",
            "report m.nc t.csv -o",
            "calibrate m.nc t.csv --annotations marks.csv -o",
            "demo -o",
        ):
            capsys.readouterr()
            assert run(f"{command} {name}") == 1, command
            assert not capsys.readouterr().out
    assert run("predict m.nc t.csv -o i.csv") == run(laplace("fit t.csv -o p.csv")) == 1
    with pytest.raises(ValueError, match="is no model"):
        bm.save(bm.load("m.nc"), "thesis.csv")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_output_replaces_its_own_kind_and_keeps_its_permissions(files):
    for name in (names := ("m.nc", "p.csv", "i.csv")):
        Path(name).chmod(0o600)
    assert run(laplace("fit t.csv -o m.nc --include-training")) == 0
    assert run("predict m.nc t.csv -o p.csv --instances i.csv") == 0
    assert "log_likelihood" in bm.load("m.nc").idata_.children
    assert [stat.S_IMODE(Path(name).stat().st_mode) for name in names] == [0o600] * 3
    for file in fixtures.FOLDER.glob("v*/*.nc"):
        check_replaceable(file, "model")


def test_a_sensitivity_out_of_reach_is_refused(files, capsys):
    assert run(laplace("fit t.csv -o s.nc --sensitivity 0.95")) == 1
    assert "there are 12; those allow --sensitivity 0.92" in capsys.readouterr().err


def named(form, arrays=OTHER, start=0, **fields):
    return bm.Bags(arrays, ids=[form.format(start + k) for k in range(24)], **fields)


@pytest.mark.parametrize(
    ("old", "new", "held_out"),
    [
        (named("a{}", X), named("b{}", X.astype(np.float16)[:, ::-1]), 0),
        (named("a{}", X), named("b{}", X.round(3)), 0),
        (named("MRN-{}", X, 900), named("mrn-{}", start=912), 12),
        (named("TCGA-AB-10{:02}-01Z", X), named("TCGA-AB-10{:02}-11A"), 0),
        (named("patient_{}_node_0", X), named("patient_{}_node_1", start=6), 6),
        (named("a{}", X, groups=np.arange(24) + 50), named("b{}", groups=np.arange(24) + 70), 20),
        (named("bag{}", X), named("bag{}"), 24),
    ],
)
def test_what_a_saved_model_calls_held_out(old, new, held_out, tmp_path):
    bm.save(bm.MIRVM(inference="laplace", draws=30, random_state=0).fit(old, Y), tmp_path / "m.nc")
    model = bm.load(tmp_path / "m.nc")
    assert Subject(model, new).held_out.sum() == held_out


def write(path, bags, first, **columns):
    columns = {"bag": [f"s{first + k}" for k in range(24)], "label": Y, **columns}
    table = pd.DataFrame(np.vstack(bags)).add_prefix("x")
    table.assign(**{k: np.repeat(v, 5) for k, v in columns.items()}).to_csv(path, index=False)


WHO = [f"{a}{b}x" for a in "abcdef" for b in "uvwz"]
PAIRS, FOURS = np.repeat(WHO[:12], 2), np.arange(24) // 4


@pytest.mark.parametrize(
    ("old", "flags", "new", "held_out"),
    [
        ({"patient_id": WHO, "mrn": np.arange(24) + 70}, "", {"patient_id": WHO}, 0),
        ({"patient_id": PAIRS, "case_id": WHO[::-1]}, "", {"case_id": WHO[::-1]}, 0),
        ({"patient": WHO, "site": FOURS}, "--group site", {"patient": WHO}, 0),
        ({"patient": WHO}, "", {"patient": WHO, "group": FOURS}, 0),
        ({"who": WHO}, "--group who", {"who": WHO}, 0),
        ({"who": WHO}, "--ignore who", {"who": WHO}, 24),
        ({"patient": np.arange(24) + 40}, "", {"age": np.arange(24) + 40}, 24),
    ],
)
def test_a_patient_is_known_by_any_of_their_names(files, capsys, old, flags, new, held_out):
    write("old.csv", X, 100, **old)
    write("new.csv", OTHER, 500, **new)
    assert run(laplace(f"fit old.csv -o m.nc {flags}")) == run("report m.nc new.csv -o r.html") == 0
    assert f"Held-out: {held_out} of 24" in capsys.readouterr().out


def test_a_site_whose_patients_are_everywhere_cannot_be_held_out(files, capsys):
    write("t.csv", X, 0, patient=PAIRS, site=["a", "b"] * 12, label=FOURS % 2)
    assert run(laplace("evaluate t.csv --hold-out site")) == 1
    assert "less those of its patients" in capsys.readouterr().err


def test_a_covariate_that_is_the_patient_is_refused_before_the_fit(files, capsys):
    write("t.csv", X, 0, patient=PAIRS, born=[f"{who}-day" for who in PAIRS], site=FOURS)
    assert run(laplace("fit t.csv -o m.nc --covariates born")) == 1
    assert "'born' that single out" in capsys.readouterr().err
    assert run(laplace("fit t.csv -o m.nc --covariates born --include-training")) == 0
    with pytest.raises(ValueError, match="'born' that single out"):
        bm.save(bm.load("m.nc"), "bare.nc")
    assert run(laplace("fit t.csv -o m.nc --covariates site --group site --ignore born")) == 0


def test_one_patients_level_is_not_named(files):
    write("t.csv", X, 0, patient=PAIRS, origin=["Tuvalu"] * 2 + ["Peru"] * 12 + ["Chad"] * 10)
    assert run(laplace("fit t.csv -o m.nc --covariates origin")) == 0
    terms = " ".join(bm.load("m.nc").idata_["posterior"]["term"].values)
    assert ("Peru" in terms, "Tuvalu" in terms) == (True, False)


@pytest.mark.parametrize("suffix", ["gz", "xz"])
def test_a_compressed_table_replaces_only_its_own_kind(files, suffix):
    pd.read_csv("thesis.csv").to_csv(f"thesis.csv.{suffix}")
    names = ["p", "p", "thesis"]
    assert [run(f"predict m.nc t.csv -o {name}.csv.{suffix}") for name in names] == [0, 0, 1]
