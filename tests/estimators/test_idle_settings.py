"""A setting that does nothing in its combination warns by name, and no other does."""

import warnings

import pytest

import bayesmil as bm
from tests.contract.helpers import easy_bags


def idle(estimator):
    with warnings.catch_warnings(record=True, action="always") as caught:
        estimator.fit(*easy_bags())
    return {str(w.message).split()[0] for w in caught if "has no effect" in str(w.message)}


@pytest.mark.parametrize(
    ("estimator", "names"),
    [
        (bm.MIRVM(length_scale=0.3, n_landmarks=9), "length_scale n_landmarks"),
        (bm.MIRVM(kernel="rbf", length_scale=0.3, n_landmarks=9, tol=0.1), ""),
        (bm.MIRVM(inference="laplace", sample_kwargs={"cores": 1}, tune=9), "sample_kwargs tune"),
        (bm.MultiTaskMIRVM(prior="ard", precision=[1, 2, 3, 4]), "prior"),
        (bm.SCCMIL(n_subcategories=2, margin=0.1, C=3, n_init=1), "margin C"),
        (bm.SCCMIL(n_subcategories=2, margin=0.1, C=3, loss="margin"), ""),
        (bm.SCCMIL(n_subcategories=2, C=3, inference="map", draws=9, chains=2), "draws chains"),
        (bm.AutoMIL(draws=50), ""),
    ],
    ids=str,
)
def test_idle_settings_are_named(estimator, names):
    assert idle(estimator) == set(names.split())


def test_transfer_does_not_blame_the_user_for_its_own_precisions():
    source = bm.MultiTaskMIRVM(prior="ard").fit(*easy_bags(1))
    assert idle(source.transfer(*easy_bags())) == set()
