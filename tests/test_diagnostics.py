import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import bayesmil as bm
from bayesmil.data.training import Tasks, Training
from bayesmil.datasets import make_bags
from bayesmil.diagnostics import kfold_elpd
from bayesmil.estimators.folds import make_folds
from bayesmil.inference.checks import diagnose
from bayesmil.inference.checks.loo import check_loo
from bayesmil.inference.idata import assemble, draws_dataset, pointwise_groups
from bayesmil.models.likelihoods.bernoulli import Bernoulli


def fit(data, **settings):
    return bm.MIRVM(random_state=0, **{"draws": 200, "inference": "laplace"} | settings).fit(
        data.bags, data.y
    )


def checks(idata):
    with warnings.catch_warnings(action="error"):
        return {check.name: check for check in diagnose(idata).checks}


def sampled(*, chains=4, draws=500, overconfidence=1.0, spread=0.05, **attrs):
    """A tree shaped like a healthy NUTS fit, with one constant weight."""
    rng = np.random.default_rng(0)
    coef = rng.normal(size=(chains, draws, 3)) * [1, 1, 0]
    truth = rng.logistic(size=300)
    y = (rng.logistic(size=300) < truth).astype(int)
    logits = overconfidence * truth + spread * rng.normal(size=(chains, draws, 300))
    flags = {n: ((), np.zeros((chains, draws), bool)) for n in ("diverging", "maxdepth_reached")}
    groups = {
        "posterior": draws_dataset({"coef": (("feature",), coef)}, {}),
        "sample_stats": draws_dataset(flags, {}),
        **pointwise_groups(
            logits, Training(bm.Bags(np.ones((300, 1, 1))), y, Tasks(), []), rng, Bernoulli()
        ),
    }
    return assemble(groups, **{"inference": "nuts", "n_bags": 300} | attrs)


@pytest.fixture(scope="module")
def data():
    return make_bags(120, 4, 2, random_state=0)


def test_plain_folds_are_scikit_learns(data):
    expected = StratifiedKFold(5, shuffle=True, random_state=3).split(data.y, data.y)
    np.testing.assert_equal(make_folds(data.bags, data.y, cv=5, random_state=3), list(expected))


def test_folds_keep_groups_whole_and_balance_tasks(data):
    groups, tasks = np.arange(120) // 3, np.arange(120) % 2
    for train, test in make_folds(bm.Bags(data.bags, groups=groups, tasks=tasks), data.y, cv=5):
        assert not set(groups[train]) & set(groups[test])
    folds = make_folds(bm.Bags(data.bags, tasks=tasks), data.y, cv=5)
    counts = [np.bincount((2 * tasks + data.y)[test]) for _, test in folds]
    assert np.ptp(counts, axis=0).max() <= 1


def test_impossible_requests_are_named(data):
    with pytest.raises(ValueError, match="only 3 groups"):
        make_folds(bm.Bags(data.bags, groups=np.arange(120) % 3), data.y)
    with pytest.raises(ValueError, match="one class alone"):
        make_folds(bm.Bags(data.bags, groups=data.y), data.y, cv=2)
    with pytest.raises(ValueError, match="predict_proba"):
        kfold_elpd(LinearSVC(), data.bags, data.y)


def test_kfold_elpd_of_a_pipeline_is_the_held_out_log_loss(data):
    X, y = np.array([bag.max(axis=0) for bag in data.bags]), np.array(["no", "yes"])[data.y]
    model = make_pipeline(StandardScaler(), LogisticRegression())
    cv = StratifiedKFold(4, shuffle=True, random_state=0)
    proba = cross_val_predict(model, X, y, cv=cv, method="predict_proba")
    result = kfold_elpd(model, X, y, cv=4)
    assert result.elpd == pytest.approx(-log_loss(y, proba, normalize=False))
    np.testing.assert_allclose(result.elpd_i, np.log(proba[np.arange(120), data.y]))


def test_compare_accepts_kfold_elpd(data):
    bags = bm.Bags(data.bags, ids=[f"b{i}" for i in range(120)])
    models = {
        "learned": bm.MIRVM(inference="laplace"),
        "blind": bm.MIRVM(inference="laplace", precision=1e6),
    }
    results = {name: kfold_elpd(model, bags, data.y, cv=3) for name, model in models.items()}
    table = az.compare(results, round_to="none")
    assert table.index.tolist() == ["learned", "blind"]
    assert table.loc["learned", "elpd"] == pytest.approx(results["learned"].elpd)
    assert results["learned"].elpd_i["bag"].values.tolist() == bags.ids.tolist()
    assert "3-fold" in str(results["learned"])


def test_a_healthy_run_passes():
    assert {check.status for check in checks(sampled()).values()} == {"ok"}


@pytest.mark.parametrize(
    ("variable", "where", "word"),
    [
        ("posterior/coef", np.s_[0, :, 0], "R-hat"),
        ("posterior/coef", np.s_[:, :250, 0], "ESS"),
        ("sample_stats/diverging", np.s_[0, :11], "target_accept"),
        ("sample_stats/maxdepth_reached", np.s_[0], "tree depth"),
    ],
)
def test_sampling_problems_are_found(variable, where, word):
    idata = sampled()
    idata[variable].values[where] += True
    assert word in checks(idata)["convergence"].message
    assert not diagnose(idata).ok


def test_convergence_is_judged_on_the_named_variables():
    idata = sampled(judge_on="margin")
    idata["posterior/margin"] = idata["posterior/coef"][..., 1].drop_vars("feature")
    idata["posterior/coef"].values[0, :, 0] += 5
    assert checks(idata)["convergence"].status == "ok"


def test_leave_one_out_densities_are_arvizs():
    idata = sampled(spread=0.3)
    idata = idata.drop_nodes("sample_stats").isel(chain=[0])  # independent draws
    expected = az.loo(idata, pointwise=True, reff=1).elpd_i
    np.testing.assert_allclose(check_loo(idata)[1], expected, atol=1e-9)


def test_psis_is_told_how_efficient_the_chains_are():
    """Each draw is held for five steps, so a fifth of them are effective."""
    idata = sampled(spread=0.3).isel(draw=np.arange(500) // 5, bag=[0])
    right, naive = (az.loo(idata, pointwise=True, reff=r).elpd_i.item() for r in (None, 1))
    assert abs(check_loo(idata)[1][0] - right) < 1e-12 < abs(naive - right)


def test_overconfidence_is_a_warning():
    assert checks(sampled(overconfidence=2.5))["calibration"].status == "warning"


def test_unreliable_loo_points_to_kfold():
    found = checks(sampled(spread=5))
    assert "kfold_elpd" in found["leave-one-out"].message
    assert "In-sample" in found["calibration"].message


@pytest.mark.parametrize(
    ("settings", "name", "words"),
    [
        ({"draws": 2}, "convergence", "too short"),
        ({"chains": 1, "draws": 1000}, "convergence", "One chain"),
        ({"spread": 0}, "leave-one-out", "still holds"),
        ({"overconfidence": np.inf}, "leave-one-out", "unreliable"),
        ({"generalised": 1}, "leave-one-out", "does not apply"),
        (
            {"inference": "map", "converged": 1, "chains": 1, "draws": 1},
            "approximation",
            "no uncertainty",
        ),
        ({"inference": "laplace", "converged": 0}, "convergence", "max_iter"),
    ],
)
def test_unusual_fits_get_a_verdict(settings, name, words):
    assert words in checks(sampled(**settings))[name].message


def test_a_posterior_alone_gets_a_verdict():
    posterior = sampled()["posterior"].dataset * 0
    idata = xr.DataTree.from_dict(
        {"/": xr.Dataset(attrs={"inference": "nuts"}), "posterior": posterior}
    )
    assert "never moved" in checks(idata)["convergence"].message


@pytest.mark.parametrize("seed", range(3))
def test_laplace_is_trusted_only_with_enough_bags(seed):
    few, many = (diagnose(fit(make_bags(n, random_state=seed)).idata_) for n in (60, 400))
    assert not few.ok
    assert 'inference="auto"' in str(few)
    assert many.ok
    assert "R-hat" not in f"{few}{many}"


def test_laplace_is_not_trusted_on_musk1(shared):
    with np.load(shared / "benchmarks" / "musk1.npz") as file:
        bags, y = np.split(file["X"], np.cumsum(file["sizes"])[:-1]), file["y"]
    with pytest.warns(UserWarning, match="should not be trusted"):
        model = bm.MIRVM(inference="laplace").fit(bags, y)
    assert checks(model.idata_)["approximation"].status == "warning"


def test_the_verdict_survives_saving(data, tmp_path):
    model = fit(data, prior="ard")
    bm.save(model, tmp_path / "model.nc")
    assert diagnose(bm.load(tmp_path / "model.nc").idata_) == diagnose(model.idata_)


@pytest.mark.parametrize(
    ("prior", "n_features", "constant"),
    [
        ("hierarchical", 4, False),
        ("ard", 8, False),
        ("hierarchical", 4, True),
        ("ridge", 166, False),
    ],
)
def test_arviz_runs_on_a_laplace_fit(prior, n_features, constant):
    data = make_bags(100, n_features, 2, random_state=0)
    if constant:
        for bag in data.bags:
            bag[:, np.flatnonzero(data.coef == 0)[0]] = 1
    idata = fit(data, prior=prior).idata_
    assert len(az.summary(idata, var_names="coef")) == n_features
    assert np.isfinite(az.loo(idata).elpd)
    assert len(az.compare({"a": idata, "b": fit(data, precision=1).idata_})) == 2
    few = {"feature": idata.posterior["feature"].values[:4]}
    for plot in (
        az.plot_forest(idata, var_names="coef", coords=few),
        az.plot_trace(idata, coords=few),
        az.plot_ppc_pava(idata),
    ):
        assert plot.viz["figure"].item().axes
    plt.close("all")
