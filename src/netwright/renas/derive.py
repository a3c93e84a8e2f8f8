"""From scores of operations and links to an architecture within the limits. No torch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netwright.architectures.operations import Cost
from netwright.architectures.wired import LARGEST, OPERATIONS, Dag, WiredArchitecture
from netwright.renas.plan import CHEAPEST, WIDTH_STEP, WiringPlan, kept_links
from netwright.seeds import derive_seed


def derive_dag(alpha: np.ndarray, gamma: np.ndarray) -> Dag:
    """Each node's best operation and each block's stronger half of links, less what cannot reach the output.

    `alpha` is (nodes, operations), and `gamma` (destination block, source block), node after node.
    """
    blocks = len(gamma) // len(alpha)
    live = set(range(len(gamma) - blocks, len(gamma)))
    links = []
    for row in reversed(range(blocks, len(gamma))):
        if row in live:
            offered = row // blocks * blocks
            sources = np.argsort(-np.abs(gamma[row, :offered]), kind="stable")[: kept_links(offered)].tolist()
            live.update(sources)
            links += [(*divmod(source, blocks), *divmod(row, blocks)) for source in sources]
    names = list(OPERATIONS)
    return Dag(blocks, tuple(names[best] for best in alpha.argmax(1)), tuple(sorted(links)))


def derive(plan: WiringPlan, alpha: np.ndarray, gammas: Sequence[np.ndarray]) -> WiredArchitecture:
    dags = tuple(map(derive_dag, np.split(alpha, plan.dags), gammas, strict=True))
    return _widened(plan, _affordable(plan, dags))


def random_architecture(plan: WiringPlan, seed: int) -> WiredArchitecture:
    """The control: random operations and links, fitted to the limits as a searched network is."""
    generator = np.random.default_rng(derive_seed(seed, "random wiring"))
    alpha = generator.random((plan.dags * plan.nodes, len(OPERATIONS)))
    return derive(plan, alpha, list(generator.random((plan.dags, *[plan.nodes * plan.blocks] * 2))))


def _affordable(plan: WiringPlan, dags: tuple[Dag, ...]) -> WiredArchitecture:
    """At the narrowest widths. If even that is too much, the dearest nodes get the cheapest operation."""
    architecture = plan.build(dags, plan.narrowest())
    changed, by_node = list(dags), plan.limits.only(lambda name: name in Cost._fields)
    for node in sorted(architecture.nodes(), key=lambda node: -by_node.share_used(node)):
        if plan.limits.admit(architecture):
            break
        operations = list(changed[node.dag].operations)
        operations[node.number] = CHEAPEST
        changed[node.dag] = replace(changed[node.dag], operations=tuple(operations))
        architecture = replace(architecture, dags=tuple(changed))
    return architecture


def _widened(plan: WiringPlan, architecture: WiredArchitecture) -> WiredArchitecture:
    """Widen, a step at a time, the DAG that lags furthest behind doubling, until no step fits."""
    ceilings = [LARGEST["width"] // plan.blocks * plan.blocks] * plan.dags if plan.grows else plan.widths()
    growing = set(range(plan.dags))
    while growing:
        widths = list(architecture.widths)
        index = min(growing, key=lambda index: (widths[index] / 2**index, -index))
        widths[index] = min(ceilings[index], widths[index] + plan.blocks * WIDTH_STEP)
        wider = plan.build(architecture.dags, tuple(widths))
        if wider.widths == architecture.widths or not plan.limits.admit(wider):
            growing.remove(index)
        else:
            architecture = wider
    return architecture
