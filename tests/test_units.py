"""Which bags stay on one side of every split."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from sklearn.metrics import roc_auc_score

import bayesmil as bm
from bayesmil.bags.names import barcode_patients, is_numbering, suggested_patients
from bayesmil.bags.patients import by_patient
from bayesmil.cli import main
from bayesmil.data.units import fold_units
from bayesmil.diagnostics import compare_transfer, kfold_elpd
from bayesmil.estimators.base import BagEstimator

PATIENT = np.arange(24).repeat(3)
Y = PATIENT % 2
COPIES = np.random.default_rng(0).normal(size=(24, 2, 40))[PATIENT]
ALIKE = COPIES + np.random.default_rng(1).normal(0, 0.2, COPIES.shape)
NODES = [f"patient_{p:03}_node_{k % 3}" for k, p in enumerate(PATIENT)]
QUICK = {"inference": "laplace", "draws": 20, "random_state": 0, "progress": False}


def parts(values):
    return pd.factorize(np.asarray(values))[0].tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        "patient_{p:03}_node_{k}",
        "sub-{p:02}_ses-{k}",
        "P{p}_{side}",
        "{p}.{side}",
        "{p}{letter}",
        "{name}_{side}.png",
        "2021-03-04_K{p}_{k}",
        "site1_{p}_{k}",
        "scan{k}_mouse{p}",
        "slide{k}_P{p:03}",
        "img{p}{k}_P{p}",
        "GTEX-1{name}F-0{k}26",
        "S{p:02}-10{k}",
        "img_{p}{again}.JPG",
        "TCGA-AB-{p:04}-01Z-00-DX{k}.svs",
    ],
)
def test_ids_suggest_their_patient(pattern):
    ids = [
        pattern.format(
            p=p, k=k, side=side, letter="ab"[k], name="uvwxyz"[p] * 3, again="_flipped" * k
        )
        for p in range(6)
        for k, side in enumerate(["left", "right"])
    ]
    assert parts(suggested_patients(np.array(ids))) == np.arange(6).repeat(2).tolist()


@pytest.mark.parametrize(
    "ids",
    [
        [f"b{k}" for k in range(100)],
        [f"slide_{k:03}.svs" for k in range(100)],
        [f"{kind}-{k}" for kind in ("MUSK", "NON-MUSK") for k in (211, 212, "j33", "f152")],
        [f"IMG_2020010{day}_1{k}0000.jpg" for day in range(1, 7) for k in range(3)],
        [f"S{15 + k % 6}-{1000 + 7 * k}" for k in range(30)],
        [f"slide{k}_p53" for k in range(30)],
        [f"plate{plate}_A0{k}" for plate in range(6) for k in range(3)],
        [f"{grade}/{grade}{k}.png" for grade in range(5) for k in range(3)],
        [f"{'C' * n}c1ccccc1{end}" for n in range(6) for end in ("O", "N", "C(=O)O")],
    ],
)
def test_ordinary_ids_suggest_nothing(ids):
    assert len(set(suggested_patients(np.array(ids)))) == len(ids)


def test_barcodes_and_numberings():
    found = barcode_patients(np.array(["x/tcga_ab_12cd_01.h5", "TCGA-AB-12CD-11A", "s1"]))
    assert found.tolist() == ["TCGA-AB-12CD", "TCGA-AB-12CD", "s1"]
    names = [["b0", "b1"], ["1.png", "2.png"], ["b7", "b8"], ["patient_1", "patient_2"]]
    assert [is_numbering(np.array(own)) for own in names] == [True, True, False, False]


@pytest.mark.parametrize(
    "again",
    [np.float16, np.float32, lambda bag: bag.round(4), lambda bag: bag[::-1]],
    ids=["float16", "float32", "rounded", "reordered"],
)
def test_copies_share_a_unit_and_other_bags_do_not(again):
    X = list(np.random.default_rng(0).normal(size=(60, 5, 8)))
    bags = bm.Bags(X + [again(bag) for bag in X[:20]], groups=range(80))
    assert parts(fold_units(bags)) == [*range(60), *range(20)]


def test_bags_that_are_equal_by_chance_are_no_copies():
    X = np.random.default_rng(0).integers(2, size=(40, 1, 3))
    assert len(set(fold_units(bm.Bags(X)))) == 40


def test_a_task_without_groups_follows_its_ids():
    X = np.random.default_rng(0).normal(size=(6, 3, 8))
    first = bm.Bags(X[:2], ids=["s1", "s2"], groups=["patient_1", "Q"])
    second = bm.Bags(X[2:], ids=["patient_1_b", "s2", "q", "s9"])
    bags, _ = bm.Bags.from_tasks({"a": (first, [0, 1]), "b": (second, [0, 1, 0, 1])})
    assert parts(fold_units(bags)) == [0, 1, 0, 1, 1, 2]


def test_sparse_slides_join_into_a_patient():
    X = np.random.default_rng(0).normal(size=(3, 2, 4))
    bags, _ = by_patient(bm.Bags(map(sparse.csr_array, X)), ["p", "q", "p"])
    np.testing.assert_array_equal(bags[0].toarray(), np.vstack(X[::2]))


def test_kfold_elpd_learns_nothing_from_look_alikes():
    def auc(bags):
        right = np.exp(kfold_elpd(bm.MIRVM(**QUICK), bags, Y, cv=3).elpd_i.values)
        return roc_auc_score(Y, np.where(Y, right, 1 - right))

    assert auc(bm.Bags(ALIKE, ids=NODES)) < 0.75
    assert auc(bm.Bags(ALIKE, ids=NODES, groups=NODES)) > 0.85


@pytest.fixture
def trained(monkeypatch):
    """The patients of each fit's bags, three numbers each if they are whole."""
    seen, original = [], BagEstimator._fit_to

    def fit(model, bags, *args, **kwargs):
        if (marks := np.array([bag[0, 0] for bag in bags])).any():  # The base rate's are blank.
            seen.append(np.unique(marks.round(), return_counts=True)[1])
        return original(model, bags, *args, **kwargs)

    monkeypatch.setattr(BagEstimator, "_fit_to", fit)
    return seen


def marked(X):
    """The first feature tells the patient."""
    return np.dstack([np.broadcast_to(PATIENT[:, None, None], (72, 2, 1)) + 0.125, X])


def test_compare_transfer_keeps_copies_together(trained):
    bags = bm.Bags(marked(COPIES), tasks=PATIENT // 12)
    compare_transfer(bm.MultiTaskMIRVM(**QUICK), bags, Y, cv=3)
    assert set(np.concatenate(trained)) == {3}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main([*line.split(), "--inference", "laplace"]) == status
        return capsys.readouterr()

    return run


def write(X, ids=None, path="t.csv", rows=slice(None), **columns):
    columns |= {"bag": ids or [f"b{k}" for k in range(72)], "label": Y}
    table = pd.DataFrame(np.vstack(X[rows])).add_prefix("x")
    table = table.assign(**{k: np.repeat(np.array(v)[rows], 2) for k, v in columns.items()})
    table.to_csv(path, index=False)


def test_evaluate_stops_at_a_guess_and_goes_on_as_told(run):
    write(ALIKE, NODES)
    for line in ("evaluate", "fit -o m.nc --sensitivity 0.8", "fit -o m.nc --model sparse"):
        assert "--group guess" in run(f"{line} t.csv", 1).err
    guess, none = (
        json.loads(run(f"evaluate t.csv --folds 2 --json --group {word}").out)
        for word in ("guess", "None")
    )
    assert (guess["groups"], none["groups"]) == (24, 72)
    assert guess["scores"]["auc"]["value"] < 0.75 < 0.85 < none["scores"]["auc"]["value"]


def test_commands_that_make_no_split_go_on_in_silence(run, capsys):
    write(ALIKE[:, :, :2], NODES)
    assert "--group" not in run("fit t.csv -o m.nc").err
    assert main(["predict", "m.nc", "t.csv", "-o", "p.csv"]) == 0
    assert "--group" not in capsys.readouterr().err


@pytest.mark.parametrize("flags", ["--folds 2 --sensitivity 0.5", "--hold-out site"])
def test_every_split_keeps_copies_together(run, trained, flags):
    write(marked(COPIES), site=(np.arange(72) + 1) // 36 % 2)
    said = run(
        f"evaluate t.csv --group none {flags}" + " --ignore site" * ("site" not in flags)
    ).out
    assert "in one fold with it: 48" in said
    assert set(np.concatenate(trained)) == {3}


def test_a_patient_in_several_files_stays_together(run, trained):
    for k in range(3):
        write(marked(ALIKE), path=f"t{k}.csv", rows=slice(k, None, 3), MRN=PATIENT + 900)
    assert "each of 24 groups" in run("evaluate t0.csv t1.csv t2.csv --folds 2").out
    assert set(np.concatenate(trained)) == {3}


def test_copies_of_an_image_share_a_fold(run, monkeypatch):
    monkeypatch.setattr("bayesmil.cli.images.extract", lambda _, found: found.label(ALIKE[:24])[0])
    pixels = np.random.default_rng(0).integers(256, size=(12, 16, 16), dtype=np.uint8)
    for k in range(24):
        (folder := Path("photos", "ny"[k % 2])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[k % 12]).save(folder / f"{k}.{'png' if k < 12 else 'tif'}")
    run("evaluate photos --folds 3 --jobs 1 --predictions p.csv")
    table = pd.read_csv("p.csv")
    source = table["bag"].str.extract(r"(\d+)")[0].astype(int) % 12
    assert set(table.groupby(source)["fold"].nunique()) == {1}
