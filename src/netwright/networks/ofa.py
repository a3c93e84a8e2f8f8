"""Once-for-All's MobileNetV3 checkpoints, by name from its authors or from a local file."""

from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from torch import Tensor

from netwright.architectures.mobile import round_channels
from netwright.downloads import download
from netwright.errors import NetwrightError
from netwright.files import cache_folder
from netwright.networks.mobile import MobileNet
from netwright.networks.supernet import Subnets, Supernet
from netwright.networks.weights import COUNTER, load_strictly, read_tensors

NO_WEIGHTS = "none"  # in place of a source, for a supernet that is trained from scratch
WIDTHS = {"ofa-w1.0": 1.0, "ofa-w1.2": 1.2}
ADDRESS = "https://raw.githubusercontent.com/han-cai/files/master/ofa/ofa_nets"

_STEM = "first_conv.conv.weight"
_BLOCK_SPELLINGS = ("conv", "mobile_inverted_conv")  # now, and until July 2020
_THEIRS = {
    "stem": "first_conv",
    "head": "final_expand_layer",
    "hidden": "feature_mix_layer.conv",
    "classifier": "classifier.linear",
    "expand": "inverted_bottleneck",
    "depthwise": "depth_conv",
    "excite": "depth_conv.se.fc",
    "project": "point_linear",
}


def _plain(key: str) -> str:
    """Without what differs between releases: the name of a block's body, and doubled `bn.bn` and the like."""
    parts = key.split(".")
    if parts[0] == "blocks" and len(parts) > 2 and parts[2] in _BLOCK_SPELLINGS:
        del parts[2]
    return ".".join(part for part, _ in groupby(parts))


def _their_name(ours: str) -> str:
    owner, *parts = ours.replace(".norm.", ".bn.").split(".")
    if owner == "transforms":
        block, size = map(int, parts)
        return f"blocks.{block}.depth_conv.conv.{size + 2}to{size}_matrix"
    layer = 2 if parts[0] == "blocks" else 0
    parts[layer] = _THEIRS[parts[layer]]
    return ".".join(parts)


def _width(tensors: Mapping[str, Tensor]) -> float | None:
    stems = [each.shape[:1] for key, each in tensors.items() if _plain(key) == _STEM]
    return next((width for width in WIDTHS.values() if stems == [(round_channels(16 * width),)]), None)


def ofa_width(source: str) -> float | None:
    """The width of the supernet that `source` names or holds, if it is one. Nothing is downloaded."""
    if source in WIDTHS:
        return WIDTHS[source]
    return _width(read_tensors(Path(source))) if Path(source).is_file() else None


def _read(path: Path) -> Supernet:
    saved = read_tensors(path)
    if (width := _width(saved)) is None:
        raise NetwrightError(f"{path} is no Once-for-All MobileNetV3: give ofa_mbv3_d234_e346_k357_w1.0.")
    tensors = {_plain(key): each for key, each in saved.items()}
    classes = tensors["classifier.linear.bias"].numel() if "classifier.linear.bias" in tensors else 1
    supernet = Supernet(MobileNet(Subnets(classes, width).choose(max)))
    ours = (name for name in supernet.state_dict() if not (name.endswith(COUNTER) or "standardise" in name))
    names = {name: _their_name(name) for name in ours}
    load_strictly(supernet, tensors, names, str(path))
    return supernet.eval()


def load_ofa(source: str) -> Supernet:
    """The supernet that `source` names or holds, with its own classifier."""
    if source not in WIDTHS:
        return _read(Path(source))
    name = f"ofa_mbv3_d234_e346_k357_w{WIDTHS[source]}"
    path = download(f"{ADDRESS}/{name}", cache_folder() / "weights" / name)
    try:
        return _read(path)
    except NetwrightError as error:
        # No checksum is published, so reading the file strictly is the only test of it.
        path.unlink()
        raise NetwrightError(
            f"{ADDRESS}/{name} did not give the supernet as plain weights, and the file was discarded: "
            "try again, or fetch it yourself and give its path."
        ) from error
