import json

import pytest

from netwright.architectures.documents import read_architecture, to_document
from netwright.architectures.ofa import from_ofa
from netwright.architectures.parents import SMALL
from netwright.errors import NetwrightError
from netwright.units import format_count, parse_count, parse_milliseconds

DEPTHS = [2, 3, 2, 4, 2]
PADDED = {"d": DEPTHS, "ks": [3, 5, 7, 7] * 5, "e": [6, 4, 3, 3] * 5, "r": [160]}
COMPACT = {
    "d": DEPTHS,
    "ks": [each for depth in DEPTHS for each in (3, 5, 7, 7)[:depth]],
    "e": [float(each) for depth in DEPTHS for each in (6, 4, 3, 3)[:depth]],
    "r": 160,
}


def read(tmp_path, document, encoding="utf-8"):
    (tmp_path / "a.json").write_text(json.dumps(document, indent=1), encoding, newline="\r\n")
    return read_architecture(tmp_path / "a.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_our_own_file_round_trips(tmp_path, encoding):
    assert read(tmp_path, to_document(SMALL.architecture), encoding) == SMALL.architecture


@pytest.mark.parametrize("document", [PADDED, COMPACT, {"wid": None, **PADDED}, {"architecture": COMPACT}])
def test_padded_and_compact_lists_name_one_network(tmp_path, document):
    assert read(tmp_path, document) == from_ofa(160, DEPTHS, PADDED["ks"], PADDED["e"])


def with_block(**changes):
    document = to_document(SMALL.architecture)
    document["stages"][1][1] |= changes
    return document


def test_letter_case_and_spaces_in_a_word_change_nothing(tmp_path):
    assert read(tmp_path, with_block(activation=" ReLU ")) == SMALL.architecture


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([1], "no architecture"),
        (PADDED | {"ks": [3] * 12}, "12 kernels"),
        (PADDED | {"ks": [0] * 20}, "kernel"),
        (PADDED | {"e": [0] * 20}, "expansions"),
        (PADDED | {"d": [2, 2]}, "depths"),
        (PADDED | {"r": "big"}, "r is 'big'"),
        ({"ks": [], "e": [], "d": []}, "no 'r'"),
        (with_block(kernel=4), "even kernel"),
        (with_block(width=32), "residual"),
        (with_block(hidden=10**9), "hidden of block 2"),
        (with_block(activation="gelu"), "relu, hardswish, silu"),
        (with_block(colour=1), "unknown key 'colour'"),
        (with_block() | {"format": 2}, "upgrade"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, document, cause):
    with pytest.raises(NetwrightError, match=cause):
        read(tmp_path, document)


@pytest.mark.parametrize(
    "typed", ["30M", " 30 m", "30,000,000", "30_000_000", "3e7", "0.03G", 3e7, 30_000_000]
)
def test_budgets_as_people_type_them(typed):
    assert parse_count(typed) == 30_000_000


@pytest.mark.parametrize("typed", ["", "1,5M", "-3M", "0", "0.2", "30MB", "nan", "many"])
def test_unclear_budgets_are_refused(typed):
    with pytest.raises(NetwrightError, match="Cannot read"):
        parse_count(typed)


def test_durations_and_formatting():
    assert [parse_milliseconds(each) for each in ("3ms", "500us", "0.01 s", 3)] == [3, 0.5, 10, 3]
    assert [format_count(each) for each in (999, 999_999, 29_840_000)] == ["999", "1M", "29.8M"]
