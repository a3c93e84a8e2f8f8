"""Whether the class names warn against mirroring or turning the images."""

import re
from collections.abc import Sequence

# Mirroring swaps these, and turning can.
SIDES = (
    {"left", "right"},
    {"east", "west"},
    {"clockwise", "counterclockwise"},
    {"clockwise", "anticlockwise"},
    {"cw", "ccw"},
    {"links", "rechts"},
    {"gauche", "droite"},
    {"izquierda", "derecha"},
    {"mirrored"},
)
ORIENTATIONS = (
    {"up", "down"},
    {"top", "bottom"},
    {"upper", "lower"},
    {"north", "south"},
    {"horizontal", "vertical"},
    {"longitudinal", "transverse"},
    {"portrait", "landscape"},
    *({word} for word in ("upright", "upside", "inverted", "rotated", "flipped")),
)
NUMERALS = {"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
WRITING = {"digit", "letter", "char", "character", "upper", "lower"}


def names_allow_mirroring(classes: Sequence[str]) -> bool:
    """False for digits, letters and opposite directions.

    Numbered classes count as digits: their names cannot show that they are anything else.
    """
    return _names_allow(classes, SIDES)


def names_allow_turning(classes: Sequence[str]) -> bool:
    return _names_allow(classes, SIDES + ORIENTATIONS)


def _names_allow(classes: Sequence[str], warnings: Sequence[set[str]]) -> bool:
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower() for name in classes)
    words = [re.findall(r"[^\W\d_]+|\d+", name) for name in spaced]
    vocabulary = {word for name in words for word in name}
    written = sum(map(_is_writing, words))
    return written < 2 and not any(each <= vocabulary for each in warnings)


def _is_writing(words: list[str]) -> bool:
    symbols = [word for word in words if word not in WRITING]
    if len(symbols) != 1:
        return False
    return symbols[0].isdigit() or symbols[0] in NUMERALS or len(symbols[0]) == 1
