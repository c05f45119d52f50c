import json
import pickle
import re
import shutil
import subprocess
import sys
import warnings
from functools import cache

import arviz as az
import h5py
import numpy as np
import pytest
import xarray as xr

import bayesmil as bm
from bayesmil.io.atomic import atomic_path
from bayesmil.storage.file import FORMAT_VERSION
from bayesmil.storage.writing import groups_of, model_groups
from tests import fixtures
from tests.fixtures.offered import offered

X, Y = fixtures.inputs("mirvm-laplace")
FILES = sorted(fixtures.FOLDER.glob("v*/*.nc"))
opened = cache(bm.load)


def name_of(file):
    return f"{file.parent.name}-{file.stem}"


@pytest.fixture(scope="module")
def model():
    return bm.MIRVM(draws=50, random_state=np.random.RandomState(0)).fit(X, Y)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    bm.save(model, path := tmp_path_factory.mktemp("saved") / "model.nc", include_training=True)
    return path


@pytest.fixture
def path(saved, tmp_path):
    return shutil.copy(saved, tmp_path / "model.nc")


@pytest.mark.parametrize("file", FILES, ids=name_of)
def test_files_of_every_released_format_open_whole(file):
    loaded = opened(file)
    expected = json.loads(file.with_suffix(".json").read_text())
    for name, values in fixtures.outputs(loaded, fixtures.inputs(file.stem)[0]).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5)
    estimator = loaded[-1] if hasattr(loaded, "steps") else loaded
    whole = file.parent.name in ("v1", "v2") or file.stem == "whole"
    if file.parent.name != "v3" and hasattr(estimator, "focus"):
        assert {estimator.focus, *np.ravel(estimator.focus_)} == {1}
    assert {"posterior", "observed_data" if whole else "diagnosis"} <= set(
        estimator.idata_.children
    )


def correct(expected, found):
    """Where the first release was wrong: it stretched intervals to the mean, and judged kindly."""
    for level in ("bag", "instance"):
        draws = found[f"{level} quantiles"]
        for end, exact in zip(("lower", "upper"), np.reshape(draws, (2, -1)), strict=True):
            name = f"{level} interval: {end}"
            stretched = np.equal(expected[name], expected[f"{level} interval: mean"])
            expected[name] = np.where(stretched, exact, expected[name])
    assert {c.split(":")[0] for c in expected.pop("checks")} <= {
        c.split(":")[0] for c in found["checks"]
    }


@pytest.mark.parametrize("file", FILES, ids=name_of)
def test_a_saved_model_offers_all_that_it_did(file, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # Only tables.
    expected = json.loads(file.with_suffix(".offered.json").read_text())
    model, (X, y) = opened(file), fixtures.inputs(file.stem)
    found = offered(model, X, y, tmp_path)
    if "transfer evidence" in expected:  # It starts from the draws, and so gives other figures.
        expected = {name: own for name, own in expected.items() if not name.startswith("transfer")}
        with warnings.catch_warnings(action="ignore"):
            assert 0 <= model.set_params(inference="laplace").transfer(X, y).borrowing_ <= 1
    if file.parent.name == "v1":
        correct(expected, found)
    expected.pop("triage: information", None)  # It is gone.
    held = np.equal(expected.get("relevance: sd", []), 0)  # Their intervals were [0, 0].
    for name, values in expected.items():
        if held.any() and re.fullmatch(r"relevance: (sd|(effect_)?(lower|upper))", name):
            values = np.where(held, np.nan, values)
        if name.startswith("share") and file.stem != "calibrated":
            continue  # It was wrong, and is refused.
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-5, err_msg=name)
        else:
            assert found[name] == values, name


def test_an_earlier_survival_file_has_its_censoring_where_arviz_looks():
    idata = bm.load(fixtures.FOLDER / "v2" / "survival.nc").idata_
    events = fixtures.inputs("survival")[1][:, 1]
    np.testing.assert_array_equal(idata["constant_data"]["y"], events)
    assert [*idata["observed_data"].data_vars] == ["y"]


def test_every_kind_has_a_fixture_of_the_current_format():
    present = {file.stem for file in fixtures.FOLDER.glob(f"v{FORMAT_VERSION}/*.nc")}
    assert present == set(fixtures.kinds())


def test_arviz_opens_the_file(model, path):
    summary = az.summary(az.from_netcdf(path), var_names="coef", kind="stats", round_to="none")
    np.testing.assert_allclose(summary["mean"], model.coef_)


def test_a_loaded_model_is_whole_and_can_replace_its_own_file(model, path):
    bm.save(bm.load(path), path, include_training=True)
    loaded = bm.load(path)
    assert loaded.idata_.identical(model.idata_)
    assert vars(loaded).keys() == vars(model).keys()


def test_no_training_value_is_in_the_file(path):
    assert not any(value.tobytes() in path.read_bytes() for bag in X[1:] for value in bag.ravel())


def test_a_full_disk_is_named_and_leaves_the_old_file_and_the_model(path):
    resource = pytest.importorskip("resource")
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    model = bm.load(path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*model\.nc'"):
            bm.save(model, path, include_training=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
    bm.save(model, path)


@pytest.mark.parametrize("file", sorted(fixtures.FOLDER.glob("v1/*.nc")), ids=lambda f: f.stem)
def test_an_old_file_saved_again_loses_nothing(file, tmp_path):
    old = opened(file)
    with warnings.catch_warnings(action="error"):
        bm.save(old, tmp_path / "again.nc", include_training=True)
    new, X = bm.load(tmp_path / "again.nc"), fixtures.inputs(file.stem)[0]
    assert fixtures.outputs(new, X) == fixtures.outputs(old, X)
    assert repr(new) == repr(old)
    old, new = (model[-1] if hasattr(model, "steps") else model for model in (old, new))
    assert vars(new).keys() == vars(old).keys()
    assert new.idata_.identical(old.idata_)
    for name in vars(old).keys() - {
        "idata_",
        "members_",
        "_posterior",
        "_calibration",
        "_novelty",
        "_link",
        "estimator",
    }:
        np.testing.assert_equal(getattr(new, name), getattr(old, name), err_msg=name)


def test_an_attribute_that_has_no_place_is_named(path):
    model = bm.load(path)
    model.my_threshold = 0.3
    with pytest.warns(UserWarning, match="my_threshold"):
        bm.save(model, path)


def test_the_variables_have_names_and_dims(model, path):
    state = az.from_netcdf(path)["bayesmil/state"]
    assert state["posterior/draws_w"].dims == ("chain", "draw", "task", "column")
    np.testing.assert_array_equal(state["coef"], model.coef_)


def without_coef(state):
    del state["coef"]


def with_another_dim(state):
    scaling = state["posterior/function/predictor/scaling"]
    scaling.dataset = scaling.to_dataset().rename(column="other")


def with_a_new_variable(state):
    state["attention"] = xr.DataArray([1.0], dims="head")


def with_a_new_pooling(state):
    state["posterior/function/pooling"].attrs["kind"] = "attention"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (without_coef, "damaged: /bayesmil/state/coef is missing"),
        (with_another_dim, "damaged: .*/center has the dims"),
        (with_a_new_variable, "newer bayesmil: .*attention"),
        (with_a_new_pooling, "newer bayesmil: .*'attention'"),
    ],
)
def test_a_sound_file_that_breaks_the_schema_is_refused(model, path, monkeypatch, change, message):
    def changed(*arguments):
        tree = xr.DataTree.from_dict({k or "/": v for k, v in model_groups(*arguments).items()})
        change(tree["state"])
        return groups_of(tree)

    monkeypatch.setattr("bayesmil.storage.file.model_groups", changed)
    bm.save(model, path)
    with pytest.raises(ValueError, match=message):
        bm.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesmil_format_version"] = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="upgrade bayesmil"):
        bm.load(path)


def test_a_changed_value_is_noticed(path):
    with h5py.File(path, "r+") as file:
        file["posterior/coef"][0, 0, 0] += 1
    with pytest.raises(ValueError, match="damaged"):
        bm.load(path)


@pytest.mark.parametrize("spoil", [lambda b: b[: len(b) // 2], lambda b: b"", pickle.dumps])
def test_a_truncated_or_foreign_file_is_refused(path, spoil):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=r"model\.nc is damaged, or is not a bayesmil model"):
        bm.load(path)


@pytest.mark.parametrize("is_sealed", [True, False])
def test_damage_on_which_hdf5_would_loop_is_refused(path, is_sealed, monkeypatch):
    monkeypatch.setattr("bayesmil.storage.seal._SECONDS", 1)
    content = bytearray(path.read_bytes()[: None if is_sealed else -48])
    start = content.index(b"GCOL") + 16
    content[start : start + 64] = bytes(64)
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        bm.load(path)


def test_any_changed_byte_is_noticed(path):
    content = path.read_bytes()
    for at in np.random.default_rng(0).integers(len(content) - 48, size=50):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            bm.load(path)


def test_another_programs_netcdf_file_is_refused(model, path):
    model.idata_.to_netcdf(path)
    with pytest.raises(ValueError, match="not a bayesmil model file"):
        bm.load(path)


def test_a_large_first_layer_is_kept_once_and_comes_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("bayesmil.models.predictors.subcategories.MANY_WEIGHTS", 1000)
    monkeypatch.setattr("bayesmil.storage.first_layer.MANY_WEIGHTS", 1000)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3, 300)) * np.r_[0, 10.0 ** rng.uniform(-4, 4, 299)] + 7
    model = bm.SCCMIL(inference="ensemble", n_init=2, draws=200, n_subcategories=10, random_state=0)
    bm.save(model.fit(X, np.arange(20) % 2), path := tmp_path / "model.nc")
    assert path.stat().st_size < 3 * 200 * 10 * 300
    loaded = bm.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    name = "posterior/subcategory_coef"
    assert loaded.idata_[name].equals(model.idata_[name])


def test_what_a_killed_write_left_goes_with_the_next(tmp_path):
    write = "from bayesmil.io.atomic import atomic_path as a; import os, sys"
    write += "\nwith a(sys.argv[1], 'model') as path: path.touch(); os._exit(9)"
    assert subprocess.run([sys.executable, "-c", write, tmp_path / "a.nc"]).returncode == 9
    assert len([*tmp_path.iterdir()]) == 1
    with atomic_path(tmp_path / "b.nc", "model") as under_way:
        under_way.touch()
        with atomic_path(tmp_path / "c.nc", "model") as inner:
            inner.touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b.nc", "c.nc"]
