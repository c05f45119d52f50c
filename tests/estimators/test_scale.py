"""The tuned, sparse and chunked paths against the plain one, and the refusals."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import bayesmil as bm
from bayesmil.data.centred import Centred
from bayesmil.data.sources import Streamed
from bayesmil.data.workers import Workers
from bayesmil.inference.gaussian import Curvature, SparseBagSpace
from bayesmil.inference.log_likelihood import LogLikelihood
from bayesmil.inference.starts import most_unusual
from tests.quick import assembled

DATA = bm.datasets.make_bags(150, 12, 3, size_range=(1, 60), random_state=0)


@pytest.fixture
def tuned(monkeypatch):
    """Calling it makes even tiny data take the tuned path, in many blocks."""

    def switch():
        monkeypatch.setattr("bayesmil.data.access.LARGE", 1)
        monkeypatch.setattr("bayesmil.data.access.BLOCK_VALUES", 500)
        monkeypatch.setattr("bayesmil.data.access.WORTH_A_CALL", 200)

    return switch


@given(
    st.lists(st.integers(1, 80), min_size=2, max_size=12),
    st.sampled_from([-700, -60, -3, 40]),
    st.sampled_from([0, 1e3]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([1, 16]),
)
def test_streamed_sums_equal_the_plain_ones(sizes, intercept, offset, dtype, held):
    rng = np.random.default_rng(0)
    bags = bm.Bags([(rng.normal(size=(size, 4)) + offset).astype(dtype) for size in sizes])
    theta, free = np.array([1, -2, 0.5, 0, intercept, -0.3, 1]), np.array([0, 2, 4, 5])
    model, data, _ = assembled(bm.MIRVM(), bags, np.arange(len(sizes)) % 2)
    theta = theta[: model.layout.size]  # Bags of one have no focus.
    plain = LogLikelihood.of(model, data)

    def sums(likelihood):
        point = likelihood.at(model.prior, np.array([0 * theta, theta - model.prior.mean[0]]))
        return point.values[0], point.jacobians[0], likelihood.information(point, 0, free)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayesmil.data.access.BLOCK_VALUES", 200)
        patch.setattr("bayesmil.data.access.WORTH_A_CALL", 60)
        patch.setattr("bayesmil.data.access._BLOCKS_HELD", held)
        streamed = Streamed(bags, model.predictor, 0, Workers(bags, 2))
        ours = sums(replace(plain, sources=[streamed]))
    expected = sums(plain)
    tolerance = 1e-4 if dtype == np.float32 else 1e-9
    for a, b in zip(ours, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance * max(sizes))


@pytest.mark.parametrize("as_sparse", [False, True])
@pytest.mark.parametrize(
    "model", [bm.MIRVM(kernel="rbf", n_landmarks=9, length_scale=0.4), bm.SCCMIL(n_subcategories=3)]
)
def test_every_predictor_streams_what_it_would_hold(tuned, model, as_sparse):
    bags = bm.Bags(sparse.csr_array(bag) if as_sparse else bag + 50 for bag in DATA.bags)
    parts, data, _ = assembled(model, bags, DATA.y)
    theta = np.random.default_rng(0).normal(0, 0.3, parts.layout.size)

    def values_and_gradient(block):
        at = parts.function.at(block, theta)
        return at.values, at.gradient(np.cos(at.values))

    expected = values_and_gradient(data.sources[0].whole)
    tuned()
    found = Streamed(bags, parts.predictor, 0, Workers(bags, 2)).map(values_and_gradient)
    assert len(found) > 20
    np.testing.assert_allclose(np.concatenate([v for v, _ in found]), expected[0], atol=2e-4)
    np.testing.assert_allclose(sum(g for _, g in found), expected[1], atol=0.01, rtol=1e-3)


def test_algorithm_1_streams_to_the_same_fit(tuned):
    model = bm.SCCMIL(inference="map", init="random", n_subcategories=2, max_iter=1, random_state=0)
    bags, y = DATA.bags[:40], DATA.y[:40]
    expected = model.fit(bags, y).predict_proba(bags)
    tuned()
    np.testing.assert_allclose(model.fit(bags, y).predict_proba(bags), expected, atol=0.01)


@pytest.mark.parametrize("prior", ["hierarchical", "ard", "ridge"])
def test_the_tuned_fit_matches_the_plain_one(tuned, prior):
    units = np.r_[1e6, 1e-6, 0, np.ones(9)]
    bags = [(bag * units + 0.1 * (units == 0)).astype(np.float32) for bag in DATA.bags]
    plain = bm.MIRVM(inference="laplace", prior=prior, random_state=0).fit(bags, DATA.y)
    expected = plain.predict_proba(bags)
    tuned()
    fitted = bm.MIRVM(inference="laplace", prior=prior, random_state=0).fit(bags, DATA.y)
    np.testing.assert_allclose(fitted.coef_ * units, plain.coef_ * units, atol=2e-3)
    np.testing.assert_allclose(fitted.predict_proba(bags), expected, atol=1e-3)
    np.testing.assert_allclose(plain.predict_proba(bags), expected, atol=1e-12)
    assert fitted.coef_[2] == 0


def test_the_tuned_path_names_a_nan(tuned):
    bags = [bag.copy() for bag in DATA.bags]
    bags[77][0, 5] = np.nan
    tuned()
    with pytest.raises(ValueError, match="Bag 77 has NaN in column 5"):
        bm.MIRVM().fit(bags, DATA.y)


def faint_signal():
    """The evidence of these bags has a plateau near zero weights, before it climbs."""
    X = np.random.default_rng(0).standard_normal((100, 1000, 64), dtype=np.float32)
    X[1::2, :10, :5] += 2
    return X, np.arange(100) % 2


@pytest.mark.parametrize("make", [lambda: (DATA.bags, DATA.y), faint_signal])
def test_bold_steps_reach_the_same_fit(monkeypatch, make):
    X, y = make()
    careful = bm.MIRVM(inference="laplace", random_state=0).fit(X, y)
    monkeypatch.setattr("bayesmil.inference.subsets._MANY_INSTANCES", 1)
    monkeypatch.setattr("bayesmil.inference.subsets.MANY_BAGS", 1)
    bold = bm.MIRVM(inference="laplace", random_state=0).fit(X, y)
    assert (np.abs(bold.coef_ - careful.coef_) < 0.25 * careful.feature_relevance()["sd"]).all()
    assert bold.log_evidence_ == pytest.approx(careful.log_evidence_, abs=0.5)


def peak_bytes(function, *arguments):
    tracemalloc.start()
    try:
        return function(*arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_large_input_is_not_copied():
    X = np.random.default_rng(0).standard_normal((100, 4000, 64), dtype=np.float32)
    y = np.arange(100) % 2
    X[y == 1, :200, :4] += 2
    model, peak = peak_bytes(bm.MIRVM(inference="laplace").fit, X, y)
    assert peak < X.nbytes / 2
    assert np.abs(model.coef_[:4]).min() > np.abs(model.coef_[4:]).max()


def words(n_bags, n_features, seed=0):
    """Counts of ten words per instance; a positive bag has an instance with words 0 and 1."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    bags = []
    for label in y:
        chosen = rng.integers(2, n_features, (8, 10))
        chosen[0, : 2 * label] = np.arange(2 * label)
        entries = np.ones(80), (np.repeat(np.arange(8), 10), chosen.ravel())
        bags.append(sparse.coo_matrix(entries, shape=(8, n_features)))
    return bags, y


@pytest.mark.parametrize("prior", ["hierarchical", "ard"])
@pytest.mark.parametrize("n_features", [20, 200])
def test_sparse_input_gives_the_dense_result(prior, n_features):
    bags, y = words(60, n_features)
    arrays = [bag.toarray() for bag in bags]
    ours, plain = (
        bm.MIRVM(inference="laplace", prior=prior, random_state=0).fit(X, y) for X in (bags, arrays)
    )
    np.testing.assert_allclose(ours.coef_, plain.coef_, atol=1e-5)
    for level in ("bag", "instance"):
        a, b = ours.predict_interval(bags, level), plain.predict_interval(arrays, level)
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_the_compiled_sparse_solve_is_the_dense_one(monkeypatch):
    rng = np.random.default_rng(0)
    values = sparse.random_array((15, 60), density=0.2, rng=rng, format="csr")
    root, variance = (
        Centred(values, rng.random(15), rng.random(60)),
        rng.random(60) * (np.arange(60) > 2),
    )
    dense = values.toarray() - np.outer(root.left, root.right)
    monkeypatch.setattr("bayesmil.inference.gaussian._WORTH_COMPILING", 1)
    ours = Curvature(root).covariance(variance)
    assert isinstance(ours, SparseBagSpace)
    kept = np.linalg.inv(np.eye(60) + variance[:, None] * (dense.T @ dense))
    np.testing.assert_allclose(ours.determined, 1 - kept.diagonal(), atol=1e-12)
    np.testing.assert_allclose(ours.times(np.eye(60)), kept * variance, atol=1e-12)
    assert ours.log_det == pytest.approx(-np.linalg.slogdet(kept)[1])


def test_20000_sparse_features_are_never_made_dense():
    bags, y = words(300, 20_000)
    model, peak = peak_bytes(bm.MIRVM(inference="laplace", draws=50, random_state=0).fit, bags, y)
    assert peak < 300 * 8 * 20_000 * 8 / 2
    assert model.score(*words(100, 20_000, seed=1)) > 0.9


def test_the_unusual_instances_of_sparse_bags_stay_sparse():
    bags = bm.Bags([sparse.random_array((40, 50), density=0.1, rng=k) for k in range(6)])
    filled, every = bm.Bags([bag.toarray() for bag in bags]), np.ones(6, bool)
    found, expected = (most_unusual(own, Workers(own, 0), every) for own in (bags, filled))
    for (rows, _), (dense_rows, _) in zip(found, expected, strict=True):
        assert sparse.issparse(rows)
        np.testing.assert_array_equal(rows.toarray(), dense_rows)


@pytest.mark.parametrize(
    "model",
    [
        bm.MIRVM(inference="laplace"),
        bm.MIRVM(inference="laplace", kernel="rbf", n_landmarks=20),
        bm.SCCMIL(inference="ensemble", n_init=1, draws=50),
    ],
)
def test_a_bag_cut_into_blocks_keeps_its_intervals(model, monkeypatch):
    model.fit(DATA.bags, DATA.y)
    whole = model.predict_interval(DATA.bags[:9], "instance")
    monkeypatch.setattr("bayesmil.inference.blockwise.VALUES_AT_ONCE", 7 * model.draws)
    np.testing.assert_allclose(model.predict_interval(DATA.bags[:9], "instance"), whole)


def test_idata_stays_small_for_many_bags():
    data = bm.datasets.make_bags(5000, 3, 2, size_range=(1, 2), random_state=0)
    model = bm.MIRVM(inference="laplace", draws=20, random_state=0).fit(data.bags, data.y)
    kept = model.idata_["observed_data"]["bag"].values
    assert (len(kept), model.idata_.attrs["n_bags"]) == (2000, 5000)
    proba = model.predict_posterior(data.bags[kept]).values
    stored = np.exp(model.idata_["log_likelihood"]["y"])
    np.testing.assert_allclose(stored, np.where(data.y[kept], proba, 1 - proba), atol=1e-9)


HUGE = [np.broadcast_to(np.float32(1), (10**8, 12))] * 100, np.arange(100) % 2


@pytest.mark.parametrize(
    ("model", "instead"),
    [
        (bm.MIRVM(inference="nuts"), 'inference="laplace"'),
        (bm.MIRVM(kernel="rbf"), 'kernel="linear"'),
        (bm.AutoMIL(), 'kernel="linear"'),
        (bm.SCCMIL(), "sample of the bags"),
        (bm.SparseMIRVM(), "sample of the bags"),
        (bm.MultiClassMIL(bm.SCCMIL()), "sample of the bags"),
    ],
)
def test_a_fit_that_cannot_fit_in_memory_is_refused(model, instead):
    with pytest.raises(ValueError, match=f"00,000,000 instances.* GB .*{instead}"):
        model.fit(*HUGE)


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::/jobs/7", "jobs", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/docker/7",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_limit_counts(tmp_path, monkeypatch, line, folder, names):
    (own := tmp_path / "cgroup").write_text(f"3:cpu:/\n{line}\n")
    (tmp_path / "jobs" / "7").mkdir(parents=True)
    (tmp_path / "jobs" / "7" / "memory.max").write_text("max\n")
    (group := tmp_path / folder).mkdir(exist_ok=True)
    (group / names[0]).write_text("900000000\n")
    (group / names[1]).write_text("800000000\n")
    (group / "memory.stat").write_text(f"anon 1\n{names[2]} 200000000\n")
    monkeypatch.setattr("bayesmil.data.memory._OWN_GROUPS", own)
    monkeypatch.setattr("bayesmil.data.memory._GROUPS", tmp_path)
    with pytest.raises(MemoryError, match=r"over half of the 0\.3 GB that is free"):
        bm.MIRVM(inference="nuts").fit(np.zeros((10, 5000, 64), np.float32), np.arange(10) % 2)


def test_all_draws_for_too_many_instances_are_refused():
    with pytest.raises(MemoryError, match=r"GB .*predict_interval"):
        bm.MIRVM(inference="laplace").fit(DATA.bags, DATA.y).predict_posterior(HUGE[0], "instance")
