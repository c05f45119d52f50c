"""Kernel MIRVM and AutoMIL, on simulated bags whose positive instances no line separates."""

import joblib
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

import bayesmil as bm
from bayesmil.data.shards import Shards
from bayesmil.data.tasks import Tasks
from bayesmil.estimators.whole_bags import SetKernelMIL
from bayesmil.inference.landmarks import Landmarks
from bayesmil.inference.posteriors.average import learn_sharpening, shifted, stacking_weights
from tests.quick import SHORT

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
    rows = np.concatenate(list(bags := X[:8]))
    basis = Landmarks.given(Shards.of(bags, Tasks()), rows).basis.stretched(0.3)
    phi = np.concatenate(list(basis.phi(bags, 0)))
    expected = rbf_kernel(rows / np.ptp(rows, axis=0), gamma=0.5 / basis.length**2)
    np.testing.assert_allclose(phi @ phi.T, expected, atol=2e-3)


def test_the_kernel_finds_what_a_line_cannot(kernel):
    assert (
        held_out_auc(kernel) > 0.88 > 0.75 > held_out_auc(bm.MIRVM(inference="laplace").fit(X, Y))
    )


def test_prototypes_name_real_positive_training_instances(kernel):
    table = kernel.prototypes()
    examples = [X[X.ids.tolist().index(row.bag)][row.instance] for row in table.itertuples()]
    apart = np.linalg.norm(kernel.landmarks_[table["landmark"]] - examples, axis=1)
    assert 0 < apart.min() < np.median(apart) < 0.5
    strongest = kernel.landmarks_[table[table["z"] > 0]["landmark"][:4]]
    assert (np.abs(strongest[:, :2]).max(axis=1) > 2).all()  # nearer a cluster than the rest
    with pytest.raises(ValueError, match='kernel="rbf"'):
        bm.MIRVM(inference="laplace").fit(X, Y).prototypes()


def test_a_linear_refit_forgets_the_kernel():
    model = bm.MIRVM(kernel="rbf", n_landmarks=10, inference="laplace").fit(X, Y)
    model.set_params(kernel="linear", n_landmarks=bm.MIRVM().n_landmarks).fit(X, Y)
    assert vars(model).keys() == vars(clone(model).fit(X, Y)).keys()


def test_tasks_of_different_scale_share_a_kernel(tmp_path):
    bags, y = bm.Bags.from_tasks({"a": (X, Y), "b": ([100 * bag + 7 for bag in X], Y)})
    model = bm.MultiTaskMIRVM(kernel="rbf", n_landmarks=80, **SHORT, random_state=0)
    bm.save(model.fit(bags, y), tmp_path / "m.nc", include_training=True)
    model = bm.load(tmp_path / "m.nc")
    assert held_out_auc(model, bm.Bags([100 * b + 7 for b in X_NEW], tasks=["b"] * 100)) > 0.85
    assert set(model.prototypes()["task"]) == {"a", "b"}
    model.set_params(inference="laplace", draws=200, tune=bm.MIRVM().tune, sample_kwargs=None)
    new = model.transfer([bag / 9 - 3 for bag in X[:30]], Y[:30])
    assert (
        held_out_auc(
            clone(new).fit([bag / 9 - 3 for bag in X[:30]], Y[:30]), [bag / 9 - 3 for bag in X_NEW]
        )
        > 0.8
    )
    assert set(new.prototypes()["bag_task"]) == {"a", "b"}


def test_stacking_weights_maximise_their_objective():
    proba = np.random.default_rng(0).beta([[4], [2]], 2, (2, 80))
    best = minimize_scalar(
        lambda w: -np.log([w, 1 - w] @ proba).sum() - 3 * np.log(w * (1 - w)), bounds=(0, 1)
    )
    np.testing.assert_allclose(
        stacking_weights(proba, np.ones(80), 3), [best.x, 1 - best.x], atol=1e-4
    )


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
    left_out = model.idata_["fit_stats"]["left_out_proba"].to_numpy()
    assert np.abs(left_out - refits).mean() < 0.4 * np.abs(in_sample - refits).mean()


def test_automil_is_the_documented_average_and_distrusts_the_line(auto):
    members = [member.predict_proba(X_NEW)[:, 1] for member in auto.members_.values()]
    expected = expit(auto._posterior.sharpening * logit(auto.weights_.to_numpy() @ members))
    several = bm.Bags(X_NEW).sizes > 1
    np.testing.assert_allclose(auto.predict_proba(X_NEW)[several, 1], expected[several])
    assert auto.weights_.sum() == pytest.approx(1)
    assert auto.weights_["linear"] < auto.weights_["kernel"]
    assert held_out_auc(auto) > 0.88
    assert set(auto.members_["kernel"].predict(X_NEW)) == {"no", "yes"}


@pytest.mark.parametrize("level", ["bag", "instance"])
def test_automils_means_summarise_its_draws(auto, level):
    draws = auto.predict_posterior(X_NEW[:20], level).mean(("chain", "draw"))
    np.testing.assert_allclose(auto.predict_interval(X_NEW[:20], level)["mean"], draws, atol=0.03)


def test_automil_does_not_depend_on_n_jobs_and_has_a_verdict(auto):
    with joblib.parallel_config(backend="threading"):  # test_cluster.py fits them in processes.
        parallel = bm.AutoMIL(n_jobs=2, random_state=0).fit(X, Y)
    np.testing.assert_allclose(parallel.predict_proba(X_NEW), auto.predict_proba(X_NEW), atol=1e-6)
    assert "average of several" in str(auto.diagnose())


def test_a_bag_of_one_is_its_instance_and_the_set_kernel_scores_none(auto):
    rows = np.concatenate(list(X_NEW[:3]))
    proba = auto.predict_proba([*rows[:, None], X_NEW[0]])[:-1, 1]
    np.testing.assert_allclose(proba, np.concatenate(auto.predict_instance_proba(rows)), atol=1e-6)
    with pytest.raises(ValueError, match="judges whole bags"):
        auto.members_["set"].predict_instance_proba(X_NEW)


@pytest.mark.parametrize("factor", [0.7, 1.5])
def test_the_sharpening_is_that_which_the_labels_need(factor):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, 5000)
    right = expit(logits * np.where(rng.random(5000) < expit(factor * logits), 1, -1))
    assert learn_sharpening(right, np.ones(5000)) == pytest.approx(factor, rel=0.06)


def test_the_set_kernel_sees_a_spread_that_no_instance_shows():
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    bags = rng.normal(size=(160, 60, 3)) * (1 - 0.2 * y)[:, None, None]
    model = SetKernelMIL(draws=50, random_state=0).fit(bags[:80], y[:80])
    assert model.score(bags[80:], y[80:]) > 0.9


def test_landmarks_do_not_depend_on_the_order():
    found = [
        Landmarks.among(Shards.of(bags, Tasks()), 40).values
        for bags in (X, bm.Bags([b[::-1] for b in X[::-1]]))
    ]
    np.testing.assert_allclose(*found)
    assert len(np.unique(found[0], axis=0)) == 40


@pytest.mark.parametrize(
    "model",
    [
        bm.MIRVM(kernel="rbf", n_landmarks=60, inference="laplace"),
        bm.SCCMIL(n_subcategories=5, n_init=2, draws=100),
    ],
    ids=["kernel", "sccmil"],
)
def test_rare_witnesses_among_sparse_words_are_found(model):
    """Most posts have a word or two, and one post in a positive bag has many of its topic's."""
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    bags = rng.exponential(0.1, (160, 20, 150)) * (rng.random((160, 20, 150)) < 0.01)
    bags[y == 1, 0, :100] += rng.exponential(0.5, (80, 100)) * (rng.random((80, 100)) < 0.1)
    model.set_params(random_state=0).fit(bags[:80], y[:80])
    assert roc_auc_score(y[80:], model.predict_proba(bags[80:])[:, 1]) > 0.85


def test_draws_are_shifted_to_their_mean_however_skewed():
    rng, target = np.random.default_rng(0), np.array([-12.0, -3, 0.5, 4, 15])
    draws = np.where(rng.random((1000, 5)) < 0.3, rng.exponential(600, (1000, 5)), 2)
    np.testing.assert_allclose(logit(expit(shifted(draws, target)).mean(0)), target, atol=0.01)
