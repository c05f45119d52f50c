import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFile

from bayesmil.images.loading import as_float, load_image

RGB = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)
DEEP = np.random.default_rng(0).integers(0, 2**16, (20, 30, 3), dtype=np.uint16)


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif", "é ü.TIFF"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "1"])
def test_every_mode_reads_as_rgb(tmp_path, name, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / name)
    assert np.array_equal(load_image(tmp_path / name), image.convert("RGB"))


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_are_all_kept(tmp_path, suffix):
    path = str(tmp_path / f"deep.{suffix}")
    cv2.imwrite(path, DEEP[..., ::-1])
    np.testing.assert_allclose(load_image(path) * 65535, DEEP, atol=0.01)
    cv2.imwrite(path, DEEP[..., 0])
    np.testing.assert_allclose(load_image(path) * 65535, DEEP[..., [0, 0, 0]], atol=0.01)


@pytest.mark.parametrize("name", ["a.JPG", "a.png", "a.tif"])
def test_exif_rotation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RGB).save(tmp_path / name, exif=exif)
    Image.fromarray(RGB).save(tmp_path / f"plain-{name}")
    expected = np.rot90(load_image(tmp_path / f"plain-{name}"), -1)
    assert np.array_equal(load_image(tmp_path / name), expected)


@pytest.mark.parametrize(
    "same", [RGB / 255, RGB.astype(np.uint16) * 257, RGB.astype(int), Image.fromarray(RGB)]
)
def test_arrays_of_any_depth_agree(same):
    np.testing.assert_allclose(as_float(load_image(same)), RGB / 255, atol=1e-6)


def test_transparent_pixels_turn_black():
    alpha = np.full((20, 30), 255, np.uint8)
    alpha[:5] = 0
    loaded = load_image(np.dstack([RGB, alpha]))
    assert not loaded[:5].any()
    assert np.array_equal(loaded[5:], RGB[5:])


def test_bad_files_are_named(tmp_path):
    image = Image.fromarray(RGB)
    image.save(tmp_path / "pages.tif", save_all=True, append_images=[image])
    image.save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-200])
    (tmp_path / "text.png").write_text("not an image")
    Image.new("RGB", (9, 9), "red").save(tmp_path / "red.png")
    for name, cause in {
        "pages.tif": "has 2 pages",
        "cut.jpg": "is not a readable",
        "text.png": "is not a readable",
        "red.png": "is blank",
        "gone.png": "does not exist",
    }.items():
        with pytest.raises(ValueError, match=f"{name} {cause}"):
            load_image(tmp_path / name)


@pytest.mark.parametrize("side", [9_000, 50_000])
def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, monkeypatch, side):
    path = tmp_path / "huge.png"
    Image.fromarray(RGB).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    with pytest.raises(ValueError, match=r"huge\.png has more than the limit of 80,000,000"):
        load_image(path)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(RGB * 1.0, "from 0 to 1"), (RGB * np.nan, "nan"), (RGB.transpose(2, 0, 1), "shape")],
)
def test_bad_arrays_are_refused(array, cause):
    with pytest.raises(ValueError, match=cause):
        load_image(array)
