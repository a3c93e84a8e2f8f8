"""Pretrained parents, from checkpoints in timm's layout."""

import hashlib
import pickle
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import PARENTS, Parent
from netwright.errors import NetwrightError
from netwright.networks.checkpoints import CONFIGURATION_FILE, Configuration, read_configuration, weights_file
from netwright.networks.mobile import MobileNet

COUNTER = "num_batches_tracked"  # of a batch norm; it changes no output


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a torch checkpoint read without running anything in it."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise NetwrightError(
            f"{path} is cut short or holds more than plain weights: give a whole .safetensors file."
        ) from error
    tensors = saved.get("state_dict", saved) if isinstance(saved, Mapping) else None
    if not isinstance(tensors, Mapping) or not all(
        isinstance(name, str) and isinstance(each, Tensor) for name, each in tensors.items()
    ):
        raise NetwrightError(f"{path} holds no named weights: give a saved state dictionary.")
    return dict(tensors)


def load_strictly(
    model: nn.Module, tensors: Mapping[str, Tensor], names: Mapping[str, str], source: str
) -> None:
    """Fill the model's tensors in `names` (ours → the file's). Any difference is an error."""
    state = model.state_dict()
    for ours, theirs in names.items():
        if theirs not in tensors:
            raise NetwrightError(f"{source} has no {theirs}: give a complete set of weights.")
        if tensors[theirs].squeeze().shape != state[ours].squeeze().shape:
            raise NetwrightError(f"{theirs} in {source} has another shape: give weights of this network.")
        state[ours].copy_(tensors[theirs].reshape(state[ours].shape))
    if unknown := [key for key in tensors.keys() - names.values() if not key.endswith(COUNTER)]:
        raise NetwrightError(
            f"{source} has {min(unknown)}, which this network lacks: give weights of this network."
        )


def _timm_names(model: MobileNet) -> dict[str, str]:
    shape = model.architecture
    layers = {"stem.conv": "conv_stem", "stem.norm": "bn1", "classifier": "classifier"}
    if shape.hidden:
        last = f"blocks.{len(shape.stages)}.0"
        layers |= {"head.conv": f"{last}.conv", "head.norm": f"{last}.bn1", "hidden": "conv_head"}
    else:
        layers |= {"head.conv": "conv_head", "head.norm": "bn2"}
    places = [(index, block) for index, stage in enumerate(shape.stages) for block in stage]
    for number, (index, block) in enumerate(places):
        ours, theirs = f"blocks.{number}", f"blocks.{index}.{block.origin}"
        parts = [("depthwise", "conv_dw"), ("project", "conv_pwl" if block.expands else "conv_pw")]
        for count, (part, conv) in enumerate([("expand", "conv_pw")] * block.expands + parts, 1):
            layers |= {
                f"{ours}.{part}.conv": f"{theirs}.{conv}",
                f"{ours}.{part}.norm": f"{theirs}.bn{count}",
            }
        layers |= {f"{ours}.excite.{part}": f"{theirs}.se.conv_{part}" for part in ("reduce", "expand")}
    keys = (key.rpartition(".") for key in model.state_dict() if not key.endswith(COUNTER))
    return {f"{layer}.{kind}": f"{layers[layer]}.{kind}" for layer, _, kind in keys if layer in layers}


def _has_layout(tensors: Mapping[str, Tensor], shape: MobileArchitecture) -> bool:
    last = tensors.get(f"blocks.{len(shape.stages) - 1}.0.conv_pwl.weight")
    return last is not None and len(last) == shape.stages[-1][0].width


def _by_layout(tensors: Mapping[str, Tensor], source: str) -> Parent:
    for parent in PARENTS.values():
        if _has_layout(tensors, parent.architecture):
            return parent
    raise NetwrightError(f"{source} is not one of {', '.join(PARENTS)}: give timm's weights for one of them.")


def _backbone_digest(tensors: Mapping[str, Tensor]) -> str:
    """The same in every file format."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        if not (name.startswith("classifier.") or name.endswith(COUNTER)):
            digest.update(tensors[name].detach().float().numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:16]


def identify(source: str) -> Parent:
    """The parent that `source` names or holds. No weights are downloaded."""
    configuration = read_configuration(source)
    return configuration.parent if configuration else _by_layout(read_tensors(weights_file(source)), source)


def load_pretrained(source: str) -> tuple[Parent, MobileNet]:
    """The network that `source` names or holds, with its own classifier, in evaluation mode."""
    given, tensors = read_configuration(source), read_tensors(weights_file(source))
    configuration = given or Configuration(_by_layout(tensors, source))
    parent = configuration.parent
    classes = tensors["classifier.bias"].numel() if "classifier.bias" in tensors else 1
    model = MobileNet(replace(parent.architecture, classes=classes))
    load_strictly(model, tensors, _timm_names(model), f"{source} (read as {parent.timm_name})")
    if given is None and _backbone_digest(tensors) != parent.digest:
        raise NetwrightError(
            f"{source} is not {parent.repository}, and weights alone do not tell their padding, activations "
            f"or normalisation: put their timm {CONFIGURATION_FILE} beside them, or give their hub name."
        )
    model.standardise.mean.copy_(torch.tensor(configuration.mean).view(-1, 1, 1))
    model.standardise.deviation.copy_(torch.tensor(configuration.deviation).view(-1, 1, 1))
    return parent, model.eval()
