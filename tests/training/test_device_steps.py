"""A GPU stays busy only if the CPU never waits for it within a step."""

from functools import partial

import pytest
import torch
from photos import shape_images

from netwright.architectures.mobile import Block, MobileArchitecture
from netwright.networks.build import build
from netwright.networks.inference import run_network
from netwright.networks.mobile import folded
from netwright.renas.derive import random_architecture
from netwright.renas.plan import plan_wiring
from netwright.training.batches import Augmentation
from netwright.training.distil import Distillation
from netwright.training.fit import Objective
from netwright.training.recipe import Recipe
from netwright.training.teachers import Teacher, prepare_lessons

MOBILE = MobileArchitecture(24, 3, 8, ((Block(16, 24, 5, 2, 8),),), head=32, hidden=8)
SIZES = {"classes": 3, "channels": 3, "native_side": 24, "train_images": 97, "max_params": None}
WIRED = random_architecture(plan_wiring(**SIZES, max_madds=10**6, gpu=False, options={}), 0)
IMAGES, RECIPE = shape_images(97), Recipe(4, 1e-2, augmentation=Augmentation(mirror=True, cutout=0.3))


def taught(student):
    objective = Distillation(
        prepare_lessons(
            Teacher(partial(run_network, folded(build(MOBILE, seed=1))), 32), IMAGES, IMAGES, remembers=False
        ),
        student,
    )
    return objective


@pytest.mark.parametrize(
    ("shape", "objective"),
    [(MOBILE, lambda model: Objective()), (MOBILE, taught), (WIRED, lambda model: Objective())],
)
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
