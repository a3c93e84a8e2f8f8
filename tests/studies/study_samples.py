"""Small problems whose answers are known."""

import math

from netwright import Space

SMALL_PAPER = {
    "initial": 6,
    "population": 12,
    "generations": 8,
    "first_update": 1,
    "update_interval": 1,
    "updates": 7,
    "best": 3,
    "uncertain": 1,
    "aliases": 2,
    "trees": 3,
}
OPTIONS = {"henas": {}, "henas-paper": SMALL_PAPER, "evolution": {"population": 4}, "random": {}}
LAYERS = 4


def unused(candidate):
    return [f"{gene}{layer}" for layer in range(candidate["depth"], LAYERS) for gene in ("width", "op")]


def network(candidate):
    return tuple((candidate[f"width{layer}"], candidate[f"op{layer}"]) for layer in range(candidate["depth"]))


def cost(candidate):
    return sum(width * (1 + layer) for layer, (width, _) in enumerate(network(candidate)))


def accuracy(candidate):
    worth = {"conv": 1.0, "pool": 0.4, "skip": 0.1}
    return sum(
        worth[op] * math.log(width) / (1 + layer) for layer, (width, op) in enumerate(network(candidate))
    )


def stack():
    genes = {"depth": range(1, LAYERS + 1)}
    for layer in range(LAYERS):
        genes |= {f"width{layer}": [8, 16, 32, 64], f"op{layer}": ["pool", "conv", "skip"]}
    return Space(genes, cost=cost, unused=unused)


def knapsack(genes=45):
    """Ordered genes with diminishing returns, whose worth has nothing to do with their price."""
    names = [f"gene{index}" for index in range(genes)]
    space = Space(
        {name: range(1, 3 + index % 7) for index, name in enumerate(names)},
        cost=lambda candidate: sum((1 + index % 5) * candidate[name] for index, name in enumerate(names)),
    )
    return space, lambda each: sum((1 + index % 4) * math.log(each[name]) for index, name in enumerate(names))
