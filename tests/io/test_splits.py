"""Given splits, in Python and in the commands."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_validate

import bayesmil as bm
from bayesmil.cli import main

N = 24
IDS, Y = np.array([f"slide{k:02}" for k in range(N)]), np.arange(N) // 2 % 2
PATIENTS = np.array([f"case{k // 2}" for k in range(N)])
X = (np.random.default_rng(0).normal(size=(N, 3, 2)) + Y[:, None, None]).round(3)
BAGS = bm.Bags(X, ids=IDS, groups=PATIENTS)
PARTS = np.repeat(["train", "val", "test"], [12, 4, 8])
SPLITS = [PARTS, np.roll(PARTS, 4)]
EXPECTED = [[np.flatnonzero(own == part).tolist() for part in ("train", "test")] for own in SPLITS]
QUICK = ["--inference", "laplace"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X.reshape(-1, 2), columns=["u", "v"]).assign(slide=IDS.repeat(3))
    table.to_csv("data.csv", index=False)
    known = {"slide": IDS, "patient": PATIENTS, "label": Y, "part": PARTS, "k": np.arange(N) // 8}
    pd.DataFrame(known).to_csv("labels.csv", index=False)
    Path("clam").mkdir()
    for k, own in zip((2, 10), SPLITS, strict=True):
        clam(f"clam/splits_{k}.csv", own)
        pd.get_dummies(pd.Series(own, IDS)).to_csv(f"clam/splits_{k}_bool.csv")
        Path(f"clam/splits_{k}_descriptor.csv").write_text(",train,val,test\n0,6,2,4\n1,6,2,4\n")


def clam(path, parts, names=IDS):
    columns = {part: pd.Series(pd.unique(names[parts == part])) for part in pd.unique(parts)}
    pd.DataFrame(columns).to_csv(path)


def read(path, bags=BAGS):
    return [[train.tolist(), test.tolist()] for train, test in bm.read_splits(path, bags)]


def command(name, *flags):
    return main([name, "data.csv", "--labels", "labels.csv", "--label", "label", *QUICK, *flags])


@pytest.mark.filterwarnings("error")
def test_clams_files():
    assert read("clam") == EXPECTED
    assert read("clam/splits_10.csv") == read("clam/splits_10_bool.csv") == EXPECTED[1:]
    for names in (PATIENTS, np.char.add(IDS, ".svs")):
        clam("one.csv", PARTS, names)
        assert read("one.csv") == EXPECTED[:1]
    clam("one.csv", PARTS, np.arange(N))  # Columns of uneven length make floats of these.
    assert read("one.csv", bm.Bags(X)) == EXPECTED[:1]


def test_slides_are_found_in_their_patients_bags():
    patients = bm.read_bags("data.csv", labels="labels.csv", bag="patient", label="label")[0]
    assert read("clam/splits_2.csv", patients) == [[[*range(6)], [8, 9, 10, 11]]]


def test_without_test_bags_the_validation_bags_are_tested():
    clam("one.csv", np.where(PARTS == "train", "train", "val"))
    assert read("one.csv") == [[[*range(12)], [*range(12, N)]]]


@pytest.mark.filterwarnings("error")
def test_columns_of_words_and_of_folds():
    columns = {"fold_0": np.char.title(PARTS), "fold_1": SPLITS[1]}
    pd.DataFrame({"case_id": PATIENTS, "slide_id": IDS, **columns}).to_csv("t.tsv", sep="\t")
    assert read("t.tsv") == EXPECTED
    pd.DataFrame({"slide": IDS, "Fold": np.repeat([-1, 10, 2], 8)}).to_csv("t.csv", index=False)
    assert read("t.csv") == [
        [[*range(16)], [*range(16, N)]],
        [[*range(8), *range(16, N)], [*range(8, 16)]],
    ]
    pd.DataFrame({"slide": IDS, "is_test": np.arange(N) >= 16}).to_csv("t.csv", index=False)
    assert read("t.csv") == [[[*range(16)], [*range(16, N)]]]


def test_numbered_slides_are_not_taken_for_numbered_patients():
    slides, cases = np.arange(N)[::-1], np.arange(N) // 2
    bags = bm.Bags(X, ids=slides, groups=cases)
    table = pd.DataFrame({"index": range(N), "case_id": cases, "slide_id": slides, "fold_0": PARTS})
    for columns in (list(table), ["case_id", "fold_0"]):
        table[columns].to_csv("t.csv", index=False)
        assert read("t.csv", bags) == EXPECTED[:1]


def test_other_layouts():
    tables = [
        pd.DataFrame({"slide_id": IDS, "fold": k, "split": own}) for k, own in enumerate(SPLITS)
    ]
    pd.concat(tables).to_csv("long.csv", index=False)
    Path("dotted").mkdir()
    for k, table in enumerate(tables):
        clam(f"dotted/splits_0.8_{k}.csv", SPLITS[k])
        Path(f"lists/k={k}").mkdir(parents=True)
        for part, own in table.groupby("split"):
            own[["slide_id"]].assign(months=1.5).to_csv(f"lists/k={k}/{part}.csv", index=False)
    assert read("long.csv") == read("dotted") == read("lists") == EXPECTED
    tables[0].to_csv("two.csv", index=False)
    with pytest.raises(ValueError, match="'fold', 'split' each split the bags"):
        read("two.csv")


def test_what_does_not_match_is_named():
    with pytest.warns(UserWarning, match="2 ids are no bag's: 'slide00', 'slide01'"):
        read("clam/splits_2.csv", BAGS[2:])
    clam("one.csv", PARTS[2:], IDS[2:])
    with pytest.warns(UserWarning, match=r"2 bags are in no split.*'slide00'"):
        read("one.csv")
    with pytest.raises(ValueError, match="no id in it is a bag's"):
        read("clam", bm.Bags(X, ids=[f"other {k}" for k in range(N)]))
    pd.DataFrame({"slide": IDS, "split": ["tran", *PARTS[1:]]}).to_csv("t.csv")
    with pytest.raises(ValueError, match=r"must hold train, val and test.*'tran'"):
        read("t.csv")


def test_a_patient_on_both_sides_is_named(capsys):
    clam("one.csv", np.array(["test", *PARTS[1:]]))
    with pytest.raises(ValueError, match="patient 'case0' is on both sides"):
        read("one.csv")
    assert command("evaluate", "--split", "one.csv") == 1
    assert command("fit", "--split", "one.csv", "-o", "m.nc") == 1
    assert capsys.readouterr().err.count("patient 'case0' is on both sides") == 2


def test_evaluate_scores_each_split_as_scikit_learn_does(capsys):
    assert command("evaluate", "--split", "clam", "--json", "--predictions", "p.csv") == 0
    said, table = capsys.readouterr(), pd.read_csv("p.csv")
    result, model = json.loads(said.out), bm.MIRVM(inference="laplace", random_state=0)
    cv = bm.read_splits("clam", BAGS)
    losses = -cross_validate(model, BAGS, Y, cv=cv, scoring="neg_log_loss")["test_score"]
    split = result["split"]
    each = [own["scores"]["log_loss"]["value"] for own in split["folds"].values()]
    np.testing.assert_allclose(each, losses, atol=0.02)
    assert split["mean"]["log_loss"] == pytest.approx(np.mean(each))
    assert split["sd"]["log_loss"] == pytest.approx(np.std(each, ddof=1))
    tested = {name: sorted(own) for name, own in table.groupby("fold")["bag"]}
    assert tested == {
        f"splits_{k}": [*IDS[own[1]]] for k, own in zip((2, 10), EXPECTED, strict=True)
    }
    pooled = roc_auc_score(table["label"], table["probability"])
    assert (result["scores"]["auc"]["value"], split["tested"]) == (pytest.approx(pooled), 12)
    assert "its 4 validation bags are not used" in said.err


def test_a_column_splits_and_is_no_covariate(capsys):
    assert command("evaluate", "--split", "k") == 0
    assert "mean" in capsys.readouterr().out.partition("By split")[2]
    assert command("fit", "--split", "k", "-o", "m.nc") == 1
    assert "has 3 splits" in capsys.readouterr().err
    assert command("fit", "--split", "part", "-o", "m.nc", "--include-training") == 0
    model = bm.load("m.nc")
    assert model.idata_["observed_data"]["bag"].to_numpy().tolist() == IDS[:12].tolist()
    assert len(model.predict(BAGS)) == N
