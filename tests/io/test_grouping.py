"""Whose bags they are, and which ids are the same."""

import numpy as np
import pandas as pd
import pytest

import bayesmil as bm
from bayesmil.images import read_folder
from bayesmil.io.label_table import NameIndex

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

WHO = np.arange(24) // 2
CODES = [f"K{k}" for k in WHO]
IDS = [f"s{k:02}" for k in range(24)]
X = np.random.default_rng(0).normal(size=(24, 2, 2))


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(ids=IDS, **columns):
    table = pd.DataFrame(np.vstack(X[: len(ids)]), columns=["a", "b"])
    return table.assign(**{k: np.repeat(v, 2) for k, v in {"slide": ids, **columns}.items()})


def save(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def read(columns, ids=IDS, **options):
    frame(ids, **columns).to_csv("t.csv", index=False)
    return bm.read_bags("t.csv", **options)[0]


def parts(groups):
    return pd.factorize(np.asarray(groups))[0].tolist()


@pytest.fixture(params=["table", "arrays", "images"])
def with_labels(request, tmp_path):
    """Gives the groups that these columns of a table of labels lead to."""

    def groups(columns, ids=IDS, **options):
        options["labels"] = save("labels.csv", slide=ids, label=WHO % 2, **columns)
        if request.param == "table":
            return read({}, ids, **options).groups
        (tmp_path / "data").mkdir(exist_ok=True)
        for name, bag in zip(ids, X, strict=True):
            np.save(path := tmp_path / "data" / f"{name}.npy", bag)
            if request.param == "images":
                path.rename(path.with_suffix(".png"))
        if request.param == "images":
            return read_folder("data", **options).groups
        return bm.read_bags("data", **options)[0].groups

    return groups


@pytest.mark.parametrize(
    "name",
    ["participant_id", "Subject ID", "bcr_patient_barcode", "MRN", "id_patient", "patient_idx"],
)
def test_a_patients_column_groups_and_is_no_feature(name):
    bags = read({name: WHO + 50})
    assert (parts(bags.groups), bags.n_features) == (WHO.tolist(), 2)


@pytest.mark.parametrize("option", ["ignore", "covariates"])
def test_a_patients_column_groups_whatever_else_it_does(option):
    assert read({"donor_id": CODES}, **{option: "donor_id"}).groups.tolist() == CODES


def test_a_bare_word_is_a_patient_only_as_text():
    assert read({"mouse": CODES}).groups.tolist() == CODES
    with pytest.raises(ValueError, match=r"'donor' never varies.*--group.*--features"):
        read({"donor": WHO})
    assert read({"donor": WHO}, features=["a", "donor"]).groups is None


def test_a_bare_word_may_be_the_label():
    labels = save("labels.csv", slide=IDS, animal=["cat", "dog"] * 12)
    assert read({}, labels=labels, positive="cat").groups is None


def test_several_columns_are_joined():
    assert read({"case_id": IDS, "patient_id": CODES}).groups.tolist() == CODES
    across = np.arange(24) % 2 + np.arange(24) // 4 * 2
    for name, options in {"group": {}, "MRN": {}, "ward": {"group": "ward"}}.items():
        assert parts(read({name: across, "patient": CODES}, **options).groups) == [*WHO // 2]
    labels = save("labels.csv", slide=IDS, label=WHO % 2, MRN=across)
    assert parts(read({"patient": CODES}, labels=labels).groups) == [*WHO // 2]


def test_a_bag_without_a_patient_is_a_doubt():
    with pytest.warns(UserWarning, match="no patient is given for 's00', 's01'"):
        assert read({"MRN": ["", "", *CODES[2:]]}).groups.tolist() == IDS[:2] + CODES[2:]


def test_advice_on_an_id_names_group_and_ignoring_it_does_not_leak():
    with pytest.raises(ValueError, match=r"named like an id.*--group"):
        read({"owner_id": WHO})
    with pytest.warns(UserWarning, match="'owner_id'.*--group none"):
        assert parts(read({"owner_id": WHO}, ignore="owner_id").groups) == [*WHO]
    assert parts(read({"owner_id": WHO}, ignore="owner_id", group="owner_id").groups) == [*WHO]


def test_every_reader_finds_patients(with_labels):
    assert parts(with_labels({"donor": WHO})) == [*WHO]
    assert list(with_labels({"participant": CODES}, group=False))[1].startswith("s01")
    assert with_labels({"site_id": WHO // 2, "batch": CODES, "age": WHO}) is None


def test_every_reader_finds_barcodes(with_labels):
    ids = [f"TCGA-AB-{p:04}-01Z-00-DX{k % 2}" for k, p in enumerate(WHO)]
    assert list(with_labels({}, ids)) == [name[:12] for name in ids]


@pytest.mark.parametrize(
    ("columns", "ids"),
    [({}, [f"P{p:02}_{k % 2}" for k, p in enumerate(WHO)]), ({"source": CODES}, IDS)],
)
def test_every_reader_warns_once_of_a_guess(with_labels, columns, ids):
    with pytest.warns(UserWarning, match="--group guess") as caught:
        assert parts(with_labels(columns, ids)) == [*WHO]
    assert len(caught) == 1
    assert parts(with_labels(columns, ids, group="guess")) == [*WHO]


def test_a_known_patient_settles_hints_unless_it_only_repeats_the_id():
    ids = [f"patient_{p // 2}_node_{k}" for k, p in enumerate(WHO)]
    assert read({"patient": CODES}, ids).groups.tolist() == CODES
    with pytest.warns(UserWarning, match="6 groups"):
        assert parts(read({"case_id": ids}, ids).groups) == [*WHO // 2]


def test_each_bag_may_be_its_own_group():
    assert read({}, group="slide").groups.tolist() == IDS


def test_a_bags_own_table_may_name_its_patient(tmp_path):
    for k in range(4):
        save(f"s{k}.csv", a=X[k, :, 0], participant=CODES[k])
    assert bm.read_bags(tmp_path)[0].groups.tolist() == CODES[:4]


def test_from_frame_knows_patients():
    bags, _ = bm.Bags.from_frame(frame(participant_id=WHO), bag="slide")
    assert (bags.groups.tolist(), bags.n_features) == ([*WHO], 2)


@pytest.mark.parametrize("twins", [("007", "7"), ("C1CCCCC1", "c1ccccc1"), ("1.0", "1")])
@pytest.mark.parametrize("labelled", [0, 1])
def test_two_spellings_in_one_table_are_two_patients(twins, labelled):
    tables = [
        save("patients.csv", patient=[twins[labelled], "08"], label=[1, 0]),
        save("slides.csv", patient=[*twins, "8"], slide=IDS[:3]),
    ]
    with pytest.warns(UserWarning, match="skipped"):
        bags = read({}, IDS[:3], labels=tables, skip_unusable=True)
    assert bags.ids.tolist() == [IDS[labelled], IDS[2]]
    one = save("one.csv", patient=[*twins, "8"], slide=IDS[:3], label=[1, 0, 0])
    assert read({}, IDS[:3], labels=one, bag="patient").ids.tolist() == [*twins, "8"]


@pytest.mark.parametrize(("own", "other"), [("CCO", "cco"), ("1", "1.0")])
def test_a_bag_never_takes_the_label_of_its_twin(own, other):
    labels = save("labels.csv", slide=[own, other, "x"], label=["", "1", "0"])
    with pytest.raises(ValueError, match=f"no bag: '{other}'; no label: '{own}'"):
        read({}, [own, "x"], labels=labels)
    tables = [
        save("patients.csv", patient=["q", "r"], label=[1, 0]),
        save("slides.csv", patient=list("pqr"), slide=[own, other, "x"]),
    ]
    with pytest.warns(UserWarning, match="skipped"):
        assert read({}, [own, "x"], labels=tables, skip_unusable=True).ids.tolist() == ["x"]


def test_loose_spellings_need_one_meaning():
    assert NameIndex(["007", "7"], "bag").find("7.0") == [1, 0]
    index = NameIndex(["a.png"], "image", [".png"])
    assert index.find("old/a.png") == [0]
    assert index.among(["old/a.png", "new/a.png"]).find("old/a.png") == []


WELLS = [f"{row}0{k}" for row in "AB" for k in (1, 2)] * 2
PLATES = ["BR1"] * 4 + ["BR2"] * 4
BOTH = [f"{plate}/{well}" for plate, well in zip(PLATES, WELLS, strict=True)]


@pytest.mark.parametrize("options", [{}, {"ignore": "plate"}, {"features": ["a"]}])
def test_wells_of_several_plates_are_refused(options):
    with pytest.raises(ValueError, match="--bag plate,slide"):
        read({"plate": PLATES}, WELLS, **options)


@pytest.mark.parametrize("name", ["source_plate", "plate_code", "Metadata_Plate_Map_Name"])
@pytest.mark.parametrize("wells", [WELLS, ["r01c01", "r01c02"] * 4])
def test_plates_and_wells_in_other_spellings(name, wells):
    with pytest.raises(ValueError, match=f"--bag {name},slide"):
        read({name: PLATES}, wells, features=["a"])


def test_two_columns_name_a_bag():
    labels = save("labels.csv", plate=PLATES[::-1], slide=WELLS[::-1], label=[1] * 3 + [0] * 5)
    frame(WELLS, plate=PLATES).to_csv("t.csv", index=False)
    for bag in (["plate", "slide"], "plate,slide"):
        bags, y = bm.read_bags("t.csv", bag=bag, labels=labels, group="plate")
        assert (bags.ids.tolist(), bags.groups.tolist()) == (BOTH, PLATES)
        assert (y.tolist(), bags.n_features) == ([0] * 5 + [1] * 3, 2)
    assert len(bm.read_bags("t.csv", task="plate")[0]) == 8


def test_wells_that_join_fields_and_wells_of_a_frame():
    labels = save("labels.csv", slide=IDS[:8], plate=PLATES, well=WELLS, label=[0, 1] * 4)
    with pytest.raises(ValueError, match="--bag plate,well"):
        read({}, IDS[:8], labels=labels, bag="well")
    assert read({}, IDS[:8], labels=labels, bag="plate,well").ids.tolist() == BOTH
    with pytest.raises(ValueError, match=r"bag=\['plate', 'slide'\]"):
        bm.Bags.from_frame(table := frame(WELLS, plate=PLATES), bag="slide", features=["a"])
    assert bm.Bags.from_frame(table, bag=["plate", "slide"])[0].ids.tolist() == BOTH


def test_a_sample_may_span_batches():
    table = frame([f"b{k}" for k in range(24)]).assign(batch=["u", "v"] * 24)
    assert len(bm.Bags.from_frame(table, bag="slide", features=["a"])[0]) == 24
