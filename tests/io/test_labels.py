"""Missing labels, several positive classes, and labels among the features."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from bayesmil import read_bags
from bayesmil.images import read_folder

pytestmark = pytest.mark.filterwarnings("error")
IDS = [f"b{k}" for k in range(8)]
X = np.random.default_rng(0).normal(size=(24, 2)).round(3)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def frame(labels):
    columns = {"bag": np.repeat(IDS, 3), "label": np.repeat(labels, 3), "a": X[:, 0], "b": X[:, 1]}
    return pd.DataFrame(columns)


def reader(kind, labels):
    """Write the bags in one way, and return a function from options to their ids and labels."""
    table, path, extra = frame(labels), f"data.{kind}", {}
    if kind == "csv":
        table.to_csv(path, index=False)
    elif kind == "txt":
        table.to_csv(path, index=False, header=False)
    elif kind == "xlsx":
        table.to_excel(path, index=False)
    elif kind == "parquet":
        table.to_parquet(path)
    elif kind == "npz":
        np.savez(path, X=X, sizes=[3] * 8, y=labels, ids=IDS)
    elif kind == "arff":
        head = "@relation r\n@attribute bag string\n@attribute class string\n"
        head += "@attribute a real\n@attribute b real\n@data\n"
        Path(path).write_text(head + table.to_csv(index=False, header=False, quoting=2))
    else:
        pd.DataFrame({"bag": IDS, "label": labels}).to_csv("labels.csv", index=False)
        extra = {"labels": "labels.csv"}
        if kind == "joined":
            table.drop(columns="label").to_csv(path, index=False)
        else:
            Path(path).mkdir()
            for name, rows in zip(IDS, np.split(X, 8), strict=True):
                with Path(path, f"{name}.{kind}").open("wb") as file:
                    np.save(file, rows)

    def read(**options):
        if kind == "png":
            found = read_folder(path, **extra, **options)
            return [image.stem for image in found.images], found.y.tolist()
        bags, y = read_bags(path, **extra, **options)
        np.testing.assert_array_equal(bags[len(bags) - 1], X[-3:])
        return bags.ids.tolist(), y.tolist()

    return read


@pytest.mark.parametrize("mark", ["", "n/a", "?", "[Not Available]"])
@pytest.mark.parametrize(
    "kind", ["csv", "txt", "xlsx", "parquet", "npz", "arff", "joined", "npy", "png"]
)
def test_a_missing_label_is_refused_or_skipped_in_every_format(kind, mark):
    read = reader(kind, [mark, mark, *["case", "control"] * 3])
    for options in ({}, {"positive": "case"}):
        with pytest.raises(ValueError, match=r"2 \w+ cannot be used.*no label.*'b0.*'b1.*skip_"):
            read(**options)
        with pytest.warns(UserWarning, match=r"skipped 2 .*'b0.*'b1"):
            assert read(**options, skip_unusable=True) == (IDS[2:], [1, 0] * 3)


def test_a_subfolder_of_unknowns():
    for name in ("Unknown/a.png", "cancer/b.png", "normal/c.png"):
        Path(name).parent.mkdir()
        Path(name).touch()
    with pytest.raises(ValueError, match=r"no label: 'Unknown/a\.png'"):
        read_folder(".", positive="cancer")
    with pytest.warns(UserWarning, match="skipped 1 image"):
        found = read_folder(".", skip_unusable=True)
    assert (found.ids, found.y.tolist()) == (["cancer/b.png", "normal/c.png"], [1, 0])


def test_a_word_that_is_named_as_positive_is_a_label():
    assert reader("csv", ["missing", "whole"] * 4)(positive="Missing")[1] == [1, 0] * 4


def test_a_column_without_any_label_means_no_labels():
    frame(["NA"] * 8).to_csv("data.csv", index=False)
    bags, y = read_bags("data.csv")
    assert (len(bags), bags.n_features, y) == (8, 2, None)


def test_only_a_positive_instance_settles_a_partly_labelled_bag():
    labels = [np.nan, 1, 0, np.nan, 0, 0, 0, 1]
    savemat("a.mat", {"features": X[:8], "bag_ids": np.repeat([1, 2, 3, 4], 2), "labels": labels})
    with pytest.warns(UserWarning, match=r"skipped 1 bag .*row 4.*'2'"):
        bags, y = read_bags("a.mat", skip_unusable=True)
    assert (bags.ids.tolist(), y.tolist()) == (["1", "3", "4"], [1, 0, 1])


def test_a_label_may_be_missing_under_one_task_only():
    Path("data.csv").write_text("bag,task,f\na,s,0.5\na,t,1.5\nb,s,2.5\n")
    Path("labels.csv").write_text("bag,task,label\na,s,1\na,t,NA\nb,s,0\n")
    with pytest.warns(UserWarning, match=r"skipped 1 bag \(no label: 'a \(t\)'\)"):
        bags, y = read_bags("data.csv", labels="labels.csv", skip_unusable=True)
    assert ([bag.item() for bag in bags], y.tolist()) == ([0.5, 2.5], [1, 0])


@pytest.mark.parametrize("positive", [range(2, 6), ["5", 4.0, 3, 2], "2,3,4,5", np.arange(2, 6)])
@pytest.mark.parametrize("kind", ["csv", "joined", "npy", "png"])
def test_several_positive_classes(kind, positive):
    with pytest.warns(UserWarning, match="the classes 0, 1 all count as negative"):
        _, y = reader(kind, [0, 5, 1, 2, 3, 0, 4, 1])(positive=positive)
    assert y == [0, 1, 0, 1, 1, 0, 1, 0]


def test_positive_labels_that_no_bag_has():
    read = reader("csv", ["low", "high, diffuse"] * 4)
    with pytest.warns(UserWarning, match="no bag has the positive label 'hihg'"):
        assert read(positive=["High, diffuse", "hihg"])[1] == [0, 1] * 4
    for positive in (["hihg", "x"], []):
        with pytest.raises(ValueError, match="no bag has the positive label"):
            read(positive=positive)


def test_the_other_labels_of_a_multi_label_arff_are_left_out():
    head = "@relation r\n@attribute id string\n@attribute x relational\n@attribute f real\n@end x\n"
    head += "".join(f"@attribute {name} {{0,1}}\n" for name in ("sea", "sky", "tree"))
    rows = [f"b{k},'{k}.5\\n0.25',{k % 2},{k // 2},{int(k == 0)}\n" for k in range(4)]
    Path("a.arff").write_text(head + "@data\n" + "".join(rows))
    with pytest.warns(UserWarning, match="other labels: column 'sea', column 'tree'"):
        bags, y = read_bags("a.arff", label="sky")
    assert (bags.feature_names.tolist(), y.tolist()) == (["f"], [0, 0, 1, 1])
    assert read_bags("a.arff", label="sky", ignore=["sea", "tree"])[0].n_features == 1
    assert read_bags("a.arff", label="sky", features=["f", "sea"])[0].n_features == 3


@pytest.mark.parametrize("coding", [(0, 1), (-1, 1), (2, 1)])
@pytest.mark.parametrize("joined", [False, True])
def test_a_column_of_instance_labels_is_named(coding, joined):
    table = frame([0, 1] * 4)
    table["z"] = np.take(coding, table["label"] * (table.index % 3 == 1))
    table.to_csv("data.csv", index=False)
    table[["bag", "label"]].to_csv("labels.csv", index=False)
    options = {"labels": "labels.csv"} if joined else {}
    with pytest.warns(UserWarning, match="csv: column 'z' may label the instances"):
        read_bags("data.csv", **options)
    assert read_bags("data.csv", features=["a", "z"], **options)[0].n_features == 2


def test_a_further_label_in_a_table_is_named_but_good_features_are_not():
    table = frame([0, 1] * 4).assign(flag=np.arange(24) % 5 == 0)
    table["a"] += 100 * table["label"]
    table.to_csv("data.csv", index=False)
    assert read_bags("data.csv")[0].n_features == 3
    table.assign(relapse=np.repeat([0, 1, 0, 1, 1, 1, 0, 0], 3)).to_csv("data.csv", index=False)
    with pytest.warns(UserWarning, match="csv: column 'relapse' may label the bags"):
        read_bags("data.csv")


def test_a_label_named_y_is_found_despite_missing_values():
    frame(["NA", "?", *[1, 0] * 3]).rename(columns={"label": "y"}).to_csv("data.csv", index=False)
    with pytest.warns(UserWarning, match="skipped 2 bags"):
        assert read_bags("data.csv", skip_unusable=True)[1].tolist() == [1, 0] * 3
