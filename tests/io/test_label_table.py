import pytest

from bayesmil import read_bags
from bayesmil.images import read_folder

FILES = ["007.JPG", "b c.png", "sub/d.1.tif"]


@pytest.fixture
def join(tmp_path):
    def run(text, names=FILES, encoding="utf-8"):
        (path := tmp_path / "labels.csv").write_text(text, encoding=encoding)
        for name in names:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).touch()
        return read_folder(tmp_path, labels=path)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n007.JPG,1\nb c.png,0\nsub/d.1.tif,1\n",
        "image,label\nd.1,1\n007,1\nb c,0\n",
        "Photo;Finding\n007.jpg;Yes\n\n;\nB C.PNG;no\nsub\\d.1.tif;yes\n",
        "Clinic export\n\nClass\tFile name\ncancer\t007\nnormal\tb c\ncancer\td.1\n",
        "007,cancer\nb c,normal\nd.1,cancer\n",
        "007.jpg, cancer\nb c.png, normal\nd.1.tif, cancer\n",
        ",file,grade\n0,data/007.JPG,1\n1,./b c.png,0\n2,C:\\data\\sub\\d.1.tif,1\n",
        "image,label\n007,1\nb c,0\nd.1,1\n007.jpg,1\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_tables_as_people_save_them(join, text, encoding):
    joined = join(text, encoding=encoding)
    assert joined.ids == FILES
    assert joined.y.tolist() == [1, 0, 1]


def test_plain_ids_groups_and_tasks_stay_text(tmp_path):
    (data := tmp_path / "data.csv").write_text("bag,a\n7,0.5\n07,1.5\n")
    (path := tmp_path / "labels.csv").write_text(
        "case_id,slide_id,task,label\n01,07,x,1\n1,7,x,0\n01,07,y,0\n"
    )
    bags, y = read_bags(data, labels=path)
    assert (bags.ids.tolist(), y.tolist()) == (["7", "07", "07"], [0, 1, 0])
    assert (bags.groups.tolist(), bags.tasks.tolist()) == (["1", "01", "01"], ["x", "x", "y"])


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n20.0,1\n3.0,0\n",
        "image;label\n20,0;1\n3,0;0\n",
        '"image" "label"\n"1" 20 1\n"2" 3 0\n',
    ],
)
def test_numbers_as_pandas_and_r_write_them(join, text):
    assert join(text, ["20.png", "3.png"]).y.tolist() == [1, 0]


def test_an_exact_id_outranks_an_equal_number(join):
    assert join("image,label\n1.0,1\n1,0\n", ["1.0.png", "1.png"]).y.tolist() == [1, 0]


def test_a_row_counter_is_not_taken_for_numbered_files(join):
    joined = join("id,image,label\n1,2,0\n2,1,1\n", ["1.png", "2.png"])
    assert joined.y.tolist() == [1, 0]
    with pytest.raises(ValueError, match="the bag may be column 'a' or column 'b'"):
        join("a,b,label\n1,2,0\n2,1,1\n", ["1.png", "2.png"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\n007,1\nb c,0\nd.1,1\nz,0\n", "but no file: 'z'"),
        ("z,cancer\n007,cancer\nb c,normal\nd.1,cancer\n", "'z', but there is no such image"),
        ("image,label\n007,1\nb c,0\n", "no label: 'sub/d.1.tif'"),
        ("image,label\n007.png,1\nb c,0\nd.1,1\n", "no file: '007.png'; no label: '007"),
        ("image,label\n007,1\nb c,\nd.1,1\n", "no label: 'b c.png'"),
        ("image,label\n007,1\nb c,0\nd.1,1\n007,0\n", "labels: 1 in row 2 and 0 in row 5"),
        ("image,a,b\n007,1,0\nb c,0,1\nd.1,1,1\n", "label may be column 'a' or column 'b'"),
        ("image,label\nx,1\ny,0\n", "no column names any image, such as '007.JPG'"),
    ],
)
def test_faults_are_named(join, text, message):
    with pytest.raises(ValueError, match=f"labels.csv: .*{message}"):
        join(text)


def test_a_shared_stem_needs_its_suffix(join):
    names = ["a.jpg", "a.png"]
    assert join("image,label\na.png,1\na.jpg,0\n", names).y.tolist() == [0, 1]
    with pytest.raises(ValueError, match=r"'a' \(row 2\) may be 'a.jpg' or 'a.png'"):
        join("image,label\na,1\na.jpg,0\n", names)
