"""The amounts of each kind of work in a network. Latency is close to a weighted sum of them."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from netwright.architectures.operations import CACHED_SEGMENTS, Lowered, Segment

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


def workload(architecture: Lowered) -> Workload:
    work = Workload(*map(sum, zip(*map(_segment_work, architecture.segments()), strict=True)))
    weights = work.pointwise_weights + work.excite_weights + work.linear_weights
    uncached, distant = (max(0, weights - cached) for cached in CACHED_WEIGHTS)
    return Workload(*work[:-2], uncached, distant)


@lru_cache(CACHED_SEGMENTS)
def _segment_work(segment: Segment) -> tuple[int, ...]:
    work: Counter[str] = Counter()
    excites = any(each.kind == "multiply" for each in segment.operations)
    for each in segment.operations:
        area, padded = each.side**2, each.outputs + -each.outputs % 16
        if each.kind == "standardise":
            work.update(calls=1, pixels=each.outputs * area)
        elif each.kind == "linear":
            work["excite_weights" if excites else "linear_weights"] += each.weights
        elif each.kind == "multiply":
            work.update(excite_blocks=1, excite_channels=each.outputs, excite_values=each.outputs * area)
        elif each.kind == "depthwise":
            work.update(
                blocks=1,
                depthwise_inputs=each.inputs * each.input_side**2,
                depthwise_outputs_padded=padded * area,
                wide_depthwise_madds=each.madds * (each.kernel > 3),
                depthwise_edge_madds=each.weights * each.side,
            )
        elif each.kind == "convolution" and each.kernel == 1:
            work.update(
                pointwise_madds=each.madds,
                pointwise_madds_padded=(each.inputs + -each.inputs % 16) * padded * area,
                pointwise_weights=each.weights,
                uncached_values=max(0, (each.inputs + each.outputs) * area - CACHED_VALUES),
            )
        if each.kind != "linear":
            work[f"{each.activation}_values"] += each.outputs * area
    return tuple(work[name] for name in Workload._fields)
