"""Pretrained parents, by name from Hugging Face or from a local file in timm's layout."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from netwright.errors import NetwrightError
from netwright.networks.mobile import MobileNet
from netwright.spaces.mobile import MobileArchitecture
from netwright.spaces.parents import PARENTS, Parent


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
    if not isinstance(tensors, Mapping) or not all(isinstance(each, Tensor) for each in tensors.values()):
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
    keys = (key.rpartition(".") for key in model.state_dict() if not key.endswith("num_batches_tracked"))
    return {f"{layer}.{kind}": f"{layers[layer]}.{kind}" for layer, _, kind in keys if layer in layers}


def _download(parent: Parent) -> Path:
    import huggingface_hub as hub

    place = parent.repository, "model.safetensors"
    # Asking the cache first keeps a run from waiting on a network that it does not need.
    if isinstance(cached := hub.try_to_load_from_cache(*place), str):
        return Path(cached)
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(*place))  # fails at once, where a download retries for long
        return Path(hub.hf_hub_download(*place))
    except Exception as error:  # the hub's HTTP client, and so its exceptions, differ between releases
        raise NetwrightError(
            f"Cannot download {parent.repository} from Hugging Face ({type(error).__name__}): "
            "check the network, or fetch its model.safetensors elsewhere and pass it with --weights."
        ) from error


def _has_layout(tensors: Mapping[str, Tensor], shape: MobileArchitecture) -> bool:
    last = tensors.get(f"blocks.{len(shape.stages) - 1}.0.conv_pwl.weight")
    return last is not None and len(last) == shape.stages[-1][0].width


def identify(source: str) -> Parent:
    """The parent that `source` names, or whose weights that file holds. Nothing is downloaded."""
    if named := [each for each in PARENTS.values() if source in (each.name, each.repository)]:
        return named[0]
    if not Path(source).is_file():
        raise NetwrightError(
            f"There are no weights at {source}: give a file, or one of {', '.join(PARENTS)}."
        )
    tensors = read_tensors(Path(source))
    for parent in PARENTS.values():
        if _has_layout(tensors, parent.architecture):
            return parent
    raise NetwrightError(f"{source} is not one of {', '.join(PARENTS)}: give timm's weights for one of them.")


def load_pretrained(source: str) -> tuple[Parent, MobileNet]:
    """The network that `source` names or holds, with its own classifier, in evaluation mode."""
    parent = identify(source)
    tensors = read_tensors(_download(parent) if source in (parent.name, parent.repository) else Path(source))
    classes = len(tensors.get("classifier.bias", range(parent.architecture.classes)))
    model = MobileNet(replace(parent.architecture, classes=classes))
    load_strictly(model, tensors, _timm_names(model), source)
    return parent, model.eval()
