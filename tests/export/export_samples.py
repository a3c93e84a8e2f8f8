"""Small networks whose outputs depend on their inputs, as trained ones' do."""

import numpy as np
import torch
from PIL import Image

from netwright.export.onnx import export_onnx
from netwright.export.runtime import to_input


def pictures(count, size, channels=3, seed=0):
    """Smooth random uint8 NHWC images."""
    coarse = torch.rand(count, channels, 3, 3, generator=torch.Generator().manual_seed(seed))
    smooth = torch.nn.functional.interpolate(coarse, size, mode="bilinear")
    return (255 * smooth).byte().permute(0, 2, 3, 1).numpy()


def settled(model, images):
    """With batch norm fitted to `images`. Without it a random network's signal dies away."""
    torch.optim.swa_utils.update_bn([torch.from_numpy(to_input(images))], model)
    return model.eval()


def export(model, path, images, classes, crop_fraction=0.875):
    _, size, _, channels = images.shape
    shape = {"size": size, "channels": channels, "crop_fraction": crop_fraction}
    export_onnx(model, path, classes=classes, samples=to_input(images), **shape)
    return path


def save_colour(path, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.full((20, 30, 3), colour, np.uint8)).save(path)
    return path
