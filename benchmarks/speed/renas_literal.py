"""Eq. 1 and 2 as the paper writes them, link by link and block by block, on a parent's own weights.

This is the reference that the tests compare with, and the baseline of renas_step.py. It does no needless
work: each output is split once, and ordinary autograd holds only what it needs.
"""

import torch
from torch.nn import functional


def operate(offered, choice, blocks):
    """Eq. 2: the operation on each block by itself, then concatenation."""
    operation, count = offered[choice], len(blocks)
    layers = [layer for layer in (operation.depthwise, operation.conv) if layer is not None]
    blocks = [block.relu() for block in blocks]
    for layer, weight in zip(layers, offered.weights(choice), strict=True):
        blocks = [
            functional.conv2d(block, part, None, layer.stride, layer.padding, 1, layer.groups // count)
            for block, part in zip(blocks, weight.chunk(count), strict=True)
        ]
    return operation.norm(torch.cat(blocks, 1))


def literal_forward(parent, images, choices, duel=None):
    """What `parent(images, choices, duel)` computes."""
    features, number = parent.enter(images), 0
    for dag in parent.dags:
        outputs = []  # X_i^l, node after node
        gamma = dag.gamma if duel is None else dag.gamma.detach()
        for node, offered in enumerate(dag.nodes):
            inputs = [features]
            if node:
                rows = gamma[node * dag.blocks : (node + 1) * dag.blocks, : len(outputs)]
                inputs = [sum(link * block for link, block in zip(row, outputs, strict=True)) for row in rows]
            features = operate(offered, choices[number], inputs)
            if duel is not None:
                with torch.no_grad():
                    other = operate(offered, duel.rivals[number], inputs)
                active, idle = duel.gates[number]
                features = active * features + idle * other
            outputs += features.chunk(dag.blocks, 1)
            number += 1
    return parent.leave(features)
