"""SIGKILL runs at random moments, resume them, and compare their outputs with an undisturbed run's.

    python -m benchmarks.correctness.kills digits runs/kills --kills 25 --max-madds 3M --epochs 3

Other options go to `netwright search` as they are. Each kill falls after start-up, at a moment drawn so
that a run takes about `--per-run` of them.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from netwright.runs.folder import Run
from netwright.studies.store import read_trials


def outputs(folder: Path) -> list:
    result = json.loads((folder / "result.json").read_text())
    history = [(dict(trial), trial.score) for trial in read_trials(folder / "run.db")]
    files = [
        (folder / name).read_bytes() for name in ("model.safetensors", "model.onnx", "architecture.json")
    ]
    return [history, files, [(result[role] or {}).get("test_accuracy") for role in ("searched", "stock")]]


def stage(run: Run) -> str:
    """The last thing that the run has finished."""
    facts = ("outcome", "stock", "searched", "wiring", "parent", "plan")
    done = next((name for name in facts if run.get(name)), "nothing")
    training = any(run.folder.glob("*/searched-*.checkpoint"))
    return f"after {done}" + (", in the final training" if training and done in ("parent", "wiring") else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--per-run", type=int, default=6)
    arguments, passed = parser.parse_known_args()
    arguments.out.mkdir(parents=True)

    def run(folder: Path, seconds: float | None = None) -> float:
        command = [sys.executable, "-m", "netwright", "search", arguments.data, "--out", str(folder), *passed]
        started = time.monotonic()
        subprocess.run(command, timeout=seconds, check=True, capture_output=True)  # a timeout is a SIGKILL
        return time.monotonic() - started

    whole = arguments.out / "undisturbed"
    duration, start_up = run(whole), run(whole)
    generator, stages, same = random.Random(0), Counter(), []
    while stages.total() < arguments.kills:
        folder, patience = arguments.out / f"killed{len(same)}", 2 * duration / arguments.per_run
        while not (folder / "result.json").exists():
            seconds = 0.8 * start_up + generator.uniform(0, patience)
            try:
                run(folder, seconds if stages.total() < arguments.kills else None)
            except subprocess.TimeoutExpired:
                stages[stage(Run(folder))] += 1
        same.append(outputs(folder) == outputs(whole))
    print(f"{stages.total()} kills: {dict(stages)}")
    print(
        f"{sum(same)} of {len(same)} killed runs have the undisturbed run's history, weights and ONNX file."
    )
    sys.exit(not all(same))


if __name__ == "__main__":
    main()
