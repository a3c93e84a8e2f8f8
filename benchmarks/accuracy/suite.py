"""The searched network against stock networks with up to four times its budget, and against pruning.

    python -m benchmarks.accuracy.suite runs/suite grocery.zip signs.zip ... --limit madds=10M --time 8m

Each network is scored on NAME-fresh if that lies beside NAME, and otherwise on the run's test images. All
choices are made on validation images. Every cell is stored, so the command resumes and peers run once.
The cell "pruned" needs Torch-Pruning.

To spend one machine's time on a faster one, run with --plan-only on the first and copy the folder over.
"""

import argparse
import time
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import netwright as nw
from benchmarks.accuracy import peers
from netwright.architectures.limits import Limits, Target, read_limits
from netwright.carving import method as carving
from netwright.data.dataset import open_labelled, survey
from netwright.data.division import Division
from netwright.export.latency import LatencyProfile
from netwright.files import read_json, write_json
from netwright.metrics import Answers
from netwright.pipeline import execute
from netwright.runs import state
from netwright.runs.folder import Run
from netwright.runs.job import Job, planned_dataset
from netwright.runs.plan import LARGEST_RESOLUTION, Plan
from netwright.runs.settings import Settings
from netwright.training.batches import to_unit
from netwright.training.hardware import choose_device, keep_freed_memory
from netwright.units import parse_seconds

PEERS = {
    **{f"stock-{times}x": partial(peers.stock, times=times) for times in (4, 2, 1)},
    "thinned": peers.thinned,
    "pruned": peers.pruned,
}


def limits_of(arguments) -> Limits:
    name, amount = arguments.limit.split("=")
    profile = arguments.latency_profile and LatencyProfile.load(arguments.latency_profile)
    return Limits(read_limits({f"max_{name}": amount}), Target(profile))


def search(arguments, source: Path, folder: Path) -> None:
    options = {f"max_{name}": amount for name, amount in limits_of(arguments).amounts.items()}
    run = partial(nw.search, source, out=folder / "run", latency_profile=arguments.latency_profile, **options)
    if not (folder / "plan.json").exists():
        run(time=arguments.time)
        return
    plan, opened = Plan(**read_json(folder / "plan.json")), execute.open_afresh
    with mock.patch.object(execute, "open_afresh", lambda data, _, settings: opened(data, plan, settings)):
        run()


def job_of(arguments, source: Path, folder: Path) -> Job:
    """The run's splits, framing and class weights, with images large enough for any peer."""
    run = Run(folder / "run")
    plan, division = Plan(**run[state.PLAN]), Division.from_document(run[state.DIVISION])
    side = max(plan.side, round(LARGEST_RESOLUTION / (plan.crop_fraction or 1)))
    plan = replace(plan, side=side, epochs=run.get(state.TIMED_EPOCHS) or plan.epochs)
    dataset = planned_dataset(survey(source), plan, lambda usable: division)
    return Job(run, Settings(), plan, limits_of(arguments), dataset, choose_device("auto"))


@torch.no_grad()
def scores(job: Job, source: Path, model: torch.nn.Module, resolution: int) -> dict:
    data, rows = job.dataset, job.dataset.test
    if (fresh := source.with_stem(f"{source.stem}-fresh")).exists():
        data = open_labelled(fresh, levels=job.dataset.listing.levels)
        rows = np.arange(len(data.labels))
    model, said = model.to(job.device).eval(), []
    for part in np.array_split(rows, -(-len(rows) // 128)):
        pixels = torch.from_numpy(data.prepared(part, resolution, job.plan.crop_fraction))
        said += model(to_unit(pixels.to(job.device).permute(0, 3, 1, 2))).argmax(1).tolist()
    labels = np.array([job.dataset.classes.index(name) for name in data.classes])[data.labels[rows]]
    answers = Answers(labels, np.array(said), rows)
    return {"accuracy": answers.score(balanced=False), "mean_recall": answers.score(balanced=True)}


def measure(arguments, source: Path, folder: Path, cell: str) -> dict:
    started = time.monotonic()
    if cell == "searched":
        search(arguments, source, folder)
        job = job_of(arguments, source, folder)
        model, title = peers.searched(job), f"{job.plan.epochs} epochs"
        resolution = model.architecture.resolution
    else:
        job = job_of(arguments, source, folder)
        model, resolution, title = PEERS[cell](job)
    facts = {"title": title, "resolution": resolution, "seconds": time.monotonic() - started}
    return facts | scores(job, source, model, resolution)


def print_table(arguments, cells: list[str], figure: str, form: str) -> None:
    print(f"\n| {figure} | {' | '.join(cells)} |\n|{'---|' * (len(cells) + 1)}")
    rows = {}
    for source in arguments.data:
        files = (arguments.out / source.stem / f"{cell}.json" for cell in cells)
        rows[source.stem] = [read_json(file)[figure] if file.exists() else np.nan for file in files]
    for name, row in (rows | {"Mean": np.mean(list(rows.values()), 0)}).items():
        print(f"| {name} | {' | '.join(format(each, form) for each in row)} |")


def main() -> None:
    cells = ["searched", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--limit", default="madds=10M", metavar="NAME=AMOUNT")
    parser.add_argument("--latency-profile", type=Path, help="needed with a limit on latency")
    parser.add_argument("--time", type=parse_seconds)
    parser.add_argument("--cells", nargs="*", choices=cells, default=cells, help="the peers need searched")
    parser.add_argument("--plan-only", action="store_true")
    arguments = parser.parse_args()
    keep_freed_memory()
    for source in arguments.data:
        (folder := arguments.out / source.stem).mkdir(parents=True, exist_ok=True)
        if arguments.plan_only:
            plan = carving.plan(
                Settings(time=arguments.time), survey(source), limits_of(arguments), gpu=False
            )
            write_json(folder / "plan.json", asdict(replace(plan, for_gpu=False)))
            continue
        for cell in arguments.cells:
            if not (folder / f"{cell}.json").exists():
                write_json(folder / f"{cell}.json", measure(arguments, source, folder, cell))
    for figure, form in ("accuracy", ".1%"), ("mean_recall", ".1%"), ("seconds", ".0f"):
        print_table(arguments, cells, figure, form)


if __name__ == "__main__":
    main()
