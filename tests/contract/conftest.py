from functools import cache, partial

import numpy as np
import pytest

import bayesmil as bm
from tests.contract.helpers import WORDS, easy_bags, named
from tests.quick import SHORT

# Each entry makes a new, seeded estimator, with settings that are quick on tiny data.
ESTIMATORS = {
    "MIRVM": partial(bm.MIRVM, **SHORT, random_state=0),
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


def only(*names):
    """For further cases of code that all estimators share. Each estimator is given one case."""
    return pytest.mark.parametrize("make", names, indirect=True)


@pytest.fixture(params=ESTIMATORS)
def make(request):
    """A factory of unfitted estimators."""
    return ESTIMATORS[request.param]


@pytest.fixture
def least_score(make):
    """The held-out AUC or accuracy to reach in the tests that invite overfitting.

    SCC-MIL as published has no penalty on its first layer, and stops at one local optimum.
    """
    return 0.7 if make.keywords.get("inference") == "map" else 0.85


@cache
def _fitted(make, in_words):
    bags, y = easy_bags()
    if in_words:
        return make(positive=WORDS[1]).fit(named(bags), np.array(WORDS)[y])
    return make().fit(bags, y)


@pytest.fixture
def fitted(make):
    """An estimator fitted on `easy_bags()`. It is shared: do not change it."""
    return _fitted(make, False)


@pytest.fixture
def in_words(make):
    """The same, with named columns and `WORDS` for labels. It is shared too."""
    return _fitted(make, True)
