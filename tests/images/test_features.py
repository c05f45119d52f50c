import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import bayesmil as bm
from bayesmil.images import PatchExtractor, encoders, rnfl
from bayesmil.images.patches import Grid

Y, X = np.mgrid[:96, :96]
GREY = np.random.default_rng(0).normal(0.4, 0.005, (96, 96, 3))


def default(image):
    bags = PatchExtractor().transform([image])
    return dict(zip(bags.feature_names, bags[0][0], strict=True))


@pytest.mark.parametrize(
    ("sign", "seen", "unseen"), [(1, "bright", "dark"), (-1, "dark", "bright")]
)
def test_default_names_say_what_changed(sign, seen, unseen):
    image = GREY.copy()
    image[..., 1] += sign * 0.2 * np.exp(-((X - 41) ** 2 + (Y - 50) ** 2) / 8)
    before, after = default(GREY), default(image)
    change = {name: after[name] - before[name] for name in before}
    assert max(change, key=change.get).startswith(f"green_{seen}")
    assert change[f"green_{seen}_spot_2px_max"] > 3 * change[f"green_{unseen}_spot_2px_max"]
    assert not any(value for name, value in change.items() if not name.startswith("green"))


def test_the_rim_of_the_field_of_view_is_not_contrast():
    disc = GREY * (np.hypot(X - 48, Y - 48) < 44)[..., None]
    inside, whole = default(disc), default(GREY)
    assert max(inside[name] - whole[name] for name in whole) < 0.5  # a contrast of 0.5%


def test_an_empty_channel_gives_finite_features():
    assert np.isfinite(list(default(GREY * [0, 1, 0]).values())).all()


def test_llc_solves_its_constrained_least_squares():
    rng = np.random.default_rng(0)
    points, words = rng.normal(size=(6, 16)), rng.normal(size=(30, 16))
    for point, code in zip(points, rnfl.llc(points, words).toarray(), strict=True):
        near = np.argsort(np.linalg.norm(words - point, axis=1))[:5]
        others = np.linalg.lstsq((words[near[1:]] - words[near[0]]).T, point - words[near[0]])[0]
        expected = np.zeros(30)
        expected[near] = [1 - others.sum(), *others]
        np.testing.assert_allclose(code, expected, atol=2e-3)


def test_a_sift_descriptor_sees_its_own_window():
    image = np.full((96, 96, 3), 0.5)
    image[34:38, 58:62] = 1
    descriptors = rnfl.dense_sift(Grid(48, 48, None, 0.5).cut(image, "spot"))
    seen = descriptors.sift[1].any(axis=1).reshape(10, 10)
    centers = np.argwhere(seen) * 8 + 12
    assert centers.mean(axis=0).tolist() == [36, 60]
    assert np.ptp(centers, axis=0).tolist() == [32, 32]
    np.testing.assert_allclose(descriptors.pooling.sum(axis=1), 1)


def test_rnfl_has_the_papers_geometry():
    image = np.random.default_rng(0).random((100, 500, 3))
    bags = PatchExtractor(features="rnfl", random_state=0).fit_transform([image])
    assert bags.boxes[0].tolist() == 2 * [[0, x, 100, x + 100] for x in range(0, 401, 50)]
    assert bags.n_features == 500
    np.testing.assert_allclose(np.linalg.norm(bags[0], axis=1), 1, rtol=1e-5)


def test_rnfl_finds_simulated_striations(tmp_path):
    made = bm.datasets.make_retina_images(60, size=240, contrast=0.08, random_state=0)
    paper = PatchExtractor(
        features="rnfl", patch_size=64, longest_side=240, memory=tmp_path, random_state=0
    )
    bags = paper.fit(made.images[:16]).transform(made.images)
    model = bm.MIRVM(inference="laplace", random_state=0).fit(bags[:40], made.y[:40])
    assert roc_auc_score(made.y[40:], model.predict_proba(bags[40:])[:, 1]) > 0.85
    striated = [
        mask[top:bottom, left:right].mean() > 0.25
        for mask, boxes in zip(made.masks[40:], bags.boxes[40:], strict=True)
        for top, left, bottom, right in boxes
    ]
    assert roc_auc_score(striated, np.concatenate(model.predict_instance_proba(bags[40:]))) > 0.8


def test_an_encoder_matches_timms_own_preprocessing():
    timm = pytest.importorskip("timm", reason="needs the extra `encoders`")
    from PIL import Image

    image = np.random.default_rng(0).integers(0, 256, (96, 96, 3), dtype=np.uint8)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(96, crop_pct=1)
    expected = network(prepare(Image.fromarray(image))[None]).detach()
    bags = PatchExtractor(features="timm/resnet18.a1_in1k").transform([image])
    np.testing.assert_allclose(bags[0], expected, atol=1e-3)


def test_a_module_of_ones_own_gets_batches_and_is_cached_by_its_weights(tmp_path):
    torch = pytest.importorskip("torch", reason="needs the extra `encoders`")
    image = np.random.default_rng(0).random((96, 96, 3), dtype=np.float32)
    first, pool = torch.nn.Conv2d(3, 2, 1, bias=False), torch.nn.AdaptiveAvgPool2d(1)
    network = torch.nn.Sequential(first, torch.nn.Dropout(), pool, torch.nn.Flatten())
    for _ in range(2):
        weights = torch.nn.init.normal_(first.weight).detach().numpy()[..., 0, 0]
        bags = PatchExtractor(features=network, memory=tmp_path).transform([image])
        np.testing.assert_allclose(bags[0][0], weights @ image.mean(axis=(0, 1)), atol=1e-4)
    with pytest.raises(ValueError, match="one vector for each"):
        PatchExtractor(features=first).transform([image])


@pytest.mark.parametrize(("given", "side"), [(None, 224), (98, 98), ("configured", 518)])
def test_a_transformer_is_not_given_needlessly_large_patches(given, side, monkeypatch):
    timm = pytest.importorskip("timm", reason="needs the extra `encoders`")
    network, seen = timm.create_model("vit_small_patch14_dinov2", depth=1).eval(), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[-1]))
    monkeypatch.setattr("bayesmil.images.encoders.load_encoder", lambda _: network)
    image = np.random.default_rng(0).random((96, 96, 3))
    PatchExtractor(features=f"tiny {given}", input_size=given).transform([image])
    assert seen == [side]


def test_shrinking_for_an_encoder_averages_fine_stripes():
    stripes = np.broadcast_to((np.arange(672) % 2)[:, None], (672, 672, 3)).astype(np.float32)
    np.testing.assert_allclose(encoders.resized(stripes, (224, 224))[:, 3:-3], 0.5, atol=0.03)
