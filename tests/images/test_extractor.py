import json
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import bayesmil as bm
from bayesmil.images import PatchExtractor, extractor, rnfl
from bayesmil.storage.reading import read_model
from bayesmil.storage.writing import model_groups
from tests import fixtures

IMAGES, Y = fixtures.inputs("pipeline")


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(100, 200, (height, width, 3), dtype=np.uint8)


def mean_colour(patch):
    return patch.mean(axis=(0, 1))


def test_boxes_cover_images_of_mixed_sizes_and_say_where_features_came_from():
    images = [noise(100, 170), noise(96, 96)]
    bags = PatchExtractor(features=mean_colour).transform(images)
    assert bags.sizes.tolist() == [6, 1]
    for image, bag, boxes in zip(images, bags, bags.boxes, strict=True):
        assert boxes.max(axis=0)[2:].tolist() == list(image.shape[:2])
        expected = [mean_colour(image[t:b, left:r] / 255) for t, left, b, r in boxes]
        np.testing.assert_allclose(bag, expected, rtol=1e-4)


def test_boxes_are_in_original_pixels_after_resizing():
    bags = PatchExtractor(patch_size=50, stride=50, longest_side=100).transform([noise(200, 400)])
    assert bags.boxes[0].tolist() == [[0, 0, 200, 200], [0, 200, 200, 400]]


def test_the_dark_surround_is_dropped_but_dark_things_in_view_are_not():
    image = np.pad(noise(96, 96), [(32, 32), (32, 32), (0, 0)], constant_values=3)
    image[64:96, 64:96] = 0
    tiles = PatchExtractor(patch_size=32, stride=32)
    corners = tiles.transform([image]).boxes[0][:, :2].tolist()
    assert corners == [[y, x] for y in (32, 64, 96) for x in (32, 64, 96)]
    assert tiles.set_params(min_coverage=0).transform([image]).sizes[0] == 25


def test_ids_are_file_names_unless_those_repeat(tmp_path):
    paths = [tmp_path / "a.png", tmp_path / "b.png", tmp_path / "more" / "a.png"]
    paths[2].parent.mkdir()
    for path in paths:
        Image.fromarray(noise(96, 96)).save(path)
    column = pd.Series(paths[:2], index=[7, 3])
    assert PatchExtractor().transform(column).ids.tolist() == ["a.png", "b.png"]
    assert PatchExtractor().transform(paths).ids.tolist() == list(map(str, paths))


def test_a_pipeline_cross_validates():
    model = make_pipeline(
        PatchExtractor(patch_size=32, n_jobs=2), bm.MIRVM(inference="laplace", draws=10)
    )
    assert cross_val_score(model, IMAGES, Y, cv=2, scoring="roc_auc").min() > 0.9


def test_the_cache_follows_content_and_settings(tmp_path, monkeypatch):
    path, cached = tmp_path / "a.png", PatchExtractor(memory=tmp_path / "cache")
    for seed, size in [(0, 32), (1, 32), (1, 48)]:
        Image.fromarray(noise(96, 96, seed)).save(path)
        expected = PatchExtractor(patch_size=size).transform([path])[0]
        assert np.array_equal(cached.set_params(patch_size=size).transform([path])[0], expected)
    monkeypatch.setattr(extractor, "load_image", None)
    assert np.array_equal(clone(cached).transform([path])[0], expected)


def test_the_cache_tells_functions_apart(tmp_path):
    for k in (1, 2):
        cached = PatchExtractor(features=lambda _, k=k: {"k": k}, memory=tmp_path)
        bags = cached.transform([noise(96, 96)])
        assert (bags[0].tolist(), bags.feature_names.tolist()) == ([[k]], ["k"])


def test_rnfl_learns_only_in_fit_reuses_sift_and_is_saved(tmp_path, monkeypatch):
    images = [noise(100, 150, seed) for seed in range(4)]
    paper = PatchExtractor(
        features="rnfl", patch_size=50, longest_side=150, memory=tmp_path, random_state=0
    )
    with pytest.raises(NotFittedError):
        paper.transform(images)
    model = make_pipeline(paper, bm.MIRVM(inference="laplace", draws=10)).fit(images, [0, 1, 0, 1])
    bm.save(model, tmp_path / "model.nc")
    loaded = bm.load(tmp_path / "model.nc")
    np.testing.assert_allclose(loaded.predict_proba(images), model.predict_proba(images))

    monkeypatch.setattr(rnfl, "dense_sift", None)
    fold = clone(paper).fit(images[:2])
    words = fold.dictionary_.copy()
    assert not np.allclose(fold.transform(images[2:])[0], paper.transform(images[2:])[0])
    assert np.array_equal(fold.dictionary_, words)


def test_a_loaded_pipeline_has_no_cache_folder(tmp_path):
    folder = str(tmp_path / "private-folder")
    steps = PatchExtractor(patch_size=32, memory=folder), bm.MIRVM(inference="laplace", draws=10)
    model = make_pipeline(*steps, memory=folder).fit(IMAGES, Y)
    bm.save(model, tmp_path / "model.nc")
    assert b"private-folder" not in (tmp_path / "model.nc").read_bytes()
    loaded = bm.load(tmp_path / "model.nc")
    assert (loaded.memory, loaded[0].memory, model[0].memory) == (None, None, folder)
    assert np.array_equal(loaded.predict_proba(IMAGES), model.predict_proba(IMAGES))

    edited = xr.DataTree.from_dict(model_groups(PatchExtractor(features="owner/model"), None))
    edited.attrs["settings"] = json.dumps({"dict": {"features": "owner/model", "memory": folder}})
    assert (
        read_model(edited, None).get_params() == PatchExtractor(features="owner/model").get_params()
    )


def test_a_function_cannot_be_saved(tmp_path):
    model = make_pipeline(
        PatchExtractor(features=mean_colour, patch_size=32), bm.MIRVM(inference="laplace", draws=10)
    )
    with pytest.raises(ValueError, match=r"no code.*mean_colour"):
        bm.save(model.fit(IMAGES, Y), tmp_path / "model.nc")


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({}, [noise(96, 96), noise(50, 200)], "Image 1 is too small.*200 x 50"),
        ({"features": "rnfl"}, [noise(20, 20)], "Image 0 is too small"),
        ({}, [np.pad(noise(4, 4), [(60, 60), (60, 60), (0, 0)])], "Image 0 is nearly blank"),
        ({}, "photo.png", "list of images"),
        ({}, noise(96, 96), "list of images"),
        ({}, [], "no images"),
        ({"stride": 0}, IMAGES, "stride must"),
        ({"features": 3}, IMAGES, "features must"),
        ({"features": lambda _: "text"}, [noise(96, 96)], "every patch of Image 0"),
        ({"features": "resnet18"}, [noise(96, 96)], r"bayesmil\[encoders\]"),
    ],
)
def test_bad_input_is_explained(monkeypatch, settings, X, message):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ValueError, match=message):
        PatchExtractor(**settings).fit_transform(X)
