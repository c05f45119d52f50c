from contextlib import contextmanager
from functools import partial

import pytest

import bayesmil as bm
from tests.contract.helpers import easy_bags

# Each entry makes a new, seeded estimator, with settings that are quick on tiny data.
ESTIMATORS = {
    "MIRVM": partial(bm.MIRVM, draws=25, tune=60, sample_kwargs={"max_length": 1}, random_state=0),
    "MIRVM-ard": partial(bm.MIRVM, prior="ard", draws=50, random_state=0),
    "MIRVM-rbf": partial(
        bm.MIRVM, kernel="rbf", n_landmarks=60, inference="laplace", draws=100, random_state=0
    ),
    "AutoMIL": partial(bm.AutoMIL, draws=30, random_state=0),
    "MultiTaskMIRVM": partial(
        bm.MultiTaskMIRVM, prior="ridge", inference="laplace", draws=200, random_state=0
    ),
    "SparseMIRVM": partial(
        bm.SparseMIRVM, inference="laplace", max_features=3, draws=100, random_state=0
    ),
    "SCCMIL": partial(bm.SCCMIL, n_subcategories=4, n_init=2, draws=100, random_state=0),
    "SCCMIL-map": partial(
        bm.SCCMIL, inference="map", n_subcategories=2, C=30, tol=0.1, random_state=0
    ),
}


@contextmanager
def short_runs(name):
    """The hundreds of fits here have very short runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayesmil.inference.network.chains._WINDOWS", (2, 5, 7, 6))
        patch.setattr("bayesmil.inference.network.short_run._USUAL_LENGTH", 1)
        patch.setattr("bayesmil.inference.network.short_run._ROUND", 15)
        if name == "AutoMIL":
            for member in ("automil", "whole_bags"):
                patch.setattr(f"bayesmil.estimators.{member}._LANDMARKS", 60)
            patch.setattr(
                "bayesmil.estimators.automil.MIRVM", partial(bm.MIRVM, inference="laplace")
            )
        yield


@pytest.fixture(scope="package", params=ESTIMATORS)
def make(request):
    """A factory of unfitted estimators."""
    with short_runs(request.param):
        yield ESTIMATORS[request.param]


@pytest.fixture(scope="package")
def least_score(make):
    """The held-out AUC or accuracy to reach in the tests that invite overfitting.

    SCC-MIL as published has no penalty on its first layer, and stops at one local optimum.
    """
    return 0.7 if make.keywords.get("inference") == "map" else 0.85


@pytest.fixture(scope="package")
def fitted(make):
    """An estimator fitted on `easy_bags()`. It is shared: do not change it."""
    return make().fit(*easy_bags())
