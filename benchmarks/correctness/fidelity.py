"""Our costs against a table of measured subnets, and our pretrained networks against timm's. Needs timm.

python -m benchmarks.correctness.fidelity ofa_imagenet.csv PHOTO...
"""

import argparse
import csv
import sys
from pathlib import Path

import numpy as np
import torch

from netwright.architectures.ofa import from_ofa
from netwright.architectures.parents import PARENTS
from netwright.data.images import load_prepared
from netwright.networks.weights import load_pretrained

TOLERANCE = 1e-4


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("photos", nargs="+")
    arguments = parser.parse_args()
    import timm

    rows, exact = list(csv.DictReader(arguments.table.read_text().splitlines())), 0
    for row in rows:
        lists = ([int(each) for each in row[name].split("-")] for name in ("depths", "kernels", "expands"))
        cost = from_ofa(int(row["resolution"]), *lists).cost()
        exact += cost == (round(float(row["madds"]) * 1e6), int(row["params"]))
    print(f"MAdds and parameters are exact in {exact:,} of {len(rows):,} rows.")

    images = torch.from_numpy(np.stack([load_prepared(each, 224, 0.875) for each in arguments.photos]))
    images, differences = images.permute(0, 3, 1, 2) / 255, []
    for parent in PARENTS.values():
        peer = timm.create_model(parent.repository.removeprefix("timm/"), pretrained=True).eval()
        mean, deviation = (torch.tensor(peer.pretrained_cfg[name]).view(3, 1, 1) for name in ("mean", "std"))
        with torch.no_grad():
            difference = load_pretrained(parent.name)[1](images) - peer((images - mean) / deviation)
        differences.append(float(difference.abs().max()))
        print(f"{parent.title}: logits differ from timm's by at most {differences[-1]:.1e}.")
    return exact == len(rows) and max(differences) < TOLERANCE


if __name__ == "__main__":
    sys.exit(not main())
