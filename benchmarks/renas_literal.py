"""Eq. 1 and 2 as the paper writes them, link by link and block by block, on a parent's own weights.

This is the reference that the tests compare with, and the baseline of renas_step.py. It does no needless
work: each output is split once, and ordinary autograd holds only what it needs.
"""

import torch
from torch.nn import functional


def operate(operation, blocks):
    """Eq. 2: the operation on each block by itself, then concatenation."""
    count, outputs = len(blocks), []
    for index, block in enumerate(blocks):
        block = block.relu()
        for layer in (operation.depthwise, operation.conv):
            if layer is not None:
                weight = layer.weight.chunk(count)[index]
                block = functional.conv2d(
                    block, weight, None, layer.stride, layer.padding, 1, layer.groups // count
                )
        outputs.append(block)
    return operation.norm(torch.cat(outputs, 1))


def literal_forward(parent, images, choices, duel=None):
    """What `parent(images, choices, duel)` computes."""
    features, number = parent.enter(images), 0
    for dag in parent.dags:
        outputs = []  # X_i^l, node after node
        gamma = dag.gamma if duel is None else dag.gamma.detach()
        for node in range(len(dag.nodes)):
            inputs = [features]
            if node:
                rows = gamma[node * dag.blocks : (node + 1) * dag.blocks, : len(outputs)]
                inputs = [sum(link * block for link, block in zip(row, outputs, strict=True)) for row in rows]
            features = operate(dag.operation(node, choices[number]), inputs)
            if duel is not None:
                with torch.no_grad():
                    other = operate(dag.operation(node, duel.rivals[number]), inputs)
                active, idle = duel.gates[number]
                features = active * features + idle * other
            outputs += features.chunk(dag.blocks, 1)
            number += 1
    return parent.leave(features)
