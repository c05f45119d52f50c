"""Whether a few instances carry the label or the whole bag, on simulated bags."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.data.segments import Segments
from bayesmil.estimators.findings import RANKS_ONLY, locates_nothing
from bayesmil.images import region_map
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.sampling.subsets import Subsets
from tests.quick import SHORT, assembled

QUIET = {"progress": False, "random_state": 0}
QUICK = {"inference": "laplace", "draws": 200, **QUIET}


def whole(seed, n=160, size=30):
    """Every instance is shifted a little, and wild values are common in both classes."""
    y = np.arange(n) % 2
    return np.random.default_rng(seed).standard_t(3, (n, size, 4)) + 0.35 * y[:, None, None], y


def witnesses(seed, n=160, size=30):
    X, y = np.random.default_rng(seed).normal(size=(n, size, 4)), np.arange(n) % 2
    X[y == 1, 0, 0] += 4
    return X, y


def ring(seed, n=100):
    """A witness lies far out, in any direction."""
    X, y = np.random.default_rng(seed).normal(size=(n, 8, 3)), np.arange(n) % 2
    X[y == 1, 0] *= 4 / np.linalg.norm(X[y == 1, 0], axis=1, keepdims=True)
    return X, y


def sentence(model):
    return next(check.message for check in model.diagnose().checks if check.name == "focus")


@pytest.fixture(scope="module")
def of_whole():
    return bm.MIRVM(**QUICK).fit(*whole(0))


def test_the_default_covers_the_focus_that_made_the_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 6, 2)) + 0.5 * rng.normal(size=(400, 1, 2))
    mean = (z := X @ [3, -2] - 3).mean(axis=1, keepdims=True)
    y = (rng.random(z.shape) < expit(mean + 0.4 * (z - mean))).any(axis=1)
    model = bm.MIRVM(**QUIET).fit(X, y)
    lower, upper = np.quantile(model.idata_["posterior"]["focus"], [0.025, 0.975])
    assert 0.1 < lower < 0.4 < upper < 0.75
    assert model.focus_ == pytest.approx(model.idata_["posterior"]["focus"].mean().item(), abs=1e-6)
    assert model.diagnose().ok


def test_a_label_of_the_whole_bag_is_learned_and_said_to_be(of_whole):
    new, truth = whole(1, 1000)
    plain = bm.MIRVM(focus=1, **QUICK).fit(*whole(0))
    learned, fixed = (roc_auc_score(truth, m.predict_proba(new)[:, 1]) for m in (of_whole, plain))
    assert learned > roc_auc_score(truth, new.mean(axis=(1, 2))) - 0.02 > fixed
    assert of_whole.focus_ < 0.3
    assert plain.focus_ == 1
    assert sentence(of_whole).startswith("The whole bag carries the label")


def test_witnesses_keep_a_high_focus_and_their_maps():
    model, (new, truth) = bm.MIRVM(**QUICK).fit(*witnesses(0)), witnesses(1)
    assert sentence(model).startswith("A few instances carry the label")
    assert (np.argmax(model.predict_instance_proba(new[truth == 1]), axis=1) == 0).mean() > 0.85
    assert RANKS_ONLY not in bm.plots.bag_instances(model, new[:1]).axes[0].get_title()


def test_nothing_is_said_to_carry_random_labels():
    X, y = whole(0, 120, 10)
    y[:60] = np.random.default_rng(0).permutation(y[:60])
    X[60:] += 0.5 * y[60:, None, None]
    bags = bm.Bags(X, tasks=np.repeat(["noise", "real"], 60))
    model = bm.MultiTaskMIRVM(**QUICK).fit(bags, y)
    assert "or all carry the label in the tasks 'noise'" in sentence(model)
    assert not locates_nothing(model, bags[:1])
    assert "'real'" in sentence(model).partition("little skill")[0]


def test_automils_kernel_speaks_where_its_line_has_no_skill(brief):
    model = bm.AutoMIL(draws=100, **QUIET).fit(*ring(2))
    assert "little skill" in sentence(model.members_["linear"])
    assert sentence(model) == sentence(model.members_["kernel"])
    assert "little skill" not in sentence(model)


def test_maps_of_the_whole_bag_say_that_they_only_rank(of_whole):
    boxes = np.array([[k, 0, k + 1, 30] for k in range(30)])
    bag = bm.Bags(whole(1)[0][:1], boxes=[boxes])
    assert bm.plots.region_overlay(region_map(of_whole, bag)).get_supxlabel() == RANKS_ONLY
    assert RANKS_ONLY in bm.plots.bag_instances(of_whole, bag).axes[0].get_title()
    (proba,) = of_whole.predict_instance_proba(bag)
    assert np.corrcoef(proba, bag[0].sum(axis=1))[0, 1] > 0.9


@pytest.mark.parametrize("kernel", [{}, {"kernel": "rbf", "n_landmarks": 10}], ids=str)
def test_instances_make_up_their_bag_even_if_it_is_cut(kernel, monkeypatch):
    model, new = bm.MIRVM(**kernel, **QUICK).fit(*whole(0, 60)), whole(1, 1, 50)[0]
    monkeypatch.setattr("bayesmil.inference.blockwise.VALUES_AT_ONCE", 200 * 7)
    instances = model.predict_posterior(new, "instance").to_numpy()
    pooled = 1 - (1 - instances).prod(axis=-1, keepdims=True)
    np.testing.assert_allclose(pooled, model.predict_posterior(new), rtol=1e-5)


@pytest.mark.parametrize("focus", [0, 0.25])
def test_a_fixed_focus_follows_the_equation_and_is_saved(focus, tmp_path):
    X, y = whole(0, 60)
    bm.save(bm.MIRVM(focus=focus, **QUICK).fit(X, y), tmp_path / "model.nc")
    model = bm.load(tmp_path / "model.nc")
    draws = model.idata_["posterior"].isel(chain=0, draw=3)
    mean = (z := X @ draws["coef"].to_numpy() + draws["intercept"].item()).mean(1, keepdims=True)
    expected = 1 - expit(-mean - focus * (z - mean)).prod(axis=1)
    np.testing.assert_allclose(model.predict_posterior(X)[0, 3], expected, rtol=1e-5)
    assert model.focus_ == focus
    assert (RANKS_ONLY in bm.plots.bag_instances(model, X[:1]).axes[0].get_title()) == (not focus)


def test_each_task_has_its_own_focus():
    X, y = bm.Bags.from_tasks({"few": witnesses(0, 120, 12), "whole": whole(0, 240, 12)})
    model = bm.MultiTaskMIRVM(borrow="all", **SHORT, **QUIET).fit(X, y)
    assert model.focus_[0] > model.focus_[1] + 0.2


def test_a_sparse_model_keeps_the_focus(brief):
    model, (new, truth) = bm.SparseMIRVM(n_features=4, **QUICK).fit(*whole(0)), whole(1)
    assert model.focus_ == pytest.approx(model.members_["full"].focus_)
    full = model.members_["full"].predict_proba(new)
    assert np.abs(model.predict_proba(new) - full).mean() < 0.02
    assert roc_auc_score(truth, full[:, 1]) > 0.9


def test_subsets_know_their_bags_means_and_have_true_gradients():
    model, data, _ = assembled(bm.MIRVM(focus="learn"), *whole(0, 20, 400))
    rng, exact = np.random.default_rng(0), LogLikelihood.of(model, data)
    center = model.layout.join({"w": np.ones(4), "b": -6, "focus_logit": -1})
    draws = center + 0.2 * rng.normal(size=(20, 1, len(center)))
    subsets = Subsets.near(exact, draws, 24).completed(draws)
    few, block = subsets.subset.sources[0].whole, data.sources[0].whole
    means = Segments(data.bags.sizes).mean(block.rows.T)
    np.testing.assert_allclose(few.segments.mean(few.rows.T), means, atol=1e-5)
    steps = 1e-2 * np.eye(len(center))[:, None]
    rise = subsets(draws[0] + steps)[2]() - subsets(draws[0] - steps)[2]()
    np.testing.assert_allclose(subsets(draws[:1])[1][0, 0], rise / 2e-2, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("focus", [-0.1, 2, "auto", None, np.nan, True])
def test_another_focus_is_refused(focus):
    with pytest.raises(ValueError, match="focus"):
        bm.MIRVM(focus=focus).fit(*whole(0, 10))


def test_the_tails_are_heavy_on_sparse_truth_and_light_on_dense():
    dense = np.random.default_rng(0).normal(0, 0.4, 50)
    sets = (bm.datasets.make_bags(1000, coef=coef, random_state=0) for coef in (None, dense))
    few, many = (bm.MIRVM(**QUICK).fit(own.bags, own.y).idata_.attrs["tails"] for own in sets)
    assert few == 1
    assert many >= 3


def test_the_commands_say_what_carries_the_label(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = whole(0, 80)
    np.savez("bags.npz", X=np.vstack(X), sizes=np.full(80, 30), y=y)
    assert main(["fit", "bags.npz", "--inference", "laplace", "-o", "m.nc"]) == 0
    assert "The whole bag carries the label" in capsys.readouterr().out
    assert main(["report", "m.nc", "bags.npz", "-o", "r.html"]) == 0
    assert "The whole bag carries the label" in (tmp_path / "r.html").read_text()
    assert main(["fit", "bags.npz", "--inference", "laplace", "--focus", "0.5", "-o", "m.nc"]) == 0
    assert bm.load("m.nc").focus_ == 0.5
