import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile, ImageOps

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


def tiff(tmp_path, pixels, **options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    return as_float(load_image(tmp_path / "a.tif"))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_tiff_orientation(tmp_path, orientation):
    image = Image.fromarray(RGB[..., 0])
    image.getexif()[0x0112] = orientation
    loaded = tiff(tmp_path, RGB[..., 0], extratags=[(0x0112, "H", 1, orientation)])
    np.testing.assert_allclose(loaded[..., 0] * 255, ImageOps.exif_transpose(image), atol=0.01)


UNIT = DEEP / 65535
GREY = UNIT[..., [0, 0, 0]]
DIM = DEEP[..., 0] // 300
ALPHA = np.dstack([DEEP, DEEP[::-1, :, 0]])
OVER_BLACK = UNIT * UNIT[::-1, :, :1]
COLOUR = {"photometric": "rgb"}
TIFFS = {
    "planar": (DEEP.transpose(2, 0, 1), {**COLOUR, "planarconfig": "separate"}, UNIT),
    "big-endian tiles": (DEEP, {"byteorder": ">", "tile": (16, 16), "compression": "lzw"}, UNIT),
    "bigtiff": (DEEP, {"bigtiff": True}, UNIT),
    "three bands": (DEEP, {"photometric": "minisblack", "planarconfig": "contig"}, UNIT),
    "white is zero": (DEEP[..., 0], {"photometric": "miniswhite"}, 1 - GREY),
    "float white is zero": (UNIT[..., 0], {"photometric": "miniswhite"}, 1 - GREY),
    "alpha": (ALPHA, {**COLOUR, "extrasamples": ["unassalpha"]}, OVER_BLACK),
    "associated alpha": (ALPHA, {**COLOUR, "extrasamples": ["assocalpha"]}, UNIT),
    "float colour": (UNIT.astype(np.float32), COLOUR, UNIT),
    "dim int16": (DIM.astype(np.int16), {}, np.dstack([DIM / 65535] * 3)),
    "dim int32": (DIM.astype(np.int32), {}, np.dstack([DIM / 65535] * 3)),
    "12 bits": (DEEP[..., 0] >> 4, {"bitspersample": 12}, (DEEP[..., [0, 0, 0]] >> 4) / 4095),
}


@pytest.mark.parametrize("kind", TIFFS)
def test_kinds_of_tiff(tmp_path, kind):
    pixels, options, expected = TIFFS[kind]
    np.testing.assert_allclose(tiff(tmp_path, pixels, **options), expected, atol=2e-5)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [("RGB", "jpeg"), ("YCbCr", "jpeg"), ("CMYK", "tiff_lzw"), ("1", "group4"), ("LAB", None)],
)
def test_tiffs_agree_with_the_program_that_wrote_them(tmp_path, mode, compression):
    Image.fromarray(RGB).convert(mode).save(path := tmp_path / "a.tif", compression=compression)
    with Image.open(path) as image:
        np.testing.assert_allclose(load_image(path), np.asarray(image.convert("RGB"), int), atol=2)


def test_subsampled_colour(tmp_path):
    """Each block of 2 x 2 pixels has four lumas and two chromas, here those of grey."""
    blocks = RGB[..., 0].reshape(10, 2, 15, 2).swapaxes(1, 2).reshape(-1, 4)
    strip = zlib.compress(np.column_stack([blocks, np.full((150, 2), 128, np.uint8)]).tobytes())
    options = {"photometric": "ycbcr", "compression": "zlib", "subsampling": (1, 1)}
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, iter([strip]), shape=RGB.shape, dtype="u1", **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
    np.testing.assert_allclose(load_image(path), RGB[..., [0, 0, 0]].astype(int), atol=1)


@pytest.mark.parametrize("below", [0, 1])
def test_a_preview_is_passed_over(tmp_path, below):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(RGB[::4, ::4], subfiletype=1, subifds=below)
        file.write(RGB)
    assert np.array_equal(load_image(tmp_path / "a.tif"), RGB)


def test_sixteen_bit_transparency_in_png(tmp_path):
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(ALPHA))
    np.testing.assert_allclose(load_image(path), OVER_BLACK, atol=1e-6)


def test_a_dim_int16_array_stays_dim():
    np.testing.assert_allclose(load_image(DIM.astype(np.int16))[..., 0], DIM / 65535, atol=1e-6)


def test_tiffs_that_are_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="has 2 channels"):
        tiff(tmp_path, DEEP[..., :2], photometric="minisblack", extrasamples=["unspecified"])
    with pytest.raises(ValueError, match="has values from -"):
        tiff(tmp_path, DIM.astype(np.int16) - 100)
    monkeypatch.setattr("bayesmil.images.loading.MAX_PIXELS", 599)
    with pytest.raises(ValueError, match="more than the limit of 599"):
        tiff(tmp_path, RGB)
