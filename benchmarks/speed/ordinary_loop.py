"""What a user would do in place of a search: fine-tune timm's MobileNetV3-Small in an ordinary loop.

    python -m benchmarks.speed.ordinary_loop PHOTOS --resolution 184

It gets channels_last and Netwright's allocator setting, and prints the seconds for an image in each epoch.
184 px is twice a budget of 20M. It needs the peers' environment.
"""

import argparse
import time
from types import SimpleNamespace

import numpy as np
import torch

from benchmarks.speed.timm_side import TheirEpoch
from netwright.training.hardware import keep_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", help="a folder of class folders")
    parser.add_argument("--resolution", type=int, default=184)
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()
    keep_freed_memory()
    setup = SimpleNamespace(
        device=torch.device("cpu"),
        work=SimpleNamespace(network="mobilenetv3-small", resolution=arguments.resolution),
        pixels=np.zeros((2, 32, 32, 3), np.uint8),
        folder=arguments.photos,
        threads=torch.get_num_threads(),
        memory_format=torch.channels_last,
    )
    loop = TheirEpoch(setup)
    for epoch in range(arguments.epochs):
        started = time.monotonic()
        loop.epoch(epoch)
        print(f"{1000 * (time.monotonic() - started) / len(loop.loader.dataset):.2f} ms for each image")


if __name__ == "__main__":
    main()
