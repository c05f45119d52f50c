"""Tiny simulated data that any multiple-instance learner can fit, and checks of a fit."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import bayesmil as bm

COLUMNS = ["signal", "width", "height", "age"]
WORDS = ("sauvage", "muté")
"""The positive class sorts first."""


def easy_bags(seed=0, *, n_bags=40, n_features=4, shift=3.0):
    """Return a list of bags, and y. A positive bag's first instance is shifted in feature 0."""
    rng = np.random.default_rng(seed)
    y = np.arange(n_bags) % 2
    bags = [rng.normal(size=(size, n_features)) for size in rng.integers(1, 6, n_bags)]
    for bag, label in zip(bags, y, strict=True):
        bag[0, 0] += shift * label
    return bags, y


def frames(bags):
    return [pd.DataFrame(bag, columns=COLUMNS) for bag in bags]


def named(bags):
    """Wrap bags so that bag 7 is called "slide-7", and the features are `COLUMNS`."""
    return bm.Bags(bags, ids=[f"slide-{i}" for i in range(len(bags))], feature_names=COLUMNS)


def long_table(bags, y):
    parts = [part.assign(slide=f"slide-{i}", label=y[i]) for i, part in enumerate(frames(bags))]
    return pd.concat(parts, ignore_index=True)


def valid_proba(model, bags):
    """Check that bag and instance predictions are probabilities; return the positive class's."""
    proba = model.predict_proba(bags)
    assert proba.shape == (len(bags), 2)
    np.testing.assert_allclose(proba.sum(axis=1), 1, rtol=1e-6)
    instances = model.predict_instance_proba(bags)
    assert [scores.shape for scores in instances] == [(len(bag),) for bag in bags]
    values = np.concatenate([proba.ravel(), *instances])
    assert np.all((values >= 0) & (values <= 1))
    return proba[:, 1]


def assert_learned(model, bags, y, least_auc=0.85):
    assert roc_auc_score(y, valid_proba(model, bags)) >= least_auc


def assert_same_predictions(first, second, bags, atol=0.0):
    np.testing.assert_allclose(
        first.predict_proba(bags), second.predict_proba(bags), rtol=0, atol=atol
    )
    np.testing.assert_allclose(
        np.concatenate(first.predict_instance_proba(bags)),
        np.concatenate(second.predict_instance_proba(bags)),
        rtol=0,
        atol=atol,
    )
