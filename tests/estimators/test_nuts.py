"""Real, seeded NUTS runs. The tests share one shape of problem, and so few compilations."""

import os
import pickle
import signal
import threading

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import cross_val_score

import bayesmil as bm
from bayesmil import plots

DATA = bm.datasets.make_bags(500, 3, 2, size_range=(1, 5), random_state=0)
X = bm.Bags(DATA.bags, ids=[f"bag {i}" for i in range(500)], feature_names=["a", "b", "c"])
Y = DATA.y
FEW = X[:60], Y[:60]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def nuts(**settings):
    short = {"draws": 50, "tune": 100, "chains": 2, "progress": False, "random_state": 0}
    return bm.MIRVM(inference="nuts", **short | settings)


@pytest.fixture(scope="module")
def model():
    return nuts(draws=800, tune=300).fit(X, Y)


def test_it_samples_weights_and_precisions(model):
    """benchmarks/graphs.py does the same for the other priors."""
    posterior = model.idata_["posterior"]
    np.testing.assert_allclose(posterior["coef"].mean(("chain", "draw")), DATA.coef, atol=0.5)
    assert (posterior["precision"].std(("chain", "draw")) > 0).all()


def test_the_graphs_weights_are_normal_given_gamma_precisions():
    graph = nuts().build_model(X, Y)
    w, precision, scale = pm.draw([graph["w"], graph["precision"], graph["scale"]], 3000, 0)
    local = stats.gamma((half := graph["tails"].get_value() / 2), scale=1 / half)
    assert stats.kstest((w * np.sqrt(precision)).ravel(), "norm").pvalue > 0.001
    assert (
        stats.kstest(((precision - 1 / 6**2) * scale[:, None] ** 2).ravel(), local.cdf).pvalue
        > 0.001
    )


def test_results_have_laplaces_names_and_dims(model):
    laplace = bm.MIRVM(inference="laplace").fit(X, Y).idata_
    for group in ("posterior", "log_likelihood", "posterior_predictive", "observed_data"):
        dims = [{k: v.dims for k, v in t[group].data_vars.items()} for t in (laplace, model.idata_)]
        assert dims[0] == dims[1]
    assert model.idata_["log_likelihood"]["bag"].values.tolist() == X.ids.tolist()
    assert "diverging" in model.idata_["sample_stats"]


def test_arviz_takes_the_result_as_it_is(model):
    assert az.summary(model.idata_, var_names="coef")["r_hat"].max() < 1.02
    assert az.psense_summary(model.idata_, var_names="coef")["prior"].max() < 0.1
    table = az.compare({"nuts": model.idata_, "auto": bm.MIRVM().fit(X, Y).idata_})
    assert np.ptp(table["elpd"]) < 3
    for plot in (az.plot_forest, az.plot_trace, az.plot_ppc_pava):
        assert plot(model.idata_, backend="matplotlib").viz["figure"].item().axes


def test_the_plot_against_laplace(model):
    laplace = bm.MIRVM(inference="laplace", random_state=0).fit(X, Y)
    figure = plots.laplace_vs_nuts(laplace, model, X)
    figure.draw_without_rendering()
    means, spread, proba, _ = figure.axes
    sd, approximate = (m.feature_relevance()["sd"] for m in (model, laplace))
    np.testing.assert_allclose(sd, model.idata_.posterior["coef"].std(("chain", "draw")))
    np.testing.assert_allclose(means.lines[0].get_data(), [model.coef_ / sd, laplace.coef_ / sd])
    np.testing.assert_allclose(spread.lines[0].get_ydata(), approximate / sd)
    np.testing.assert_allclose(proba.lines[0].get_ydata(), laplace.predict_proba(X)[:, 1])
    assert len(plots.laplace_vs_nuts(laplace, model).axes) == 2


def test_plots_that_do_not_apply_say_why(model):
    plt.close("all")
    unnamed = bm.MIRVM(inference="laplace").fit(list(X), Y)
    with pytest.raises(ValueError, match="no evidence path"):
        plots.evidence_path(model)
    with pytest.raises(ValueError, match="passed as laplace was fitted with inference='nuts'"):
        plots.laplace_vs_nuts(model, unnamed)
    with pytest.raises(ValueError, match="different features"):
        plots.laplace_vs_nuts(unnamed, model)
    assert not plt.get_fignums()


def test_bag_draws_are_the_noisy_or_of_instance_draws(model):
    instances = model.predict_posterior(X[:10], "instance")
    expected = 1 - (1 - instances).groupby("bag").prod()
    np.testing.assert_allclose(model.predict_posterior(X[:10]), expected, atol=1e-12)


def test_responsibility_equals_simulating_instance_labels(model):
    bag = X[[int(np.argmax(X.sizes))]]
    proba = model.predict_posterior(bag, "instance").values.reshape(-1, bag.sizes[0])
    labels = np.random.default_rng(0).random((400, *proba.shape)) < proba
    expected = (labels.sum(axis=0) / labels.any(axis=2).sum(axis=0)[:, None]).mean(axis=0)
    np.testing.assert_allclose(model.predict_responsibility(bag)["mean"], expected, atol=0.01)
    far = [np.tile(-1e4 * DATA.coef, (4, 1))]
    np.testing.assert_allclose(model.predict_responsibility(far)["mean"], 0.25)


def test_saving_and_pickling_keep_the_predictions(model, tmp_path):
    bm.save(model, tmp_path / "m.nc", include_training=True)
    for copy in (bm.load(tmp_path / "m.nc"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
        assert copy.idata_.identical(model.idata_)


def test_a_seed_gives_the_same_draws_on_any_number_of_cores():
    one, two = (nuts(sample_kwargs={"cores": n}).fit(*FEW).idata_["posterior"] for n in (1, 2))
    assert one.identical(two)


def test_cross_validation_does_not_recompile(model, monkeypatch):
    monkeypatch.setattr("nutpie.compile_pymc_model", None)
    scores = cross_val_score(nuts(), X[:200], Y[:200], cv=3, scoring="roc_auc", error_score="raise")
    assert scores.mean() > 0.7


def test_a_short_run_warns_and_says_what_to_do():
    with pytest.warns(ConvergenceWarning, match="draws"):
        nuts(draws=20).fit(*FEW)


def test_an_interrupt_leaves_no_half_fitted_model(model, request):
    # A process started in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    endless = nuts(tune=100_000)
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        endless.fit(X, Y)
    with pytest.raises(NotFittedError):
        endless.predict(X)


@pytest.mark.parametrize("options", [{"draws": 5}, {"no_such_option": 1}])
def test_bad_sample_kwargs_are_named(options):
    with pytest.raises(ValueError, match="sample_kwargs"):
        nuts(sample_kwargs=options).fit(X, Y)


def test_prior_predictive_in_one_call():
    tree = bm.MIRVM(random_state=0).sample_prior_predictive(X, Y, draws=400)
    assert tree["prior"]["coef"].dims == ("chain", "draw", "feature")
    share = tree["prior_predictive"]["y"].mean("bag")
    assert share.quantile(0.1) < 0.3 < 0.7 < share.quantile(0.9)
    figure = az.plot_ppc_tstat(tree, group="prior_predictive", t_stat="mean", backend="matplotlib")
    assert figure.viz["figure"].item().axes


def test_a_seeded_fit_does_not_depend_on_earlier_fits(model, monkeypatch):
    """Large bags start the intercept elsewhere, and share the compilation."""
    first = nuts().fit(*FEW).idata_["posterior"]
    monkeypatch.setattr("bayesmil.inference.nuts._compiled", {})
    nuts(draws=4, tune=4).fit([np.tile(bag, (20, 1)) for bag in X[:40]], Y[:40])
    assert nuts().fit(*FEW).idata_["posterior"].identical(first)
