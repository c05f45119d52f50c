"""Archives, cell profiles, and folders as STAMP, Slideflow and Trident write them."""

import bz2
import json
import lzma
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import bayesmil as bm
from bayesmil.cli import main

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*Laplace finds")
GRID = np.column_stack(np.divmod(np.arange(6), 2))
X = np.random.default_rng(0).normal(size=(8, 6, 3)).astype("f4")
TABLE = "bag,label,a\np,1,0.5\np,1,1.5\nq,0,2.5\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def slide(path, k=0, coords=GRID * 256, encoder=None, **attributes):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"], file["coords"] = X[k], coords
        file["features"].attrs.update({"encoder": encoder} if encoder else {})
        file.attrs.update(attributes)


def test_packed_tables():
    with zipfile.ZipFile("t.zip", "w") as archive:
        for name in ("d/", "d/t.csv", "__MACOSX/d/._t.csv"):
            archive.writestr(name, TABLE * name.endswith("csv"))
    Path("t.bz2").write_bytes(bz2.compress(TABLE.encode()))
    Path("t.xz").write_bytes(lzma.compress(TABLE.encode()))
    Path("fast.bz2").write_bytes(bz2.compress(TABLE.encode(), compresslevel=1))
    for path in ("t.zip", "t.bz2", "fast.bz2", "t.xz"):
        assert [bag.tolist() for bag in bm.read_bags(path)[0]] == [[[0.5], [1.5]], [[2.5]]]
    with zipfile.ZipFile("t.zip", "a") as archive:
        archive.writestr("u.csv", TABLE)
    with pytest.raises(ValueError, match=r"t\.csv.*u\.csv, and not one table"):
        bm.read_bags("t.zip")


def test_further_arrays_of_an_npz():
    arrays = {"T": [3.5, 1, 2], "event": [1, 0, 1], "age": [7, np.nan, 9], "patients": [*"aba"]}
    np.savez("t.npz", X=X[0], sizes=[1, 2, 3], **arrays)
    bags, y = bm.read_bags("t.npz", label=["t", "event"], covariates="age")
    assert y.to_numpy().tolist() == [[3.5, 1], [1, 0], [2, 1]]
    assert (bags.n_features, bags.groups.tolist()) == (3, [*"aba"])
    np.testing.assert_array_equal(bags.covariates["age"], arrays["age"])


def test_a_real_cohort_in_an_npz(shared):
    path = shared / "studies/tcga_kidney.npz"
    with pytest.warns(UserWarning, match="skipped|not used"):
        bags, y = bm.read_bags(path, bag="patients", label=["time", "event"], skip_unusable=True)
    with np.load(path) as arrays:
        table = pd.DataFrame({k: arrays[k] for k in ("time", "event")}, arrays["patients"]).dropna()
    np.testing.assert_array_equal(y, table[~table.index.duplicated()].loc[bags.ids])


@pytest.mark.parametrize(
    "header",
    [
        "Image,Image,Cells,Nuclei\nbag,label,Area,Area",
        ",,Cells,Nuclei\nbag,label,Area,Area",
    ],
)
def test_names_in_two_rows(header):
    Path("t.csv").write_text(
        header + "".join(f"\nw{k // 3},{k // 3 % 2},{k}.5,0.25" for k in range(9))
    )
    bags, y = bm.read_bags("t.csv")
    assert (bags.feature_names.tolist(), y.tolist()) == (["Cells_Area", "Nuclei_Area"], [0, 1, 0])


def test_names_below_merged_cells():
    Path("t.csv").write_text("bag,label,Cells,,Nuclei,\n,,a,b,a,b\np,1,1.5,2,3,4\nq,0,5.5,6,7,8\n")
    names = bm.read_bags("t.csv")[0].feature_names.tolist()
    assert names == ["Cells_a", "Cells_b", "Nuclei_a", "Nuclei_b"]


def test_a_header_that_numbers_two_columns():
    Path("t.csv").write_text(TABLE)
    pd.DataFrame([("p", "no"), ("q", "yes")]).to_csv("l.csv", index=False)
    assert bm.read_bags("t.csv", labels="l.csv")[1].tolist() == [0, 1]


NOTES = (
    "Metadata_dose Image_Metadata_Site TableNumber ObjectNumber Cells_Number_Object_Number "
    "Cytoplasm_Parent_Nuclei Location_Center_X Cells_Location_MaxIntensity_Y_DNA "
    "Nuclei_AreaShape_Center_Y AreaShape_BoundingBoxMinimum_X Image_FileName_DNA "
    "Cells_Neighbors_FirstClosestObjectNumber_5"
)
MEASURED = (
    "Cells_AreaShape_BoundingBoxArea Nuclei_AreaShape_EulerNumber Cells_Children_Foci_Count "
    "Cells_Neighbors_NumberOfNeighbors_5 Cells_RadialDistribution_FracAtD_DNA_1of4"
)


@pytest.mark.parametrize("spell", [str, str.lower, lambda name: name.replace("_", ".")])
def test_cell_profiles(spell):
    names, well = [*map(spell, f"{NOTES} {MEASURED}".split())], np.arange(48) // 3
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(48, 17)), columns=names).assign(
        Metadata_Plate=well // 8, Metadata_Well=well % 8, ImageNumber=well % 8, label=well % 2
    )
    frame.to_csv("t.csv", index=False)
    options = {"bag": ["Metadata_Plate", "Metadata_Well"], "label": "label"}
    for bags, _ in (bm.read_bags("t.csv", **options), bm.Bags.from_frame(frame, **options)):
        assert (bags.feature_names.tolist(), bags.sizes.tolist()) == (names[12:], [3] * 16)
        assert bags.groups is None
    with pytest.raises(ValueError, match="--bag Metadata_Plate,ImageNumber"):
        bm.read_bags("t.csv")


@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_stamp(sep):
    files = [f"{['', 'a/', 'b/c/'][k % 3]}s{k}.h5" for k in range(8)]
    for k, name in enumerate(files):
        slide(f"f/{name}", k, GRID * 1024.0, tile_size=256.0, unit="um", extractor="uni-0a1b2c3d")
    patients = [f"AB-{chr(65 + k)}" for k in range(4)]
    clinical = {"PATIENT": patients, "isMSIH": ["MSIH", "nonMSIH"] * 2, "Note": "to be seen"}
    pd.DataFrame(clinical).to_csv("c.csv", index=False, sep=sep)
    pd.DataFrame({"PATIENT": patients * 2, "FILENAME": files}).to_csv("s.csv", index=False, sep=sep)
    bags, y = bm.read_bags("f", labels=["c.csv", "s.csv"], bag="PATIENT", label="isMSIH")
    assert dict(zip(bags.ids, y, strict=True)) == dict(zip(patients, [1, 0] * 2, strict=True))
    assert (bags.sizes.tolist(), bags.encoder) == ([12] * 4, "uni")
    assert bags.boxes[0][1].tolist() == [1024, 0, 1280, 256]


@pytest.mark.parametrize("save", [np.save, np.savez])
@pytest.mark.parametrize("offset", [0, 151])
def test_slideflows_index_has_centres_unless_they_cannot_be(save, offset):
    for k in range(3):
        np.save(f"s.{k}.npy", X[k]), save(f"s.{k}.index", GRID * 302 + offset)
    Path("bags_config.json").write_text(json.dumps({"extractor": {"class": "a.b.Virchow"}}))
    bags, _ = bm.read_bags(".")
    assert (bags.ids.tolist(), bags.encoder) == (["s.0", "s.1", "s.2"], "Virchow")
    assert bags.boxes[2][1].tolist() == [302, 0, 604, 302]
    save("s.1.index", GRID[:5])
    with pytest.raises(ValueError, match=r"not one x and y per patch: 's\.1'"):
        bm.read_bags(".")


def test_files_below_a_folders_own_count_only_if_they_are_labelled():
    slide("f/a.h5"), slide("f/b.h5", 1), slide("f/excluded/c.h5", 2, GRID[:2])
    Path("l.csv").write_text("slide,label\na,0\nb,1\n")
    assert bm.read_bags("f", labels="l.csv")[0].ids.tolist() == ["a", "b"]
    with pytest.warns(UserWarning, match=r"not read.*c\.h5"):
        assert len(bm.read_bags("f")[0]) == 2


def test_subfolders_of_a_split_or_of_patients_are_no_classes():
    for k in range(8):
        slide(f"s/{['train', 'test'][k % 2]}/s{k}.h5", k), slide(f"p/case{k // 2}/s{k}.h5", k)
    assert bm.read_bags("s")[1] is None
    with pytest.warns(UserWarning, match="one patient's, to judge by the subfolders"):
        bags, y = bm.read_bags("p")
    assert (y, len(set(bags.groups))) == (None, 4)


def test_ordinary_columns_with_cellprofilers_words():
    Path("t.csv").write_text("bag,metadata_size,parent_depth,url_length\np,1,2,3\nq,4,5,6\n")
    assert bm.read_bags("t.csv", label=False)[0].n_features == 3


def test_tridents_job_folder():
    slide("job/20x/features_uni/s.h5", encoder="uni"), slide("job/20x/patches/s_patches.h5")
    assert bm.read_bags("job")[0].ids.tolist() == ["s"]
    slide("job/20x/features_conch/s.h5", encoder="conch")
    with pytest.raises(ValueError, match=r"choose .*features_conch, .*features_uni"):
        bm.read_bags("job")


def test_tridents_arrays_in_pt_files():
    torch = pytest.importorskip("torch", reason="needs torch, from the extra `encoders`")
    slide("20x/patches/s_patches.h5")
    Path("20x/features_uni").mkdir()
    torch.save(X[0], "20x/features_uni/s.pt")
    bags, _ = bm.read_bags("20x")
    np.testing.assert_array_equal(bags[0], X[0])
    assert (bags.encoder, bags.boxes[0][1].tolist()) == ("uni", [256, 0, 512, 256])


@pytest.mark.parametrize("name", ["s{}.h5", "h5_files/s{}.h5", "{}.npy"])
def test_a_folder_for_each_class(name):
    for k in range(6):
        slide(path := Path("f", ["normal", "tumor"][k % 2], name.format(k // 2)), k)
        if path.suffix == ".npy":
            np.save(path, X[k])
    bags, y = bm.read_bags("f")
    assert y.tolist() == [0, 0, 0, 1, 1, 1]
    np.testing.assert_array_equal(list(bags), X[[0, 2, 4, 1, 3, 5]])
    with pytest.warns(UserWarning, match="names recur in its subfolders"):
        assert bm.read_bags("f", label=False)[1] is None


def test_two_encoders_are_neither_mixed_nor_scored(capsys):
    for k in range(8):
        own = ["normal", "tumor"][k % 2] + f"/s{k}.h5"
        slide(f"old/{own}", k, encoder="alpha"), slide(f"new/{own}", k, extractor="beta")
        slide(f"both/{own}", k, encoder="alpha" if k else "beta")
    with pytest.raises(ValueError, match="encoder 'beta', where most have 'alpha': 's0'"):
        bm.read_bags("both")
    assert main(["fit", "old", "--inference", "laplace", "-o", "m.nc"]) == 0
    predict = ["predict", "m.nc", "new", "-o", "p.csv", "--no-maps"]
    assert (main(predict), main([*predict, "--any-encoder"])) == (1, 0)
    assert "'alpha' for the model, and 'beta' for new" in capsys.readouterr().err
    model, old, (new, y) = bm.load("m.nc"), bm.read_bags("old"), bm.read_bags("new")
    for mix in (
        lambda: model.predict(bm.Bags(new[:2])),
        lambda: model.transfer(new, y),
        lambda: bm.Bags.from_tasks({"a": old, "b": (new, y)}),
    ):
        with pytest.raises(ValueError, match=r"different encoders: 'alpha'.*'beta'"):
            mix()
    new.encoder = None
    np.testing.assert_array_equal(model.predict_proba(new), model.predict_proba(old[0]))


def test_slides_that_name_no_encoder_beside_others():
    slide("a.h5", encoder="alpha"), slide("b.h5", 1)
    with pytest.warns(UserWarning, match="of 'alpha', but b name no encoder"):
        bm.read_bags(".")
