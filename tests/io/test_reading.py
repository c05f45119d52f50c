import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmil.io.reading import read_bags

CLEAN = """\
bag,label,size,tone
007,1,1.5,-2
7,0,0.25,3
007,1,2.5,40
José,0,-1.75,5
7,0,3.5,16
José,0,4.5,7
x,1,0.5,-8
"""
ROWS = [line.split(",") for line in CLEAN.splitlines()]
BAGS = [[[1.5, -2], [2.5, 40]], [[0.25, 3], [3.5, 16]], [[-1.75, 5], [4.5, 7]], [[0.5, -8]]]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "data.csv"

    def read(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_bags(path, **options)

    return read


def join(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def with_column(name, values):
    return join([*row, value] for row, value in zip(ROWS, [name, *values], strict=True))


def with_labels(positive, negative):
    return CLEAN.replace(",1,", f",{positive},").replace(",0,", f",{negative},")


def assert_clean(bags, y):
    assert [bag.tolist() for bag in bags] == BAGS
    assert list(bags.ids) == ["007", "7", "José", "x"]
    assert y.tolist() == [1, 0, 0, 1]


SAVED = {
    "clean": CLEAN,
    "comments": "#Bag,Label,How large,Its tone\n#STRING,NUMBER,NUMBER,NUMBER\n#1,1,1,1\n" + CLEAN,
    "header as a comment": "# by a script\n# " + CLEAN,
    "units": CLEAN.replace("tone\n", "tone\n,,mm,Hz\n"),
    "objects above": "Image,Image,Cells,Nuclei\n" + CLEAN,
    "headings above": "Who,,Measured,\n" + CLEAN,
    "three headers": CLEAN.replace(
        "tone\n", "tone\nbag,state,area,hue\nCDE_ID:1,CDE_ID:2,CDE_ID:,CDE_ID:4\n"
    ),
    "times above": "Begun 11:15\nSaved 12:30\n" + CLEAN,
    "long header": CLEAN.replace("tone", "tone,,"),
    "full width": CLEAN.replace("2.5", "\uff12\uff0e\uff15"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "padded": CLEAN.replace(",", " , "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Study 12,,,\nExported,2024\n\n" + CLEAN,
    "case": CLEAN.replace("bag,label", "Bag ID,LABEL"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index": join([i - 1 if i else "", *row] for i, row in enumerate(ROWS)),
    "write.table": '"bag" "label" "size" "tone"\n'
    + "".join(f'"row {i}" "{row[0]}" {" ".join(row[1:])}\n' for i, row in enumerate(ROWS[1:])),
    "write.table unquoted": join([ROWS[0], *([i, *row] for i, row in enumerate(ROWS[1:], 1))]),
    "instance id": with_column("instance_id", range(7)),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(read, form):
    bags, y = read(SAVED[form])
    assert_clean(bags, y)
    assert list(bags.feature_names) == ["size", "tone"]


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 0, 2, 3), (0, 2, 3, 1)])
def test_headerless_layouts(read, order):
    bags, y = read(join([row[c] for c in order] for row in ROWS[1:]))
    assert_clean(bags, y)
    assert bags.feature_names is None


@pytest.mark.parametrize("start", [0, 1])
def test_no_labels(read, start):
    bags, y = read(join([row[0], *row[2:]] for row in ROWS[start:]))
    assert y is None
    assert [bag.tolist() for bag in bags] == BAGS


@pytest.mark.parametrize(
    "names",
    ["cancer normal", "abnormal normal", "case control", "Yes No", "True False", "+1 -1", "2 1"],
)
def test_positive_class_follows_the_meaning(read, names):
    assert_clean(*read(with_labels(*names.split())))


def test_unknown_class_names_need_positive(read):
    with pytest.raises(ValueError, match=r"'cat' or 'dog'.*positive="):
        read(with_labels("cat", "dog"))
    assert_clean(*read(with_labels("cat", "dog").replace("x,cat", "x,CAT"), positive="Cat"))
    assert read(CLEAN, positive=0)[1].tolist() == [0, 1, 1, 0]


def test_options_name_columns(read):
    text = with_column("site", "abacbcb").replace("bag,label", "thing,state")
    assert_clean(*read(text, bag="Thing", label=1, ignore="site"))
    bags, _ = read(text, bag="thing", label="state", group="site", features=["tone"])
    assert list(bags.groups) == ["a", "b", "c", "b"]
    assert bags[0].tolist() == [[-2], [40]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN.replace("2.5", '"1,234"'), "'size': .*'1,234' may be a decimal mark"),
        (CLEAN.replace("2.5", "n/a"), "row 4, column 'size' holds 'n/a'"),
        ("Title\n\n" + CLEAN.replace("2.5", ""), "row 6, column 'size' is empty"),
        (CLEAN.replace("40", "inf"), "row 4, column 'tone' holds 'inf'"),
        (CLEAN.replace("x,1", ",1"), "row 8, column 'bag' is empty"),
        (CLEAN.replace("2.5", "2,5"), "row 4 has 5 cells"),
        (CLEAN.replace("7,0,3.5", "7,1,3.5"), "bag '7' has conflicting labels.* 1 in row 6"),
        (join(ROWS[1:]).replace("7,0,3.5", "7,1,3.5"), "conflicting values in bag '7'"),
        (join(ROWS[1:]).replace("1.5", "?"), "row 1, column 3 holds '\\?'"),
        (CLEAN.replace("bag,", "thing,"), "bag="),
        (CLEAN.replace("label", "state"), "'state' may be the label"),
        (CLEAN.replace("tone", "size"), "both named 'size'"),
        (with_column("sick", [5, 2, 5, 2, 2, 2, 5]), "'sick' is a copy of the label.*ignore="),
        (with_column("n", [3, 1, 2, 4, 7, 6, 5]), "'n' numbers the instances"),
        (join([*row, row[1]] for row in ROWS[1:]), "several layouts fit"),
        ("bag\tsize\na\t1,234\nb\t2,500\n", "thousands"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"data\.csv: .*{message}"):
        read(text)


@given(
    rows=st.lists(
        st.tuples(st.sampled_from(["01", "1", "1.0", "NA", "a, b"]), st.floats(-1e30, 1e30)),
        min_size=1,
        max_size=12,
    ),
    style=st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_pandas_writes_reads_back_exactly(read, rows, style):
    frame = pd.DataFrame(rows, columns=["bag", "value"])
    bags, _ = read(frame.to_csv(sep=style[0], decimal=style[1]), features="value")
    assert list(bags.ids) == list(frame["bag"].unique())
    for name, bag in zip(bags.ids, bags, strict=True):
        np.testing.assert_array_equal(bag[:, 0], frame["value"][frame["bag"] == name])


@given(at=st.integers(0, len(CLEAN)), cut=st.integers(0, 150), junk=st.binary(max_size=4))
def test_damage_gives_bags_or_a_value_error(read, at, cut, junk):
    content = CLEAN.encode()
    try:
        outcome = len(read(content[:at] + junk + content[at + cut :])[0]) > 0
    except ValueError as error:
        outcome = "data.csv: " in str(error)
    assert outcome


def test_the_same_id_may_have_another_label_under_another_task(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("bag,task,label,f\na,x,1,0.5\na,y,0,0.7\nb,x,0,0.1\na,x,1,0.2\n")
    bags, y = read_bags(path)
    assert (bags.ids.tolist(), bags.tasks.tolist()) == (list("aab"), list("xyx"))
    assert (bags.sizes.tolist(), y.tolist()) == ([2, 1, 1], [1, 0, 0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("name", ["\N{MINUS SIGN}", "±5°", "µm²", "肿瘤", "✓"])
def test_unicode_that_is_unlike_prose(read, name, encoding):
    rows = [f"{name}{k},{k % 2},\N{MINUS SIGN}0.{k}5\n" for k in range(9)]
    bags, _ = read(("bag,label,a\n" + "".join(rows)).encode(encoding))
    assert (bags.ids[1], bags[1].item()) == (f"{name}1", -0.15)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Åsa", "Çà", "Søren", "Peña", "Œuvre"])
@pytest.mark.parametrize("count", [2, 50])
def test_western_names(read, name, encoding, count):
    rows = [f"{name}{k},{k % 2},-0.{k}5\n" for k in range(count)]
    assert read(("bag,label,a\n" + "".join(rows)).encode(encoding))[0].ids[1] == f"{name}1"


def test_an_extra_cell_in_every_row_is_not_taken_for_rs_row_names(read):
    with pytest.raises(ValueError, match="row 2 has 4 cells, but the header has 3"):
        read("bag,label,a\np,1,2,5\nq,0,3,5\n")
