"""`calibrate_instances`, on simulated bags of which a large and varying share is positive."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, roc_auc_score

import bayesmil as bm
from tests import fixtures

QUICK = {"draws": 200, "random_state": 0, "progress": False}
BOUNDS = ["mean", "lower", "upper"]


def simulate(seed, n_bags=60, size=30, n_features=4, share=None):
    """Every other bag is positive. Its positive instances are shifted in two features."""
    rng, y = np.random.default_rng(seed), np.arange(n_bags) % 2
    labels = [1.0 * (rng.random(size) < k * (share or rng.beta(4, 6))) for k in y]
    for values, k in zip(labels, y, strict=True):
        values[0] = k
    shift = 1.8 * (np.arange(n_features) < 2)
    arrays = [rng.normal(size=(size, n_features)) + np.outer(values, shift) for values in labels]
    return bm.Bags(arrays), y, labels


X, Y, LABELS = simulate(0)
NEW, NEW_Y, NEW_LABELS = simulate(1, 200)
FEW, FEW_LABELS = X[:20], LABELS[:20]


@pytest.fixture(scope="module")
def model():
    return bm.MIRVM(inference="laplace", **QUICK).fit(X, Y)


@pytest.fixture(scope="module")
def calibrated(model):
    return model.calibrate_instances(FEW, FEW_LABELS)


def flat(model, bags=NEW):
    return np.concatenate(model.predict_instance_proba(bags))


def positive_share(model, bags=NEW):
    return model.predict_share(bags)["mean"][1::2].mean()


def test_held_out_instances_and_shares_become_true(model, calibrated):
    truth = np.concatenate(NEW_LABELS)
    assert brier_score_loss(truth, flat(calibrated)) < 0.7 * brier_score_loss(truth, flat(model))
    table, shares = calibrated.predict_share(NEW)[1::2], np.mean(NEW_LABELS[1::2], axis=1)
    assert table["mean"].mean() == pytest.approx(shares.mean(), abs=0.05)
    assert ((table.lower <= shares) & (shares <= table.upper)).mean() >= 0.85
    assert (table.upper - table.lower).mean() < np.ptp(np.quantile(shares, [0.05, 0.95]))


def test_a_share_without_annotations_is_refused(model, calibrated):
    for bare in (model, pickle.loads(pickle.dumps(calibrated)).fit(X, Y)):
        with pytest.raises(ValueError, match=r'calibrate_instances.*MILRegressor\("share"\)'):
            bare.predict_share(NEW[:2])


def test_every_summary_is_of_the_same_draws(calibrated):
    bags = NEW[:6]
    draws = calibrated.predict_posterior(bags, "instance").to_numpy()[0]
    np.testing.assert_allclose(flat(calibrated, bags), draws.mean(axis=0))
    above = np.concatenate(calibrated.predict_exceedance(bags, threshold=0.3))
    np.testing.assert_allclose(above, (draws > 0.3).mean(axis=0))
    table = calibrated.predict_interval(bags, "instance", prob=0.8)
    np.testing.assert_allclose(table["lower"], np.quantile(draws, 0.1, axis=0))
    of_bag = calibrated.predict_posterior(bags).to_numpy()[0]
    assert (draws <= np.repeat(of_bag, 30, axis=1)).all()

    rng, given = np.random.default_rng(0), draws.reshape(200, 6, 30) / of_bag[..., None]
    shares = (rng.random((50, *given.shape)) < given).mean(axis=-1)
    shares = (shares * (rng.random(shares.shape) < of_bag)).reshape(-1, 6)
    table = calibrated.predict_share(bags, prob=0.8)
    np.testing.assert_allclose(table["mean"], shares.mean(axis=0), atol=0.01)
    # A quantile jumps from zero where a bag's probability is just a tenth. With 200 draws,
    # its level has a standard error of 0.02.
    least, most = (np.quantile(shares, [0.1 + k, 0.9 + k], axis=0).T for k in (-0.04, 0.04))
    bounds = table[["lower", "upper"]].to_numpy()
    np.testing.assert_allclose(bounds, bounds.clip(least, most), atol=1e-9)


@pytest.mark.parametrize(
    "make",
    [
        lambda: bm.MIRVM(kernel="rbf", n_landmarks=20, inference="laplace", **QUICK).fit(X, Y),
        lambda: bm.SCCMIL(n_subcategories=2, n_init=1, inference="ensemble", **QUICK).fit(X, Y),
        lambda: bm.SCCMIL(n_subcategories=2, inference="map", tol=0.1, random_state=0).fit(X, Y),
        lambda: bm.AutoMIL(**QUICK | {"draws": 50}).fit(X, Y),
    ],
    ids=["kernel", "sccmil", "point estimate", "automil"],
)
def test_every_classifier_is_calibrated_saved_and_left_as_it_was(make, tmp_path):
    model, truth = make(), np.concatenate(NEW_LABELS)
    before = flat(model)
    with warnings.catch_warnings(action="error"):
        calibrated = model.calibrate_instances(FEW, FEW_LABELS)
        bm.save(calibrated, tmp_path / "model.nc")
    loaded = bm.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(flat(model), before)
    assert loaded.predict_interval(NEW).equals(model.predict_interval(NEW))
    assert loaded.predict_share(NEW).equals(calibrated.predict_share(NEW))
    draws = loaded.predict_posterior(NEW[:1], "instance")
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), flat(calibrated)[:30])
    assert brier_score_loss(truth, flat(loaded)) < brier_score_loss(truth, before)


@pytest.mark.parametrize("kind", ["mirvm-nuts", "multitask", "automil"])
def test_a_file_of_format_1_can_be_calibrated(kind, tmp_path):
    model, (bags, _) = bm.load(fixtures.FOLDER / "v1" / f"{kind}.nc"), fixtures.inputs(kind)
    with warnings.catch_warnings(action="ignore"):  # The tasks are tiny.
        calibrated = model.calibrate_instances(bags, [bag[:, 0] > 0.6 for bag in bags])
    bm.save(calibrated, tmp_path / "model.nc", include_training=kind == "automil")
    loaded = bm.load(tmp_path / "model.nc")
    np.testing.assert_array_equal(loaded.predict_proba(bags), model.predict_proba(bags))
    assert roc_auc_score(np.concatenate(list(bags))[:, 0] > 0.6, flat(loaded, bags)) > 0.9


def test_predictions_depend_on_neither_company_nor_blocks(calibrated, monkeypatch):
    def predictions(bags):
        return calibrated.predict_interval(bags, "instance"), calibrated.predict_share(bags)

    together = predictions(NEW[:8])
    monkeypatch.setattr("bayesmil.inference.blockwise.VALUES_AT_ONCE", 7 * 200)
    for alone, all_eight in zip(predictions(NEW[[5]]), together, strict=True):
        np.testing.assert_allclose(alone[BOUNDS], all_eight.query("bag == 5")[BOUNDS])


def test_each_task_has_its_own_calibration_or_none():
    tasks = {
        name: simulate(k, 30, share=s) for k, (name, s) in enumerate({"a": 0.2, "b": 0.6}.items())
    }
    bags, y = bm.Bags.from_tasks({name: data[:2] for name, data in tasks.items()})
    labels = tasks["a"][2] + tasks["b"][2]
    model = bm.MultiTaskMIRVM(focus=1, inference="laplace", **QUICK).fit(bags, y)
    order = np.random.default_rng(0).permutation(60)
    shares = model.calibrate_instances(bags, labels).predict_share(bags[order])["mean"]
    np.testing.assert_allclose(shares, np.mean(labels, axis=1)[order], atol=0.2)

    with pytest.warns(UserWarning, match="Task 'b' has no annotations"):
        half = model.calibrate_instances(bags[:30], labels[:30])
    mixed = bags[[31, 1, 33]]
    np.testing.assert_allclose(flat(half, mixed)[:30], flat(model, mixed)[:30])
    assert flat(half, mixed)[30:60].sum() > flat(model, mixed)[30:60].sum()
    with pytest.raises(ValueError, match="share of positive instances in task 'b'"):
        half.predict_share(mixed)


def test_a_few_instances_of_many_bags_give_the_share_with_or_without_labels(model):
    """Leaving out the bags whose two annotations are both 0 would give a share of over 0.6."""
    bags, y, labels = simulate(2, 400)
    partial = [np.where(np.isin(np.arange(30), [3, 4]), values, np.nan) for values in labels]
    truth = np.mean(NEW_LABELS[1::2])
    for known in (y, None):
        calibrated = model.calibrate_instances(bags, partial, y=known)
        assert positive_share(calibrated) == pytest.approx(truth, abs=0.05)


def test_large_bags_are_sampled_without_bias(model, monkeypatch):
    bags, _, labels = simulate(3, 20, size=3000, share=0.03)
    monkeypatch.setattr("bayesmil.inference.instance_calibration._MOST_OF_A_CLASS", 1500)
    calibrated = model.calibrate_instances(bags, labels)
    assert positive_share(calibrated, bags) == pytest.approx(0.03, rel=0.2)


def test_random_annotations_give_their_own_rate_and_no_ranking(model):
    rng = np.random.default_rng(0)
    calibrated = model.calibrate_instances(X[1::2], rng.random((30, 30)) < 0.25)
    sure = NEW[model.predict_proba(NEW)[:, 1] > 0.95]
    assert np.abs(np.quantile(flat(calibrated, sure), [0.05, 0.95]) - 0.25).max() < 0.07


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_wide_features_in_any_units(form):
    bags, y, labels = simulate(4, 100, size=20, n_features=300)
    bags = bm.Bags([form(1000 * bag * (np.abs(bag) > 0.5)) for bag in bags])
    model = bm.MIRVM(inference="laplace", **QUICK).fit(bags[:60], y[:60])
    calibrated = model.calibrate_instances(bags[:60], labels[:60])
    truth = np.concatenate(labels[60:])
    after, before = (brier_score_loss(truth, flat(m, bags[60:])) for m in (calibrated, model))
    assert after < 0.8 * before


def test_arrays_tables_and_masks_agree(model, calibrated):
    table = pd.DataFrame({"bag": np.repeat(FEW.ids, 30), "instance": np.tile(np.arange(30), 20)})
    table["label"] = np.where(np.concatenate(FEW_LABELS), "tumour", "normal")
    boxes = [[0, 4 * j, 4, 4 * j + 4] for j in range(30)]
    masks = np.zeros((20, 4, 120), bool)
    masks[:, 3, 3::4] = FEW_LABELS
    for bags, labels in [
        (X, table.sample(frac=1, random_state=0)),
        (X, FEW_LABELS + [None] * 40),
        (bm.Bags(FEW, boxes=[boxes] * 20), masks),
    ]:
        np.testing.assert_array_equal(
            flat(model.calibrate_instances(bags, labels)), flat(calibrated)
        )


def test_contradictions_and_few_annotations_are_named(model):
    labels = [values.copy() for values in FEW_LABELS]
    labels[4][7], labels[5][:] = 1, 0
    with pytest.warns(UserWarning, match="contradict") as caught:
        model.calibrate_instances(list(FEW), labels)
    assert "bag 4 is labelled negative" in str(caught[0].message)
    assert "bag 5 is labelled positive" in str(caught[1].message)
    with pytest.warns(UserWarning, match="bag 1 is labelled negative"):
        model.calibrate_instances(NEW[:20], NEW_LABELS[:20], y=[0, 0, None, *NEW_Y[3:20]])
    with pytest.warns(UserWarning, match="Too few .* in 2 positive bags"):
        model.calibrate_instances(X[:4], LABELS[:4])


def test_labels_of_instances_are_those_of_the_positive_class(model, calibrated):
    flipped = clone(model).set_params(positive=0).fit(X, 1 - Y)
    with warnings.catch_warnings(action="error"):
        flipped = flipped.calibrate_instances(FEW, FEW_LABELS, y=1 - Y[:20])
    np.testing.assert_allclose(flat(flipped), flat(calibrated))


def row(bag=1, instance=0, label=1):
    return pd.DataFrame({"bag": bag, "instance": instance, "label": np.atleast_1d(label)})


@pytest.mark.filterwarnings("ignore:Annotations contradict")
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([None] * 20, "No instance is annotated"),
        (np.zeros((20, 30)), "one class only: all are 0"),
        (np.ones((20, 30)), "one class only: all are 1"),
        (np.repeat(Y[:20, None], 30, axis=1), "Within positive bags"),
        (LABELS, "each of 20 bags; got 60"),
        (np.zeros((20, 29)), "has 30 instances"),
        (np.zeros((20, 8, 8)), "needs bags with boxes"),
        (-np.ones((20, 30)), "instance label -1"),
        (np.full((20, 30), 0.5), "instance label 0.5"),
        ("masks", "read_annotations"),
        (row().drop(columns="instance"), "lacks 'instance'"),
        (row(bag=77), "bag '77', which no bag has"),
        (row(instance=30), "numbered 0 to 29"),
        (row(label=[0, 1]), "conflicting"),
    ],
)
def test_bad_annotations_are_refused(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.calibrate_instances(FEW, labels)
