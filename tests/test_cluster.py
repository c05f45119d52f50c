import os

import joblib
import numpy as np
import psutil
import pytest
from distributed import get_task_stream
from scipy import sparse
from sklearn.model_selection import cross_val_predict

from bayesmil import MIRVM, SCCMIL, AutoMIL, Bags, MultiTaskMIRVM
from bayesmil.datasets import make_bags
from bayesmil.inference.evidence import ROUGH
from bayesmil.inference.modes import _LOGITS
from benchmarks.cluster import as_slides, local_client, traffic
from benchmarks.scale import simulate
from tests.estimators.test_smoothing import slides as lesions

QUIET = {"inference": "laplace", "draws": 50, "progress": False, "random_state": 0}


@pytest.fixture(scope="module")
def client():
    with local_client(2) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    return make_bags(80, 6, 2, random_state=0)


@pytest.fixture(scope="module")
def slide_study(tmp_path_factory):
    """Large enough for several blocks, and so for several workers."""
    X, y = simulate((16, 4200, 128), shift=3)
    return X, y, as_slides(X, y, tmp_path_factory.mktemp("slides"))


def assert_same_fit(model, local, bags, atol=1e-6):
    np.testing.assert_allclose(model.coef_, local.coef_, atol=atol)
    np.testing.assert_allclose(model.log_evidence_, local.log_evidence_, atol=atol)
    columns = ["mean", "lower", "upper"]
    intervals = [fit.predict_interval(bags)[columns] for fit in (model, local)]
    np.testing.assert_allclose(*intervals, atol=atol)


def workers_of(stream, name=""):
    return {task["worker"] for task in stream.data if str(task["key"]).lstrip("_").startswith(name)}


@pytest.mark.parametrize("prior", ["hierarchical", "ard"])
def test_bags_in_memory_give_the_local_fit(client, data, prior):
    with get_task_stream(client) as stream:
        model = MIRVM(prior=prior, **QUIET).fit(data.bags, data.y, client=client)
    assert len(workers_of(stream, "on_blocks")) == 2
    assert_same_fit(model, MIRVM(prior=prior, **QUIET).fit(data.bags, data.y), data.bags)


def test_workers_smooth_as_a_local_fit_does(client):
    bags, y, _ = lesions(0, lesion=1, shift=2.5)
    model, local = (MIRVM(**QUIET).fit(bags, y, client=own) for own in (client, None))
    assert model.smoothing_ == local.smoothing_ < 0.3
    assert_same_fit(model, local, bags)


def test_the_default_finds_its_mode_there_and_samples_here(client, data):
    with get_task_stream(client) as stream:
        model = MIRVM(draws=400, tune=150, random_state=0).fit(data.bags, data.y, client=client)
    assert len(workers_of(stream, "on_blocks")) == 2
    assert model.idata_.attrs["inference"] == "hmc"
    local = MIRVM(draws=400, tune=150, random_state=0).fit(data.bags, data.y)
    assert model.log_evidence_ == pytest.approx(local.log_evidence_)
    assert np.abs(model.predict_proba(data.bags) - local.predict_proba(data.bags)).mean() < 0.02


def test_several_tasks_give_the_local_fit(client, data):
    bags = Bags(data.bags, tasks=["a", "a", "b", "b"] * 20)
    settings = {"precision": 1.0, **QUIET}
    model = MultiTaskMIRVM(**settings).fit(bags, data.y, client=client)
    assert_same_fit(model, MultiTaskMIRVM(**settings).fit(bags, data.y), bags)


def test_workers_read_the_slides_and_only_sums_travel(client, tmp_path, monkeypatch):
    monkeypatch.setattr("bayesmil.estimators.direction._JUDGES", [("linear", "ridge", 1)])
    X, y = simulate((24, 4000, 64))
    slides = as_slides(X, y, tmp_path)
    local = MIRVM(precision=1.0, smoothing=0, **QUIET).fit(slides, y)

    stored, read_here = type(slides._items[0]), []
    read = stored.__getitem__

    def counted(bag, rows):
        values = read(bag, rows)
        read_here.append(values.nbytes)
        return values

    with monkeypatch.context() as patch, traffic(client) as sent:
        patch.setattr(stored, "__getitem__", counted)
        model = MIRVM(precision=1.0, smoothing=0, **QUIET).fit(slides, y, client=client)
    boxes = sum(own.nbytes for own in slides.boxes)  # Twice, by way of the scheduler.
    assert 0 < sent.total < X.nbytes / 4 + 4 * boxes
    # The client reads only samples: for fingerprints, the positive class, `triage` and `diagnose`.
    assert sum(read_here) < 3 * X[0].nbytes
    assert_same_fit(model, local, slides, atol=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        MIRVM(kernel="rbf", n_landmarks=20, length_scale=0.4, max_iter=2, inference="laplace"),
        SCCMIL(n_subcategories=3, n_init=1, inference="ensemble", smoothing=0),
    ],
    ids=["kernel", "sccmil"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_slides_give_one_fit_from_memory_files_and_workers(client, slide_study, model, monkeypatch):
    monkeypatch.setattr("bayesmil.inference.network.search._AFFORDABLE", 1)
    monkeypatch.setattr("bayesmil.data.access.LARGE", 100_000)
    monkeypatch.setitem(ROUGH, "max_iter", 2)  # Each pass on the cluster takes a while.
    X, y, slides = slide_study
    model.set_params(**QUIET | {"inference": model.inference})
    with get_task_stream(client) as stream:
        proba = model.fit(slides, y, client=client).predict_proba(X[:2])
    assert len(workers_of(stream, "on_blocks")) == 2
    for bags in (X, slides):
        np.testing.assert_allclose(model.fit(bags, y).predict_proba(X[:2]), proba, atol=1e-9)


def test_bags_in_memory_are_sent_once(client):
    X, y = simulate((32, 1500, 32))
    with traffic(client) as sent:
        MIRVM(precision=10.0, tol=0.1, **QUIET).fit(X, y, client=client)
    # To the scheduler, and from there to one worker.
    assert 2 * X.nbytes < sent.total < 3 * X.nbytes


def test_bad_input_is_named_as_in_a_local_fit(client, data):
    arrays = [bag.copy() for bag in data.bags]
    arrays[7][0, 2] = np.nan
    with pytest.raises(ValueError, match="Bag 7 has NaN"):
        MIRVM().fit(arrays, data.y, client=client)
    with pytest.raises(ValueError, match="cannot use NUTS"):
        MIRVM(inference="nuts").fit(data.bags, data.y, client=client)
    with pytest.raises(ValueError, match="Sparse bags"):
        MIRVM().fit([sparse.csr_array(bag) for bag in data.bags], data.y, client=client)
    with pytest.raises(ValueError, match=r"must be a distributed\.Client"):
        MIRVM().fit(data.bags, data.y, client="an address")


def test_folds_spread_through_joblib(client, data):
    def predict(n_jobs):
        options = {"cv": 4, "method": "predict_proba", "n_jobs": n_jobs}
        return cross_val_predict(MIRVM(focus=1, **QUIET), data.bags, data.y, **options)

    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        spread = predict(-1)
    assert len(workers_of(stream)) == 2
    np.testing.assert_allclose(spread, predict(None), atol=1e-8)


def test_members_spread_through_joblib(client, data, monkeypatch):
    monkeypatch.setattr("bayesmil.inference.modes._LOGITS", _LOGITS)  # As the workers have them.
    bags, y = data.bags[:30], data.y[:30]
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        model = AutoMIL(n_jobs=-1, draws=50, random_state=0).fit(bags, y)
    assert len(workers_of(stream)) == 2
    local = AutoMIL(draws=50, random_state=0).fit(bags, y)
    np.testing.assert_allclose(model.predict_proba(bags), local.predict_proba(bags), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        MIRVM(inference="laplace"),
        SCCMIL(n_subcategories=3, n_init=1, inference="ensemble", smoothing=0),
    ],
    ids=["linear", "sccmil"],
)
def test_a_worker_killed_in_mid_fit_changes_nothing(client, data, model, monkeypatch):
    client.wait_for_workers(2)
    pids, gather = client.run(os.getpid), client.gather
    passes, killed = [], []

    def gather_and_kill(futures):
        passes.append(len(futures))
        if len(passes) == 4:
            killed[0].kill()  # It holds parts, and has been given this pass's work on them.
        results = gather(futures)
        if len(passes) == 3:
            holders = client.who_has()
            address = next(who[0] for key, who in holders.items() if key.startswith("_Held"))
            killed.append(psutil.Process(pids[address]))
            killed[0].suspend()  # So that it cannot finish the next pass first.
        return results

    with monkeypatch.context() as patch, get_task_stream(client) as stream:
        patch.setattr(client, "gather", gather_and_kill)
        found = model.set_params(**QUIET | {"inference": model.inference}).fit(
            data.bags, data.y, client=client
        )
        proba = found.predict_proba(data.bags)
    assert len(passes) > 5
    assert not killed[0].is_running()
    built = [task for task in stream.data if str(task["key"]).startswith("_Held")]
    assert len(built) > passes[0], "The lost parts were not built again."
    undisturbed = model.fit(data.bags, data.y, client=client).predict_proba(data.bags)
    np.testing.assert_allclose(proba, undisturbed, atol=1e-9)
