"""Once-for-All checkpoints and their meaning, written from its description and with none of Netwright."""

import random

import numpy as np
import torch
from torch.nn import functional

from netwright.training.batches import Images

WIDTHS = {1.0: (16, 24, 40, 80, 112, 160, 960, 1280), 1.2: (24, 32, 48, 96, 136, 192, 1152, 1536)}
STRIDES, EXCITED = (2, 2, 2, 1, 2), (1, 3, 4)
CPU = torch.device("cpu")


def eights(value):
    rounded = max(8, int(value + 4) // 8 * 8)
    return rounded + 8 * (rounded < 0.9 * value)


def checkpoint(width=1.0, body="conv", classes=7):
    """Kernel matrices and batch norms are far from identities, which would hide a wrong reading."""
    generator, state = torch.Generator().manual_seed(0), {}

    def weight(name, *shape):
        state[name] = torch.randn(shape, generator=generator) * 1.2 / np.prod(shape[1:]) ** 0.5

    def bias(name, size):
        state[name] = 0.2 * torch.randn(size, generator=generator)

    def layer(name, shape, conv="conv", norm="bn"):
        weight(f"{name}.{conv}.weight", *shape)
        for centre, scale in ("bias", "weight"), ("running_mean", "running_var"):
            bias(f"{name}.{norm}.{centre}", shape[0])
            state[f"{name}.{norm}.{scale}"] = 0.7 + 0.6 * torch.rand(shape[0], generator=generator)
        state[f"{name}.{norm}.num_batches_tracked"] = torch.tensor(0)

    inputs, *stages, head, units = WIDTHS[width]
    layer("first_conv", (inputs, 3, 3, 3))
    layer(f"blocks.0.{body}.depth_conv", (inputs, 1, 3, 3))
    layer(f"blocks.0.{body}.point_linear", (inputs, inputs, 1, 1))
    for at in range(20):
        block, hidden, outputs = f"blocks.{at + 1}.{body}", 6 * inputs, stages[at // 4]
        layer(f"{block}.inverted_bottleneck", (hidden, inputs, 1, 1), "conv.conv", "bn.bn")
        layer(f"{block}.depth_conv", (hidden, 1, 7, 7), "conv.conv", "bn.bn")
        layer(f"{block}.point_linear", (outputs, hidden, 1, 1), "conv.conv", "bn.bn")
        weight(f"{block}.depth_conv.conv.7to5_matrix", 25, 25)
        weight(f"{block}.depth_conv.conv.5to3_matrix", 9, 9)
        if at // 4 in EXCITED:
            squeeze = eights(hidden // 4)
            for part, shape in ("reduce", (squeeze, hidden)), ("expand", (hidden, squeeze)):
                weight(f"{block}.depth_conv.se.fc.{part}.weight", *shape, 1, 1)
                bias(f"{block}.depth_conv.se.fc.{part}.bias", shape[0])
        inputs = outputs
    layer("final_expand_layer", (head, inputs, 1, 1))
    weight("feature_mix_layer.conv.weight", units, head, 1, 1)
    weight("classifier.linear.weight", classes, units)
    bias("classifier.linear.bias", classes)
    return state


def reference_logits(state, images, depths, kernels, expansions, body="conv", settle=False):
    """`settle` also writes the images' statistics into `state`, without which the signal dies on the way."""

    def norm(x, name):
        parts = ("running_mean", "running_var", "weight", "bias")
        tensors = (state[f"{name}.{part}"][: x.shape[1]] for part in parts)
        return functional.batch_norm(x, *tensors, training=settle, momentum=1.0)

    def static(x, name, **geometry):
        return norm(functional.conv2d(x, state[f"{name}.conv.weight"], **geometry), f"{name}.bn")

    def cut(x, name, outputs, bias=None):
        return functional.conv2d(x, state[name][:outputs, : x.shape[1]], bias and state[bias][:outputs])

    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    x = functional.hardswish(static((images - mean) / deviation, "first_conv", stride=2, padding=1))
    y = static(x, f"blocks.0.{body}.depth_conv", padding=1, groups=x.shape[1]).relu()
    x = x + static(y, f"blocks.0.{body}.point_linear")
    for at, (size, expansion) in enumerate(zip(kernels, expansions, strict=True)):
        stage, position = divmod(at, 4)
        if position >= depths[stage]:
            continue
        block, hidden = f"blocks.{at + 1}.{body}", eights(x.shape[1] * expansion)
        act = torch.relu if stage < 2 else functional.hardswish
        y = cut(x, f"{block}.inverted_bottleneck.conv.conv.weight", hidden)
        y = act(norm(y, f"{block}.inverted_bottleneck.bn.bn"))
        kernel = state[f"{block}.depth_conv.conv.conv.weight"][:hidden]
        for smaller in (each for each in (5, 3) if each >= size):
            matrix = state[f"{block}.depth_conv.conv.{smaller + 2}to{smaller}_matrix"]
            kernel = torch.einsum("abyx,ciyx->ciab", matrix.view([smaller] * 4), kernel[:, :, 1:-1, 1:-1])
        y = functional.conv2d(y, kernel, None, 1 if position else STRIDES[stage], size // 2, 1, hidden)
        y = act(norm(y, f"{block}.depth_conv.bn.bn"))
        if stage in EXCITED:
            se = f"{block}.depth_conv.se.fc"
            z = cut(y.mean((2, 3), True), f"{se}.reduce.weight", eights(hidden // 4), f"{se}.reduce.bias")
            y = y * functional.hardsigmoid(cut(z.relu(), f"{se}.expand.weight", hidden, f"{se}.expand.bias"))
        y = norm(cut(y, f"{block}.point_linear.conv.conv.weight", None), f"{block}.point_linear.bn.bn")
        x = x + y if position else y
    x = functional.hardswish(static(x, "final_expand_layer")).mean((2, 3), True)
    x = functional.hardswish(cut(x, "feature_mix_layer.conv.weight", None)).flatten(1)
    return functional.linear(x, state["classifier.linear.weight"], state["classifier.linear.bias"])


def random_genes(seed):
    """Depths, kernels and expansions."""
    choices = random.Random(seed).choices
    return choices((2, 3, 4), k=5), choices((3, 5, 7), k=20), choices((3, 4, 6), k=20)


def photos(count, side=32, seed=0):
    return torch.rand(count, 3, side, side, generator=torch.Generator().manual_seed(seed))


def coloured(count, side=32):
    """Noise, with the channel of its class brighter."""
    labels = np.arange(count) % 3
    noise = np.random.default_rng(0).integers(128, size=(count, side, side, 3))
    return (noise + 127 * np.eye(3)[labels][:, None, None]).astype(np.uint8), labels


def coloured_images(count):
    return Images(*coloured(count), np.arange(count), CPU, 1.0)
