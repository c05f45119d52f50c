import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesmil.io.columns import Request
from bayesmil.io.reading import read_bags, read_file


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def write(name, content):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


def contents(bags, y):
    return bags.ids.tolist(), [bag.tolist() for bag in bags], y.tolist()


def quote(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


def instances(data):
    return [(name, label, row) for name, (label, rows) in data.items() for row in rows]


def commas(row):
    return ",".join(map(repr, row))


FEATURES = "@attribute 'a b' numeric\n@ATTRIBUTE c REAL % comment\n"
FLAT = f"% note\n@relation r\n@attribute bag string\n{FEATURES}@attribute class {{0,1}}\n@data\n"


def flat_arff(data):
    return FLAT + "".join(f"{quote(n)},{commas(row)},{y}\n" for n, y, row in instances(data))


def sparse_arff(data):
    rows = [[quote(name), *row, y] for name, y, row in instances(data)]
    return FLAT + "".join(
        "{" + ", ".join(f"{k} {value}" for k, value in enumerate(row) if value) + "}\n"
        for row in rows
    )


def relational_arff(data):
    head = FLAT.replace(FEATURES, f"@attribute x relational\n{FEATURES}@end x\n")
    return head + "".join(
        f"{quote(name)},{quote('\n'.join(map(commas, rows)))},{y}\n"
        for name, (y, rows) in data.items()
    )


def keel(data):
    return (
        f"@relation r\n@attribute b{{{', '.join(data)}}}\n@attribute out {{0, 1}}\n"
        "@attribute p real[-1.0, 1.0]\n@attribute q real [0,1]\n@inputs b, p, q\n@outputs out\n"
        "@data\n" + "".join(f"{n}, {y}, {commas(row)}\n" for n, y, row in instances(data))
    )


def svmlight(data):
    return "# note\n" + "".join(
        f"{k}:{n}:{2 * y - 1} {f'1:{a} ' if a else ''}2:{b} # row\n"
        for k, (n, y, (a, b)) in enumerate(instances(data))
    )


def c45(data):
    return "".join(f"{n},i{k},{commas(r)},{y}.\n" for k, (n, y, r) in enumerate(instances(data)))


def mill(data):
    return "".join(f"i{k},{n},{y},{commas(r)}\n" for k, (n, y, r) in enumerate(instances(data)))


def tsv(data):
    rows = [f"{n}\t{y}\t{a}\t{b}\n" for n, y, (a, b) in instances(data)]
    return "bag\tlabel\ta\tb\n" + "".join(rows)


NAMES = "| classes\n0, 1.\n\nb: discrete 9.\ni: ignore.\np: continuous.\nq: continuous. | last\n"
WRITERS = {
    "flat.arff": flat_arff,
    "sparse.arff": sparse_arff,
    "relational.arff": relational_arff,
    "keel.dat": keel,
    "data.svm": svmlight,
    "c45.data": c45,
    "uci.data": c45,
    "mill.data": mill,
    "data.tsv": tsv,
}
SAMPLE = {
    "007": (1, [[1.5, -2.25], [0.0, 4.5]]),
    "7": (0, [[0.25, 3.5], [3.5, 1.75], [2.5, 0.5]]),
    "é": (0, [[-1.75, 5.5]]),
}
VALUES = st.floats(-1e9, 1e9).filter(lambda value: value % 1) | st.just(0.0)
BAG = st.tuples(st.integers(0, 1), st.lists(st.lists(VALUES, min_size=2, max_size=2), min_size=1))


def expected(data):
    return list(data), [rows for _, rows in data.values()], [y for y, _ in data.values()]


@pytest.mark.parametrize("name", WRITERS)
@given(more=st.dictionaries(st.from_regex("[g-h0][0-9]", fullmatch=True), BAG, max_size=3))
def test_what_is_written_reads_back(write, name, more):
    write("c45.names", NAMES)
    data = SAMPLE | more
    assert contents(*read_bags(write(name, WRITERS[name](data)))) == expected(data)


@pytest.mark.parametrize("name", WRITERS)
def test_gzip_and_windows_text(write, name):
    write("c45.names", NAMES)
    content = gzip.compress(WRITERS[name](SAMPLE).replace("\n", "\r\n").encode("utf-16"))
    assert contents(*read_bags(write(f"{name}.gz", content))) == expected(SAMPLE)


@pytest.mark.parametrize("writer", [flat_arff, sparse_arff, relational_arff])
@given(name=st.text("a ,'\"%{}\\?", max_size=6))
def test_quoted_arff_ids(write, writer, name):
    data = SAMPLE | {f"<{name}>": (1, [[9.5, 8.5]])}
    assert contents(*read_bags(write("quoted.arff", writer(data)))) == expected(data)


JUNK = st.binary(max_size=3) | st.text("\n ,:{}'\"%@?.-09e\\", max_size=4).map(str.encode)


@pytest.mark.filterwarnings("ignore:.*not used")
@pytest.mark.parametrize("name", [*WRITERS, "c45.names"])
@given(at=st.floats(0, 1), cut=st.sampled_from([0, 1, 2, 9, 999]), junk=JUNK)
def test_damage_gives_bags_or_a_value_error(write, name, at, cut, junk):
    write("c45.names", NAMES), write("c45.data", c45(SAMPLE))
    content = (WRITERS[name](SAMPLE) if name in WRITERS else NAMES).encode()
    at = int(at * len(content))
    try:
        outcome = len(read_bags(write(name, content[:at] + junk + content[at + cut :]))[0]) > 0
    except ValueError as error:
        outcome = f"{name}: " in str(error)
    assert outcome


NOMINAL = """\
@relation r
@attribute train {a,b}
@attribute 'car name' {w,x,y,z}
@attribute colour {red,'dark blue',green}
@attribute size numeric
@attribute direction {no,yes}
@data
a,w,red,1.5,yes
a,x,'dark blue',2.5,yes % comment
{0 b, 1 y, 3 4}
"""


def test_nominal_attributes_are_one_hot(write):
    path = write("nominal.arff", NOMINAL)
    bags, y = read_bags(path)
    names = ["colour=red", "colour=dark blue", "colour=green", "size"]
    assert bags.feature_names.tolist() == names
    rows = [[[1, 0, 0, 1.5], [0, 1, 0, 2.5]], [[1, 0, 0, 4]]]
    assert contents(bags, y) == (["a", "b"], rows, [1, 0])
    assert read_bags(path, ignore="colour")[0].n_features == 1
    again = read_file(path, Request(feature_names=names, n_features=4))
    assert again.bags.feature_names.tolist() == names
    assert again.unused == ["column 'car name'"]


def test_c45_nominal_attributes_and_class_names(write):
    write("trains.data", "a,red,1,east.\na,blue,2,east.\nb,red,4,west. | comment\n")
    names = write("trains.names", "east,west.\nt: a,\n b.\nhue: red, blue.\nn: continuous.\n")
    bags, y = read_bags(names, positive="east")
    assert bags.feature_names.tolist() == ["hue=red", "hue=blue", "n"]
    assert contents(bags, y) == (["a", "b"], [[[1, 0, 1], [0, 1, 2]], [[1, 0, 4]]], [1, 0])


def test_unknown_classes_mean_no_labels(write):
    bags, y = read_bags(write("test.arff", FLAT + "a,1,2,?\nb,3,4,?\n"))
    assert (y, bags.n_features) == (None, 2)


def test_svmlight_instance_labels_qid_and_unwritten_zeros(write):
    for text in ("1:a:-1 1:2\n2:a:1 2:3\n3:b:-1\n", "-1 qid:a 0:2\n+1 qid:a 1:3\n-1 qid:b\n"):
        path = write("mixed.svm", text)
        assert contents(*read_bags(path)) == (["a", "b"], [[[2, 0], [0, 3]], [[0, 0]]], [1, 0])
        assert read_file(path, Request(n_features=3)).bags.n_features == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NOMINAL.replace("2.5", "?"), "row 9, column 'size' is empty"),
        (NOMINAL.replace("w,red", "w,pink"), "row 8, column 'colour' holds 'pink'.*declared"),
        (NOMINAL.replace("1.5,", ""), "row 8 has 4 values, but 5"),
        (NOMINAL.replace("3 4", "4000000000 4"), "row 10 has the index 4000000000"),
        (NOMINAL.replace("1.5,yes", "1.5,yes,{2}"), "weights"),
        (NOMINAL[:70], "row 4|no @data"),
        (relational_arff(SAMPLE).replace("1.75\\n", "x\\n"), "row 11, instance 2, column 'c'"),
        (relational_arff(SAMPLE)[:-6], "quote that is never closed"),
        (relational_arff(SAMPLE).replace("'007'", "'7'"), "both hold a bag named '7'"),
        ("1:a:1 1:2\n2:b:0 99999999999999999999:1\n", "columns or more; the limit"),
        ("1:a:1 1:2\n2:b:0 1:2 3:\n", "row 2 holds '3:'"),
        ("1," * 100_001, "columns or more; the limit"),
        (gzip.compress(b"0" * 10**7) * 11, "unpacks to more than 200 times"),
        (gzip.compress(NOMINAL.encode())[:-9], "gzip file is truncated"),
    ],
    ids=lambda value: str(value)[-20:] if isinstance(value, str) else "gzip",
)
def test_refusals(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_bags(write("bad.txt", text))


@pytest.mark.parametrize("weight", ["1", "1.00", "1e0"])
def test_a_weight_of_one_is_no_weight(write, weight):
    text = NOMINAL.replace("1.5,yes", f"1.5,yes,{{{weight}}}")
    assert read_bags(write("weighted.arff", text))[1].tolist() == [1, 0]
