"""The searched network at each budget, against stock networks with twice that budget.

    python benchmarks/half_cost.py flowers.zip runs/half --budgets 10 20 40 --seeds 0 1 2 --split 20

Budgets are in millions of multiply-adds. A stock network is trained for as many epochs as the searched one
with half its budget. The better of the two stock networks is chosen by mean validation accuracy.

Everything resumes. `--only` trains just the cells whose names match, such as 'seed0/*' or '*/small-40M',
so that processes can share the work. The table covers the finished cells and times them: print it on a
quiet machine, with `--only nothing`.
"""

import argparse
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path

import numpy as np
from jobs import open_job, paired_gain

from netwright.architectures.documents import from_document
from netwright.architectures.limits import Limits
from netwright.carving.method import Carving
from netwright.carving.parent import AdaptedParent
from netwright.data.dataset import survey
from netwright.export.latency import measure_latency
from netwright.export.runtime import Classifier
from netwright.runs.folder import Run
from netwright.runs.job import Job
from netwright.runs.settings import Settings
from netwright.stock.method import train_stock
from netwright.training.hardware import choose_device

FAMILIES = ("small", "large")
MILLION = 1_000_000


def record_test(job: Job, role: str) -> None:
    def correct() -> list[bool]:
        data, exported = job.dataset, job.run.network_file(f"{job.run.get(role)['name']}.onnx")
        return (
            Classifier(exported).classify_dataset(data, data.test).classes == data.labels[data.test]
        ).tolist()

    job.run.once(f"correct/{role}", correct)


def search(arguments, folder: Path, seed: int, budget: int, control: bool = False) -> Job:
    """As `netwright search` does for several budgets: each starts from the parent of the next larger."""
    larger = min((each for each in arguments.budgets if each > budget), default=None)
    reuse = larger and folder.with_name(f"searched-{larger}M")
    settings = Settings(
        max_madds=budget * MILLION, seed=seed, epochs=arguments.epochs, reuse=reuse, control=control
    )
    job = open_job(folder, arguments.data, settings, stock={})
    Carving(settings).run(job)
    record_test(job, "searched")
    return job


def split(arguments, folder: Path, seed: int, budget: int) -> None:
    """The best of as many random candidates, trained with the parent as its teacher and without."""
    job = search(arguments, folder.with_name(f"searched-{budget}M"), seed, budget, control=True)
    shape = from_document(job.run.get("control")["architecture"])
    parent = AdaptedParent(job, job.plan.details["parent"])
    job.trained(
        "untaught", "it without a teacher", shape, lambda: parent.start(shape)._replace(objective=None)
    )
    for role in "control", "untaught":
        record_test(job, role)


def stock(arguments, folder: Path, seed: int, budget: int, family: str) -> None:
    gpu, name = choose_device("auto").type == "cuda", f"mobilenetv3-{family}"
    method, data = Carving(Settings(epochs=arguments.epochs)), survey(arguments.data)
    ours, doubled = (method.plan(data, Limits(factor * budget * MILLION), gpu) for factor in (1, 2))
    settings = Settings(max_madds=2 * budget * MILLION, seed=seed)
    job = open_job(folder, arguments.data, settings, epochs=ours.epochs, stock={name: doubled.stock[name]})
    searched = Run(folder.with_name(f"searched-{budget}M"))
    job.run.put({"views": searched.get("views")})  # the same augmentation
    train_stock(job, {})
    record_test(job, "stock")


@dataclass(frozen=True)
class Row:
    """One kind of network, by seed. A seed has the same test images in every row."""

    title: str
    correct: dict[int, np.ndarray]
    records: list[dict]
    files: list[Path]

    def mean(self, measure) -> float:
        return float(np.mean([measure(each) for each in self.records]))

    def __str__(self) -> str:
        shapes = [from_document(each["architecture"]) for each in self.records]
        accuracies = [each.mean() for each in self.correct.values()]
        cells = [
            self.title,
            ", ".join(map(str, sorted({each.resolution for each in shapes}))),
            f"{np.mean([each.cost().madds for each in shapes]) / MILLION:.1f}M",
            f"{np.mean([measure_latency(each) for each in self.files]):.2f}",
            len(self.records[0]["curve"]),
            f"{self.mean(lambda each: each['validation_accuracy']):.1%}",
            f"{np.mean(accuracies):.1%} ({', '.join(f'{100 * each:.1f}' for each in accuracies)})",
        ]
        return f"| {' | '.join(map(str, cells))} |"

    def minus(self, other: "Row") -> str:
        seeds = self.correct.keys() & other.correct.keys()
        gain = paired_gain(*(np.concatenate([row.correct[each] for each in seeds]) for row in (self, other)))
        points = f"{100 * gain.estimate:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
        return f"{self.title} minus {other.title}: {points} over {len(seeds)} seeds"


def print_tables(arguments) -> None:
    @cache
    def row(cell: str, role: str) -> Row | None:
        runs = {seed: Run(arguments.out / f"seed{seed}" / cell) for seed in arguments.seeds}
        runs = {seed: run for seed, run in runs.items() if run.get(f"correct/{role}")}
        found = Row(
            cell if role in ("searched", "stock") else f"{cell} {role}",
            {seed: np.array(run.get(f"correct/{role}")) for seed, run in runs.items()},
            [run.get(role) for run in runs.values()],
            [run.network_file(f"{run.get(role)['name']}.onnx") for run in runs.values()],
        )
        if runs:
            print(found)
        return found if runs else None

    def best_stock(cost: int) -> Row | None:
        rows = filter(None, (row(f"{family}-{cost}M", "stock") for family in FAMILIES))
        return max(
            rows, key=lambda each: each.mean(lambda record: record["validation_accuracy"]), default=None
        )

    print("| Network | Pixels | MAdds | Milliseconds | Epochs | Validation | Test (each seed) |")
    pairs = [
        (row(f"searched-{budget}M", "searched"), best_stock(factor * budget))
        for budget in sorted(arguments.budgets)
        for factor in (2, 1)
    ]
    if budget := arguments.split:
        steps = [row(f"searched-{budget}M", role) for role in ("untaught", "control", "searched")]
        pairs += zip(steps, [best_stock(budget), *steps], strict=False)
    for ours, other in pairs:
        if ours and other:
            print(ours.minus(other))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[10, 20, 40])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, help="in place of each budget's default")
    parser.add_argument(
        "--split", type=int, metavar="BUDGET", help="also find where that budget's gain is from"
    )
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN")
    arguments = parser.parse_args()
    budgets = sorted(arguments.budgets, reverse=True)
    cells = {f"searched-{each}M": partial(search, budget=each) for each in budgets}
    cells |= {
        f"{name}-{2 * each}M": partial(stock, budget=each, family=name)
        for each in budgets
        for name in FAMILIES
    }
    if arguments.split:
        cells["split"] = partial(split, budget=arguments.split)
    for seed in arguments.seeds:
        for cell, train in cells.items():
            if any(fnmatch(f"seed{seed}/{cell}", pattern) for pattern in arguments.only):
                train(arguments, arguments.out / f"seed{seed}" / cell, seed)
    print_tables(arguments)


if __name__ == "__main__":
    main()
