from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score, roc_curve

from bayesmil import MIRVM, Bags, metrics, plots
from bayesmil.datasets import make_bags
from bayesmil.metrics import bands

NAMES = [r"cost $\oops$", "_private", *(f"x{k}" for k in range(4))]


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    figures = [plt.figure(number) for number in plt.get_fignums()]
    plt.close("all")
    for figure in figures:
        figure.draw_without_rendering()


@pytest.fixture(scope="module")
def data():
    made = make_bags(120, coef=[2, -1.5, 0, 0, 0, 0], size_range=(3, 6), random_state=0)
    ids = [f"slide ${i}^$" for i in range(120)]
    return Bags(list(made.bags), feature_names=NAMES, ids=ids), made.y


@pytest.fixture(scope="module")
def model(data):
    return MIRVM(random_state=0).fit(*data)


def rows(ax):
    """(mean, lower, upper) of each row of an interval plot, from the top."""
    means = {y: x for line in ax.lines if line.get_marker() == "o" for x, y in line.get_xydata()}
    bars = {s[0, 1]: s[:, 0] for lines in ax.collections for s in lines.get_segments()}
    return np.array([[means[row], *bars[row]] for row in sorted(means)])


def ticks(ax):
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


def band_at(ax, x):
    corners = ax.collections[0].get_paths()[0].vertices
    heights = corners[np.isclose(corners[:, 0], x), 1]
    return heights.min(), heights.max()


def with_table(table):
    return SimpleNamespace(feature_relevance=lambda prob: table)


@pytest.mark.parametrize("scale", ["z", "weight"])
def test_relevance_shows_the_largest_z(model, scale):
    ax = plots.feature_relevance(model, top=4, prob=0.8, scale=scale).axes[0]
    draws = np.vstack(model.idata_.posterior["coef"].to_numpy())
    sd = model.feature_relevance()["sd"].to_numpy()
    assert_allclose(sd, draws.std(0), rtol=0.1)
    order = np.argsort(-abs(draws.mean(0) / sd))[:4]
    draws = draws[:, order] / (sd[order] if scale == "z" else 1)
    assert ticks(ax) == [NAMES[k] for k in order]
    assert_allclose(rows(ax).T, [draws.mean(0), *np.quantile(draws, [0.1, 0.9], axis=0)])


def test_relevance_does_not_depend_on_units(data):
    fits = (
        MIRVM(inference="laplace", random_state=0).fit([bag * units for bag in data[0]], data[1])
        for units in (1, 10.0 ** np.arange(6))
    )
    assert_allclose(*(rows(plots.feature_relevance(m).axes[0]) for m in fits), atol=1e-3)


def test_700_long_names_stay_apart_and_inside_the_figure(model):
    table = model.feature_relevance().sample(700, replace=True, random_state=0)
    table.index = [f"{'wavelet_' * 20}{k}" for k in range(700)]
    figure = plots.feature_relevance(with_table(table))
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in figure.axes[0].get_yticklabels()]
    assert len(set(ticks(figure.axes[0]))) == 20
    assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)


def test_relevance_of_one_task(model):
    table = model.feature_relevance()
    several = with_table(pd.concat({"a": table, "b": table.assign(mean=-table["mean"])}))
    a, b = (rows(plots.feature_relevance(several, task=task).axes[0]) for task in "ab")
    assert_allclose(a[:, 0], -b[:, 0])
    with pytest.raises(ValueError, match=r"pass task=, one of \['a', 'b'\]"):
        plots.feature_relevance(several)


def test_pruned_features_are_counted_and_their_paths_end(data):
    ard = MIRVM(prior="ard", random_state=0).fit(*data)
    kept = ard.support_.sum()
    assert kept < 6
    ax = plots.feature_relevance(ard).axes[0]
    assert len(rows(ax)) == kept
    assert f"{6 - kept} pruned" in ax.get_title()
    left, right = plots.evidence_path(ard, top=6).axes
    assert_allclose(left.lines[0].get_ydata(), ard.idata_["evidence_path"]["log_evidence"])
    assert_allclose([line.get_ydata()[-1] for line in right.lines], np.sort(ard.precision_)[:kept])


def test_bag_instances(model, data):
    bags, _ = data
    ax = plots.bag_instances(model, bags, "slide $7^$", top=2).axes[0]
    table = model.predict_interval(bags[[7]], "instance").nlargest(2, "mean")
    assert ticks(ax) == [str(k) for k in table["instance"]]
    assert_allclose(rows(ax), table[["mean", "lower", "upper"]])
    assert f"2 most probable of {bags.sizes[7]}" in ax.get_title()


def test_a_lone_instance_is_responsible(model, data):
    ax = plots.bag_instances(model, [data[0][0][:1]], responsibility=True).axes[0]
    assert_allclose(rows(ax), [[1, 1, 1]])


def test_curves_are_those_of_the_metrics(model, data):
    bags, y = data
    proba, scores = model.predict_proba(bags)[:, 1], model.predict_instance_proba(bags)
    groups = np.arange(120) // 3
    for figure, curve in [
        (plots.roc(y, proba), roc_curve(y, proba, drop_intermediate=False)),
        (plots.candidate_roc(y, iter(scores)), metrics.candidate_roc_curve(y, scores)),
        (plots.froc(y, scores, groups=groups), metrics.froc_curve(y, scores, groups=groups)),
    ]:
        assert_allclose(figure.axes[0].lines[0].get_data(), curve[:2])


def test_curves_share_the_callers_axes(model, data):
    bags, y = data
    proba = model.predict_proba(bags)[:, 1]
    figure, ax = plt.subplots()
    assert plots.roc(y, proba, label="_a", ax=ax) is figure
    plots.roc(y, -proba, label="b", prob=0.5, groups=np.arange(120) // 2, ax=ax)
    area = roc_auc_score(y, proba)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        f"_a (AUC {area:.3f})",
        "90% pointwise band, bootstrap of bags",
        f"b (AUC {1 - area:.3f})",
        "50% pointwise band, bootstrap of patients",
    ]
    assert ax.lines[0].get_color() != ax.lines[2].get_color()


@pytest.mark.parametrize("per_patient", [False, True])
def test_band_equals_a_naive_bootstrap_of_patients(monkeypatch, per_patient):
    monkeypatch.setattr(bands, "RESAMPLES", 30)
    rng = np.random.default_rng(0)
    y, groups, grid = np.arange(60) % 2 == 1, np.arange(60) // 3, np.linspace(0.013, 0.97, 9)
    scores = [rng.normal(label, size=rng.integers(1, 5)).round(1) for label in y]
    rng, curves = np.random.default_rng(1), []
    for _ in range(30):
        picked = (3 * rng.integers(20, size=20)[:, None] + np.arange(3)).ravel()
        sample = y[picked], [scores[i] for i in picked]
        if per_patient:
            curve = metrics.froc_curve(*sample, groups=groups)
        else:
            curve = metrics.candidate_roc_curve(*sample)
        curves.append(np.interp(grid, *curve[:2]))
    rng = np.random.default_rng(1)
    band = bands.sensitivity_band(
        y, scores, grid, (0.05, 0.95), rng, groups=groups, per_patient=per_patient
    )
    assert_allclose(band, np.quantile(curves, [0.05, 0.95], axis=0))


def test_roc_band_is_binomial_where_only_the_positives_vary():
    ax = plots.roc(np.repeat([0, 1], 200), np.repeat([0, 1, -1], [200, 120, 80])).axes[0]
    assert_allclose(band_at(ax, 0.5), binom.ppf([0.05, 0.95], 200, 0.6) / 200, atol=0.01)


def test_calibration_curve_and_band():
    proba = np.repeat([0.1, 0.4, 0.5, 0.9], 200)
    y = np.random.default_rng(0).random(800) < np.repeat([0.3, 0.6, 0.4, 0.7], 200)
    ax = plots.calibration(y, proba).axes[0]
    levels, observed = ax.lines[0].get_data()
    assert_allclose(observed, IsotonicRegression().fit(proba, y).predict(levels))
    assert_allclose(band_at(ax, 0.9), binom.ppf([0.05, 0.95], 200, 0.9) / 200, atol=0.01)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: plots.feature_relevance(object()), "needs a weight for each feature"),
        (lambda m, X: plots.feature_relevance(MIRVM()), "not fitted"),
        (lambda m, X: plots.feature_relevance(m, task="a"), "has no tasks"),
        (lambda m, X: plots.bag_instances(m, X), "120 bags: pass bag="),
        (lambda m, X: plots.bag_instances(m, X, 3), "0 bags have the id 3"),
        (lambda m, X: plots.roc([0, 1], [[0.9, 0.1], [0.2, 0.8]]), "one score for each"),
        (lambda m, X: plots.roc([0, 1], [0.1, 0.8], prob=90), "prob"),
        (lambda m, X: plots.calibration([0, 1], [0.1, 1.5]), "bag 1 has 1.5"),
    ],
)
def test_bad_input_leaves_no_figure(model, data, call, message):
    with pytest.raises(ValueError, match=message):
        call(model, data[0])
    assert not plt.get_fignums()
