"""A CNN that is fine-tuned on whole photographs, as in the SCC-MIL paper's supplement."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from bayesmil.images.loading import as_float, load_image

SIDE, EPOCHS, BATCH, RATE = 224, 5, 16, 1e-3


def fine_tuned_scores(name: str, train: Sequence[Any], y: np.ndarray, test: Sequence[Any]) -> Any:
    """The logits of `test`, after AdamW on all layers with one cycle of the rate, and flips."""
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=1)
    mean, sd = (np.float32(network.pretrained_cfg[key]) for key in ("mean", "std"))

    def tensor(images: Sequence[Any]) -> Any:
        small = [
            cv2.resize(as_float(load_image(i)), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            for i in images
        ]
        return torch.from_numpy((np.stack(small) - mean) / sd).permute(0, 3, 1, 2)

    X, labels, steps = tensor(train), torch.tensor(y, dtype=torch.float32), -(-len(y) // BATCH)
    optimiser = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=EPOCHS * steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(y)).tensor_split(steps):
            logits = network(X[batch].flip([d for d in (2, 3) if torch.rand(()) < 0.5]))[:, 0]
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(logits, labels[batch]).backward()
            optimiser.step()
            schedule.step()
    with torch.inference_mode():
        return network.eval()(tensor(test))[:, 0].numpy()
