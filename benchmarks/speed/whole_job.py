"""The wall time and memory of the whole default job, beside that of an earlier version.

    git archive 4c731f7 src | tar x -C earlier
    python -m benchmarks.speed.whole_job runs/time coffee.zip signs.zip --earlier earlier/src --max-madds 20M

Each job starts with an empty cache of images. Finished timings are kept. Further options go to both jobs.
With --busy, one other process keeps a core busy throughout.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from netwright.files import read_json, write_json


def timed(source: Path, folder: Path, options: list[str], code: Path | None, busy: bool) -> dict:
    if not (record := folder.with_suffix(".json")).exists():
        shutil.rmtree(folder, ignore_errors=True)
        command = [sys.executable, "-m", "netwright", "search", source, "--out", folder, *options]
        other = subprocess.Popen([sys.executable, "-c", "while True: pass" if busy else ""])
        try:
            with tempfile.TemporaryDirectory() as cache:
                environment = (
                    os.environ | {"NETWRIGHT_CACHE": cache} | ({"PYTHONPATH": str(code)} if code else {})
                )
                started = time.monotonic()
                _, status, usage = os.wait4(
                    subprocess.Popen(command, env=environment, stdout=sys.stderr).pid, 0
                )
                seconds = time.monotonic() - started
        finally:
            other.kill()
        if status:
            sys.exit(f"The run in {folder} failed.")
        write_json(record, {"seconds": seconds, "gigabytes": usage.ru_maxrss / 1e6})
    return read_json(record)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--earlier", type=Path, help="the source folder of another version")
    parser.add_argument("--busy", action="store_true")
    arguments, options = parser.parse_known_args()
    sides = {"now": (None, False)}
    sides |= {"earlier": (arguments.earlier, False)} if arguments.earlier else {}
    sides |= {"busy": (None, True)} if arguments.busy else {}
    for source in arguments.data:
        (folder := arguments.out / source.stem).mkdir(parents=True, exist_ok=True)
        times = {name: timed(source, folder / name, options, *side) for name, side in sides.items()}
        for name, each in times.items():
            ratio = each["seconds"] / times["now"]["seconds"]
            cells = (
                source.stem,
                name,
                f"{each['seconds']:.0f} s",
                f"{ratio:.2f}",
                f"{each['gigabytes']:.1f} GB",
            )
            print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
