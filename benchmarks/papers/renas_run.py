"""One whole ReNAS run with default settings: its test accuracy, cost and time.

    python -m benchmarks.papers.renas_run cifar10 --out runs/cifar10              100 minutes on one core

DATA is anything that `netwright search` reads. The same command resumes, and then times only the rest.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import torch

import netwright
from netwright.units import format_count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-madds", default="30M")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    resumed, start = arguments.out.exists(), time.monotonic()
    result = netwright.search(
        arguments.data,
        method="renas",
        max_madds=arguments.max_madds,
        epochs=arguments.epochs,
        out=arguments.out,
        seed=arguments.seed,
    )
    minutes = (time.monotonic() - start) / 60
    operations = Counter(name for dag in result.architecture["dags"] for name in dag["operations"])
    print(f"Test accuracy  {result.test_accuracy:.2%}")
    print(f"Cost           {format_count(result.madds)} MAdds, {format_count(result.params)} parameters")
    print(f"Widths         {result.architecture['widths']}")
    print(f"Operations     {dict(operations.most_common())}")
    print(f"Time           {minutes:.1f} minutes{' after resuming' * resumed}")
    print(f"Threads        {torch.get_num_threads()}")


if __name__ == "__main__":
    main()
