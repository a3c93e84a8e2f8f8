import json
import os
import socket
import subprocess
import sys
from functools import partial

import torch
from photos import command, write_photos

import netwright as nw
from netwright.architectures.documents import to_document
from netwright.architectures.mobile import Block, MobileArchitecture
from netwright.training import fit
from netwright.training.calibration import fold_temperature

TINY = MobileArchitecture(24, 3, 8, ((Block(16, 24, 5, 2, 8),), (Block(16, 32, 3, 2),)), head=32, hidden=0)
# Each process notes its weights at the end of every training.
SCRIPT = """
import json, os, sys
import netwright as nw
from netwright.training.fit import Trainer

steps, notes = Trainer.losses, []

def losses(trainer):
    before = sum(each.double().sum().item() for each in trainer.model.parameters())
    yield from steps(trainer)
    after = sum(each.double().sum().item() for each in trainer.model.parameters())
    notes.append([type(trainer.objective).__name__, trainer.team.size, after != before, after])

Trainer.losses = losses
_, data, out = sys.argv
wired = nw.search(data, out=f"{out}/wired", method="renas", max_madds="300k", epochs=2)
options = {"trees": 2, "population": 8, "generations": 5, "resolutions": 32, "supernet_epochs": 1}
brief = {"weights": "none", "evaluations": 4, "epochs": 1, "options": options}
nw.search(data, out=f"{out}/paper", method="henas-paper", **brief)
nw.search(data, out=f"{out}/carved", max_madds="1.5M", evaluations=1, epochs=1)
with open(f"{out}/{os.environ['RANK']}.json", "w") as file:
    json.dump([notes, wired.test_accuracy], file)
"""


def torchrun(*words):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run([*launcher, *map(str, words)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def without_temperature(folder):
    """It depends on batch norm's running statistics, which two pieces update twice and two ranks once."""
    model = nw.load(folder)
    fold_temperature(model.classifier, model.classifier.weight.detach().norm())
    return dict(model.named_parameters())


def test_two_ranks_train_as_one_process_does_with_each_batch_in_two_pieces(photos, tmp_path, monkeypatch):
    (shape := tmp_path / "tiny.json").write_text(json.dumps(to_document(TINY)))
    printed = torchrun(*command("train", shape, photos, "--json", out=tmp_path / "two", epochs=1)[1:])
    assert json.loads(printed) == json.loads((tmp_path / "two" / "result.json").read_text())
    nw.train(shape, photos, out=tmp_path / "whole", epochs=1)
    monkeypatch.setattr(fit, "Trainer", partial(fit.Trainer, pieces=2))
    nw.train(shape, photos, out=tmp_path / "pieces", epochs=1)
    two, pieces, whole = (without_temperature(tmp_path / name) for name in ("two", "pieces", "whole"))
    torch.testing.assert_close(two, pieces, atol=1e-3, rtol=0)
    assert max((two[name] - whole[name]).abs().max() for name in two) > 3e-3


def test_the_ranks_stay_in_step_through_every_kind_of_training(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    torchrun(script, write_photos(tmp_path / "few", count=12), tmp_path)
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first == second
    # Each final training ends with a last pass that includes the validation images.
    kinds = ["Alternation", *["Objective"] * 2, "Sandwich", *["Objective"] * 3, *["Distillation"] * 2]
    assert [note[:3] for note in first[0]] == [[kind, 2, True] for kind in kinds]
