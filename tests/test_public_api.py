"""docs/api.md lists exactly the public names, with their parameters and defaults.

A heading names its owners in code spans. The first cell of each row below it names their members.
"""

import dataclasses
import inspect
import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import bayesmil as bm
from bayesmil.cli import main
from bayesmil.datasets.bag_sets import BagDataset
from bayesmil.datasets.retina import ImageDataset
from bayesmil.datasets.study import Study
from bayesmil.images.folder import ImageFolder
from bayesmil.images.maps import RegionMap

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = [bm, bm.datasets, bm.diagnostics, bm.images, bm.metrics, bm.plots]
RESULTS = [BagDataset, ImageDataset, ImageFolder, RegionMap, Study, bm.diagnostics.Diagnosis]
QUICK = {"draws": 10, "progress": False, "random_state": 0}
LAPLACE = {"inference": "laplace", **QUICK}
ESTIMATORS = [
    bm.MIRVM(kernel="rbf", length_scale=0.4, n_landmarks=5, **LAPLACE),
    bm.MultiTaskMIRVM(kernel="rbf", length_scale=0.4, n_landmarks=5, **LAPLACE),
    bm.SCCMIL(n_subcategories=2, n_init=1, **QUICK),
    bm.SparseMIRVM(**LAPLACE),
    bm.AutoMIL(**QUICK),
    bm.MultiClassMIL(bm.MIRVM(**LAPLACE)),
    bm.MILRegressor(kernel="rbf", length_scale=0.4, n_landmarks=5, **LAPLACE),
    bm.MILOrdinal(kernel="rbf", length_scale=0.4, n_landmarks=5, **LAPLACE),
    bm.MILSurvival(kernel="rbf", length_scale=0.4, n_landmarks=5, **LAPLACE),
]


@pytest.fixture(scope="module")
def page():
    entries, owners = defaultdict(set), []
    for line in PAGE.read_text(encoding="utf-8").splitlines():
        if line.startswith("#"):
            owners = re.findall("`(.+?)`", line)
        elif line.startswith("| `"):
            for owner in owners:
                entries[owner] |= set(re.findall("`(.+?)`", line.split("|")[1]))
    return entries


@pytest.fixture(scope="module")
def data():
    data = bm.datasets.make_bags(30, 3, 1, random_state=0)
    return bm.Bags(data.bags, feature_names=["a", "b", "c"], tasks=["one"] * 30), data.y


@pytest.fixture(scope="module")
def set_by_the_command(data, tmp_path_factory):
    (bags, y), folder = data, tmp_path_factory.mktemp("api")
    table = pd.DataFrame(np.concatenate(list(bags)), columns=bags.feature_names)
    table = table.assign(bag=np.repeat(bags.ids, bags.sizes), label=np.repeat(y, bags.sizes))
    table.to_csv(folder / "bags.csv", index=False)
    flags = ["--inference", "laplace", "--sensitivity", "0.5", "-o", str(folder / "model.nc")]
    assert main(["fit", str(folder / "bags.csv"), *flags]) == 0
    model = bm.load(folder / "model.nc")
    return fitted(model) - fitted(type(model)(**model.get_params()).fit(bags, y))


def entry(name, value):
    """The name and, if it can be called, its signature without types."""
    if not callable(value):
        return name
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return name + str(inspect.Signature(bare)).replace("'", '"')


def members(cls):
    """Methods and properties, except those that scikit-learn provides or generates."""
    settings = inspect.signature(cls).parameters if issubclass(cls, BaseEstimator) else ()
    return {
        entry(name, getattr(cls, name))
        for base in cls.__mro__
        if base.__module__.startswith("bayesmil")
        for name in vars(base)
        if not re.fullmatch(r"_.*|set_\w+_request", name) and getattr(cls, name) is not None
        if name not in settings
    }


def fitted(model):
    return {name for name in vars(model) if name.endswith("_") and not name.startswith("_")}


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_exports(page, module):
    assert page[module.__name__] == {entry(n, getattr(module, n)) for n in module.__all__}


@pytest.mark.parametrize("model", ESTIMATORS, ids=lambda model: type(model).__name__)
def test_estimators(page, model, data, set_by_the_command):
    bags, y = data
    y = np.column_stack([1 + np.arange(30), y]) if isinstance(model, bm.MILSurvival) else y
    actual = members(type(model)) | fitted(model.fit(bags, y))
    actual |= {"borrowing_"} if hasattr(model, "prototypes") else set()  # `transfer` sets it.
    actual |= set_by_the_command if "positive_" in actual else set()
    assert page[type(model).__name__] == actual


def test_bags(page, data):
    attributes = {name for name in vars(data[0]) if not name.startswith("_")}
    assert page["Bags"] == members(bm.Bags) | attributes


def test_patch_extractor(page):
    cls = bm.images.PatchExtractor
    learned = set(re.findall(r"self\.([a-z]\w*_) =", inspect.getsource(cls)))
    assert page["PatchExtractor"] == members(cls) | learned


@pytest.mark.parametrize("cls", RESULTS, ids=lambda cls: cls.__name__)
def test_results(page, cls):
    public = {field.name for field in dataclasses.fields(cls) if not field.name.startswith("_")}
    assert page[cls.__name__] == members(cls) | public


def test_every_module_and_class_is_checked(page):
    classes = {bm.Bags, bm.images.PatchExtractor, *RESULTS, *map(type, ESTIMATORS)}
    checked = {*MODULES, *classes}
    exported = [getattr(module, name) for module in MODULES for name in module.__all__]
    assert {value for value in exported if not inspect.isfunction(value)} <= checked
    assert set(page) == {value.__name__ for value in checked}
