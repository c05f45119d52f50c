"""scikit-learn's own checks, on every class of estimator with its default method of inference."""

import pytest
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_checks

import bayesmil as bm
from tests.quick import BRIEF, shorten_default_runs, shorten_members

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The checks fit each estimator some seventy times.
MODELS = {
    "MIRVM": (bm.MIRVM(**BRIEF), 50),
    "MultiTaskMIRVM": (bm.MultiTaskMIRVM(**BRIEF), 50),
    "SparseMIRVM": (bm.SparseMIRVM(max_features=2, draws=8), 50),
    "SCCMIL": (bm.SCCMIL(n_subcategories=2, n_init=1, draws=20, tol=0.1), 50),
    "SCCMIL-map": (bm.SCCMIL(inference="map", n_subcategories=2, C=30, tol=0.1), 50),
    "AutoMIL": (bm.AutoMIL(draws=20), 50),
    "MILRegressor": (bm.MILRegressor(**BRIEF), 40),
    "MILSurvival": (bm.MILSurvival(**BRIEF), 40),
    "MILOrdinal": (bm.MILOrdinal(**BRIEF), 40),
    "MultiClassMIL": (bm.MultiClassMIL(bm.MIRVM(**BRIEF, random_state=0)), 40),
}


@pytest.mark.parametrize(("model", "least"), MODELS.values(), ids=MODELS)
def test_check_estimator(model, least, monkeypatch):
    """Only one check may fail: draws cannot agree to seven digits on shuffled, repeated rows.

    tests/estimators/test_weights.py holds weights to repetition, within the error of the draws.
    """
    if isinstance(model, bm.SCCMIL | bm.AutoMIL | bm.SparseMIRVM):
        shorten_default_runs(monkeypatch.setitem, BRIEF)
        shorten_members(monkeypatch)
    if type(model) is not bm.MIRVM:  # One function reads every kind of sparse matrix.
        monkeypatch.setattr(estimator_checks, "_generate_sparse_data", lambda X: [("csr", X)])
    results = estimator_checks.check_estimator(
        model.set_params(random_state=0), on_fail=None, on_skip=None
    )
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    if isinstance(model, bm.MILOrdinal):  # These give it classes that have no order.
        del failed["check_classifiers_classes"], failed["check_classifiers_train"]
    assert {name: error for name, error in failed.items() if "equivalence" not in name} == {}
    # One wrong tag would switch nearly every check off.
    assert sum(result["status"] == "passed" for result in results) >= least


def test_every_estimator_is_checked():
    classes = [value for name in bm.__all__ if isinstance(value := getattr(bm, name), type)]
    estimators = {kind for kind in classes if issubclass(kind, BaseEstimator)}
    assert estimators == {type(model) for model, _ in MODELS.values()}
