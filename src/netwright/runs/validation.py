"""What a trained network makes of the validation images, before it may be trained on them too."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from netwright.data.dataset import Dataset
from netwright.networks.build import Network
from netwright.report.thresholds import rarest_classes
from netwright.training.batches import to_unit

BATCH = 64


@torch.no_grad()
def validation_logits(model: Network, data: Dataset, crop_fraction: float | None) -> Tensor:
    """From the original files, as the exported model would give them."""
    size, device = model.architecture.resolution, model.classifier.weight.device
    parts = np.array_split(data.validation, -(-len(data.validation) // BATCH))
    batches = (torch.from_numpy(data.prepared(rows, size, crop_fraction)).to(device) for rows in parts)
    return torch.cat([model.eval()(to_unit(pixels.permute(0, 3, 1, 2))).cpu() for pixels in batches])


def validation_answers(logits: Tensor, data: Dataset) -> dict[str, Any]:
    """Each image's class, and for each watched class, the probabilities that its own images get."""
    labels, probabilities = data.labels[data.validation], logits.softmax(1).numpy()
    return {
        "predictions": probabilities.argmax(1).tolist(),
        "watched": [probabilities[labels == label, label].tolist() for label in watched_classes(data)],
    }


def watched_classes(data: Dataset) -> list[int]:
    """Those that the report gives thresholds for."""
    return rarest_classes(data.labels[data.train])
