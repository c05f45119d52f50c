"""Cheaper ways to fit, for the tests that are about something other than the posterior."""

import operator

import bayesmil as bm

SHORT = {"draws": 25, "tune": 60, "sample_kwargs": {"max_length": 1}}
"""The default method, in a run that is too short to mix."""


def assembled(estimator, X, y):
    """The model and its training data, with no fit at all."""
    return estimator._recipe(estimator).assemble(estimator._problem(X, y))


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
