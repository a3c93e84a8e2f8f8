"""Architecture files: our own JSON, and the {ks, e, d, r} of Once-for-All and NSGANetV2."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.ofa import from_ofa
from netwright.architectures.wired import WiredArchitecture
from netwright.errors import NetwrightError
from netwright.files import read_json

FORMAT = 1
ARCHITECTURE_FILE = "architecture.json"
Architecture = MobileArchitecture | WiredArchitecture
_KINDS: dict[str, type] = {"mobilenet": MobileArchitecture, "wired": WiredArchitecture}
_WANTED = {int: "a whole number", bool: "true or false", str: "text", float: "a number"}


def to_document(architecture: Architecture) -> dict[str, Any]:
    kind = next(name for name, each in _KINDS.items() if isinstance(architecture, each))
    return json.loads(json.dumps({"format": FORMAT, "kind": kind, **asdict(architecture)}))


def digest(architecture: Architecture) -> str:
    """A short name that is the same for equal architectures, in every process."""
    return hashlib.sha256(json.dumps(to_document(architecture)).encode()).hexdigest()[:12]


def from_document(document: Any) -> Architecture:
    if not isinstance(document, Mapping):
        raise NetwrightError(
            "This is no architecture: give a JSON object, such as a run's architecture.json."
        )
    given = {str(key).strip().lower(): value for key, value in document.items()}
    if "architecture" in given:  # a run's result.json
        return from_document(given["architecture"])
    if "kind" not in given:
        return _from_ofa_document(given)
    kind, version = given.pop("kind"), given.pop("format", FORMAT)
    if version != FORMAT:
        raise NetwrightError(
            f"The format is {version!r}, and this version reads {FORMAT}: upgrade Netwright."
        )
    architecture = _typed(
        _KINDS[_typed(Literal["mobilenet", "wired"], kind, "kind")], given, "the architecture"
    )
    if isinstance(architecture, MobileArchitecture):
        architecture.check()
    return architecture


def read_architecture(path: Path) -> Architecture:
    """From a file, or from the folder of a finished run."""
    path = path / ARCHITECTURE_FILE if path.is_dir() else path
    document = read_json(path, "give a whole architecture file")
    try:
        return from_document(document)
    except NetwrightError as error:
        raise NetwrightError(f"{path}: {error}") from error


def _from_ofa_document(given: Mapping[str, Any]) -> MobileArchitecture:
    if missing := [key for key in ("ks", "e", "d", "r") if key not in given]:
        raise NetwrightError(
            f'There is no "kind" and no {missing[0]!r}: give a run\'s architecture.json, '
            "or ks, e, d and the resolution r."
        )

    def single(value: Any) -> Any:
        """Once-for-All wraps single values in lists."""
        return value[0] if isinstance(value, list) and len(value) == 1 else value

    lists = [_typed(tuple[int, ...], given[key], key) for key in ("d", "ks", "e")]
    width = _typed(float, single(given.get("w") or given.get("wid") or 1.0), "w")
    architecture = from_ofa(_typed(int, single(given["r"]), "r"), lists[0], lists[1], lists[2], width=width)
    architecture.check()
    return architecture


def _typed(hint: Any, value: Any, name: str) -> Any:
    """`value` as the type that `hint` describes, or an error that names its place."""
    if is_dataclass(hint) and isinstance(hint, type):
        if not isinstance(value, Mapping):
            raise NetwrightError(f"{name} is {value!r:.40}: give an object.")
        hints = get_type_hints(hint)
        if unknown := [key for key in value if key not in hints]:
            raise NetwrightError(f"{name} has an unknown key {unknown[0]!r}: use {', '.join(hints)}.")
        if missing := [
            each.name for each in fields(hint) if each.default is MISSING and each.name not in value
        ]:
            raise NetwrightError(f"{name} has no {missing[0]!r}: add it.")
        return hint(**{key: _typed(hints[key], each, key) for key, each in value.items()})
    if get_origin(hint) is tuple:
        if not isinstance(value, list):
            raise NetwrightError(f"{name} is {value!r:.40}: give a list.")
        return tuple(_typed(get_args(hint)[0], each, f"{name}[{at}]") for at, each in enumerate(value))
    if get_origin(hint) is Literal:
        if (word := str(value).strip().lower()) not in get_args(hint):
            raise NetwrightError(f"{name} is {value!r:.40}: use one of {', '.join(get_args(hint))}.")
        return word
    if type(value) is hint or (hint in (int, float) and type(value) in (int, float) and value % 1 == 0):
        return hint(value)
    raise NetwrightError(f"{name} is {value!r:.40}: give {_WANTED[hint]}.")
