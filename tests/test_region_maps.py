import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import bayesmil as bm
from bayesmil.datasets import make_retina_images
from bayesmil.images import PatchExtractor, region_map
from bayesmil.images.maps import RegionMap, blend_patches


@pytest.fixture(scope="module")
def data():
    return make_retina_images(24, size=192, contrast=0.3, random_state=0)


def green_changes(patch):
    green = patch[..., 1] / patch[..., 1].mean()
    return [np.median(np.hypot(*np.gradient(green))), green.std()]


@pytest.fixture(scope="module")
def model(data):
    extractor = PatchExtractor(features=green_changes, patch_size=32, min_coverage=1)
    return make_pipeline(extractor, bm.MIRVM(inference="laplace", random_state=0)).fit(
        data.images[:20], data.y[:20]
    )


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_simulated_stripes_lie_within_the_masks_alone():
    striped = make_retina_images(4, size=128, contrast=0.2, random_state=1)
    plain = make_retina_images(4, size=128, contrast=0, random_state=1)
    assert striped.y.sum() == 2
    assert [mask.any() for mask in striped.masks] == list(striped.y)
    for first, second, mask in zip(striped.images, plain.images, striped.masks, strict=True):
        changed = (first != second).any(axis=-1)
        assert not changed[~mask].any()
        assert changed.sum() >= 0.8 * mask.sum()


def test_half_overlapping_patches_interpolate_linearly():
    boxes = [[0, left, 4, left + 8] for left in (0, 4, 8)]
    blended = blend_patches(boxes, [0.2, 1.0, 0.5], shape=(6, 20))
    expected = np.interp(np.arange(16) + 0.5, [4, 8, 12], [0.2, 1.0, 0.5])
    np.testing.assert_allclose(blended[:4, :16], np.tile(expected, (4, 1)), rtol=1e-6)
    assert np.isnan(blended[4:]).all()
    assert np.isnan(blended[:, 16:]).all()


def test_a_reduced_map_keeps_patches_smaller_than_its_pixels():
    boxes = [[0, 0, 2, 2], [4, 4, 6, 6], [20, 29, 22, 31]]
    blended = blend_patches(boxes, [0, 1, 0.25], step=10)
    expected = np.full((3, 4), np.nan)
    expected[0, 0], expected[2, 2:] = 0.5, 0.25
    np.testing.assert_allclose(blended, expected)


def test_maps_of_held_out_photographs_find_the_regions(data, model):
    maps = [region_map(model, image) for image in data.images[20:]]
    assert maps[0].mean.shape == maps[0].width.shape == (192, 192)
    assert np.isnan(maps[0].mean[0, 0])
    mean = np.stack([regions.mean for regions in maps])
    seen = np.isfinite(mean)
    assert roc_auc_score(np.stack(data.masks[20:])[seen], mean[seen]) > 0.85

    bag = model[0].transform(data.images[20:21])
    again = region_map(model, bag, image=data.images[20])
    np.testing.assert_array_equal(again.width, maps[0].width)


def test_a_slide_is_drawn_from_its_boxes_at_reduced_scale(data, model):
    features = model[0].transform(data.images[:1])[0][:2]
    boxes = [[0, 0, 256, 256], [60_000, 99_744, 60_256, 100_000]]
    bag = bm.Bags([features], boxes=[boxes])
    regions = region_map(model[-1], bag, prob=0.5)
    table = model[-1].predict_interval(bag, "instance", prob=0.5)
    assert (regions.step, regions.mean.shape) == (50, (1206, 2000))
    corners = ([0, -1], [0, -1])
    np.testing.assert_allclose(regions.mean[corners], table["mean"], rtol=1e-5)
    np.testing.assert_allclose(regions.width[corners], table.upper - table.lower, rtol=1e-5)
    figure = bm.plots.region_overlay(regions)
    assert [ax.get_xlim() for ax in figure.axes[:2]] == [(0, 100_000)] * 2
    with pytest.raises(ValueError, match="too large"):
        blend_patches(boxes, [0, 1])


def test_overlay_shows_the_arrays_and_the_outline(data, model):
    regions = region_map(model, data.images[0])
    mask = np.zeros((192, 192), np.uint8)
    mask[10:30, 100:192] = 255
    figure = bm.plots.region_overlay(regions, outline=mask, title="$_$")
    figure.canvas.draw()
    for ax, values in zip(figure.axes[1:3], (regions.mean, regions.width), strict=True):
        np.testing.assert_array_equal(ax.images[-1].get_array().filled(np.nan), values)
        extent = ax.collections[0].get_paths()[0].get_extents()
        np.testing.assert_allclose(extent.extents, [100, 10, 192, 30])
    with pytest.raises(ValueError, match="outline must be a mask"):
        bm.plots.region_overlay(regions, outline=mask[:50])


def test_a_distant_slide_is_cropped_to_its_tissue(data, model):
    bag = model[0].transform(data.images[:1])
    boxes = bag.boxes[0] + [20_000, 50_000] * 2
    (top, left), (bottom, right) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    slide = bm.Bags(bag, boxes=[boxes])
    whole, cropped = (region_map(model[-1], slide, crop=crop) for crop in (False, True))
    assert (whole.origin, whole.shape) == ((0, 0), (bottom, right))
    assert (cropped.origin, cropped.step) == ((top, left), 1)
    near = region_map(model[-1], bag).mean[top - 20_000 :, left - 50_000 :]
    np.testing.assert_array_equal(cropped.mean, near)
    for regions in (whole, cropped):
        ax = bm.plots.region_overlay(regions).axes[0]
        view = [*ax.get_xlim(), *ax.get_ylim()]
        np.testing.assert_allclose(view, [left, right, bottom, top], atol=regions.step)
    assert ax.images[0].get_extent() == [left, right, bottom, top]


def test_small_probabilities_fill_a_scale_that_says_so():
    mean = np.array([[0.0, 0.0002], [np.nan, 0.004]], np.float32)
    regions = RegionMap(mean, 30 * mean, 0.9, (2, 2), 1, None)
    figure = bm.plots.region_overlay(regions)
    assert [ax.images[0].get_clim() for ax in figure.axes[:2]] == [(0, 0.005), (0, 0.2)]
    assert figure.axes[0].images[0].norm(0.0002) == pytest.approx(0.2)
    assert figure.axes[2].get_xlim() == (0, 0.005)
    assert figure.axes[2].get_xlabel().endswith("0 to 0.005")
    assert bm.plots.region_overlay(regions, vmax=1).axes[0].images[0].get_clim() == (0, 1)


def test_subcategory_panels_are_distinct_and_sorted_by_weight(data, model):
    bags = model[0].transform(data.images[:8])
    scc = bm.SCCMIL(n_subcategories=6, inference="map", tol=1, random_state=0).fit(bags, data.y[:8])
    # 0 and 2 are nearly the same, 1 is their mirror image, 3 is another, and 4 and 5 are flat.
    slopes = np.array([[1, 0], [-1, 0], [1.1, 0], [0, 1], [0, 0], [0, 0]]) / bags[0].std(axis=0)
    scc.subcategory_coef_, scc.subcategory_intercept_ = slopes, -slopes @ bags[0].mean(axis=0)
    scc.subcategory_weights_ = np.array([1, -2, 1.5, 2, 0.2, 0.1])
    figure = bm.plots.subcategory_maps(scc, bags[[0]], image=data.images[0])
    assert [ax.get_title() for ax in figure.axes[:-1]] == [
        "No. 2 and 1 alike\nweight +2.50",
        "No. 3\nweight +2.00",
        "No. 4 and 1 alike\nweight +0.30",
        "No. 1\nweight -2.00",
    ]
    responses = scc.predict_subcategories(bags[[0]])[0][:, 2]
    expected = blend_patches(bags.boxes[0], responses, shape=(192, 192))
    np.testing.assert_allclose(figure.axes[0].images[-1].get_array().filled(np.nan), expected)
    with pytest.raises(ValueError, match="no sub-categories"):
        bm.plots.subcategory_maps(model, data.images[0])


def test_what_cannot_be_mapped_is_refused(data, model):
    bags = model[0].transform(data.images[:2])
    for arguments, options, message in [
        ((model, bags), {}, "X holds 2"),
        ((model, bm.Bags([bags[0]])), {}, "no boxes"),
        ((model[-1], data.images[0]), {}, "cannot read an image"),
        ((model, data.images), {}, "one image"),
        ((model, bags[[0]]), {"shape": (50, 50)}, "lies outside"),
    ]:
        with pytest.raises(ValueError, match=message):
            region_map(*arguments, **options)
