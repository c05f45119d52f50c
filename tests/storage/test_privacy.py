"""By default a model file holds nothing about any one training bag."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import bayesmil as bm
from bayesmil.inference.landmarks import _with_nearest
from tests import fixtures

N = 37
RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(N, 4, 7)), np.arange(N) % 2
X[Y == 1, 0, 0] += 3.5
AGES, TIMES = RNG.uniform(40, 80, N), RNG.uniform(1, 90, N)
COVARIATES = pd.DataFrame(
    {"age": AGES, "town": ["Onlytown", *"abc" * 12], "dose": [123.456, *[np.nan] * (N - 1)]}
)
BAGS = bm.Bags(
    X,
    ids=[f"MRN-{9000 + k}" for k in range(N)],
    tasks=["alone", *["rest"] * (N - 1)],
    covariates=COVARIATES,
)
QUICK = {"inference": "laplace", "draws": 30, "random_state": 0}

pytestmark = pytest.mark.filterwarnings("ignore")


def arrays_in(path):
    found = []
    with h5py.File(path) as file:
        file.visititems(lambda _, n: found.append(n[()]) if isinstance(n, h5py.Dataset) else None)
    return [np.asarray(array) for array in found]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (bm.AutoMIL(draws=30, random_state=0), Y),
        (bm.MultiTaskMIRVM(kernel="rbf", **QUICK), Y),
        (bm.MultiClassMIL(bm.MIRVM(**QUICK)), np.arange(N) % 3),
        (bm.MILSurvival(**QUICK), np.c_[TIMES, Y]),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.usefixtures("brief")
def test_a_file_holds_nothing_of_one_bag_and_does_the_same(model, y, tmp_path):
    bm.save(model.fit(BAGS, y), path := tmp_path / "model.nc")
    assert not any(text in path.read_bytes() for text in (b"MRN-", b"Onlytown"))
    floats = [array for array in arrays_in(path) if array.dtype.kind == "f"]
    values = np.concatenate([array.ravel() for array in floats])
    assert not np.isin([*AGES, *TIMES, 123.456, *X.ravel()], values).any()
    with h5py.File(path) as file:
        file.visit((names := []).append)
    assert not {"bag", "region", "labelled", "landmark_bag"} & {n.split("/")[-1] for n in names}
    stored = np.vstack([a.reshape(-1, 7) for a in floats if a.shape[-1:] == (7,)])
    assert np.nanmin(cdist(stored, np.vstack([*X, X.mean(axis=1)]))) > 0.05

    loaded = bm.load(path)
    assert loaded.predict_interval(BAGS).equals(model.predict_interval(BAGS))
    assert loaded.triage(BAGS).equals(model.triage(BAGS))
    assert loaded.diagnose() == model.diagnose()
    assert "observed_data" in model.idata_.children


def test_landmarks_are_means_of_three_patients_and_share_no_instance():
    rows, units = np.array([[0.0], [0.1], [1], [2], [9], [8], [7.5], [7]]), np.r_[0, 0, 1:7]
    assert _with_nearest(rows, units, np.array([0, 4])).tolist() == [[0, 2, 3], [4, 5, 6]]
    patients = np.arange(N) // 3
    alike = 5 * RNG.normal(size=(13, 1, 7))[patients] + X / 100
    model = bm.MIRVM(kernel="rbf", **QUICK).fit(bm.Bags(alike, groups=patients), Y)
    assert cdist(model.landmarks_, np.vstack(alike)).min() > 1


def test_a_transferred_kernel_keeps_its_width_and_can_be_saved(tmp_path):
    source = bm.MultiTaskMIRVM(kernel="rbf", n_landmarks=10, **QUICK).fit(X, Y)
    bm.save(source, path := tmp_path / "model.nc")
    bm.save(new := bm.load(path).transfer(X, Y), path)
    old, new = (model._posterior.function.predictor.basis for model in (source, new))
    assert new.length == pytest.approx(old.length)
    with pytest.warns(UserWarning, match="include_training"):
        assert "bag" not in bm.load(path).prototypes()


@pytest.mark.parametrize(
    "make",
    [
        lambda: bm.load(fixtures.FOLDER / "v1/automil.nc"),
        lambda: bm.load(fixtures.FOLDER / "v2/mirvm-rbf.nc"),
        lambda: bm.MIRVM(kernel="rbf", landmarks=X[:5, 0].round(4), **QUICK).fit(X, Y),
        lambda: bm.MIRVM(**QUICK).fit(bm.Bags(X, covariates={"patient": [*"abc" * 12, "a"]}), Y),
    ],
)
def test_what_needs_a_bag_is_saved_only_when_asked(make, tmp_path):
    with pytest.raises(ValueError, match="include_training=True"):
        bm.save(model := make(), path := tmp_path / "model.nc")
    assert not path.exists()
    bm.save(model, path, include_training=True)


def test_a_released_file_can_be_made_private(tmp_path):
    old, (bags, y) = bm.load(fixtures.FOLDER / "v2/survival.nc"), fixtures.inputs("survival")
    bm.save(old, path := tmp_path / "model.nc")
    new = bm.load(path)
    assert {*new.idata_.children} == {
        "posterior",
        "sample_stats",
        "log_prior",
        "evidence_path",
        "diagnosis",
    }
    assert new.predict_survival(bags, [1]).equals(old.predict_survival(bags, [1]))
    assert 1 < new.predict_survival(bags)["time"].max() / y[:, 0].max() < 1.34
