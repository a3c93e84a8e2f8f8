import pickle
from dataclasses import replace

import pytest
import torch
from torch import nn

from netwright.architectures.parents import EFFICIENT, SMALL
from netwright.networks.build import build
from netwright.training.fixed import FixedLayers
from netwright.training.hardware import torch_threads

IMAGES = torch.rand(9, 3, 100, 100, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module", params=[SMALL, EFFICIENT], ids=lambda parent: parent.name)
def model(request):
    """With statistics that keep its maps from fading to nothing."""
    model = build(replace(request.param.architecture, classes=5))
    torch.optim.swa_utils.update_bn([IMAGES], model)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize("side", [100, 36])
def test_fixed_layers_compute_what_the_network_does(model, side):
    images, close = IMAGES[..., :side, :side], {"atol": 5e-3, "rtol": 1e-3}
    early = nn.Sequential(model.standardise, model.stem, *model.blocks[:4])
    torch.testing.assert_close(FixedLayers(model, 4)(images), early(images), **close)
    torch.testing.assert_close(
        FixedLayers(model).answer(images.split(5)), (model.pooled(images), model(images)), **close
    )


def test_neither_threads_nor_being_sent_to_another_process_change_the_result(model):
    layers = FixedLayers(model, 4)
    with torch_threads(1):
        alone = layers(IMAGES)
    with torch_threads(3):
        assert torch.equal(pickle.loads(pickle.dumps(layers))(IMAGES), alone)
