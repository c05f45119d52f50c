"""Features from a pretrained network or from the user's own function."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from bayesmil.images.patches import Patches

_BATCH = 32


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
        raise ValueError(f"{meaning}, but timm could not load it: {error}") from error
    return network.eval()


def encode(name: str, patches: Patches) -> np.ndarray:
    """The network's pooled output, of shape (patches, features).

    Patches go in at their own size, unless the network accepts only one.
    """
    network = load_encoder(name)
    import torch

    config, crops, outputs = network.pretrained_cfg, patches.crops(), []
    mean, sd = (np.array(config[key], dtype=np.float32) for key in ("mean", "std"))
    for start in range(0, len(crops), _BATCH):
        batch = crops[start : start + _BATCH]
        if config.get("fixed_input_size"):
            _, height, width = config["input_size"]
            batch = [cv2.resize(c, (width, height), interpolation=cv2.INTER_CUBIC) for c in batch]
        with torch.inference_mode():
            inputs = torch.from_numpy((np.stack(batch) - mean) / sd).permute(0, 3, 1, 2)
            outputs.append(network(inputs).numpy())
    return np.concatenate(outputs)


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
