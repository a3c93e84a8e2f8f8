"""CUDA's streams and graphs have stand-ins here. benchmarks/gpu.py checks the real ones."""

import contextlib
import copy
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from photos import shape_images
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from netwright.architectures.mobile import Block, MobileArchitecture
from netwright.networks.build import build
from netwright.networks.inference import run_network
from netwright.networks.mobile import folded
from netwright.renas.derive import random_architecture
from netwright.renas.plan import plan_wiring
from netwright.training import replay
from netwright.training.batches import Augmentation
from netwright.training.distil import Distillation
from netwright.training.fit import Objective, fit
from netwright.training.recipe import Recipe
from netwright.training.teachers import Teacher, prepare_lessons

MOBILE = MobileArchitecture(24, 3, 8, ((Block(16, 24, 5, 2, 8),),), head=32, hidden=8)
SIZES = {"classes": 3, "channels": 3, "native_side": 24, "train_images": 97, "max_params": None}
WIRED = random_architecture(plan_wiring(**SIZES, max_madds=10**6, gpu=False, options={}), 0)
IMAGES, RECIPE = shape_images(97), Recipe(4, 1e-2, augmentation=Augmentation(mirror=True, cutout=0.3))


class Graph(TorchDispatchMode):
    """Like a CUDA graph: recording changes nothing, and a replay repeats the operators on the same memory."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.before = [], {}

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        for each in filter(torch.is_tensor, tree_leaves(arguments)):
            self.before.setdefault(each.data_ptr(), (each.detach(), each.clone()))
        outputs = operator(*arguments, **keywords or {})
        for each in filter(torch.is_tensor, tree_leaves(outputs)):
            self.before.setdefault(each.data_ptr(), None)
        if operator.namespace != "profiler":
            self.calls.append((operator, arguments, keywords or {}, tree_leaves(outputs)))
        return outputs

    def __exit__(self, *exception):
        super().__exit__(*exception)
        for tensor, value in filter(None, self.before.values()):
            if not torch.equal(tensor, value):
                tensor.data.copy_(value)

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        for operator, arguments, keywords, kept in self.calls:
            for old, new in zip(kept, tree_leaves(operator(*arguments, **keywords)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.fixture
def cuda(monkeypatch):
    stream = SimpleNamespace(device=None, wait_stream=lambda other: None)
    stand_in = SimpleNamespace(
        CUDAGraph=Graph,
        graph=lambda graph, *options: graph,
        graph_pool_handle=object,
        Stream=lambda device: stream,
        current_stream=lambda device: stream,
        stream=contextlib.nullcontext,
    )
    monkeypatch.setattr(replay, "cuda", stand_in)
    monkeypatch.setattr(Graph, "replays", 0)
    return stand_in


def taught(student):
    objective = Distillation(
        prepare_lessons(
            Teacher(partial(run_network, folded(build(MOBILE, seed=1))), 32), IMAGES, IMAGES, remembers=False
        ),
        student,
    )
    return objective


def plain_and_replayed(monkeypatch, model, objective, recipe=RECIPE):
    results = []
    for repays in False, True:
        monkeypatch.setattr(replay, "repays", lambda *facts, repays=repays: repays)
        trained, own = copy.deepcopy((model, objective))
        size = model.architecture.resolution
        curve = fit(trained, IMAGES, recipe, resolution=size, seed=0, label="Training", objective=own)
        results.append(([each.loss for each in curve], trained.state_dict()))
    return results


CASES = pytest.mark.parametrize(
    ("shape", "objective"),
    [(MOBILE, lambda model: Objective()), (MOBILE, taught), (WIRED, lambda model: Objective())],
)


@CASES
def test_replayed_steps_train_to_the_same_weights(cuda, monkeypatch, shape, objective):
    model = build(shape)
    torch.testing.assert_close(*plain_and_replayed(monkeypatch, model, objective(model)))
    assert Graph.replays >= 8


def test_growing_images_are_recorded_anew(cuda, monkeypatch):
    model, recipe = build(replace(MOBILE, resolution=96)), replace(RECIPE, epochs=6, grows=True)
    torch.testing.assert_close(*plain_and_replayed(monkeypatch, model, Objective(), recipe))
    assert Graph.replays >= 8


def test_training_goes_on_if_a_step_cannot_be_recorded(cuda, monkeypatch):
    def refuse(*options):
        raise RuntimeError("operation not permitted when stream is capturing")

    cuda.graph = refuse
    torch.testing.assert_close(*plain_and_replayed(monkeypatch, build(MOBILE), Objective()))
    assert not Graph.replays


@CASES
def test_a_step_reads_nothing_back_from_its_device(shape, objective):
    """Tensors on the meta device have no values, so reading one is an error."""
    model = build(shape)
    own = objective(model)
    if isinstance(own, Distillation):
        own.lessons.teacher.answer.args[0].to("meta")
    for name, each in vars(own).items():
        if isinstance(each, torch.nn.Module | torch.Tensor):
            setattr(own, name, each.to("meta"))
    batch = IMAGES.to(torch.device("meta")).batch(torch.arange(8), shape.resolution, RECIPE.augmentation, 0)
    for loss in own.losses(model.to("meta"), batch):
        loss.backward()
    assert all(each.grad.is_meta for each, _ in own.parameters(model))
