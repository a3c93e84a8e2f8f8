"""Upper bounds on the memory that a network takes in TFLite Micro, and on the size of its files.

The constants are those of a 64-bit host with TFLite Micro's reference kernels. `benchmarks.devices.footprint`
compares the bounds with the real interpreter and the real files.
"""

from collections.abc import Sequence
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

from netwright.architectures.integer import SCALED, WEIGHTED, segment_steps
from netwright.architectures.operations import CACHED_SEGMENTS, Lowered, Segment

ALIGNMENT = 16
# What the interpreter keeps for itself, for each tensor, and for each kind of step.
ARENA_FIXED, ARENA_TENSOR = 1024, 24
ARENA_STEP = {
    "pad": 136,
    "logistic": 88,
    "multiply": 128,
    "add": 144,
    "mean": 144,
    "reshape": 128,
    "view": 128,
}
ARENA_STEP |= dict.fromkeys(WEIGHTED, 176) | dict.fromkeys(("frame", "join"), 160)
PLANNING_TENSOR, PLANNING_BUFFER = 32, 40  # the planner's tables, which the maps later overwrite
TFLITE_FIXED, TFLITE_STEP, TFLITE_CONSTANT = 1400, 82, 119
ONNX_FIXED, ONNX_OPERATION, ONNX_MIX, ONNX_LINK = 2000, 520, 800, 60


class Usage(NamedTuple):
    """What one step means for memory."""

    kind: str
    sources: tuple[int, ...]
    size: int  # of its output
    channels: int
    constants: int  # tensors that stay in flash


class _Buffer(NamedTuple):
    size: int
    first: int  # step that uses it
    last: int


class _Needs(NamedTuple):
    buffers: list[_Buffer]  # of the steps' outputs
    scratch: list[_Buffer]
    input_until: int  # the last step that reads the input
    tensors: int
    kept: int  # bytes that are never reused


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def _needs(usages: Sequence[Usage]) -> _Needs:
    last = {source: at for at, each in enumerate(usages) for source in each.sources}
    return _Needs(
        [_Buffer(_aligned(each.size), at, last.get(at + 1, at)) for at, each in enumerate(usages)],
        [
            _Buffer(_aligned(size), at, at)
            for at, each in enumerate(usages)
            if each.kind == "mean"
            for size in (4 * each.size, ALIGNMENT, ALIGNMENT)  # its sums, and two lists of axes
        ],
        last[0],
        sum(1 + each.constants for each in usages),
        sum(
            ARENA_STEP[each.kind] + 2 * _aligned(4 * each.channels) * (each.kind in WEIGHTED)
            for each in usages
        ),
    )


@lru_cache(CACHED_SEGMENTS)
def _segment_needs(segment: Segment) -> _Needs:
    return _needs(_usages(segment))


def _usages(segment: Segment) -> list[Usage]:
    constants = {"frame": 1, "pad": 1, "mean": 1, "reshape": 1, "view": 1} | dict.fromkeys(WEIGHTED, 2)
    return [
        Usage(each.kind, each.sources, each.size, each.shape[2], constants.get(each.kind, 0))
        for each in segment_steps(segment)
    ]


def _planned(buffers: list[tuple[int, int, int]], steps: int) -> int:
    """As TFLite Micro's greedy planner does it: from the largest down, each into the first gap that fits."""
    taken: list[list[tuple[int, int]]] = [[] for _ in range(steps)]
    top = 0
    for size, first, last in sorted(buffers, key=itemgetter(0))[::-1]:
        start, during = 0, taken[first : last + 1]
        for low, high in sorted([span for spans in during for span in spans]):
            if low - start >= size:
                break
            if high > start:
                start = high
        for spans in during:
            spans.append((start, start + size))
        if start + size > top:
            top = start + size
    return top


def _arena(input_size: int, parts: Sequence[_Needs]) -> int:
    buffers, scratch, steps = [(_aligned(input_size), 0, 0)], [], 0
    for part in parts:
        buffers[-1] = (*buffers[-1][:2], steps + part.input_until)
        buffers += [(size, steps + first, steps + last) for size, first, last in part.buffers]
        scratch += [(size, steps + first, steps + last) for size, first, last in part.scratch]
        steps += len(part.buffers)
    buffers += scratch
    tensors = 1 + sum(part.tensors for part in parts)
    planning = PLANNING_TENSOR * (tensors + len(scratch)) + PLANNING_BUFFER * len(buffers)
    kept = ARENA_FIXED + ARENA_TENSOR * tensors + sum(part.kept for part in parts)
    return _aligned(kept + max(planning, _planned(buffers, steps)))


def arena_bytes(input_size: int, usages: Sequence[Usage]) -> int:
    return _arena(input_size, [_needs(usages)])


def estimated_arena(architecture: Lowered) -> int:
    segments = architecture.segments()
    channels, side = segments[0].shapes[0]
    return _arena(channels * side**2, list(map(_segment_needs, segments)))


@lru_cache(CACHED_SEGMENTS)
def _tflite_part(segment: Segment) -> tuple[int, frozenset[int]]:
    """Its bytes, and the lengths of its lists of zero points, which the whole file shares."""
    steps, scaled = segment_steps(segment), [False]
    total = sum(TFLITE_STEP + TFLITE_CONSTANT * each.constants for each in _usages(segment))
    for step in steps:
        if step.kind == "frame":
            total += step.shape[2]
        elif step.kind in WEIGHTED:
            # A bias shares the list of its weights' scales, unless the input's scale is other than 1.
            total += step.weights + (12 if scaled[step.sources[0]] else 8) * step.shape[2]
        scaled.append(scaled[step.sources[0]] if step.kind == "pad" else step.kind in SCALED)
    return total, frozenset(step.shape[2] for step in steps if step.kind in WEIGHTED)


def tflite_bytes(architecture: Lowered) -> int:
    """Without the labels."""
    segments = architecture.segments()
    totals, lengths = zip(*map(_tflite_part, segments), strict=True)
    after_stem = 4 * sum(each.shapes[1][0] for each in segments[1:2])  # a stem may end in a product
    return TFLITE_FIXED + sum(totals) + after_stem + 8 * sum(frozenset().union(*lengths))


@lru_cache(CACHED_SEGMENTS)
def _onnx_part(segment: Segment) -> int:
    return sum(
        4 * (each.weights + each.outputs * bool(each.vectors))
        + ONNX_OPERATION
        + ONNX_MIX * bool(each.links)
        + ONNX_LINK * len(each.links)
        for each in segment.operations
    )


def onnx_bytes(architecture: Lowered) -> int:
    """Without the labels. Batch norm is folded into a bias."""
    return ONNX_FIXED + sum(map(_onnx_part, architecture.segments()))
