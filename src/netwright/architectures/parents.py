"""The layouts of the pretrained networks, which serve as parents and as stock baselines."""

from dataclasses import dataclass

from netwright.architectures.mobile import Activation, Block, MobileArchitecture


@dataclass(frozen=True)
class Parent:
    name: str
    title: str
    repository: str  # on Hugging Face
    digest: str  # of its weights there, by which a copy without a configuration is known
    learning_rate: float  # for AdamW, with filters of length 1 and the early stages frozen
    architecture: MobileArchitecture

    @property
    def timm_name(self) -> str:
        """Of the architecture, which other weights share."""
        return self.repository.removeprefix("timm/").partition(".")[0]


def stage(
    inputs: int, width: int, stride: int, activation: Activation, *blocks: tuple[int, int, int]
) -> tuple[Block, ...]:
    """A stage from each block's (hidden channels, kernel, squeeze-excite channels)."""
    return tuple(
        Block(
            width,
            hidden,
            kernel,
            stride=1 if position else stride,
            squeeze=squeeze,
            activation=activation,
            expands=position > 0 or hidden != inputs,
            residual=position > 0 or (stride == 1 and inputs == width),
            origin=position,
        )
        for position, (hidden, kernel, squeeze) in enumerate(blocks)
    )


LARGE = Parent(
    "mobilenetv3-large",
    "MobileNetV3-Large",
    "timm/mobilenetv3_large_100.ra_in1k",
    "c2b20a25b434e59a",
    1e-3,
    MobileArchitecture(
        resolution=224,
        classes=1000,
        stem=16,
        stages=(
            stage(16, 16, 1, "relu", (16, 3, 0)),
            stage(16, 24, 2, "relu", (64, 3, 0), (72, 3, 0)),
            stage(24, 40, 2, "relu", (72, 5, 24), (120, 5, 32), (120, 5, 32)),
            stage(40, 80, 2, "hardswish", (240, 3, 0), (200, 3, 0), (184, 3, 0), (184, 3, 0)),
            stage(80, 112, 1, "hardswish", (480, 3, 120), (672, 3, 168)),
            stage(112, 160, 2, "hardswish", (672, 5, 168), (960, 5, 240), (960, 5, 240)),
        ),
        head=960,
        hidden=1280,
    ),
)

SMALL = Parent(
    "mobilenetv3-small",
    "MobileNetV3-Small",
    "timm/mobilenetv3_small_100.lamb_in1k",
    "fd90d8625bd50899",
    1.5e-3,
    MobileArchitecture(
        resolution=224,
        classes=1000,
        stem=16,
        stages=(
            stage(16, 16, 2, "relu", (16, 3, 8)),
            stage(16, 24, 2, "relu", (72, 3, 0), (88, 3, 0)),
            stage(24, 40, 2, "hardswish", (96, 5, 24), (240, 5, 64), (240, 5, 64)),
            stage(40, 48, 1, "hardswish", (120, 5, 32), (144, 5, 40)),
            stage(48, 96, 2, "hardswish", (288, 5, 72), (576, 5, 144), (576, 5, 144)),
        ),
        head=576,
        hidden=1024,
    ),
)

EFFICIENT = Parent(
    "efficientnet-b0",
    "EfficientNet-B0",
    "timm/efficientnet_b0.ra_in1k",
    "c4e8f1a0bfa3952c",
    7.5e-4,
    MobileArchitecture(
        resolution=224,
        classes=1000,
        stem=32,
        stages=(
            stage(32, 16, 1, "silu", (32, 3, 8)),
            stage(16, 24, 2, "silu", (96, 3, 4), (144, 3, 6)),
            stage(24, 40, 2, "silu", (144, 5, 6), (240, 5, 10)),
            stage(40, 80, 2, "silu", (240, 3, 10), *[(480, 3, 20)] * 2),
            stage(80, 112, 1, "silu", (480, 5, 20), *[(672, 5, 28)] * 2),
            stage(112, 192, 2, "silu", (672, 5, 28), *[(1152, 5, 48)] * 3),
            stage(192, 320, 1, "silu", (1152, 3, 48)),
        ),
        head=1280,
        hidden=0,
        activation="silu",
        gate="sigmoid",
    ),
)

PARENTS = {parent.name: parent for parent in (LARGE, SMALL, EFFICIENT)}
STOCK = (LARGE, SMALL)
