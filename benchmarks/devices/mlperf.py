"""Search CIFAR-10 within the file size and the arena of each of MLPerf Tiny's two ResNets, and compare.

The searches resume, so with finished runs in OUT/large and OUT/small this only measures.

    python -m benchmarks.devices.mlperf DATA OUT [--only large | small] [--evaluations N] [--epochs N]
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import netwright as nw
from benchmarks.devices.files import measure


class Peer(NamedTuple):
    accuracy: float  # the quality target that MLPerf Tiny sets for it
    madds: str
    file_bytes: int
    arena_bytes: int
    our_madds: str


PEERS = {
    "large": Peer(0.91, "76.5M", 512_024, 133_744, "8M"),
    "small": Peer(0.85, "12.5M", 98_496, 55_984, "3M"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", choices=PEERS)
    parser.add_argument("--evaluations", type=int)
    parser.add_argument("--epochs", type=int)
    options = parser.parse_args()
    for name in [options.only] if options.only else PEERS:
        peer = PEERS[name]
        limits = {"max_madds": peer.our_madds, "max_size": peer.file_bytes, "max_ram": peer.arena_bytes}
        lengths = {"evaluations": options.evaluations, "epochs": options.epochs}
        result = nw.search(options.data, out=options.out / name, **limits, **lengths)
        measure(result.folder, options.data, micro_images=500)
        ours = result.tflite
        print(
            f"  Against MLPerf Tiny: int8 accuracy {ours['test_accuracy']:.2%} and {peer.accuracy:.0%}, "
            f"MAdds {result.madds / 1e6:.2f}M and {peer.madds}, file {ours['file_bytes']:,} and "
            f"{peer.file_bytes:,}, arena {ours['arena_bytes']:,} and {peer.arena_bytes:,}"
        )


if __name__ == "__main__":
    main()
