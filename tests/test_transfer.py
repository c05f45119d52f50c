import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict

from bayesmil import MIRVM, Bags, MultiTaskMIRVM, plots
from bayesmil.datasets import make_bags
from bayesmil.diagnostics import compare_transfer, kfold_elpd, transfer
from bayesmil.estimators.folds import make_folds
from bayesmil.metrics.weighted import weighted_auc
from bayesmil.outcomes.kinds.binary import Binary
from bayesmil.outcomes.scores import Predicted

SETTINGS = {"inference": "laplace", "draws": 200, "random_state": 0}


@pytest.fixture(scope="module")
def tasks():
    large = make_bags(120, 12, random_state=0)
    small = make_bags(40, 12, coef=-large.coef, random_state=1)
    return {"large": (large.bags, large.y), "small": (small.bags, small.y)}


def test_bags_of_one_id_stay_in_one_fold(tasks):
    bags, y = tasks["small"]
    X, y = Bags.from_tasks({"a": (bags, y), "b": (bags, np.roll(y, 1))})
    for train, test in make_folds(X, y, cv=4):
        assert not set(X.ids[train]) & set(X.ids[test])


def test_scores_are_those_of_plain_cross_validation(tasks):
    X, y = Bags.from_tasks(tasks)
    model, small, folds = MultiTaskMIRVM(**SETTINGS), X.tasks == "small", make_folds(X, y, cv=3)
    row = compare_transfer(model, X, y, cv=3).loc["small"]
    together = cross_val_predict(model, X, y, cv=folds, method="predict_proba")[:, 1]
    own = [(train[small[train]] - 120, test[small[test]] - 120) for train, test in folds]
    alone = cross_val_predict(MIRVM(**SETTINGS), *tasks["small"], cv=own, method="predict_proba")
    aucs = [roc_auc_score(y[small], p) for p in (alone[:, 1], together[small])]
    losses = [log_loss(y[small], p) for p in (alone, together[small])]
    assert [row.auc_alone, row.auc_gain] == pytest.approx([aucs[0], aucs[1] - aucs[0]])
    assert row.log_loss_gain == pytest.approx(losses[0] - losses[1])
    assert kfold_elpd(model, X, y, cv=3).elpd == pytest.approx(-160 * log_loss(y, together))


def test_unscorable_tasks_keep_their_rows(tasks):
    bags, y = tasks["small"]
    odd = {
        "healthy": (bags[y == 0], y[y == 0]),
        "lone": (bags[:1], y[:1]),
        "tiny": (bags[:4], [0, 1, 0, 1]),
    }
    table = compare_transfer(MultiTaskMIRVM(**SETTINGS), *Bags.from_tasks(tasks | odd), cv=2)
    assert list(table["verdict"][list(odd)]) == ["one class", "one class", "too few bags"]
    assert list(table.dropna().index) == ["large", "small"]


def test_weighted_auc_and_verdicts():
    rng = np.random.default_rng(0)
    y, weights, tied = np.arange(60) % 2, rng.random((1, 60)), rng.random(60).round(1)
    assert weighted_auc(y, tied, weights) == pytest.approx(
        roc_auc_score(y, tied, sample_weight=weights[0])
    )
    good = 0.1 + 0.8 * y
    for verdict, pair in {
        "helps": (tied, good),
        "hurts": (good, tied),
        "unclear": (tied, tied),
    }.items():
        both = (Predicted(Binary(), {"mean": p}, y, np.arange(60), 0.95) for p in pair)
        assert transfer._compared(*both)["verdict"] == verdict


def test_plots_and_diagnosis_of_a_multi_task_model(tasks):
    X, y = Bags.from_tasks(tasks)
    model = MultiTaskMIRVM(**SETTINGS).fit(X, y)
    figure = plots.relevance_by_task(model, top=4)
    heat = figure.axes[0]
    z = model.feature_relevance()["z"].unstack().rename(columns=str)
    names = [label.get_text() for label in heat.get_yticklabels()]
    np.testing.assert_allclose(heat.images[0].get_array(), z[names].T)
    for drawn in (
        figure,
        plots.feature_relevance(model, task="small"),
        plots.evidence_path(model),
        plots.bag_instances(model, X[[130]], responsibility=True),
    ):
        drawn.draw_without_rendering()
    plt.close("all")
    assert "leave-one-out" in str(model.diagnose()).lower()
    with pytest.raises(ValueError, match="no tasks"):
        plots.relevance_by_task(MIRVM(**SETTINGS).fit(*tasks["small"]))
