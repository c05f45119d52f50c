"""Extending the PyMC graph, and predicting from one's own draws of it."""

import warnings

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy.special import expit, logsumexp

import bayesmil as bm
from bayesmil.cli import main

DATA = bm.datasets.make_bags(40, 3, 2, size_range=(1, 5), random_state=0)
X, Y = bm.Bags(DATA.bags, tasks=["p", "q"] * 20, feature_names=list("abc")), DATA.y
ESTIMATORS = [
    bm.MIRVM(bag_size="ignore"),
    bm.MIRVM(kernel="rbf", n_landmarks=5),
    bm.MultiTaskMIRVM(share_mean=True),
    bm.SCCMIL(n_subcategories=2),
]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def drawn(graph):
    """Prior draws serve as well as any to show that draws are taken as they are."""
    options = {"random_seed": 0, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    prior = pm.sample_prior_predictive(20, model=graph, **options)
    groups = {"posterior": prior["prior"], "constant_data": prior["constant_data"]}
    return xr.DataTree.from_dict({name: node.to_dataset() for name, node in groups.items()})


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_own_draws_predict_what_their_graph_does_and_are_saved(estimator, tmp_path):
    idata = drawn(estimator.build_model(X, Y))
    with warnings.catch_warnings(action="error", category=UserWarning):
        warnings.filterwarnings("ignore", "The chains|Bulk ESS")
        model = estimator.with_posterior(idata, X, Y)
    assert not hasattr(estimator, "classes_")
    bm.save(model, tmp_path / "m.nc")
    expected = expit(idata["posterior"]["bag_logit"].values)
    np.testing.assert_allclose(bm.load(tmp_path / "m.nc").predict_posterior(X), expected, atol=1e-5)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_the_offset_is_added_to_every_instance_logit_of_its_bag(estimator):
    offset = np.linspace(-2, 2, len(Y))
    idata = drawn(pm.do(estimator.build_model(X, Y), {"bag_offset": offset}))
    with pytest.warns(UserWarning, match="bag_offset"):
        model = estimator.with_posterior(idata, X, Y)
    assert "bag_offset" in str(model.diagnose())
    p = model.predict_posterior(X, "instance")[0].values.clip(1e-300, 1 - 1e-16)
    moved = np.split(expit(np.log(p / (1 - p)) + offset.repeat(X.sizes)), X.sizes.cumsum()[:-1], 1)
    if isinstance(estimator, bm.SCCMIL):
        r = idata["posterior"]["r"].values[0]
        powers = [r[:, None] * np.log(bag) for bag in moved]  # A large r underflows otherwise.
        pooled = [np.exp(logsumexp(own, axis=1, b=1 / own.shape[1]) / r) for own in powers]
    else:
        pooled = [1 - (1 - bag).prod(axis=1) for bag in moved]
    np.testing.assert_allclose(expit(idata["posterior"]["bag_logit"][0].T), pooled, atol=1e-5)


def test_the_report_takes_own_draws(tmp_path):
    graph = pm.do(bm.MIRVM().build_model(X, Y), {"c": 0.0})
    model = bm.MIRVM().with_posterior(drawn(graph), X, Y)
    assert model.bag_size_coef_ == 0
    bm.save(model, tmp_path / "m.nc")
    rows = (f"{i},{Y[i]},{','.join(map(str, x))}" for i, bag in enumerate(X) for x in bag)
    (tmp_path / "x.csv").write_text("\n".join(["bag,label,a,b,c", *rows]))
    files = [str(tmp_path / name) for name in ("m.nc", "x.csv", "r.html")]
    assert main(["report", *files[:2], "-o", files[2]]) == 0
    assert "Used in training" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_draws_that_cannot_predict_say_why():
    idata = drawn(bm.MIRVM().build_model(X, Y))
    with pytest.raises(ValueError, match="do not give their bag_logit"):
        bm.MIRVM().with_posterior(idata, [bag**2 for bag in X], Y)
    with pytest.raises(ValueError, match="do not give their bag_logit"):
        bm.MIRVM(bag_size="ignore").with_posterior(idata, X, Y)
    with pytest.raises(ValueError, match="has shape"):
        bm.MIRVM().with_posterior(idata, [bag[:, :2] for bag in X], Y)
    with pytest.raises(ValueError, match="have no 'M'"):
        bm.SCCMIL().with_posterior(idata, X, Y)
    with pytest.raises(ValueError, match="posterior group"):
        bm.MIRVM().with_posterior(idata["posterior"], X, Y)
    idata["posterior"] = idata["posterior"].to_dataset().rename(bag_logit="mine")
    with pytest.warns(UserWarning, match="'mine'.*cannot be checked"):
        bm.MIRVM().with_posterior(idata, X, Y)
