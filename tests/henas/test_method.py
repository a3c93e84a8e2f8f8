"""`henas-paper` and `train` from end to end, on made-up images and stand-ins for the pretrained weights."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from henas.supernet_samples import photos as noise
from photos import write_photos
from safetensors.torch import load_file, save_file

import netwright as nw
from netwright.architectures.limits import Limits
from netwright.architectures.ofa import RESOLUTIONS, PaperSpace
from netwright.architectures.parents import STOCK
from netwright.errors import NetwrightError
from netwright.henas.options import fitting_resolutions, read_resolutions, schedule
from netwright.henas.sandwich import Sandwich
from netwright.henas.score import InheritedScore
from netwright.networks import checkpoints, weights
from netwright.networks.build import build
from netwright.networks.calibrate import calibrate
from netwright.networks.supernet import Subnets
from netwright.runs.folder import Run
from netwright.studies.store import read_trials

BRIEF = {"trees": 5, "population": 8, "generations": 5, "resolutions": 32}
QUICK = {"method": "henas-paper", "max_madds": "5.5M", "evaluations": 6, "epochs": 1}
SMALLEST = {"ks": [3] * 10, "e": [3] * 10, "d": [2] * 5, "r": 32}


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("few"), count=8)


@pytest.fixture(scope="module", autouse=True)
def pretrained(tmp_path_factory):
    files = {}
    for parent in STOCK:
        model = build(replace(parent.architecture, classes=4), seed=5)
        calibrate(model, [noise(8)])
        files[parent] = tmp_path_factory.mktemp("hub") / "model.safetensors"
        state, names = model.state_dict(), weights._timm_names(model)
        save_file({theirs: state[ours] for ours, theirs in names.items()}, files[parent])
    with pytest.MonkeyPatch.context() as patch:
        by_name = {parent.repository: path for parent, path in files.items()}
        patch.setattr(checkpoints, "_download", lambda repository, _: by_name[repository])
        yield files


def history(result):
    return [
        (dict(trial), trial.score, trial.info["log_loss"]) for trial in read_trials(result.folder / "run.db")
    ]


def test_a_run_that_is_stopped_in_each_stage_ends_as_an_unbroken_one(few, tmp_path):
    arguments = QUICK | {"options": BRIEF | {"supernet_epochs": 2}}
    whole = nw.search(few, out=tmp_path / "whole", **arguments)
    assert whole["searched"]["madds"] <= 5.5e6 and whole["stock"] and whole.evaluations == 6

    for owner, name in (Sandwich, "losses"), (InheritedScore, "answers"):
        calls = [getattr(owner, name)]

        def once(*given, calls=calls):
            if not calls:
                raise KeyboardInterrupt
            return calls.pop()(*given)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, once)
            nw.search(few, out=tmp_path / "broken", **arguments)
    resumed = nw.search(few, out=tmp_path / "broken", workers=2, **arguments)
    assert history(resumed) == history(whole)
    for name in "networks/supernet.safetensors", "model.safetensors":
        assert (resumed.folder / name).read_bytes() == (whole.folder / name).read_bytes()


def test_fine_tuning_candidates_from_a_checkpoint(few, tmp_path, ofa_file):
    options = BRIEF | {"evaluation": "finetune", "finetune_epochs": 1}
    result = nw.search(few, out=tmp_path, weights=ofa_file, options=options, **QUICK | {"evaluations": 2})
    assert len(history(result)) == 2 and Run(tmp_path).get("score_name") == "Mean recall, fine-tuned"
    kept = load_file(tmp_path / "networks/supernet.safetensors")["transforms.1.5"]
    assert torch.equal(kept, torch.load(ofa_file)["state_dict"]["blocks.1.conv.depth_conv.conv.7to5_matrix"])


def test_from_scratch_reads_no_weights(few, tmp_path, monkeypatch):
    monkeypatch.delattr(checkpoints, "_download")
    options = BRIEF | {"supernet_epochs": 1, "width": 1.2}
    arguments = QUICK | {"evaluations": 2, "max_madds": "9M"}
    result = nw.search(few, out=tmp_path, weights="none", options=options, **arguments)
    assert result["stock"] is None and nw.load(tmp_path).architecture.stem == 24


@pytest.mark.parametrize("from_checkpoint", [False, True])
def test_a_given_subnet_starts_from_pretrained_weights(few, tmp_path, ofa_file, pretrained, from_checkpoint):
    nw.train(SMALLEST, few, out=tmp_path, epochs=1, weights=ofa_file if from_checkpoint else None)
    stem = load_file(pretrained[STOCK[0]])["conv_stem.weight"]
    if from_checkpoint:
        stem = torch.load(ofa_file)["state_dict"]["first_conv.conv.weight"]
    assert torch.cosine_similarity(nw.load(tmp_path).stem.conv.weight.flatten(1), stem.flatten(1)).min() > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"options": {"speed": 1}}, "no option 'speed': it takes evaluation, .* trees"),
        ({"options": {"evaluation": "guess"}}, "inherit or finetune"),
        ({"options": {"finetune_epochs": 2}}, "evaluation=finetune"),
        ({"options": {"supernet_epochs": -1}}, "whole number from 0"),
        ({"options": {"resolutions": "large"}}, "such as 160,192"),
        ({"options": {"resolutions": "64-32"}}, "such as 160,192"),
        ({"options": {"width": 1.2}}, "give 1.0, as these weights have"),
        ({"options": {"best": "many"}}, "best is 'many'"),
        ({"max_madds": "1M"}, "smallest possible value"),
        ({"weights": "mobilenetv3-small"}, "cannot start from mobilenetv3-small"),
        ({"weights": "none", "method": "henas"}, "add --method henas-paper"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(few, tmp_path, arguments, cause):
    with pytest.raises(NetwrightError, match=cause):
        nw.search(few, out=tmp_path / "run", **QUICK | arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("evaluations", [3, 6, 14, 60])
def test_a_shortened_schedule_spends_its_budget_and_ends_on_its_last_generation(evaluations):
    space, options = PaperSpace(), schedule(evaluations, {"trees": 3, "population": 20, "generations": 25})
    study = nw.Study(nw.Space(space.genes, unused=space.unused), "henas-paper", options=options)
    study.optimize(lambda candidate: sum(candidate.values()))
    assert len(study.trials) == evaluations and study.trials[-1].batch == evaluations - 1


def test_the_papers_budget_gives_the_papers_schedule():
    assert schedule(None, {}) == {} and schedule(445, {}) == schedule(446, {}) == {"initial": 100}
    assert schedule(60, {"initial": 20}) == {"initial": 20, "updates": 5, "best": 7, "uncertain": 1}


def test_resolutions_are_the_papers_unless_the_images_or_the_budget_are_small():
    def fitting(side, madds=None, gpu=True):
        return fitting_resolutions(
            SimpleNamespace(native_side=side), Subnets(5), Limits({"madds": madds} if madds else {}), gpu
        )

    assert fitting(32) == fitting(160, 250e6) == list(RESOLUTIONS)
    assert fitting(8) == [48, 52, 56, 60, 64] and fitting(160, 30e6)[0] == 64 and fitting(160, 4e6)[0] == 32
    assert fitting(160, gpu=False) == list(RESOLUTIONS) and fitting(160, 30e6, gpu=False)[-1] == 64


def test_resolutions_as_users_write_them():
    for value in "64,68, 72", "64-72", [72, 64, 68], (64, 68, 72), range(64, 73, 4):
        assert read_resolutions(value) == [64, 68, 72]
