"""SCC-MIL's fits and summaries, on simulated bags."""

import arviz as az
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import bayesmil as bm
from tests.contract.helpers import assert_learned, assert_same_predictions, easy_bags, named

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BAGS, Y = easy_bags(n_bags=60)
NEW_BAGS, NEW_Y = easy_bags(1, n_bags=60)
NEW = named(NEW_BAGS)


def make(**settings):
    small = {"n_subcategories": 3, "progress": False, "random_state": 0}
    return bm.SCCMIL(**small | settings)


@pytest.fixture(scope="module", params=["auto", "ensemble", "map", "nuts"])
def model(request):
    short = {"draws": 200, "tune": 200, "chains": 2} if request.param == "nuts" else {}
    return make(inference=request.param, **short).fit(named(BAGS), Y)


def instance_draws(model):
    """Per new bag, an array of shape (draws, instances)."""
    draws = model.predict_posterior(NEW, "instance").to_numpy()
    return np.split(draws.reshape(-1, draws.shape[-1]), np.cumsum(NEW.sizes)[:-1], axis=1)


def test_it_learns_and_survives_saving(model, tmp_path):
    assert_learned(model, NEW, NEW_Y)
    bm.save(model, tmp_path / "model.nc")
    loaded = bm.load(tmp_path / "model.nc")
    assert_same_predictions(loaded, model, NEW)
    assert loaded.top_instances(NEW).equals(model.top_instances(NEW))
    assert str(loaded.diagnose()) == str(model.diagnose())


@pytest.mark.parametrize("level", ["bag", "instance"])
def test_means_match_draws(model, level):
    draws = model.predict_posterior(NEW, level).mean(["chain", "draw"])
    np.testing.assert_allclose(model.predict_interval(NEW, level)["mean"], draws, atol=1e-9)


def test_the_draws_in_idata_give_the_predictions(model):
    draws = (
        model.idata_["posterior"].dataset.stack(sample=("chain", "draw")).transpose("sample", ...)
    )
    coef, bias, w, b, r = (
        draws[name].to_numpy()
        for name in (
            *(f"subcategory_{s}" for s in ("coef", "intercept", "weights")),
            "intercept",
            "r",
        )
    )
    logits = [np.matvec(expit(bag @ coef.mT + bias[:, None]), w) + b[:, None] for bag in NEW]
    focus = draws["focus"].to_numpy()[:, None] if model.inference != "map" else 1
    regions = [expit(focus * z + (1 - focus) * z.mean(axis=1, keepdims=True)) for z in logits]
    bags = [((p ** r[:, None]).mean(axis=1) ** (1 / r)).mean() for p in regions]
    np.testing.assert_allclose(model.predict_proba(NEW)[:, 1], bags, atol=1e-3)
    np.testing.assert_allclose(
        np.hstack(model.predict_instance_proba(NEW)), np.hstack(regions).mean(axis=0), atol=1e-9
    )


def test_exceedance_equals_counts_of_draws(model):
    above = [draws > 0.3 for draws in instance_draws(model)]
    for ours, bag in zip(model.predict_exceedance(NEW, threshold=0.3), above, strict=True):
        np.testing.assert_allclose(ours, bag.mean(axis=0))


def test_responses_and_top_instances_equal_brute_force(model, monkeypatch):
    monkeypatch.setattr("bayesmil.estimators.sccmil._INSTANCES_AT_ONCE", 20)
    expected = [expit(b @ model.subcategory_coef_.T + model.subcategory_intercept_) for b in NEW]
    np.testing.assert_allclose(np.vstack(model.predict_subcategories(NEW)), np.vstack(expected))
    table = model.top_instances(NEW, top=4)
    assert list(table["subcategory"]) == [0] * 4 + [1] * 4 + [2] * 4
    for k, rows in table.groupby("subcategory"):
        np.testing.assert_allclose(rows["response"], np.sort(np.vstack(expected)[:, k])[:-5:-1])
        assert set(rows["weight"]) == {model.subcategory_weights_[k]}
        for row in rows.itertuples():
            bag = expected[list(NEW.ids).index(row.bag)]
            assert bag[row.instance, k] == pytest.approx(row.response)
    assert len(model.top_instances(NEW[:1], top=99)) == 3 * NEW.sizes[0]


def test_arviz_and_diagnose(model):
    posterior = model.idata_["posterior"]
    assert list(posterior["feature"].to_numpy()) == list(model.feature_names_in_)
    assert ((posterior["r"] >= 1) & (posterior["r"] <= 100)).all()
    means = az.summary(model.idata_, var_names="bag_proba", kind="stats", round_to=6)["mean"]
    np.testing.assert_allclose(means, model.predict_proba(named(BAGS))[:, 1], atol=1e-5)
    verdict = str(model.diagnose())
    assert "generalised" not in verdict
    assert ("point estimate" in verdict) == (model.inference == "map")
    if model.inference != "map":
        assert Y.size * np.log(0.5) < az.loo(model.idata_).elpd < 0
    if model.inference == "nuts":
        assert az.rhat(model.idata_, var_names="bag_proba")["bag_proba"].max() < 1.1
        assert posterior["r"].std() > 0.1


@pytest.mark.parametrize("init", ["kmeans", "random"])
@pytest.mark.parametrize(("loss", "count"), [("margin", 1), ("margin", 4), ("cross_entropy", 4)])
def test_the_published_method_and_its_attributes(init, loss, count):
    model = make(inference="map", init=init, loss=loss, n_subcategories=count).fit(BAGS, Y)
    assert_learned(model, BAGS, Y)
    # With no penalty on its weights, a lone sub-category becomes a step that overfits.
    assert_learned(model, NEW_BAGS, NEW_Y, least_auc=0.7 if count == 1 else 0.85)
    assert 1 <= model.r_ <= 100
    responses = model.predict_subcategories(NEW_BAGS)
    proba = [expit(q @ model.subcategory_weights_ + model.intercept_) for q in responses]
    expected = [np.mean(p**model.r_) ** (1 / model.r_) for p in proba]
    np.testing.assert_allclose(model.predict_proba(NEW_BAGS)[:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("inference", ["auto", "ensemble", "map"])
def test_r_fixed_at_one_pools_by_the_mean(inference):
    model = make(inference=inference, learn_r=False).fit(BAGS, Y)
    assert model.r_ == 1
    means = [proba.mean() for proba in model.predict_instance_proba(NEW_BAGS)]
    np.testing.assert_allclose(model.predict_proba(NEW_BAGS)[:, 1], means)


def test_a_posterior_under_the_margin_loss_is_labelled():
    model = make(loss="margin").fit(BAGS, Y)
    assert_learned(model, NEW_BAGS, NEW_Y)
    assert "generalised" in model.idata_.attrs["posterior_kind"]
    assert "generalised" in str(model.diagnose())


def test_prior_predictive():
    tree = make(loss="margin").sample_prior_predictive(BAGS, Y, draws=400)
    assert tree["prior_predictive"]["y"].shape == (1, 400, 60)
    assert 0.4 < tree["prior_predictive"]["y"].mean() < 0.7
    weights = tree["prior"]["subcategory_weights"] / tree["prior"]["second_layer_scale"]
    assert float(weights.std()) == pytest.approx(16 / 3**0.5, rel=0.1)


def test_on_separate_clusters_it_beats_a_line_and_doubts_what_is_new():
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    centers = 4 * np.vstack([np.eye(2, 6), -np.eye(2, 6)])
    labels = [np.arange(6) < 2 * label for label in y]
    bags = bm.Bags(rng.normal(size=(6, 6)) + np.outer(on, rng.choice(centers)) for on in labels)
    test, truth = bags[200:], np.concatenate(labels[200:])
    models = [cls(random_state=0).fit(bags[:200], y[:200]) for cls in (bm.SCCMIL, bm.MIRVM)]
    ours, line = (roc_auc_score(truth, np.hstack(m.predict_instance_proba(test))) for m in models)
    assert ours > max(0.9, line + 0.15)
    moved = [bag + 8 * np.eye(6)[2 + i % 4] for i, bag in enumerate(test)]
    near, far = (models[0].predict_interval(X, "instance") for X in (test, moved))
    assert (far["upper"] - far["lower"]).mean() > 1.3 * (near["upper"] - near["lower"]).mean()


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_subcategories", 0), ("loss", "hinge"), ("margin", 0.6), ("r", 0.5), ("C", 0), ("init", 1)],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        make(**{name: value}).fit(BAGS, Y)


def test_the_seed_decides_neither_the_prior_nor_the_maps():
    models = [bm.SCCMIL(progress=False, random_state=seed).fit(BAGS, Y) for seed in (1, 2)]
    first, second = (m.predict_interval(NEW_BAGS, "instance")[["lower", "upper"]] for m in models)
    assert (first - second).abs().max(axis=1).quantile(0.9) < 0.08
    for model in models:
        rhat = az.rhat(model.idata_, var_names=["bag_proba", "region_proba"])
        assert model.idata_["posterior"].sizes["chain"] == 4
        assert max(rhat["bag_proba"].max(), rhat["region_proba"].max()) < 1.05
        assert model.diagnose().checks[0].status != "warning"
    regions = models[0].idata_["posterior"]["region_proba"].mean(("chain", "draw"))
    expected = np.hstack(models[0].predict_instance_proba(BAGS))[regions["region"]]
    np.testing.assert_allclose(regions, expected, atol=1e-4)

    models[0].idata_["posterior"]["region_proba"].values[0, :, 7] += 0.5
    assert not models[0].diagnose().ok
    assert "Maps change with the seed" in " ".join(str(models[0].diagnose()).split())


def test_many_features_that_no_label_reaches_cost_little():
    """Few bags, whose instances all differ a little by the label, and much among themselves."""
    rng, y = np.random.default_rng(0), np.arange(240) % 2
    X = rng.normal(size=(240, 12, 300)) + 3 * rng.normal(size=(240, 12, 5)) @ rng.normal(
        size=(5, 300)
    )
    X += 0.2 * y[:, None, None] * rng.normal(size=300)
    model = make(n_subcategories=8, draws=200).fit(X[:40], y[:40])
    assert roc_auc_score(y[40:], model.predict_proba(X[40:])[:, 1]) > 0.97


def test_a_large_bag_is_focused_on_its_whole_mean(monkeypatch):
    model, bag = make(draws=40).fit(BAGS, Y), [np.vstack(NEW_BAGS)]
    (whole,) = model.predict_instance_proba(bag)
    monkeypatch.setattr("bayesmil.inference.blockwise.VALUES_AT_ONCE", 1_000)
    np.testing.assert_allclose(model.predict_instance_proba(bag)[0], whole, atol=1e-9)


def test_no_training_bag_lies_in_the_span_of_the_draws():
    X = np.random.default_rng(0).normal(size=(24, 1, 100))
    model = make(draws=40).fit(X, np.arange(24) % 2)
    coef = model.idata_["posterior"]["subcategory_coef"].to_numpy().reshape(-1, 100) * X.std(0)
    rows = ((X - X.mean(0)) / X.std(0))[:, 0].T
    outside = rows - coef.T @ np.linalg.lstsq(coef.T, rows, rcond=1e-6)[0]
    assert (np.linalg.norm(outside, axis=0) / np.linalg.norm(rows, axis=0)).min() > 0.1


def test_constant_features_give_the_base_rate():
    model = make(draws=200).fit(X := np.ones((12, 5, 3)), np.arange(12) % 2)
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=0.06)
