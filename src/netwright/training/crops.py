"""Cut crops out of images, in the way that is fastest on each kind of device.

`pixels` are uint8 (n, channels, side, side). `crops` are (n, 2, 3), from output to source coordinates, both
in -1..1; they scale, reflect and turn by quarters. Beyond an image, its edge is drawn out.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def resize(pixels: Tensor, side: int) -> Tensor:
    """Antialiased bilinear resizing, as Pillow does it. Only the CPU can do so in uint8."""
    if pixels.shape[-1] == side:
        return pixels
    pixels = pixels if pixels.is_cpu else pixels.float()
    return functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)


def coordinates(size: int, device: torch.device) -> Tensor:
    """Of the pixels' centres along one side."""
    return (torch.arange(size, device=device) * 2 + 1) / size - 1


def sampled(pixels: Tensor, crops: Tensor, size: int) -> Tensor:
    """All at once, for a GPU."""
    # Bilinear sampling aliases when it shrinks by much, so most of the shrinking comes first.
    source = resize(pixels, min(pixels.shape[-1], round(size * 1.25))).float()
    across, down = (crops[..., axis, None] * coordinates(size, pixels.device) for axis in (0, 1))
    grid = (across[:, :, None, :] + (down + crops[..., 2:])[..., None]).permute(0, 2, 3, 1)
    return functional.grid_sample(source, grid, padding_mode="border", align_corners=False)


def resized(pixels: Tensor, crops: Tensor, size: int) -> Tensor:
    """One by one, in uint8 and with each box rounded to whole pixels, for a CPU."""
    count, channels, side, _ = pixels.shape
    scales, centres = crops[..., :2].sum(2, keepdim=True).numpy(), crops[..., 2:].numpy()
    boxes = np.rint((centres + 1 + abs(scales) * [-1, 1]) * side / 2)  # (n, x or y, start or end)
    inside = boxes.clip(0, side)
    places = np.rint((inside - boxes[..., :1]) / np.diff(boxes) * size)
    output = np.empty((count, size, size, channels), np.uint8)
    pixel = np.dtype((np.void, channels))  # NumPy reflects and turns whole pixels several times as fast
    facts = (
        each.astype(int).tolist()
        for each in (inside, places, np.sign(scales[..., 0]), crops[:, 0, 0].numpy() == 0)
    )
    for image, canvas, box, place, (across, down), turned in zip(
        pixels.split(1), output.view(pixel)[..., 0], *facts, strict=True
    ):
        (left, right), (top, bottom) = place
        crop = image[..., slice(*box[1]), slice(*box[0])]
        crop = functional.interpolate(crop, (bottom - top, right - left), mode="bilinear", antialias=True)
        canvas = (canvas.T if turned else canvas)[::down, ::across]
        canvas[top:bottom, left:right] = crop[0].permute(1, 2, 0).contiguous().numpy().view(pixel)[..., 0]
        canvas[top:bottom, :left] = canvas[top:bottom, left, None]
        canvas[top:bottom, right:] = canvas[top:bottom, right - 1, None]
        canvas[:top], canvas[bottom:] = canvas[top], canvas[bottom - 1]
    return torch.from_numpy(output).permute(0, 3, 1, 2)
