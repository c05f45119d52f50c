"""What ArviZ makes of each estimator's `idata_`, at the defaults, and that `diagnose` agrees."""

import warnings
from functools import cache, partial

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from arviz_stats.survival import kaplan_meier
from scipy import stats
from scipy.special import log_expit

import bayesmil as bm
from bayesmil.inference.checks.mixing import mixing

QUIET = {"progress": False, "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4, 3)) * [1, 1, 0]
SIGNAL = X[..., 0].max(axis=1) + 0.6 * RNG.normal(size=60)
Y = (SIGNAL > 1).astype(int)
TIME, LEAVES = RNG.exponential(np.exp(1 - SIGNAL)), RNG.exponential(1.5, 60)
TIMES = pd.DataFrame({"time": np.minimum(TIME, LEAVES), "event": TIME < LEAVES})
FITS = {
    "MIRVM": (bm.MIRVM(**QUIET), X, Y),
    "Laplace": (bm.MIRVM(inference="laplace", **QUIET), X, Y),
    "tasks": (bm.MultiTaskMIRVM(**QUIET), bm.Bags(X, tasks=["a", "b"] * 30), Y),
    "sparse": (bm.SparseMIRVM(n_features=1, **QUIET), X, Y),
    "SCCMIL": (bm.SCCMIL(n_subcategories=3, **QUIET), X, Y),
    "AutoMIL": (bm.AutoMIL(**QUIET), X, Y),
    "classes": (bm.MultiClassMIL(**QUIET), X, np.digitize(SIGNAL, [0.6, 1.4])),
    "measurement": (bm.MILRegressor(**QUIET), X, SIGNAL),
    "survival": (bm.MILSurvival(**QUIET), X, TIMES),
}
PREDICTIVE = {
    "classes": partial(az.plot_ppc_pava, data_type="categorical"),
    "measurement": az.plot_ppc_dist,
    "survival": partial(az.plot_ppc_censored, num_samples=5),
}


@cache
def fitted(name):
    estimator, *data = FITS[name]
    return estimator.fit(*data)


@pytest.mark.parametrize("name", FITS)
def test_arviz_summarises_and_plots_every_estimator(name):
    idata = fitted(name).idata_
    variable = "coef" if "coef" in idata["posterior"] else "bag_proba"
    dims = idata["posterior"][variable].dims[2:]
    one = {"var_names": variable, "coords": {dim: idata["posterior"][dim][:1] for dim in dims}}
    table = az.summary(idata, **one, kind="diagnostics", round_to="none")
    assert table[["ess_bulk", "ess_tail"]].min(axis=None) > (30 if name == "SCCMIL" else 400)
    assert (table["r_hat"] < 1.02).all() or name in ("Laplace", "SCCMIL")

    with warnings.catch_warnings(action="ignore"):
        loo = az.loo(idata, pointwise=True)
    assert -120 < loo.elpd < 0
    verdict = {check.name: check.status for check in fitted(name).diagnose().checks}
    assert (verdict["leave-one-out"] == "ok") == (loo.pareto_k <= loo.good_k).all() or name in (
        "sparse",
        "classes",
    )

    plots = [az.plot_trace(idata, **one), az.plot_forest(idata, **one)]
    if name != "Laplace":
        plots.append(az.plot_rank(idata, **one))
    if name not in ("Laplace", "AutoMIL"):
        assert {"diverging", "energy", "lp", "step_size"} <= {*idata["sample_stats"].data_vars}
        assert az.bfmi(idata)["energy"].min() > 0.3 or name == "SCCMIL"
        plots.append(az.plot_energy(idata))
    plots.append(PREDICTIVE.get(name, az.plot_ppc_pava)(idata))
    assert all(any(ax.has_data() for ax in plot.viz["figure"].item().axes) for plot in plots)
    plt.close("all")


def test_diagnose_reports_arvizs_figures():
    model = fitted("MIRVM")
    tables = (
        az.summary(model.idata_, group=group, kind="diagnostics", round_to="none")
        for group in ("posterior", "log_likelihood")
    )
    table = pd.concat(tables)
    rhat, bulk, tail = table["r_hat"].max(), table["ess_bulk"].min(), table["ess_tail"].min()
    assert "scale" in table.index
    said = f"at most {rhat:.3f}, bulk ESS at least {bulk:.0f}, and tail ESS at least {tail:.0f}"
    assert said in model.diagnose().checks[0].message


@pytest.mark.parametrize("fault", ["shifted", "wider", "sticky tail"])
def test_one_bad_quantity_is_found_among_many(fault):
    draws = np.random.default_rng(0).normal(size=(4, 1000, 300))
    if fault == "shifted":
        draws[0, :, 7] += 0.5
    elif fault == "wider":
        draws[0, :, 7] *= 2
    else:
        draws[:, 300:400, 7] += 4
    assert mixing([draws]).ess == pytest.approx(mixing([draws[..., 7]]).ess)
    assert mixing([draws]).ess < 400 < mixing([draws[..., 8:]]).ess


def test_arviz_sees_the_censoring():
    idata = fitted("survival").idata_
    times, alive = kaplan_meier(idata, "y")["y"].to_numpy()
    censored = stats.CensoredData.right_censored(TIMES["time"], ~TIMES["event"])
    np.testing.assert_allclose(alive, stats.ecdf(censored).sf.evaluate(times))
    assert [*idata["observed_data"].data_vars] == ["y"]


def densities(model, y):
    logits = model._posterior.logits(bm.Bags(X), "bag").reshape(*model._posterior.shape, -1)
    return log_expit((2 * y - 1) * logits)


def test_the_log_likelihood_is_that_of_the_fit_with_weights_and_beyond_the_kept_bags(monkeypatch):
    monkeypatch.setattr("bayesmil.data.training._MOST_BAGS", 40)
    weights = 1 + np.arange(60) % 3
    model = bm.MIRVM(draws=250, **QUIET).fit(X, Y, weights)
    group, expected = model.idata_["log_likelihood"], densities(model, Y) * weights
    np.testing.assert_allclose(group["y"], expected[..., group["bag"]])
    np.testing.assert_allclose(group["y"].sum("bag") + group["other_bags"], expected.sum(axis=-1))


def test_the_log_prior_follows_the_draws_that_borrowing_replaces():
    taught = {"precision": 1.0, "prior_mean": [0, 2.0, 0], "borrow": "learn"}
    model = bm.MIRVM(draws=250, **taught, **QUIET).fit(X, Y)
    assert 0.02 < model.borrowing_ < 0.9
    posterior, log_prior = model.idata_["posterior"], model.idata_["log_prior"]
    size = stats.norm.logpdf(posterior["bag_size_coef"], -0.5, 0.5)
    np.testing.assert_allclose(log_prior["bag_size_coef"], size, atol=1e-5)
    w = posterior["coef"].to_numpy()[..., :2] * X.std(axis=(0, 1))[:2]
    own = np.isclose(log_prior["coef"], stats.norm.logpdf(w, [0, 2.0]).sum(axis=-1), atol=1e-4)
    assert own.mean() == pytest.approx(model.borrowing_, abs=0.01)
    assert np.ptp(log_prior["coef"].to_numpy()[~own]) == 0
    assert np.ptp(log_prior["scale_alone"].to_numpy()[own]) == 0 < log_prior["scale_alone"].std()


def test_the_default_mixes_on_real_bags(shared):
    with np.load(shared / "benchmarks" / "musk1.npz") as file:
        bags, y = np.split(file["X"], np.cumsum(file["sizes"])[:-1]), file["y"]
    model = bm.MIRVM(**QUIET).fit(bags, y)
    posterior = model.idata_["posterior"].to_dataset()[["coef", "intercept"]]
    assert posterior["coef"].shape == (4, 1000, 166)
    assert az.rhat(posterior).to_dataarray().max() <= 1.02
    assert min(az.ess(posterior, method=m).to_dataarray().min() for m in ("bulk", "tail")) >= 400
    assert model.diagnose().ok
    assert "leave-one-out" in repr(model.diagnose()).splitlines()[0]
