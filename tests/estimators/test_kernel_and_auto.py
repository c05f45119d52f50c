"""Kernel MIRVM and AutoMIL, on simulated bags whose positive instances no line separates."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

import bayesmil as bm
from bayesmil.data.training import Tasks
from bayesmil.inference.posteriors.average import stacking_weights
from bayesmil.models.predictors.rbf import Basis

CENTERS = 4 * np.vstack([np.eye(2, 3), -np.eye(2, 3)])


def clusters(n_bags, seed):
    """The first instance of a positive bag lies in one of four clusters."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    arrays = [rng.normal(size=(5, 3)) for _ in y]
    for array, label in zip(arrays, y, strict=True):
        array[0] += label * rng.choice(CENTERS)
    return bm.Bags(arrays, ids=[f"b{i}" for i in range(n_bags)]), y


(X, Y), (X_NEW, Y_NEW) = clusters(120, 0), clusters(100, 1)


def held_out_auc(model, bags=X_NEW):
    return roc_auc_score(Y_NEW, model.predict_proba(bags)[:, 1])


@pytest.fixture(scope="module")
def kernel():
    return bm.MIRVM(kernel="rbf", n_landmarks=120, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def auto():
    return bm.AutoMIL(random_state=0).fit(X, np.where(Y, "yes", "no"))


def test_the_basis_reproduces_the_rbf_kernel():
    bags, tasks = X[:8], np.zeros(8, dtype=int)
    basis = Basis.learn(bags, Tasks(), 100)[0].stretched(0.3)
    phi, rows = np.concatenate(list(basis.transform(bags, tasks))), np.concatenate(list(bags))
    expected = rbf_kernel(rows / np.ptp(rows, axis=0), gamma=0.5 / basis.length**2)
    np.testing.assert_allclose(phi @ phi.T, expected, atol=2e-3)


def test_the_kernel_finds_what_a_line_cannot(kernel):
    assert (
        held_out_auc(kernel) > 0.88 > 0.75 > held_out_auc(bm.MIRVM(inference="laplace").fit(X, Y))
    )


def test_prototypes_name_real_positive_training_instances(kernel):
    table = kernel.prototypes()
    for row in table.itertuples():
        instance = X[X.ids.tolist().index(row.bag)][row.instance]
        np.testing.assert_array_equal(kernel.landmarks_[row.landmark], instance)
    strongest = kernel.landmarks_[table[table["z"] > 0]["landmark"][:4]]
    assert (np.abs(strongest[:, :2]).max(axis=1) > 2).all()  # nearer a cluster than the rest
    with pytest.raises(ValueError, match='kernel="rbf"'):
        bm.MIRVM(inference="laplace").fit(X, Y).prototypes()


def test_a_linear_refit_forgets_the_kernel():
    model = bm.MIRVM(kernel="rbf", n_landmarks=10, inference="laplace").fit(X, Y)
    model.set_params(kernel="linear").fit(X, Y)
    assert vars(model).keys() == vars(clone(model).fit(X, Y)).keys()


def test_tasks_of_different_scale_share_a_kernel(tmp_path):
    bags, y = bm.Bags.from_tasks({"a": (X, Y), "b": ([100 * bag + 7 for bag in X], Y)})
    bm.save(bm.MultiTaskMIRVM(kernel="rbf", n_landmarks=80).fit(bags, y), tmp_path / "m.nc")
    model = bm.load(tmp_path / "m.nc")
    assert held_out_auc(model, bm.Bags([100 * b + 7 for b in X_NEW], tasks=["b"] * 100)) > 0.85
    assert set(model.prototypes()["task"]) == {"a", "b"}
    with pytest.raises(ValueError, match='transfer needs kernel="linear"'):
        model.transfer(X, Y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nuts_samples_the_kernel_model():
    short = {"draws": 150, "tune": 150, "chains": 2, "progress": False, "random_state": 0}
    model = bm.MIRVM(kernel="rbf", n_landmarks=60, inference="nuts", **short).fit(X, Y)
    assert held_out_auc(model) > 0.85


def test_stacking_weights_maximise_their_objective():
    proba = np.random.default_rng(0).beta([[4], [2]], 2, (2, 80))
    best = minimize_scalar(
        lambda w: -np.log([w, 1 - w] @ proba).sum() - 3 * np.log(w * (1 - w)), bounds=(0, 1)
    )
    np.testing.assert_allclose(stacking_weights(proba, 3), [best.x, 1 - best.x], atol=1e-4)


def test_left_out_probabilities_approximate_refits():
    data = bm.datasets.make_bags(60, 8, 3, size_range=(1, 4), random_state=0)
    model, others = (
        bm.MIRVM(precision=1.0, inference="laplace", draws=500, random_state=0),
        ~np.eye(60, dtype=bool),
    )
    refits = [
        model.fit(data.bags[rest], data.y[rest]).predict_proba(data.bags[~rest])[0, 1]
        for rest in others
    ]
    in_sample = model.fit(data.bags, data.y).predict_proba(data.bags)[:, 1]
    assert np.abs(model._left_out - refits).mean() < 0.4 * np.abs(in_sample - refits).mean()


def test_automil_is_the_documented_average_and_distrusts_the_line(auto):
    members = [member.predict_proba(X_NEW)[:, 1] for member in auto.members_.values()]
    expected = expit(1.3 * logit(auto.weights_.to_numpy() @ members))
    np.testing.assert_allclose(auto.predict_proba(X_NEW)[:, 1], expected)
    assert auto.weights_.sum() == pytest.approx(1)
    assert auto.weights_.idxmin() == "linear"
    assert held_out_auc(auto) > 0.88
    assert set(auto.members_["kernel"].predict(X_NEW)) == {"no", "yes"}


@pytest.mark.parametrize("level", ["bag", "instance"])
def test_automils_means_summarise_its_draws(auto, level):
    draws = auto.predict_posterior(X_NEW[:20], level).mean(("chain", "draw"))
    np.testing.assert_allclose(auto.predict_interval(X_NEW[:20], level)["mean"], draws, atol=0.03)


def test_automil_does_not_depend_on_n_jobs_and_has_a_verdict(auto):
    parallel = bm.AutoMIL(n_jobs=2, random_state=0).fit(X, Y)
    np.testing.assert_allclose(parallel.predict_proba(X_NEW), auto.predict_proba(X_NEW), atol=1e-6)
    assert "average of three" in str(auto.diagnose())
