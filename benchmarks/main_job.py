"""The main job with default settings over several seeds: accuracy beside the stock network, time and memory.

    python benchmarks/main_job.py flowers.zip runs/main-job --max-madds 30M --seeds 0 1 2

Finished runs are kept and not repeated. Other options go to `netwright search` as they are.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from jobs import paired_gain

from netwright.runs.folder import Run


def measured(command: list[str], folder: Path) -> dict:
    """Time and memory are recorded only for a run that starts from nothing and decodes its own images."""
    record = folder.with_suffix(".json")
    if not (folder / "result.json").exists():
        fresh, started = not folder.exists(), time.monotonic()
        environment = os.environ | {"NETWRIGHT_CACHE": str(folder.with_suffix(".cache"))}
        _, status, usage = os.wait4(subprocess.Popen(command, env=environment).pid, 0)
        if status:
            sys.exit(f"The run in {folder} failed.")
        if fresh:
            record.write_text(
                json.dumps({"minutes": (time.monotonic() - started) / 60, "gb": usage.ru_maxrss / 1e6})
            )
    return json.loads(record.read_text()) if record.exists() else {"minutes": np.nan, "gb": np.nan}


def described(test_accuracy, madds, resolution, params, latency_ms, name="", **_) -> str:
    cost = f"{madds / 1e6:.1f}M MAdds, {params / 1e6:.2f}M parameters, {latency_ms:.2f} ms"
    return f"{test_accuracy:.1%} {name} ({resolution} px, {cost})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments, passed = parser.parse_known_args()
    rows, correct = [], {"searched": [], "stock": []}
    for seed in arguments.seeds:
        folder = arguments.out / f"seed{seed}"
        search = ["search", arguments.data, "--out", str(folder), "--seed", str(seed), *passed]
        usage, outcome = (
            measured([sys.executable, "-m", "netwright", *search], folder),
            Run(folder).get("outcome"),
        )
        cells = [seed]
        for role, each in correct.items():
            if network := outcome["result"][role]:
                each += np.equal(outcome["predictions"][role], outcome["labels"]).tolist()
            cells.append(network and described(**network))
        rows.append([*cells, f"{usage['minutes']:.1f} min", f"{usage['gb']:.2f} GB"])
    for row in [["Seed", "Searched", "Stock", "Time", "Peak memory"], *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print("Mean:", ", ".join(f"{role} {np.mean(each):.2%}" for role, each in correct.items() if each))
    if len(correct["stock"]) == len(correct["searched"]):
        gain = paired_gain(*map(np.array, correct.values()))
        print(
            f"Gain: {gain.estimate:+.2%}, 95% interval {gain.low:+.2%} to {gain.high:+.2%} (test sets pooled)"
        )


if __name__ == "__main__":
    main()
