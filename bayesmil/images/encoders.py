"""Features from a pretrained network, from the user's own network, or from their own function."""

import copy
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image

from bayesmil.images.patches import Patches

_BATCH = 32
_USUAL_SIDE, _LARGEST_SIDE = 224, 256
"""A transformer that asks for more than the second, as DINOv2 does for 518, gets the first."""


def is_network(features: Any) -> bool:
    """Whether it is a torch module, without importing torch."""
    return hasattr(features, "forward") and hasattr(features, "state_dict")


@lru_cache(maxsize=2)
def load_encoder(name: str) -> Any:
    """A timm network without its classifier: by timm's name, or ``owner/model`` on the hub."""
    meaning = f"features={name!r} is not 'default' or 'rnfl', so it names a pretrained encoder"
    try:
        import timm
    except ImportError as error:
        raise ValueError(
            f"{meaning}, which needs timm and torch: install the extra bayesmil[encoders]."
        ) from error
    source = f"hf-hub:{name}" if "/" in name and ":" not in name else name
    try:
        network = timm.create_model(source, pretrained=True, num_classes=0)
    except Exception as error:  # timm and the hub's client each have their own exceptions.
        raise ValueError(
            f"{meaning}, but timm could not load it: {error}. If it needs arguments of its own, "
            "or another library, load it yourself and pass the network as features."
        ) from error
    return network.eval()


@lru_cache(maxsize=2)
def _resized_encoder(name: str, input_size: int | str | None) -> tuple[Any, int | str | None]:
    """The named network, and the size that it is to get."""
    network = load_encoder(name)
    if input_size == "configured" or not hasattr(network, "set_input_size"):
        return network, input_size
    if input_size is None and max(network.pretrained_cfg["input_size"]) <= _LARGEST_SIDE:
        return network, None
    side, network = input_size or _USUAL_SIDE, copy.deepcopy(network)
    network.set_input_size(img_size=(side, side))
    return network, side


def encode(features: Any, input_size: int | str | None, patches: Patches) -> np.ndarray:
    """The pooled output of a network, or of the one that is named: shape (patches, features)."""
    network, side = (
        _resized_encoder(features, input_size)
        if isinstance(features, str)
        else (features.eval(), input_size)
    )
    import torch

    config, crops, outputs = getattr(network, "pretrained_cfg", {}), patches.crops(), []
    mean, sd = (np.float32(config.get(key, none)) for key, none in (("mean", 0), ("std", 1)))
    size = (side, side) if isinstance(side, int) else None
    if size is None and config.get("fixed_input_size"):
        # A network that was built for another size than its weights' knows that itself.
        built = getattr(getattr(network, "patch_embed", None), "img_size", None)
        size = tuple(built or config["input_size"][1:])[::-1]
    like = next(network.parameters(), torch.zeros(()))
    for start in range(0, len(crops), _BATCH):
        batch = crops[start : start + _BATCH]
        if size is not None:
            batch = [resized(crop, size, config.get("interpolation")) for crop in batch]
        with torch.inference_mode():
            inputs = torch.from_numpy((np.stack(batch) - mean) / sd).permute(0, 3, 1, 2)
            output = network(inputs.to(like))
        output = getattr(output, "pooler_output", output)
        if not torch.is_tensor(output) or output.ndim != 2 or len(output) != len(batch):
            found = tuple(output.shape) if torch.is_tensor(output) else type(output).__name__
            raise ValueError(
                f"The network must give one vector for each of {len(batch)} patches, but gave "
                f"{found}. Add its pooling to it."
            )
        outputs.append(output.float().cpu().numpy())
    return np.concatenate(outputs)


def resized(crop: np.ndarray, size: tuple[int, ...], method: str | None = None) -> np.ndarray:
    """Shrinking averages over all pixels, as Pillow does in the encoders' own preprocessing."""
    width, height = size
    if len(crop) <= min(size):
        return cv2.resize(crop, (width, height), interpolation=cv2.INTER_CUBIC)
    kind = Image.Resampling.BILINEAR if method == "bilinear" else Image.Resampling.BICUBIC
    planes = [Image.fromarray(crop[..., k]).resize((width, height), kind) for k in range(3)]
    return np.dstack([*map(np.asarray, planes)]).clip(0, 1)


def apply(
    function: Callable[[np.ndarray], Any], patches: Patches, name: str
) -> tuple[np.ndarray, list[str] | None]:
    """Call `function` on a copy of each patch. Return the values, and their names if it has any."""
    results = [function(crop.copy()) for crop in patches.crops()]
    keys = list(results[0]) if isinstance(results[0], Mapping) else None
    try:
        rows = results if keys is None else [[result[key] for key in keys] for result in results]
        values = np.array(rows, dtype=np.float64).reshape(len(rows), -1)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"The features function must give the same set of numbers for every patch of {name}."
        ) from error
    return values, keys and [str(key) for key in keys]
