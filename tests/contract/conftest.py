from functools import partial

import pytest

import bayesmil as bm
from tests.contract.helpers import easy_bags

# Each entry makes a new, seeded estimator, with settings that are quick on tiny data.
ESTIMATORS = {
    "MIRVM-hierarchical": partial(bm.MIRVM, prior="hierarchical", random_state=0),
    "MIRVM-ard": partial(bm.MIRVM, prior="ard", random_state=0),
    "MIRVM-ridge": partial(bm.MIRVM, prior="ridge", random_state=0),
    "MultiTaskMIRVM": partial(bm.MultiTaskMIRVM, random_state=0),
    "SCCMIL": partial(bm.SCCMIL, n_subcategories=4, n_init=2, draws=100, random_state=0),
}


@pytest.fixture(scope="session", params=ESTIMATORS)
def make(request):
    """A factory of unfitted estimators."""
    return ESTIMATORS[request.param]


@pytest.fixture(scope="session")
def fitted(make):
    """An estimator fitted on `easy_bags()`. It is shared: do not change it."""
    return make().fit(*easy_bags())
