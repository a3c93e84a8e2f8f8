"""Small made-up photos that a network can learn in a moment, and runs on them."""

import subprocess
import sys

import numpy as np
import torch
from PIL import Image, ImageDraw

from netwright.training.batches import Images

SHAPES = ("bar", "disc", "ring")
# The cheapest whole run: the small parent at 32 px, where only the small stock network fits.
QUICK = {"max_madds": "2.2M", "weights": "mobilenetv3-small", "evaluations": 6, "epochs": 2}


def draw(shape, generator, side=40):
    image = Image.fromarray(generator.integers(0, 90, (side, side, 3), dtype=np.uint8))
    x, y = generator.integers(14, side - 14, 2).tolist()
    colour, pen = tuple(generator.integers(160, 256, 3).tolist()), ImageDraw.Draw(image)
    if shape == "bar":
        pen.rectangle((x - 12, y - 2, x + 12, y + 2), colour)
    else:
        pen.ellipse((x - 10, y - 10, x + 10, y + 10), colour if shape == "disc" else None, colour, 3)
    return image


def write_photos(folder, count=40, seed=0):
    generator = np.random.default_rng(seed)
    for shape in SHAPES:
        (folder / shape).mkdir(parents=True)
        for number in range(count):
            draw(shape, generator).save(folder / shape / f"{number}.png")
    return folder


def as_images(pixels, labels):
    return Images(pixels, np.asarray(labels), np.arange(len(labels)), torch.device("cpu"), 1.0)


def shape_images(count, seed=0):
    generator, labels = np.random.default_rng(seed), np.arange(count) % len(SHAPES)
    return as_images(np.stack([draw(SHAPES[label], generator) for label in labels]), labels)


def command(*words, **options):
    flags = [word for name, value in options.items() for word in ("--" + name.replace("_", "-"), value)]
    return [sys.executable, "-m", "netwright", *map(str, [*words, *flags])]


def netwright(*words, env=None, **options):
    return subprocess.run(command(*words, **options), capture_output=True, text=True, env=env, check=False)
