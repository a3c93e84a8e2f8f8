"""Training state in one safetensors file, which executes nothing when it is read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from netwright.architectures.documents import from_document
from netwright.errors import NetwrightError
from netwright.files import write_bytes
from netwright.networks.build import Network, build

Part = nn.Module | torch.optim.Optimizer


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(plain, {"notes": json.dumps(notes)}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in list(file.keys())}
            return tensors, json.loads(file.metadata()["notes"])
    except (SafetensorError, FileNotFoundError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise NetwrightError(
            f"{path} is missing, cut short or not Netwright's: repeat the run's command to restore it."
        ) from error


def load_network(path: Path) -> Network:
    """A trained network in evaluation mode, whose attribute `classes` names its logits."""
    tensors, notes = load_tensors(path)
    model = build(from_document(notes["architecture"]))
    model.load_state_dict(tensors)
    model.classes = notes["classes"]
    return model.eval()


def holds_tensors(path: Path) -> bool:
    try:
        return bool(load_tensors(path))
    except NetwrightError:
        return False


def save_checkpoint(path: Path, parts: Mapping[str, Part], notes: Mapping[str, Any]) -> None:
    tensors: dict[str, Tensor] = {}
    for prefix, part in parts.items():
        state = part.state_dict()
        if isinstance(part, torch.optim.Optimizer):
            state = {
                f"{at}.{key}": value for at, entry in state["state"].items() for key, value in entry.items()
            }
        tensors |= {f"{prefix}/{name}": tensor for name, tensor in state.items()}
    save_tensors(path, tensors, notes)


def load_checkpoint(path: Path, parts: Mapping[str, Part]) -> dict[str, Any]:
    tensors, notes = load_tensors(path)
    for prefix, part in parts.items():
        state = {
            name.partition("/")[2]: each for name, each in tensors.items() if name.startswith(prefix + "/")
        }
        if isinstance(part, nn.Module):
            part.load_state_dict(state)
            continue
        parameters = [parameter for group in part.param_groups for parameter in group["params"]]
        entries: dict[int, dict[str, Tensor]] = {}
        for name, tensor in state.items():
            at, key = name.split(".")
            # Fused optimisers walk memory in order, so a moment must be laid out as its parameter is.
            moment = torch.empty_like(parameters[int(at)]).copy_(tensor) if tensor.ndim else tensor.clone()
            entries.setdefault(int(at), {})[key] = moment
        part.load_state_dict({"state": entries, "param_groups": part.state_dict()["param_groups"]})
    return notes
