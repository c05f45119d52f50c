"""A setting that does nothing in its combination is refused by name, and no other is."""

import pytest

import bayesmil as bm
from tests.contract.helpers import easy_bags


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (bm.MIRVM(length_scale=0.3), "length_scale"),
        (bm.MIRVM(n_landmarks=9), "n_landmarks"),
        (bm.MIRVM(inference="laplace", sample_kwargs={"cores": 1}), "sample_kwargs"),
        (bm.MIRVM(inference="laplace", tune=9), "tune"),
        (bm.MultiTaskMIRVM(prior="ard", precision=[1, 2, 3, 4]), "prior"),
        (bm.SCCMIL(margin=0.1), "margin"),
        (bm.SCCMIL(C=3), "C"),
        (bm.SCCMIL(inference="map", draws=9), "draws"),
        (bm.SCCMIL(inference="map", chains=2), "chains"),
    ],
    ids=str,
)
def test_an_idle_setting_is_refused(estimator, name):
    with pytest.raises(ValueError, match=f"^{name} has no effect"):
        estimator.fit(*easy_bags())


@pytest.mark.parametrize(
    "estimator",
    [
        bm.MIRVM(kernel="rbf", length_scale=0.3, n_landmarks=9, tol=0.1),
        bm.SCCMIL(n_subcategories=2, margin=0.4, C=300, loss="margin"),
    ],
    ids=str,
)
def test_the_same_settings_are_taken_where_they_work(estimator):
    X, y = easy_bags()
    assert estimator.set_params(random_state=0).fit(X, y).score(X, y) > 0.7


def test_transfer_does_not_blame_the_user_for_its_own_precisions():
    source = bm.MultiTaskMIRVM(prior="ard", random_state=0).fit(*easy_bags(1))
    X, y = easy_bags()
    assert source.transfer(X, y).score(X, y) > 0.7
