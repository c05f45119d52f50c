import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat

from bayesmil.io.columns import Request
from bayesmil.io.reading import read_bags, read_file

X = np.array([[1.5, -2], [0, 4.5], [0.25, 3], [3.5, 0], [2.5, 0.5], [-1.75, 5]])
SIZES, Y = np.array([2, 3, 1]), np.array([1, 0, 0])
BAGS = np.split(X, [2, 5])
CODES = np.repeat([0, 1, 2], SIZES)
IDS = np.array(["007", "7", "x"])
FRAME = pd.DataFrame({"bag": IDS[CODES], "label": Y[CODES], "a": X[:, 0], "b": X[:, 1]})


def saved(writer):
    writer(stream := io.BytesIO())
    return stream.getvalue()


def mat(compress=False, **variables):
    return saved(lambda stream: savemat(stream, variables, do_compression=compress))


def npz(**arrays):
    return saved(lambda stream: np.savez(stream, **{"X": X, "sizes": SIZES, "y": Y} | arrays))


def cell(rows):
    array = np.empty((len(rows), len(rows[0])), dtype=object)
    for i, j in np.ndindex(array.shape):
        array[i, j] = rows[i][j]
    return array


def cell_with(last):
    return cell(list(zip(np.split(np.column_stack([X, last]), [2, 5]), Y, strict=True)))


def prtools(lablist, nlab, milbag):
    return mat(x={"data": X, "lablist": lablist, "nlab": nlab, "ident": {"milbag": milbag}})


CLASSES = np.array(["positive", "negative"])
FILES = {
    "andrews.mat": mat(features=sparse.csc_array(X), labels=2 * Y[CODES] - 1, bag_ids=CODES + 1),
    "transposed.mat": mat(True, features=X.T, labels=Y, bag_ids=CODES + 1.0),
    "instances.mat": mat(features=X, labels=[0, 1, 0, 0, 0, 0], bag_ids=IDS[CODES]),
    "cell.mat": mat(data=cell(list(zip(BAGS, Y, strict=True)))),
    "cell_label.mat": mat(data=cell_with(Y[CODES])),
    "cell_instance_labels.mat": mat(bags=cell_with([-1, 1, -1, -1, -1, -1]).T),
    "prtools.mat": prtools(CLASSES, 2 - Y[CODES], IDS[CODES]),
    "prtools_lists.mat": prtools(
        cell([["u", 0], [CLASSES, 0], ["names", 2]]),
        np.column_stack([np.ones(6), 2 - Y[CODES]]),
        CODES,
    ),
    "data.npz": npz(),
    "named.npz": npz(ids=IDS, feature_names=["a", "b"], y=Y > 0),
    "data.xlsx": saved(FRAME.to_excel),
    "data.parquet": saved(FRAME.set_axis([5, 3, 9, 1, 0, 2]).to_parquet),
    "lists.parquet": saved(FRAME[["bag", "label"]].assign(e=list(X)).to_parquet),
}


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("binary")

    def write(name, content):
        (folder / name).write_bytes(content)
        return folder / name

    return write


def assert_clean(bags, y):
    assert [bag.tolist() for bag in bags] == [bag.tolist() for bag in BAGS]
    assert y.tolist() == Y.tolist()


@pytest.mark.parametrize("name", FILES)
def test_layouts(write, name):
    assert_clean(*read_bags(write(name, FILES[name])))


def test_only_a_last_column_of_labels_is_left_out_and_it_is_said(write):
    reading = read_file(write("a.mat", FILES["cell_label.mat"]), Request())
    assert reading.unused == ["column 3, which repeats the label"]
    assert read_bags(write("a.mat", mat(data=cell_with([0, 1, 1, 0, 0, 1]))))[0].n_features == 3


def test_further_arrays_are_named_and_never_opened(write):
    with pytest.warns(UserWarning, match="not used: array 'notes'"):
        assert_clean(*read_bags(write("a.npz", npz(notes=np.array([{}])))))


def test_columns_of_labels_are_tasks(write):
    bags, y = read_bags(write("a.npz", npz(y=np.column_stack([Y, 1 - Y]), tasks=["p", "q"])))
    assert (bags.tasks.tolist(), y.tolist()) == (list("pppqqq"), [1, 0, 0, 0, 1, 1])
    assert bags.groups.tolist() == list("012012")
    assert_clean(bags[3:], Y)


def test_sheets_titles_and_padded_ids(write):
    book = openpyxl.Workbook()
    page = book.create_sheet("Data")
    for row in [["Study 12"], [], list(FRAME), *FRAME.to_numpy().tolist()]:
        page.append([None, *row])
    for place in ("B4", "B5"):
        page[place], page[place].number_format = 7, "000"
    bags, y = read_bags(write("a.xlsx", saved(book.save)))
    assert_clean(bags, y)
    assert bags.ids.tolist() == IDS.tolist()

    book.active.append(["Notes"])
    assert_clean(*read_bags(write("a.xlsx", saved(book.save))))
    book.active.append(["bag", "a"])
    path = write("a.xlsx", saved(book.save))
    with pytest.raises(ValueError, match="sheets 'Sheet', 'Data'; pass sheet="):
        read_bags(path)
    assert_clean(*read_bags(path, sheet="data"))
    page["D6"] = "#DIV/0!"
    with pytest.raises(ValueError, match="row 6, column 'a' holds '#DIV/0!'"):
        read_bags(write("a.xlsx", saved(book.save)), sheet="Data")


def huge_header(stream):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    with zipfile.ZipFile(stream, "w") as archive, archive.open("X.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, header)


REFUSED = {
    "never unpickled": lambda: npz(X=X.astype(object)),
    "add up to the 6 rows": lambda: npz(sizes=[2, 3, 10**15]),
    "same id": lambda: npz(ids=["a", "a", "b"]),
    "row 2, column 1 is empty": lambda: npz(X=np.where(X == 0, np.nan, X)),
    "column 3 is a copy of the label": lambda: npz(X=np.column_stack([X, Y[CODES]])),
    "'X' is truncated": lambda: saved(huge_header),
    "unpacks to more": lambda: saved(lambda s: np.savez_compressed(s, X=np.zeros(13_000_000))),
    "the limit is": lambda: mat(features=sparse.csc_array((10**7, 500)), bag_ids=[1]),
    "v7.3.*'-v7'": lambda: b"MATLAB 7.3 MAT-file".ljust(600),
    "but found z": lambda: mat(z=X),
    "save it as plain .xlsx": lambda: b"\xd0\xcf\x11\xe0".ljust(600),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(write, message):
    with pytest.raises(ValueError, match=message):
        read_bags(write("bad", REFUSED[message]()))


@pytest.mark.parametrize("name", FILES)
def test_truncated_files(write, name):
    with pytest.raises(ValueError, match="truncated or damaged"):
        read_bags(write(name, FILES[name][:-21]))


@pytest.mark.filterwarnings("ignore:.*not used")
@pytest.mark.parametrize("name", FILES)
@given(changes=st.dictionaries(st.integers(0, 9999), st.integers(0, 255), min_size=1, max_size=3))
def test_damage_gives_bags_or_a_value_error(write, name, changes):
    content = bytearray(FILES[name])
    for at, value in changes.items():
        content[-at % len(content)] = value
    try:
        outcome = len(read_bags(write(name, content))[0]) > 0
    except ValueError as error:
        outcome = f"{name}: " in str(error)
    assert outcome


@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_matlab_version_4(write, layout):
    variables = {"features": layout(X), "labels": Y[CODES] * 1.0, "bag_ids": CODES + 1.0}
    assert_clean(*read_bags(write("old.mat", saved(lambda s: savemat(s, variables, format="4")))))


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("labels", [(1, 0), ([1, 1], [0, 0, 0]), ("yes", "no")])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_cell_of_two_bags(write, width, labels, turn):
    two = [bag[:, :width] for bag in BAGS[:2]]
    bags, y = read_bags(write("a.mat", mat(data=turn(cell(list(zip(two, labels, strict=True)))))))
    assert ([bag.tolist() for bag in bags], y.tolist()) == ([bag.tolist() for bag in two], [1, 0])


@pytest.mark.parametrize("index", [["cell"], ["bag"], ["bag", "cell"], ["cell", "plate"]])
def test_a_pandas_index_may_take_a_role_but_is_no_feature(write, index):
    frame = FRAME.assign(cell=[9, 4, 7, 1, 12, 3], plate=[5, 5, 8, 2, 2, 1])
    frame = frame.set_index(index).drop(columns=["cell", "plate"], errors="ignore")
    assert_clean(*read_bags(write("a.parquet", saved(frame.to_parquet))))


@pytest.mark.parametrize(("first", "kind"), [(100, "float64"), (2**60, "int64")])
def test_parquet_ids_beside_an_empty_row(write, first, kind):
    ids = [str(first + k) for k in range(3)]
    columns = {"bag": pa.array([*(first + CODES).tolist(), None], kind)}
    columns |= {name: [*FRAME[name], None] for name in "ab"}
    path = write("a.parquet", saved(lambda stream: pq.write_table(pa.table(columns), stream)))
    labels = pd.DataFrame({"bag": ids, "label": Y}).to_csv(index=False)
    bags, y = read_bags(path, labels=write("labels.csv", labels.encode()))
    assert_clean(bags, y)
    assert bags.ids.tolist() == ids


@pytest.mark.parametrize("values", [X, X[:, None]])
def test_parquet_tensors(write, values):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(values.copy())
    table = pa.table({"bag": IDS[CODES], "label": Y[CODES], "e": tensors})
    assert_clean(*read_bags(write("a.parquet", saved(lambda s: pq.write_table(table, s)))))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("A2:A3", "row 3, column 'bag' is empty: A2:A3 are merged"),
        ("B2:B3", "row 3, column 'label' is empty: B2:B3 are merged"),
        ("C4", "row 4, column 'a' is empty: formulas need a saved value"),
        ("B2 B3 B4 B5 B6 B7", "row 2, column 'label' is empty: formulas need a saved value"),
    ],
)
def test_the_cause_of_an_empty_cell_in_a_workbook(write, cells, message):
    book = openpyxl.Workbook()
    for row in [list(FRAME), *FRAME.to_numpy().tolist()]:
        book.active.append(row)
    for place in cells.split():
        if ":" in place:
            book.active.merge_cells(place)
        else:
            book.active[place] = "=1+0"
    with pytest.raises(ValueError, match=message):
        read_bags(write("a.xlsx", saved(book.save)))
