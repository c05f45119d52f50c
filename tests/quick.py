"""Cheaper ways to fit, for the tests that are about something other than the posterior."""

import operator

import bayesmil as bm

SHORT = {"draws": 25, "tune": 60, "sample_kwargs": {"max_length": 1}}
"""The default method, in a run that is too short to mix."""
BRIEF = {"draws": 5, "tune": 10, "chains": 2, "sample_kwargs": {"max_length": 1}}
"""The same, for a test that looks at no value."""


def assembled(estimator, X, y):
    """The model and its training data, with no fit at all."""
    return estimator._method.assemble(estimator._problem(X, y))


def laplace(command):
    """This command line, with Laplace's approximation in place of the sampler."""
    return f"{command} --inference laplace"


def shorten_default_runs(setitem=operator.setitem, settings=SHORT):
    """For code that cannot be given settings, such as the manual's. It still samples."""
    classifiers = bm.MIRVM, bm.MultiTaskMIRVM, bm.SparseMIRVM
    for kind in (*classifiers, bm.MILRegressor, bm.MILSurvival, bm.MILOrdinal):
        defaults = kind.__init__.__kwdefaults__
        for name in settings.keys() & defaults.keys():
            setitem(defaults, name, settings[name])


def shorten_searches(setattr=setattr):
    """Two searches for the mode in place of seven: the labels' positive class, and two focuses."""
    from bayesmil.estimators import direction
    from bayesmil.inference import modes

    setattr(direction, "_JUDGES", ())
    setattr(modes, "_LOGITS", (3.0, 0.0))


def shorten_members(monkeypatch):
    """No setting shortens a network's run, or the members of AutoMIL."""
    monkeypatch.setattr("bayesmil.estimators.sparse.INNER_FOLDS", 2)
    monkeypatch.setattr("bayesmil.inference.network.chains._WINDOWS", (2, 5, 7, 6))
    monkeypatch.setattr("bayesmil.inference.network.methods._LEAST_LENGTH", 1)
    monkeypatch.setattr("bayesmil.inference.network.methods._LONGER", (1, 1))
    monkeypatch.setattr("bayesmil.estimators.automil._SHORT_RUN", BRIEF)
    for member in ("automil", "whole_bags"):
        monkeypatch.setattr(f"bayesmil.estimators.{member}._LANDMARKS", 30)
