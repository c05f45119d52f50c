import json
import pickle

import arviz as az
import h5py
import numpy as np
import pytest
import xarray as xr

import bayesmil as bm
from bayesmil.io.model_file import FORMAT_VERSION
from tests import fixtures
from tests.fixtures.offered import offered

X, Y = fixtures.inputs("mirvm-laplace")
every_saved_file = pytest.mark.parametrize(
    "file", sorted(fixtures.FOLDER.glob("v*/*.nc")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)


@pytest.fixture(scope="module")
def model():
    return bm.MIRVM(draws=50, random_state=np.random.RandomState(0)).fit(X, Y)


@pytest.fixture
def path(model, tmp_path):
    bm.save(model, tmp_path / "model.nc")
    return tmp_path / "model.nc"


@every_saved_file
def test_files_of_every_released_format_open_whole(file):
    loaded = bm.load(file)
    expected = json.loads(file.with_suffix(".json").read_text())
    for name, values in fixtures.outputs(loaded, fixtures.inputs(file.stem)[0]).items():
        np.testing.assert_allclose(values, expected[name], atol=1e-5)
    estimator = loaded[-1] if hasattr(loaded, "steps") else loaded
    assert {"posterior", "observed_data"} <= set(estimator.idata_.children)


@every_saved_file
def test_a_saved_model_offers_all_that_it_did(file, tmp_path):
    expected = json.loads(file.with_suffix(".offered.json").read_text())
    found = offered(bm.load(file), *fixtures.inputs(file.stem), tmp_path)
    for name, values in expected.items():
        if np.asarray(values).dtype.kind == "f":
            np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-5, err_msg=name)
        else:
            assert found[name] == values, name


def test_every_kind_has_a_fixture_of_the_current_format():
    present = {file.stem for file in fixtures.FOLDER.glob(f"v{FORMAT_VERSION}/*.nc")}
    assert present == set(fixtures.kinds())


def test_arviz_opens_the_file(model, path):
    summary = az.summary(az.from_netcdf(path), var_names="coef", kind="stats", round_to="none")
    np.testing.assert_allclose(summary["mean"], model.coef_)


def test_a_loaded_model_is_whole_and_can_replace_its_own_file(model, path):
    bm.save(bm.load(path), path)
    loaded = bm.load(path)
    assert loaded.idata_.identical(model.idata_)
    assert vars(loaded).keys() == vars(model).keys()


def test_no_training_value_is_in_the_file(path):
    assert not any(value.tobytes() in path.read_bytes() for bag in X[1:] for value in bag.ravel())


def test_a_failed_write_leaves_the_old_file(model, path, monkeypatch):
    def fail(self, target, **options):
        target.write_bytes(b"half")
        raise OSError("disk full")

    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(OSError, match="disk full"):
        bm.save(model, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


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


def test_another_programs_netcdf_file_is_refused(model, path):
    model.idata_.to_netcdf(path)
    with pytest.raises(ValueError, match="not a bayesmil model file"):
        bm.load(path)
