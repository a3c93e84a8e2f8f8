"""Which folders are splits and which are classes."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

from netwright.data.listing import (
    SPLIT_NAMES,
    SPLIT_WORDS,
    TEST,
    TRAIN,
    UNSPLIT,
    VALIDATION,
    is_unlabelled,
    some,
    split_named,
    words,
)
from netwright.errors import NetwrightError

ALSO_CLASS_NAMES = ("train", "valid", "dev")  # beside "bus", "invalid" and "prod"
HELD_OUT_WORDS = {"eval", "evaluation", "holdout", "heldout"}  # these do not say which of the two

Parts = tuple[str, ...]
Role = tuple[int, str | None]  # a folder's split, and its class if it has one


def folder_roles(origin: str, counts: dict[str, int]) -> tuple[dict[str, Role], list[str]]:
    """The role of each folder, from how many images lie directly in each, and notices on doubtful ones."""
    parts = {
        folder: tuple(unicodedata.normalize("NFC", folder).split("/")) if folder else () for folder in counts
    }
    while len(nested := _nested(parts, counts)) == 1 and len(_tops(parts.values())) == 1:
        if _is_split(nested.pop()) and not _holds_splits(parts.values()):
            break
        parts = {folder: path[1:] for folder, path in parts.items()}  # a wrapper, as most archives have
    if _holds_splits(parts.values()) and not _names_splits(_tops(parts.values())):
        parts = {folder: path[1::-1] + path[2:] for folder, path in parts.items()}  # class/split
    splits = _split_folders(origin, list(parts.values()), _nested(parts, counts))
    roles: dict[str, Role] = {}
    inside: dict[str, set[str]] = defaultdict(set)
    ignored = set()
    for folder, path in parts.items():
        split = splits.get(path[0], UNSPLIT) if path else UNSPLIT
        if split != UNSPLIT:
            path = path[2:] if path[1:2] == path[:1] and len(path) > 2 else path[1:]  # train/train/cats
        if path and (is_unlabelled(path[0]) or (split == UNSPLIT and TRAIN in splits.values())):
            ignored.add(path[0])
            path = ()
        roles[folder] = split, path[0] if path else None
        if path:
            inside[path[0]].update(path[1:2])
    trained = {label for split, label in roles.values() if split == TRAIN}
    if trained and "images" not in trained:  # Tiny ImageNet's val/images and test/images
        roles = {key: (split, None if label == "images" else label) for key, (split, label) in roles.items()}
    return roles, _notices(origin, splits, ignored, inside)


def _split_folders(origin: str, paths: list[Parts], nested: set[str]) -> dict[str, int]:
    tops = _tops(paths)
    named = {top: split for top in tops if (split := split_named(top)) is not None}
    trains = {top for top, split in named.items() if split == TRAIN}
    if trains & nested or (trains and len(named) == len(tops) and trains != tops):
        vague = {top for top in tops - named.keys() if HELD_OUT_WORDS.intersection(words(top).split())}
        if free := [split for split in (TEST, VALIDATION) if split not in named.values()]:
            named |= dict.fromkeys(vague, free[0])
        others = {top for top in tops - named.keys() if not is_unlabelled(top)}
        if len(others) > len(named) + 1 or (trains == named.keys() and (others & nested or len(others) > 1)):
            raise NetwrightError(
                f"{origin} has the folder {some([min(trains)])} beside {some(sorted(others), 3)}, so it "
                "could be a class or the training split: rename it if it is a class, "
                "or else give that folder itself."
            )
        return named
    # Without a training folder, test_images is a split only if it holds class folders.
    holding = {path[0] for path in paths if len(path) > 1 and (path[1] in tops or len(named) == len(tops))}
    found = {top: split for top, split in named.items() if _is_split(top) or top in holding}
    if len(found) == 1 < len(tops) and not found.keys() & nested and min(found).lower() in ALSO_CLASS_NAMES:
        return {}
    return found


def _notices(
    origin: str, splits: dict[str, int], ignored: set[str], inside: dict[str, set[str]]
) -> list[str]:
    """`inside` holds the folders in each class folder."""
    notices = [
        f"The folder {some([top])} of {origin} is the {SPLIT_NAMES[split]} split."
        for top, split in sorted(splits.items())
        if not _is_split(top)
    ]
    if ignored:
        notices.append(
            f"The images in {some(sorted(ignored))} are left out: that is no class or split folder."
        )
    if alike := sorted(name for name in inside if _looks_like_split(name)):
        notices.append(f"The folder {some(alike)} of {origin} is taken as a class, and not as a split.")
    uses = Counter(name for names in inside.values() for name in names)
    shared = [name for name, count in uses.items() if len(inside) == count > 1]
    if inner := sorted({*(shared if len(shared) > 1 else ()), *filter(_looks_like_split, uses)}):
        notices.append(
            f"The classes are the folders {some(sorted(inside), 3)}. "
            f"The folders inside them ({some(inner, 3)}) are taken neither as classes nor as splits."
        )
    return notices


def _looks_like_split(name: str) -> bool:
    return split_named(name) is not None or bool({*HELD_OUT_WORDS, "fold", "split"} & {*words(name).split()})


def _is_split(name: str) -> bool:
    return name.lower() in SPLIT_WORDS


def _holds_splits(paths: Iterable[Parts]) -> bool:
    return _names_splits({path[1] for path in paths if len(path) > 1})


def _names_splits(names: set[str]) -> bool:
    splits = set(map(split_named, names))
    return bool(names) and None not in splits and (len(splits) > 1 or all(map(_is_split, names)))


def _tops(paths: Iterable[Parts]) -> set[str]:
    return {path[0] for path in paths if path}


def _nested(parts: dict[str, Parts], counts: dict[str, int]) -> set[str]:
    """The top folders that keep most of their images in folders of their own."""
    balance: Counter[str] = Counter()
    for folder, path in parts.items():
        if path:
            balance[path[0]] += counts[folder] if len(path) > 1 else -counts[folder]
    return set(+balance)
