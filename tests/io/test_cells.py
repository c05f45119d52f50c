"""Single cells in AnnData, and which kind of them carries the label."""

import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesmil as bm
from bayesmil.cli import main

rng = np.random.default_rng(0)
DONOR = rng.permutation(np.arange(20).repeat(30))
KIND = rng.choice(["T", "B", "NK"], len(DONOR))
COUNTS = rng.poisson(0.3, (len(DONOR), 6))
COUNTS[:, 0] += rng.poisson(3, len(DONOR)) * (KIND == "NK") * (DONOR % 2)
OBS = pd.DataFrame(
    {
        "donor": [f"d{k}" for k in DONOR],
        "status": np.where(DONOR % 2, "case", "control"),
        "cell_type": KIND,
        "age": 40.5 + DONOR,
        "n_counts": COUNTS.sum(axis=1) / 3,
    },
    [f"AAC{k}-1" for k in range(len(DONOR))],
)
ROLES = {"bag": "donor", "label": "status"}
FLAGS = ["--bag", "donor", "--label", "status"]


def cells(X=None):
    X = sparse.csr_matrix(COUNTS) if X is None else X
    data = anndata.AnnData(X, OBS.copy(), pd.DataFrame(index=[f"G{k}" for k in range(6)]))
    data.layers["log"], data.obsm["X_pca"] = sparse.csr_matrix(np.log1p(COUNTS)), COUNTS[:, :2] / 2
    return data


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("bayesmil.io.formats.cell_matrix._VALUES_AT_ONCE", 1500)
    cells().write_h5ad("c.h5ad")


@pytest.fixture(scope="module")
def fitted():
    bags, y = bm.Bags.from_anndata(cells(), **ROLES)
    return bm.MIRVM(random_state=0, draws=100, tune=100).fit(bags, y), bags, y


def assert_holds(bags, values):
    for name, bag in zip(bags.ids, bags, strict=True):
        own = bag.toarray() if sparse.issparse(bag) else bag
        np.testing.assert_allclose(own, values[OBS["donor"] == name])


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_matrix, np.array])
def test_each_form_of_matrix(form):
    cells(form(COUNTS)).write_h5ad("c.h5ad")
    read = bm.read_bags("c.h5ad", **ROLES, covariates="age")
    objects = cells(form(COUNTS)), anndata.read_h5ad("c.h5ad", backed="r")
    for bags, y in (read, *(bm.Bags.from_anndata(k, **ROLES, covariates="age") for k in objects)):
        assert_holds(bags, COUNTS)
        assert sparse.issparse(bags[0]) == (form is not np.array)
        number = pd.unique(DONOR)
        np.testing.assert_array_equal(bags.covariates["age"], 40.5 + number)
        np.testing.assert_array_equal(np.isin(y.astype(str), ["1", "case"]), number % 2)


@pytest.mark.parametrize(
    ("options", "values", "last"),
    [
        ({"layer": "log"}, np.log1p(COUNTS), "G5"),
        ({"obsm": "X_pca"}, COUNTS[:, :2] / 2, "X_pca_1"),
        ({"features": ["G4", "G1"]}, COUNTS[:, [4, 1]], "G1"),
    ],
)
def test_other_features(options, values, last):
    for read, source in ((bm.read_bags, "c.h5ad"), (bm.Bags.from_anndata, cells())):
        bags, _ = read(source, **ROLES, **options)
        assert_holds(bags, values)
        assert bags.feature_names[-1] == last


def test_samples_of_one_donor_share_a_group():
    data = cells()
    data.obs["sample"] = OBS["donor"] + np.where(KIND == "T", "a", "b")
    data.write_h5ad("c.h5ad")
    for read, source in ((bm.read_bags, "c.h5ad"), (bm.Bags.from_anndata, data)):
        bags, _ = read(source, bag="sample", label="status")
        assert bags.groups.tolist() == [name[:-1] for name in bags.ids]


def test_an_object_is_read_as_its_file_is():
    data = cells()
    data.obs = OBS.drop(columns="donor").assign(
        sample=DONOR,
        specimen_id=DONOR // 4,
        stage=pd.Categorical.from_codes(DONOR % 3, ["low", "mid", "high"], ordered=True),
    )
    with pytest.warns(UserWarning, match="one patient's, to judge by column 'specimen_id'"):
        bags, y = bm.Bags.from_anndata(data, bag="sample", label="stage")
    assert (len(set(bags.groups)), y.codes.tolist()) == (5, (pd.unique(DONOR) % 3).tolist())


def test_refusals(monkeypatch):
    for read, source in ((bm.read_bags, "c.h5ad"), (bm.Bags.from_anndata, cells())):
        for options, message in (
            ({"obsm": "pca"}, "no 'pca' in obsm, which has 'X_pca'"),
            ({"features": ["G9"]}, "lacks the features 'G9'"),
            ({"covariates": "n_counts"}, "values of 'n_counts'"),
            ({"label": "cell_type"}, "conflicting labels"),
        ):
            with pytest.raises(ValueError, match=message):
                read(source, **ROLES | options)
    Path("cut.h5ad").write_bytes(Path("c.h5ad").read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"cut\.h5ad: .*damaged"):
        bm.read_bags("cut.h5ad")
    monkeypatch.setitem(sys.modules, "anndata.io", None)
    with pytest.raises(ImportError, match=r"pip install .bayesmil\[anndata\]"):
        bm.read_bags("c.h5ad")


def test_many_sparse_cells_are_streamed_and_fit_as_dense_ones_do(fitted, monkeypatch):
    _, bags, y = fitted
    settings = {"inference": "laplace", "draws": 50, "random_state": 0, "focus": 1}
    expected = bm.MIRVM(**settings).fit([bag.toarray() for bag in bags], y).coef_
    for name, value in {"LARGE": 1, "BLOCK_VALUES": 400, "_LONG": 10}.items():
        monkeypatch.setattr(f"bayesmil.data.access.{name}", value)
    monkeypatch.setattr(sparse, "vstack", None)
    np.testing.assert_allclose(bm.MIRVM(**settings).fit(bags, y).coef_, expected, atol=0.02)


def test_results_join_back_to_obs(fitted):
    model, bags, _ = fitted
    table = model.predict_interval(bags[::-2], "instance").join(OBS, on="name")
    assert (len(table), (table["bag"] == table["donor"]).all()) == (300, True)
    with pytest.raises(ValueError, match="'X' for the model, and 'layers/log'"):
        model.predict(bm.Bags.from_anndata(cells(), bag="donor", layer="log")[0])


def test_the_summary_is_a_mean_of_bags_means(fitted):
    model, bags, y = fitted
    table = model.instance_summary(bags, y, by="cell_type")
    each = model.predict_interval(bags, "instance").join(OBS, on="name")
    means = each.groupby(["cell_type", "status", "donor"])["mean"].mean()
    naive = means.groupby(["cell_type", "status"]).mean().unstack().loc[table.index]
    np.testing.assert_allclose(table[["positive", "negative"]], naive[["case", "control"]])
    np.testing.assert_allclose(table["difference"], naive["case"] - naive["control"])
    assert table.index[0] == "NK"
    assert table["difference_lower"].iloc[0] > table["difference"].iloc[1:].max()
    arrays = [KIND[OBS["donor"] == name] for name in bags.ids]
    np.testing.assert_array_equal(model.instance_summary(bags, y, arrays), table)
    assert len(bm.plots.instance_summary(table).axes) == 2


def test_the_intervals_count_donors_and_not_their_samples(fitted):
    model, bags, y = fitted
    again = np.arange(20).repeat(4)
    once, repeated = (
        model.instance_summary(bags[k], y[k], "cell_type") for k in (again[::4], again)
    )
    ends = ["difference_lower", "difference_upper"]
    np.testing.assert_allclose(repeated[ends], once[ends])
    rare = [np.where(np.arange(30) == 0, "rare" if k < 2 else "T", "T") for k in range(20)]
    assert model.instance_summary(bags, y, rare).loc["rare", ends].isna().all()
    with pytest.raises(ValueError, match=r"no column 'celltyp'.*'cell_type'"):
        model.instance_summary(bags, y, "celltyp")


def test_a_tables_other_columns_are_kinds_too(fitted):
    model, bags, y = fitted
    frame = OBS[["donor", "status", "cell_type"]].join(cells().to_df())
    frame.to_csv("c.csv", index=False)
    frame = frame.assign(picture=b"\xff", tags=[None, *[["a"]] * (len(frame) - 1)])
    expected = model.instance_summary(bags, y, "cell_type")["difference"]
    for own in (
        bm.read_bags("c.csv", **ROLES, ignore="cell_type")[0],
        bm.Bags.from_frame(frame, **ROLES, features=list(bags.feature_names))[0],
    ):
        found = model.instance_summary(own, y, "Cell Type")["difference"]
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_the_commands(capsys):
    fit = ["--layer", "log", "--by", "cell_type", "--inference", "laplace", "-o", "m.nc"]
    assert main(["fit", "c.h5ad", *FLAGS, *fit]) == 0
    assert "\nNK " in capsys.readouterr().out.partition("by cell_type")[2]
    cells()[:, ::-1].copy().write_h5ad("new.h5ad")
    for _ in range(2):
        assert (
            main(["predict", "m.nc", "new.h5ad", *FLAGS[:2], "-o", "b.csv", "--instances", "i.csv"])
            == 0
        )
    bags = bm.read_bags("c.h5ad", **ROLES, layer="log")[0]
    expected, table = bm.load("m.nc").predict_interval(bags, "instance"), pd.read_csv("i.csv")
    assert table["name"].tolist() == expected["name"].tolist()
    np.testing.assert_allclose(table["probability"], expected["mean"])
    assert main(["report", "m.nc", "c.h5ad", *FLAGS, "--by", "cell_type", "-o", "r.html"]) == 0
    assert '<th scope="row">NK</th>' in Path("r.html").read_text(encoding="utf-8")
