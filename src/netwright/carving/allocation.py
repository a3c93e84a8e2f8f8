"""Share a budget out between a parent's layers, by what each cut is predicted to lose."""

from collections.abc import Iterator, Mapping

from netwright.architectures.limits import Limits
from netwright.carving.sensitivity import Place
from netwright.carving.space import CarvedSpace

Errors = Mapping[str, Mapping[int, float]]  # of each choice of some genes


def gene_errors(space: CarvedSpace, errors: Mapping[Place, list[float]]) -> Errors:
    """For the genes that cut blocks, from the parent's `cut_errors`."""
    curves, number = {"stem": errors["hidden", 0]}, -1
    for index, stage in enumerate(space.parent.stages):
        for position, block in enumerate(stage):
            number += 1
            curves[f"hidden{index}.{position}"] = errors["hidden", number]
            if block.squeeze:
                curves[f"excite{index}.{position}"] = [errors["gates", number][0], 0.0]
        curves[f"width{index}"] = errors["output", number]
    return {
        gene: {choice: curves[gene][choice] for choice in choices}
        for gene, choices in space.genes.items()
        if gene in curves
    }


def allocated(
    space: CarvedSpace, limits: Limits, errors: Errors, rest: Mapping[str, int]
) -> dict[str, int] | None:
    """From the uncut blocks, make the cut that loses least for what it saves, until the network fits.

    Genes without errors are as in `rest`. None if the network is too large and no single cut saves anything.
    """
    candidate = {**rest, **{gene: max(choices) for gene, choices in errors.items()}}

    def cuts(share: float) -> Iterator[tuple[float, str, int]]:
        for gene, error in errors.items():
            for choice in sorted((each for each in error if each < candidate[gene]), reverse=True):
                if (saved := share - limits.share_used(space.decode(candidate | {gene: choice}))) > 0:
                    yield (error[choice] - error[candidate[gene]]) / saved, gene, choice
                    break

    while (share := limits.share_used(space.decode(candidate))) > 1:
        if not (best := min(cuts(share), default=None)):
            return None
        _, gene, choice = best
        candidate[gene] = choice
    return candidate
