"""The default space: every network that can be carved out of one parent."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from netwright.architectures.mobile import Block, MobileArchitecture

# Shares of the parent's channels that a gene can keep.
HIDDEN_SHARES = (0.12, 0.2, 0.3, 0.42, 0.56, 0.75, 1.0)
WIDTH_SHARES = (0.4, 0.6, 0.8, 1.0)
HEAD_SHARES = (0.1, 0.2, 0.35, 0.6, 1.0)
UNIT_SHARES = (0.2, 1.0)
STEM_SHARES = (0.25, 0.5, 0.75, 1.0)
_SHARED = ("hidden_bias", "gate", "channels")


def _share(channels: int, share: float) -> int:
    """Multiples of 8 fill the vector registers that CPU convolutions work in."""
    return channels if share == 1 else min(channels, max(8, round(channels * share / 8) * 8))


def _choices(channels: int, shares: tuple[float, ...], *, optional: bool = False) -> tuple[int, ...]:
    return tuple(sorted({_share(channels, share) for share in shares} | ({0} if optional else set())))


@dataclass(frozen=True)
class CarvedSpace:
    """Genes are channel counts; a residual block with no hidden channels is left out.

    `hidden2.1` and `excite2.1` belong to the second block of the third stage, `width2` to the stage.

    `stem` also cuts the first block, which has no use for more outputs than inputs. It is no gene where that
    block is residual.

    A `compact` space, for limits on memory, can also drop the first block's squeeze-excite, and put ReLU in
    the place of a curved activation, which in int8 takes three maps and three operators in place of one.
    `curved2` keeps that of the third stage, and `curved` that of the stem and the head.
    """

    parent: MobileArchitecture
    resolutions: tuple[int, ...]
    compact: bool = False
    cuts_stem: bool = True  # which a run in format 1 does not

    @cached_property
    def genes(self) -> dict[str, list[int]]:
        genes = {"resolution": self.resolutions}
        for index, stage in enumerate(self.parent.stages):
            if not stage[0].expands:
                continue  # its channels are the stem's
            genes[f"width{index}"] = _choices(stage[0].width, WIDTH_SHARES)
            for position, block in enumerate(stage):
                genes[f"hidden{index}.{position}"] = _choices(
                    block.hidden, HIDDEN_SHARES, optional=block.residual
                )
                if block.squeeze:
                    genes[f"excite{index}.{position}"] = (0, 1)
        genes["head"] = _choices(self.parent.head, HEAD_SHARES)
        genes["units"] = _choices(self.parent.hidden, UNIT_SHARES, optional=True)
        first, stages = self.parent.stages[0][0], enumerate(self.parent.stages)
        if self.cuts_stem and not first.residual:
            genes["stem"] = tuple(sorted({max(8, round(share * self.parent.stem)) for share in STEM_SHARES}))
        if self.compact:
            genes |= {"excite0.0": (0, 1)} if first.squeeze else {}
            curved = ["", *(index for index, stage in stages if stage[0].activation != "relu")]
            genes |= {f"curved{place}": (0, 1) for place in curved}
        return {name: list(choices) for name, choices in genes.items()}

    def unused(self, candidate: Mapping[str, Any]) -> Iterator[str]:
        for name in self.genes:
            if name.startswith("excite") and candidate.get(name.replace("excite", "hidden")) == 0:
                yield name

    def decode(self, candidate: Mapping[str, Any]) -> MobileArchitecture:
        stages, stem = [], candidate.get("stem", self.parent.stem)
        for index, stage in enumerate(self.parent.stages):
            blocks = []
            for position, block in enumerate(stage):
                hidden = candidate.get(f"hidden{index}.{position}", block.hidden if block.expands else stem)
                if hidden:
                    excites = candidate.get(f"excite{index}.{position}", block.squeeze)
                    blocks.append(
                        Block(
                            candidate.get(
                                f"width{index}", block.width if block.expands else min(block.width, stem)
                            ),
                            hidden,
                            block.kernel,
                            block.stride,
                            _share(block.squeeze, hidden / block.hidden) if excites else 0,
                            block.activation if candidate.get(f"curved{index}", 1) else "relu",
                            block.expands,
                            block.residual,
                            origin=position,
                        )
                    )
            stages.append(tuple(blocks))
        return replace(
            self.parent,
            resolution=candidate["resolution"],
            stem=stem,
            activation=self.parent.activation if candidate.get("curved", 1) else "relu",
            stages=tuple(stages),
            head=candidate["head"],
            hidden=candidate["units"],
        )

    def extreme(self, largest: bool) -> dict[str, int]:
        return {name: choices[-1 if largest else 0] for name, choices in self.genes.items()}

    def uniform(self, resolution: int, share: float) -> dict[str, int]:
        """About `share` of each block's channels, with the later stages narrower: a sound first guess."""
        candidate = self.extreme(largest=True) | {"resolution": resolution}
        for name, choices in self.genes.items():
            if name.startswith("hidden"):
                wanted = share
            elif name.startswith("width"):
                wanted = share ** (int(name.removeprefix("width")) / len(self.parent.stages)) ** 2
            elif name in ("head", "units"):
                wanted = share if name == "head" else share**8
            else:
                continue
            allowed = choices if name == "units" else [each for each in choices if each]
            candidate[name] = min(allowed, key=lambda each: abs(each - wanted * choices[-1]))
        return candidate


def can_carve(architecture: MobileArchitecture, parent: MobileArchitecture) -> bool:
    """Whether every layer of `architecture` is the leading part of one of the parent's, perhaps with ReLU."""

    def within(stage: tuple[Block, ...], whole: tuple[Block, ...]) -> bool:
        origins = [block.origin for block in stage]
        if origins[0] or origins != sorted(set(origins)) or origins[-1] >= len(whole):
            return False
        for block in stage:
            source = whole[block.origin]
            free = ["hidden", "squeeze"] + ["width"] * (source.expands or not source.residual)
            cut = {name: getattr(block, name) for name in free}
            kept = replace(
                source, **cut, activation="relu" if block.activation == "relu" else source.activation
            )
            if block != kept or any(cut[name] > getattr(source, name) for name in cut):
                return False
        return True

    return (
        all(getattr(architecture, name) == getattr(parent, name) for name in _SHARED)
        and len(architecture.stages) == len(parent.stages)
        and all(map(within, architecture.stages, parent.stages, strict=True))
        and architecture.activation in (parent.activation, "relu")
        and architecture.stem <= parent.stem
        and architecture.head <= parent.head
        and architecture.hidden <= parent.hidden
    )
