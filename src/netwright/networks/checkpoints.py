"""Where the weights that a user names are, and which network their timm configuration describes. No torch."""

import hashlib
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from netwright.architectures.parents import PARENTS, Parent
from netwright.errors import NetwrightError
from netwright.files import read_json

CONFIGURATION_FILE = "config.json"
WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Of the arguments of `timm.create_model`, these change nothing that a trained backbone computes.
_HARMLESS = {"num_classes", "drop_rate", "drop_path_rate", "bn_momentum"}
_USUAL = {"in_chans": 3, "global_pool": "avg"}
_BY_ARCHITECTURE = {parent.timm_name: parent for parent in PARENTS.values()}
_REMEDY = f"give weights for one of {', '.join(_BY_ARCHITECTURE)}"


@dataclass(frozen=True)
class Configuration:
    parent: Parent
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION


def is_local(source: str) -> bool:
    return _local_file(source) is not None


def weights_identity(source: str) -> str:
    """What a resumed run must share. Files and folders count by their content, so that they may be moved."""
    if (path := _local_file(source)) is None:
        return source
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    if path != Path(source) and (beside := path.with_name(CONFIGURATION_FILE)).is_file():
        digest.update(beside.read_bytes())
    return f"file {digest.hexdigest()[:12]}"


def weights_file(source: str) -> Path:
    """Downloaded, if it is not local."""
    return _local_file(source) or _download(_repository(source), WEIGHT_FILES[0])


def read_configuration(source: str) -> Configuration | None:
    """None for local weights that have none of timm's beside them."""
    if path := _local_file(source):
        beside = path.with_name(CONFIGURATION_FILE)
        document = read_json(beside, "fetch it again") if beside.is_file() else {}
        return _configuration(document, str(beside)) if _is_timms(document) else None
    repository = _repository(source)
    for parent in PARENTS.values():
        if parent.repository == repository:
            return Configuration(parent)
    document = read_json(_download(repository, CONFIGURATION_FILE), "delete it, so that it is fetched again")
    if not _is_timms(document):
        raise NetwrightError(f"{repository} is not a timm model: {_REMEDY}.")
    return _configuration(document, repository)


def _local_file(source: str) -> Path | None:
    if source in PARENTS or source in _BY_ARCHITECTURE:  # a run's folder may well have such a name
        return None
    path = Path(source.removeprefix("local-dir:"))
    return next((each for each in (path, *(path / name for name in WEIGHT_FILES)) if each.is_file()), None)


def _repository(source: str) -> str:
    """Only `hf_hub:` reaches other owners than timm, so that a mistyped path is not sent to the hub."""
    if source in PARENTS:
        return PARENTS[source].repository
    name = re.sub("^hf[-_]hub:", "", source)
    if name != source and "/" in name and not name.startswith("timm/"):
        return name
    architecture, _, tag = name.removeprefix("timm/").partition(".")
    if architecture not in _BY_ARCHITECTURE and not source.startswith(("timm/", "tf_", "hf_hub:", "hf-hub:")):
        raise NetwrightError(
            f"There are no weights at {source}: give a file, a folder with {WEIGHT_FILES[0]}, "
            f"one of {', '.join(PARENTS)}, or timm's name for other weights of those."
        )
    parent = _parent(architecture, source)
    return f"timm/{architecture}.{tag}" if tag else parent.repository


def _download(repository: str, name: str) -> Path:
    import huggingface_hub as hub

    try:
        # Asking the cache first keeps a run from waiting on a network that it does not need.
        if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
            return Path(cached)
        hub.get_hf_file_metadata(
            hub.hf_hub_url(repository, name)
        )  # fails at once; a download retries for long
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # the hub's HTTP client, and so its exceptions, differ between releases
        raise NetwrightError(
            f"Cannot download {repository} from Hugging Face ({type(error).__name__}): check the name and "
            f"the network, or fetch its {WEIGHT_FILES[0]} and {CONFIGURATION_FILE} elsewhere and pass "
            "their folder with --weights."
        ) from error


def _parent(architecture: str, origin: str) -> Parent:
    if architecture not in _BY_ARCHITECTURE:
        why = " (TensorFlow's padding and batch norm epsilon)" * architecture.startswith("tf_")
        raise NetwrightError(
            f"{origin} is for {architecture}, which Netwright cannot compute exactly{why}: {_REMEDY}."
        )
    return _BY_ARCHITECTURE[architecture]


def _is_timms(document: Any) -> bool:
    return isinstance(document, Mapping) and isinstance(document.get("architecture"), str)


def _configuration(document: Mapping[str, Any], origin: str) -> Configuration:
    parent = _parent(document["architecture"], origin)
    # Older files hold the preprocessing at their top level.
    arguments, preprocessing = document.get("model_args") or {}, document.get("pretrained_cfg", document)
    if not (isinstance(arguments, Mapping) and isinstance(preprocessing, Mapping)):
        raise NetwrightError(f"{origin} needs objects under model_args and pretrained_cfg: mend it.")
    for name, value in {"global_pool": document.get("global_pool"), **arguments}.items():
        if name not in _HARMLESS and value not in (None, _USUAL.get(name)):
            raise NetwrightError(
                f"{origin} sets {name} to {value!r:.40}, which Netwright cannot compute exactly: "
                f"give weights for a plain {parent.timm_name}."
            )

    def statistic(name: str, default: tuple[float, ...], floor: float) -> tuple[float, ...]:
        values = preprocessing.get(name, list(default))
        usable = isinstance(values, list) and len(values) in (1, len(default))
        if not (usable and all(type(each) in (int, float) and floor < each < math.inf for each in values)):
            raise NetwrightError(
                f"{origin} has {values!r:.40} as its {name}: give the likes of {[*default]}."
            )
        return tuple(values)

    return Configuration(
        parent, statistic("mean", IMAGENET_MEAN, -math.inf), statistic("std", IMAGENET_DEVIATION, 0)
    )
