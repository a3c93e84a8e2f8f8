"""`netwright compare`: search methods side by side on a table of measured architectures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netwright.errors import NetwrightError
from netwright.progress import progress, say
from netwright.units import parse_count

if TYPE_CHECKING:
    from netwright.studies.compare import Curve
    from netwright.studies.tables import Table

DEFAULT_METHODS = "henas", "evolution", "random"


def compare(
    path: Annotated[Path, typer.Argument(metavar="TABLE.csv", help="One row for each architecture.")],
    method: Annotated[
        list[str] | None, typer.Option(help="Repeat for each.", show_default=", ".join(DEFAULT_METHODS))
    ] = None,
    evaluations: Annotated[int, typer.Option(min=1, help="For each method and seed.")] = 50,
    seeds: Annotated[int, typer.Option(min=2, max=10_000, help="Runs of each method.")] = 20,
    max_cost: Annotated[
        str | None, typer.Option(help="A limit in the cost column's unit, such as 50M.")
    ] = None,
    score: Annotated[str | None, typer.Option(metavar="COLUMN", show_default="by its name")] = None,
    cost: Annotated[str | None, typer.Option(metavar="COLUMN", show_default="by its name")] = None,
    gene: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Repeat for each.", show_default="the others")
    ] = None,
    minimize: Annotated[
        bool | None, typer.Option("--minimize/--maximize", show_default="by the score's name")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", show_default="TABLE-comparison")] = None,
    ray: Annotated[str | None, typer.Option(metavar="local|ADDRESS", help="Spread the runs on Ray.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="On Ray.", show_default="as many as fit")] = None,
) -> None:
    """Run search methods over many seeds on a table of measured architectures, and plot their regret."""
    from netwright.report.regret import write_regret_plot, write_regret_table
    from netwright.studies.methods import make_strategy
    from netwright.studies.tables import Table

    if workers and not ray:
        raise NetwrightError("--workers needs somewhere to run: add --ray local.")
    methods = list(dict.fromkeys(method or DEFAULT_METHODS))
    for name in methods:
        make_strategy(name, {})
    table = Table(path, score=score, cost=cost, genes=gene or (), minimize=minimize)
    limit = None if max_cost is None else _limit(max_cost, table)
    networks = len(table.within(limit))
    print(f"Score     {table.score_name}, {'lower' if table.minimize else 'higher'} is better")
    print(f"Cost      {table.cost_name or 'none'}" + (f", at most {max_cost}" if max_cost else ""))
    print(f"Genes     {len(table.space.genes)}, from {', '.join(table.gene_names)}")
    print(f"Ignored   {', '.join(table.ignored) or 'no column'}")
    print(f"Networks  {networks:,} ({table.repeats:,} repeats averaged, {table.skipped:,} rows left out)")
    evaluations = min(evaluations, networks)
    folder = out or Path(f"{path.stem}-comparison")
    folder.mkdir(parents=True, exist_ok=True)
    curves = _curves(table, methods, evaluations, seeds, limit, ray, workers)
    write_regret_table(folder / "regret.csv", curves)
    title = f"{path.stem}: mean of {seeds} seeds, with 95% intervals"
    write_regret_plot(folder / "regret.png", curves, title, table.score_name)
    print(f"\nRegret after {evaluations} evaluations, with its 95% interval over {seeds} seeds")
    for name, curve in curves.items():
        print(f"{name:12} {curve.mean[-1]:.3g} ({curve.low[-1]:.3g} to {curve.high[-1]:.3g})")
    say(f"Wrote regret.png and regret.csv in {folder}")


def _curves(
    table: Table,
    methods: list[str],
    evaluations: int,
    seeds: int,
    limit: float | None,
    ray: str | None,
    workers: int | None,
) -> dict[str, Curve]:
    import numpy as np

    from netwright.runs.cluster import on_ray
    from netwright.runs.threads import in_threads
    from netwright.studies.compare import regret_curve, regrets_of

    def run(job: dict[str, Any]) -> tuple[float, dict[str, Any]]:
        regrets = regrets_of(table, evaluations, limit, **job)
        return regrets[-1], {"regrets": regrets}

    jobs = [{"method": name, "seed": seed} for name in methods for seed in range(seeds)]
    rows = {name: np.empty((seeds, evaluations)) for name in methods}
    pool = on_ray(lambda: run, workers, ray) if ray else in_threads(run, 1)
    with pool as run_all, progress("Comparing", len(jobs)) as advance:
        for job, outcome, info in run_all(jobs):
            if isinstance(outcome, BaseException):
                raise outcome
            rows[job["method"]][job["seed"]] = (info or {})["regrets"]
            advance(1)
    return {name: regret_curve(each) for name, each in rows.items()}


def _limit(text: str, table: Table) -> float:
    if not table.cost_name:
        raise NetwrightError("--max-cost needs a cost: name its column with --cost.")
    limit = float(text) if text.replace(".", "", 1).isdecimal() else parse_count(text)
    lowest, highest = min(table.costs.values()), max(table.costs.values())
    if not lowest <= limit <= 1000 * highest:  # far above, it was meant in another unit
        raise NetwrightError(
            f"{table.cost_name} runs from {lowest:.12g} to {highest:.12g}: give --max-cost in that range."
        )
    return limit
