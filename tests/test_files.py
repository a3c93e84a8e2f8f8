import pytest

from netwright.architectures.documents import read_architecture
from netwright.errors import NetwrightError
from netwright.export.latency import LatencyProfile
from netwright.files import read_json

BROKEN = {
    "cut": (b'{"format": 1, "kind": "mob', "cut short"),
    "binary": (b"\x89PNG\r\n", "not JSON"),
    "lists": (b"[" * 100_000 + b"]" * 100_000, "nested too deeply"),
    "within the parser's reach": (b'{"architecture":' * 900 + b"1" + b"}" * 900, "nested too deeply"),
}


@pytest.mark.parametrize("read", [read_json, read_architecture, LatencyProfile.load])
@pytest.mark.parametrize("kind", BROKEN)
def test_broken_json_is_refused_in_one_line(tmp_path, read, kind):
    content, cause = BROKEN[kind]
    (path := tmp_path / "given.json").write_bytes(content)
    with pytest.raises(NetwrightError, match=rf"^\S*given.json .*{cause}.*\.$"):
        read(path)
