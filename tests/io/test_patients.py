"""Patients as bags, from a clinical table beside a table of slides."""

import h5py
import numpy as np
import pandas as pd
import pytest

import bayesmil as bm
from bayesmil.bags.stored import StoredBag
from bayesmil.datasets import make_study

OPTIONS = {"bag": "patient", "covariates": ["age", "site"]}


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path / "study", 12, random_state=0)


def read(study, **options):
    return bm.read_bags(study.slides, **{"labels": study.labels} | OPTIONS | options)


def features(study, slide):
    with h5py.File(study.slides / f"{slide}.h5") as file:
        return file["features"][:]


def edit(path, change, **options):
    change(pd.read_csv(path, dtype=str)).to_csv(path, index=False, **options)


def assert_same(first, second):
    assert first[0].ids.tolist() == second[0].ids.tolist()
    assert first[1].tolist() == second[1].tolist()
    np.testing.assert_array_equal(np.concatenate(list(first[0])), np.concatenate(list(second[0])))
    np.testing.assert_array_equal(first[0].covariates.iloc[:, 0], second[0].covariates.iloc[:, 0])


def test_a_patients_slides_are_one_bag_on_disk(study):
    (bags, y), (patients, slides) = read(study), map(pd.read_csv, study.labels)
    assert bags.ids.tolist() == patients["patient"].tolist()
    assert y.tolist() == (patients["diagnosis"] == "cancer").tolist()
    np.testing.assert_array_equal(bags.covariates["age"], patients["age"])
    for k, (_, own) in enumerate(slides.groupby("patient")["slide"]):
        parts = [features(study, slide) for slide in own]
        assert isinstance(bags._items[k], StoredBag)
        np.testing.assert_array_equal(bags[k], np.concatenate(parts))
        np.testing.assert_array_equal(bags._items[k][15:50], np.concatenate(parts)[15:50])
        assert list(bags.slides[k]) == np.repeat(own, [*map(len, parts)]).tolist()


def test_tables_as_users_save_them_give_the_same(study):
    clean = read(study)
    edit(study.labels[0], lambda t: t[::-1].fillna("[Not Available]"), sep=";")
    edit(study.labels[1], lambda t: t.rename(columns=str.upper).map(str.lower))
    assert_same(
        read(study, labels=study.labels[::-1]),
        (bm.Bags(clean[0], ids=np.char.lower(clean[0].ids)), clean[1]),
    )


def test_a_long_table_gives_the_same_as_the_folder(study, tmp_path):
    names = pd.read_csv(study.labels[1])["slide"]
    parts = [
        pd.DataFrame(features(study, s).astype(float)).add_prefix("f").assign(slide=s)
        for s in names
    ]
    pd.concat(parts).to_parquet(tmp_path / "patches.parquet", index=False)
    assert_same(
        bm.read_bags(tmp_path / "patches.parquet", labels=study.labels, **OPTIONS), read(study)
    )


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (1, lambda t: t[t["patient"] != "P003"], "not in slides.csv.*P003"),
        (0, lambda t: t[t["patient"] != "P003"], "not in patients.csv.*P003"),
        (1, lambda t: t.assign(patient=t["patient"].mask(t["slide"] == "P003-A")), "P003-A"),
        (0, lambda t: pd.concat([t, t[2:3].assign(age="5")]), "'P003' has conflicting.*'age'"),
        (1, lambda t: t.assign(site="moon"), "conflicting values of 'site'"),
        (0, lambda t: t.assign(age=t["age"].mask(t.index == 2, "old")), "'old', among numbers"),
    ],
)
def test_what_does_not_fit_is_named(study, table, change, message):
    edit(study.labels[table], change)
    with pytest.raises(ValueError, match=f"(?s){message}"):
        read(study)


def test_a_map_shows_one_slide_of_a_patient(study):
    bags, y = read(study)
    model = bm.MIRVM(inference="laplace", draws=50, random_state=0).fit(bags, y)
    bag = next(bags[[k]] for k, own in enumerate(bags.slides) if len(own.unique()) > 1)
    with pytest.raises(ValueError, match="pass slide="):
        bm.images.region_map(model, bag)
    for slide, own in model.predict_interval(bag, "instance").groupby("slide")["mean"]:
        found = bm.images.region_map(model, bag, slide=slide, crop=True).mean
        assert np.nanmax(found) == pytest.approx(own.max(), rel=1e-3)
