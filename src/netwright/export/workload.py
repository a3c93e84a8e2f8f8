"""The amounts of each kind of work in a network. Latency is close to a weighted sum of them."""

from typing import NamedTuple

from netwright.architectures.mobile import MobileArchitecture

CACHED_VALUES = 2**17  # 512 kB of activations, a common L2 cache
CACHED_WEIGHTS = 2**20, 3 * 2**20  # past 4 MB and again past 12 MB, each weight is slower to fetch


class Workload(NamedTuple):
    """`padded` counts round channels up to 16, as onnxruntime does with AVX-512."""

    calls: int
    pixels: int
    blocks: int
    pointwise_madds: int
    pointwise_madds_padded: int
    pointwise_weights: int
    depthwise_inputs: int
    depthwise_outputs_padded: int
    wide_depthwise_madds: int  # kernels above 3×3
    depthwise_edge_madds: int  # the ends of each row take a slower path
    hardswish_values: int
    silu_values: int
    excite_blocks: int
    excite_channels: int
    excite_values: int  # scaling them means leaving the blocked layout and coming back
    excite_weights: int
    linear_weights: int
    uncached_values: int
    uncached_weights: int
    distant_weights: int


def workload(architecture: MobileArchitecture) -> Workload:
    """Written as one flat loop, because a search calls it for every candidate that it considers."""
    shape = architecture
    size = -(-shape.resolution // 2)
    activated = {"relu": 0, "hardswish": 0, "silu": 0}
    activated[shape.activation] = shape.stem * size * size
    pointwise = []  # input channels, output channels, pixels
    blocks = read = written = wide = edges = excites = gates = gated = excite_weights = 0
    for inputs, block in shape.blocks():
        hidden, taps = block.hidden, block.kernel * block.kernel
        blocks += 1
        read += hidden * size * size
        if block.expands:
            pointwise.append((inputs, hidden, size * size))
            activated[block.activation] += hidden * size * size
        size = -(-size // block.stride)
        area = size * size
        activated[block.activation] += hidden * area
        written += (hidden + -hidden % 16) * area
        edges += hidden * size * taps
        if block.kernel > 3:
            wide += hidden * area * taps
        if block.squeeze:
            excites += 1
            gates += hidden
            gated += hidden * area
            excite_weights += 2 * hidden * block.squeeze
        pointwise.append((hidden, block.width, area))
    pointwise.append((shape.stages[-1][-1].width, shape.head, size * size))
    activated[shape.activation] += shape.head * size * size
    madds = padded = weights = uncached = 0
    for inputs, outputs, area in pointwise:
        madds += inputs * outputs * area
        padded += (inputs + -inputs % 16) * (outputs + -outputs % 16) * area
        weights += inputs * outputs
        if (values := (inputs + outputs) * area) > CACHED_VALUES:
            uncached += values - CACHED_VALUES
    linear = shape.head * shape.hidden + (shape.hidden or shape.head) * shape.classes
    all_weights = weights + excite_weights + linear
    return Workload(
        calls=1,
        pixels=shape.channels * shape.resolution**2,
        blocks=blocks,
        pointwise_madds=madds,
        pointwise_madds_padded=padded,
        pointwise_weights=weights,
        depthwise_inputs=read,
        depthwise_outputs_padded=written,
        wide_depthwise_madds=wide,
        depthwise_edge_madds=edges,
        hardswish_values=activated["hardswish"],
        silu_values=activated["silu"],
        excite_blocks=excites,
        excite_channels=gates,
        excite_values=gated,
        excite_weights=excite_weights,
        linear_weights=linear,
        uncached_values=uncached,
        uncached_weights=max(0, all_weights - CACHED_WEIGHTS[0]),
        distant_weights=max(0, all_weights - CACHED_WEIGHTS[1]),
    )
