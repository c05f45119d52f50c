import pandas as pd
import pytest

from bayesmil.io.columns import Request
from bayesmil.io.reading import read_bags, read_file

DATA = "slide,a,b\n007,1.5,2\n7,2.5,9\n007,0.5,4\nx,3.5,1\nx,7.5,6\n7,0.1,6\n"
LABELS = "case_id,slide_id,label\np,x,normal\nq,7,tumor\np,007,normal\n"


@pytest.fixture
def files(tmp_path):
    def write(data=DATA, labels=LABELS):
        (tmp_path / "data.csv").write_text(data)
        (tmp_path / "labels.csv").write_text(labels)
        return {"path": tmp_path / "data.csv", "labels": tmp_path / "labels.csv"}

    return write


@pytest.mark.parametrize("data", [DATA, DATA.partition("\n")[2]])
def test_labels_and_patients_are_joined_by_id(files, data):
    bags, y = read_bags(**files(data))
    assert (bags.ids.tolist(), y.tolist()) == (["007", "7", "x"], [0, 1, 0])
    assert (bags.groups.tolist(), bags[0].tolist()) == (list("pqp"), [[1.5, 2], [0.5, 4]])


def test_labels_in_a_workbook_with_named_columns(files, tmp_path):
    frame = pd.DataFrame({"n": ["x", "7", "007"], "site": list("uvu"), "grade": list("hll")})
    frame.to_excel(book := tmp_path / "labels.xlsx", index=False)
    bags, y = read_bags(files()["path"], labels=book, label="grade", group="site", positive="h")
    assert (bags.groups.tolist(), y.tolist()) == (list("uvu"), [0, 0, 1])


def test_tasks_in_the_labels_repeat_a_bag(files):
    labels = "slide,task,label\n007,s,1\n7,s,0\nx,s,0\n007,t,0\n"
    given = files(labels=labels)
    reading = read_file(given["path"], Request(), labels=[given["labels"]])
    assert reading.bags.ids.tolist() == ["007", "007", "7", "x"]
    assert (reading.labels.y.tolist(), reading.rows[:4].tolist()) == ([1, 0, 0, 0], [2, 4, 2, 4])
    assert reading.columns["label"] == "column 'label' of labels.csv"


def test_the_second_file_settles_which_column_is_the_bag(files):
    labels = "thing,twin,label\n007,7,1\n7,007,0\nx,x,0\n"
    bags, y = read_bags(**files(DATA.replace("slide", "thing"), labels), bag="thing")
    assert (bags.ids.tolist(), y.tolist()) == (["007", "7", "x"], [1, 0, 0])


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (DATA, LABELS.replace("007", "07"), "labels.csv: .*no bag: '07'; no label: '007'"),
        ("slide,a\n007,0\n7,1\n007,0\nx,0\nx,0\n7,1\n", LABELS, "'a' is a copy of the label"),
        ("slide,patient,a\n007,p,1\n7,z,2\nx,p,4\n", LABELS, "another group for '7'"),
    ],
)
def test_refusals(files, data, labels, message):
    with pytest.raises(ValueError, match=message):
        read_bags(**files(data, labels))
