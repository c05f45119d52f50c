"""Survival columns, codes for missing values, and numbers and levels as people write them."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesmil as bm
from bayesmil.bags.covariates import spelled_keys
from bayesmil.bags.words import is_missing
from bayesmil.cli import main
from bayesmil.data.wild import tamed_values
from bayesmil.outcomes.kinds.survival import Survival

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*Laplace finds")
N = 24
IDS = [f"b{k:02}" for k in range(N)]
X = np.random.default_rng(0).normal(size=(N, 3, 2)).round(2)
TIME, SEEN = np.arange(N) * 1.5 + 2, np.arange(N) % 3 == 0
BAGS = bm.Bags(X, ids=IDS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = pd.DataFrame(X.reshape(-1, 2), columns=["u", "v"]).assign(bag=np.repeat(IDS, 3))
    cells.to_csv("cells.csv", index=False)


def read(columns, sep=",", **options):
    pd.DataFrame({"bag": IDS, "label": SEEN * 1} | columns).to_csv("t.csv", index=False, sep=sep)
    return bm.read_bags("cells.csv", labels="t.csv", **options)


def events(y):
    found = Survival().observed(y, BAGS)
    np.testing.assert_array_equal(found[:, 0], TIME)
    return found[:, 1].astype(bool).tolist()


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        *((name, 0, 1) for name in ("censorship", "CNSR", "isCensored", "dss_censorship", "alive")),
        *((name, 1, 0) for name in ("status", "OS", "uncensored", "not censored", "died")),
        *((name, 0, 1) for name in ("RFSCNSR", "rightcensored", "no_event", "disease_free")),
        *((name, 1, 0) for name in ("status (0=alive, 1=dead)", "not_alive", "dfs_status")),
        ("status (1=alive)", 0, 1),
        ("status", "0:Dead", "1:Alive"),
        ("CNSR", "0:No", "1:Yes"),
        ("censored", False, True),
        ("Censored?", "No", "Yes"),
        ("censor", "no", "yes"),
        ("censorship", "Dead", "Alive"),
        ("cens", "event", "censored"),
        ("OS_STATUS", "1:DECEASED", "0:LIVING"),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", "0:ALIVE OR DEAD TUMOR FREE"),
        ("DFS_STATUS", "Recurred/Progressed", "DiseaseFree"),
    ],
)
def test_which_value_is_the_event(name, event, censored):
    columns = {name: np.where(SEEN, event, censored), "months": TIME}
    assert events(pd.DataFrame(columns)) == SEEN.tolist()
    assert events(read(columns, label=["months", name])[1]) == SEEN.tolist()


@pytest.mark.parametrize(
    ("name", "event", "censored"),
    [
        ("status", 2, 1),
        ("cens", 1, 0),
        ("dead_or_alive", 1, 0),
        ("censorflag", 0, 1),
        ("censoring", 0, 1),
        ("censor", True, False),
        ("s", "A", "B"),
    ],
)
def test_where_it_may_be_either_the_event_is_named(name, event, censored):
    columns, label = {"months": TIME, name: np.where(SEEN, event, censored)}, ["months", name]
    with pytest.raises(ValueError, match=f"{name}.*--event"):
        events(read(columns, label=label)[1])
    assert events(read(columns, label=label[::-1], event=event)[1]) == SEEN.tolist()
    with pytest.raises(ValueError, match="no bag has the event 7"):
        read(columns, label=label, event=7)


@pytest.mark.parametrize("values", [("1:DECEASED", "0:LIVING"), ("TRUE", "FALSE")])
def test_the_event_may_be_named_by_its_digit(values):
    y = read({"t": TIME, "s": np.where(SEEN, *values)}, label=["t", "s"], event=1)[1]
    assert events(y) == SEEN.tolist()


def test_a_named_event_outranks_the_columns_name():
    y = read({"t": TIME, "censored": SEEN * 1}, label=["t", "censored"], event=1)[1]
    assert events(y) == SEEN.tolist()


def test_scikit_survivals_first_field_is_the_event():
    assert events(np.rec.fromarrays([SEEN, TIME], names="cens,time")) == SEEN.tolist()


def test_the_commands_say_what_they_took_for_an_event(capsys):
    read({"months": TIME, "censorship": 1 - SEEN, "status": np.where(SEEN, 2, np.arange(N) % 2)})
    given = ["cells.csv", "--labels", "t.csv", "--label"]
    with warnings.catch_warnings(action="default"):
        assert (
            main(["fit", *given, "months,censorship", "--inference", "laplace", "-o", "m.nc"]) == 0
        )
        said = capsys.readouterr().out
        assert "8 events and 16 censored" in said
        assert "an event is where censorship is 0" in said
        assert (
            main(["report", "m.nc", *given, "months,status", "--event", "2", "-o", "r.html"]) == 0
        )
    said = capsys.readouterr()
    assert "8 events and 16 censored" in said.out
    assert "0, 1 all count as censored" in said.err


AGE = np.arange(N) + 50.0


@pytest.mark.parametrize("missing", [999, [-1, "999"], {"Age": 999.0}, ["age=999"], "7,age=8,999"])
def test_codes_that_the_user_names(missing):
    bags, _ = read({"age": np.where(SEEN, 999, AGE)}, covariates="age", missing=missing)
    np.testing.assert_array_equal(bags.covariates["age"], np.where(SEEN, np.nan, AGE))


def test_a_code_is_no_label_level_or_feature():
    columns = {"label": [9, *SEEN[1:] * 1], "site": ["a", "zz", *"ab" * 11]}
    with pytest.warns(UserWarning, match="skipped 1 bag .*no label: 'b00'"):
        bags, y = read(columns, covariates="site", missing=[9, "ZZ"], skip_unusable=True)
    assert (y.tolist(), bags.covariates["site"].isna().sum()) == (SEEN[1:].tolist(), 1)
    with pytest.raises(ValueError, match=r"row 2, column 'u' holds .* named as missing"):
        read({}, missing=X[0, 0, 0])
    assert len(read({}, missing={"label": X[0, 0, 0]})[0]) == N
    with pytest.raises(ValueError, match="no column 'agee'"):
        read({}, missing={"agee": 9})


@pytest.mark.parametrize(
    ("others", "code"),
    [(AGE, -1), (AGE, -9), (SEEN, 9), (SEEN, 99), (AGE / 2, 99.9), (AGE * 11, 999)],
)
def test_a_likely_code_is_not_used_in_silence(others, code):
    values = np.r_[others, code, code, code]
    with pytest.warns(UserWarning, match=f"is {code} in 3 bags.*--missing"):
        tamed_values(values, np.arange(N + 3))


@pytest.mark.parametrize("values", [[-1, 0, 1], [*AGE, 88, 99], [*range(10)], [-9, -4, 0, 3]])
def test_ordinary_numbers_that_are_also_codes(values):
    values = np.array(values, float)
    np.testing.assert_array_equal(tamed_values(values, np.arange(len(values))), values)


@pytest.mark.parametrize(
    ("values", "missing"),
    [
        ("Yes No ASKU NASK NI MSK UNK", 5),
        ("0 1 INV", 1),
        ("LUAD LUSC NI", 1),
        ("LUAD LUSC -", 1),
        ("response no_response None", 1),
        ("MSK UNC Mayo Duke", 0),
        ("normal DCIS INV", 0),
        ("- 1+ 2+", 0),
        ("+ equivocal -", 0),
        ("Null Present", 0),
        ("null WT het", 0),
        ("case control Null", 1),
        ("case NULL", 1),
    ],
)
def test_marks_and_classes(values, missing):
    assert (
        is_missing(values.split()).tolist()
        == [False] * (len(values.split()) - missing) + [True] * missing
    )


@pytest.mark.parametrize(
    ("sep", "cells"),
    [
        (",", ["930", "1,064", "12,500.5", "1,000,000"]),
        ("\t", ["930", "1,064", "12,500.5", "1,000,000"]),
        (";", ["930", "1.064", "12.500,5", "1.000.000"]),
        (";", ["930", "1 064", "12\N{NO-BREAK SPACE}500,5", "1 000 000"]),
        (";", ["930", "1'064", "12'500.5", "1'000'000"]),
    ],
)
def test_thousands(sep, cells):
    bags, y = read({"label": cells * 6, "cost": cells * 6}, sep, covariates="cost")
    assert y.tolist() == bags.covariates["cost"].tolist() == [930, 1064, 12500.5, 1e6] * 6


def test_a_comma_that_may_be_either_matters_only_where_it_is_read():
    columns = {"cost": ["1,064", "2,125"] * 12}
    assert len(read(columns)[0]) == N
    with pytest.raises(ValueError, match=r"'cost'.*'1,064' may be a decimal mark"):
        read(columns, covariates="cost")
    assert read(columns, ";", covariates="cost")[0].covariates["cost"][0] == 1.064
    for sep in ";\t":
        with pytest.raises(ValueError, match="may be a decimal mark"):
            read({"cost": ["1,125", "250"] * 12}, sep, covariates="cost")


@pytest.mark.parametrize("bound", [">89", "≥ 89", "89+", "<=89"])
def test_a_bound_among_numbers_is_its_number(bound):
    cells, expected = [*map(str, AGE[:8]), *[bound] * 16], [*AGE[:8], *[89] * 16]
    with pytest.warns(UserWarning, match="'age' has bounds"):
        assert read({"age": cells}, covariates="age")[0].covariates["age"].tolist() == expected
    with pytest.warns(UserWarning, match="'age' has bounds"):
        assert bm.Bags(X, covariates={"age": cells}).covariates["age"].tolist() == expected
    assert read({"age": cells}, categorical="age")[0].covariates["age"].tolist() == cells


@pytest.mark.parametrize("levels", ["<50 50-60 >60", "<65 >=65", "AA Aa aa", "Null A B", "0 1+ 2+"])
def test_levels_stay_as_they_are(levels):
    cells = (levels.split() * N)[:N]
    assert read({"g": cells}, covariates="g")[0].covariates["g"].tolist() == cells


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ("Male male MALE f F", 2),
        ("No no NO yes YEs", 2),
        ("AA aa W w", 2),
        ("AaBb aabb", 2),
        ("A a", 2),
    ],
)
def test_letter_case(values, count):
    assert len(set(spelled_keys(values.split()))) == count
    assert len(set(spelled_keys(pd.Series(values.split(), dtype="category")))) == len(
        values.split()
    )


def test_genotypes_get_their_own_effects_and_predictions():
    genotype = np.array(["AA", "Aa", "aa"] * 8)
    bags = bm.Bags(X, covariates={"g": genotype})
    model = bm.MIRVM(inference="laplace", draws=100, random_state=0).fit(bags, genotype == "aa")
    assert model.covariate_effects()["level"].tolist() == ["AA", "Aa", "aa"]
    assert [model.predict(bags[[k]]).item() for k in range(3)] == [False, False, True]


def test_a_code_in_new_bags_is_refused():
    model = bm.MIRVM(inference="laplace", draws=50).fit(bm.Bags(X, covariates={"age": AGE}), SEEN)
    with pytest.raises(ValueError, match=r"999 in the covariate 'age'.*--missing"):
        model.predict(bm.Bags(X[:2], covariates={"age": [60, 999]}))


def ages(ids, index, name=None):
    frame = pd.DataFrame({"age": [10, 20, 30]}, pd.Index(index, name=name))
    return bm.Bags(X[:3], ids=ids, covariates=frame).covariates["age"].tolist()


def test_the_index_of_covariates():
    assert ages(pd.Series([0, 1, 2], [1, 2, 0]), [1, 2, 0]) == [10, 20, 30]
    assert ages([0, 1, 2], [1, 2, 0], "id") == [30, 10, 20]
    assert ages([2, 0, 1], range(3), "id") == [30, 10, 20]
    assert ages([2, 0, 1], range(3)) == ages([1, 2, 3], [2, 0, 1]) == [10, 20, 30]
    assert ages(["101", "102", "103"], [103, 101, 102]) == [20, 30, 10]
    assert ages([1, 2, 4], [0, 1, 3]) == [10, 20, 30]
    assert ages([*"abc"], ["c.svs", "a.svs", "b.svs"]) == [20, 30, 10]
    assert ages([*"abc"], [(1, "c"), (1, "a"), (2, "b")]) == [20, 30, 10]
    with pytest.raises(ValueError, match="index of covariates may be the bags' ids"):
        ages([0, 1, 2], [1, 2, 0])
    with pytest.raises(ValueError, match="no row for the bag 103"):
        ages([101, 102, 103], [102, 101, 999])
    with pytest.raises(ValueError, match="repeats 'b'"):
        ages(["a", "b", "a"], ["b", "a", "b"])


def test_patients_are_counted_as_patients():
    Path("p.csv").write_text(
        "patient,label\nq0,\n" + "".join(f"q{k},{k % 2}\n" for k in range(1, 20))
    )
    Path("s.csv").write_text("patient,slide\n" + "".join(f"q{k // 2},{IDS[k]}\n" for k in range(N)))
    with pytest.raises(ValueError, match="9 patients cannot be used"):
        bm.read_bags("cells.csv", labels=["p.csv", "s.csv"], bag="patient")
