import threading
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from henas.supernet_samples import checkpoint, photos, random_genes, reference_logits

from netwright.architectures.ofa import from_ofa
from netwright.errors import NetwrightError
from netwright.networks import ofa
from netwright.networks.ofa import load_ofa, ofa_width

MATRIX = "blocks.7.conv.depth_conv.conv.5to3_matrix"


@pytest.mark.parametrize(("width", "body", "seed"), [(1.0, "mobile_inverted_conv", 0), (1.2, "conv", 3)])
def test_a_subnet_of_a_checkpoint_matches_the_reference(tmp_path, width, body, seed):
    state, images, genes = checkpoint(width, body), photos(8, 68), random_genes(seed)
    reference_logits(state, images, *genes, body, settle=True)
    expected = reference_logits(state, images, *genes, body)
    assert expected.std(0).min() > 0.01  # the images reach the logits
    torch.save({"state_dict": state}, tmp_path / "weights")
    assert ofa_width(str(tmp_path / "weights")) == width
    model = load_ofa(str(tmp_path / "weights")).extract(from_ofa(68, *genes, width=width, classes=7))
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=0)


def test_single_and_doubled_names_are_the_same(tmp_path, shared_supernet):
    state = {
        name.replace(".bn.bn.", ".bn.").replace("classifier.linear", "classifier.linear.linear"): tensor
        for name, tensor in checkpoint().items()
    }
    torch.save(state, tmp_path / "weights")
    torch.testing.assert_close(load_ofa(str(tmp_path / "weights")).state_dict(), shared_supernet.state_dict())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.clear(), "no Once-for-All"),
        (lambda state: state.pop(MATRIX), "has no blocks.7.depth_conv.conv.5to3_matrix"),
        (lambda state: state.update({MATRIX: torch.eye(25)}), "another shape"),
        (lambda state: state.update({"blocks.21.conv.weight": torch.ones(1)}), "this network lacks"),
        (lambda state: state.update({MATRIX: Fraction(1, 2)}), "more than plain weights"),
    ],
)
def test_a_checkpoint_that_differs_is_refused(tmp_path, ofa_file, spoil, message):
    saved = torch.load(ofa_file)
    spoil(saved["state_dict"])
    torch.save(saved, tmp_path / "weights")
    with pytest.raises(NetwrightError, match=message):
        load_ofa(str(tmp_path / "weights"))


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(served.content) + served.withheld))
            self.end_headers()
            self.wfile.write(served.content)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as served:
        served.paths, served.withheld = [], 0
        monkeypatch.setattr(ofa, "ADDRESS", f"http://127.0.0.1:{served.server_port}")
        monkeypatch.setenv("NETWRIGHT_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        yield served
        served.shutdown()


def test_only_a_whole_and_right_download_is_kept(server, ofa_file, shared_supernet):
    server.content, server.withheld = ofa_file.read_bytes()[:1000], 5
    with pytest.raises(NetwrightError, match="broke off"):
        load_ofa("ofa-w1.0")
    for server.content in b"<html>Moved</html>", b"version 1\n", ofa_file.read_bytes()[:100_000]:
        server.withheld = 0
        with pytest.raises(NetwrightError, match="discarded"):
            load_ofa("ofa-w1.0")
    server.content = ofa_file.read_bytes()
    for _ in range(2):
        torch.testing.assert_close(load_ofa("ofa-w1.0").state_dict(), shared_supernet.state_dict())
    assert server.paths == [f"/{ofa_file.name}"] * 5
