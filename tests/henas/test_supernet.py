import copy
import pickle
from dataclasses import replace
from functools import partial

import pytest
import torch
from henas.supernet_samples import CPU, coloured_images, photos, random_genes
from torch import nn
from torch.nn import functional

from netwright.architectures.ofa import from_ofa
from netwright.architectures.parents import LARGE
from netwright.henas.sandwich import Sandwich
from netwright.henas.score import FineTuning, InheritedScore, calibrated
from netwright.networks.build import build
from netwright.networks.calibrate import calibrate
from netwright.networks.kernels import tiling
from netwright.networks.kernels.depthwise import Convolution
from netwright.networks.mobile import ACTIVATIONS, Standardise, activated_convolution
from netwright.networks.supernet import Subnets, embed, untrained
from netwright.training.batches import Augmentation

SUBNETS = Subnets(7, resolutions=(32,))
SUBNET = from_ofa(32, *random_genes(1), classes=7)


def norms(model):
    return [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]


def candidate(choice):
    return {name: choice(choices) for name, choices in SUBNETS.genes.items()}


@pytest.mark.parametrize(("width", "count"), [(1.0, 7_678_880), (1.2, 10_715_752)])
def test_parameters_are_as_many_as_once_for_alls(width, count):
    with torch.device("meta"):
        assert sum(each.numel() for each in untrained(Subnets(width=width), 0).parameters()) == count


def test_training_through_the_supernet_equals_training_the_extracted_subnet(shared_supernet):
    supernet, images = copy.deepcopy(shared_supernet).train(), photos(8)
    model = supernet.extract(SUBNET).train()
    shared, alone = supernet(images, SUBNET), model(images)
    torch.testing.assert_close(shared, alone, atol=1e-3, rtol=1e-3)
    (shared.square().sum() + alone.square().sum()).backward()
    own, whole = (each.blocks[1].expand.conv.weight.grad for each in (model, supernet.largest))
    assert len(own) < len(whole) and not whole[len(own) :].any()
    assert (whole[: len(own)] - own).norm() < 0.05 * own.norm()


def test_the_parent_embeds_exactly():
    parent, images = build(replace(LARGE.architecture, classes=7)).eval(), photos(16)
    for norm in norms(parent):
        nn.init.constant_(norm.bias, 0.3)
    calibrate(parent, [images])
    supernet = untrained(replace(SUBNETS, hidden_bias=True), 0)
    embed(parent, supernet)
    expected = parent(images)
    assert expected.std(0).min() > 1e-3
    torch.testing.assert_close(supernet.largest(images), expected, atol=2e-5, rtol=0)


def test_calibration_equals_the_literal_form(shared_supernet, monkeypatch):
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 50_000)  # several pieces, of unequal sizes
    model = shared_supernet.extract(SUBNET).double()
    batches = [photos(7, 40).double(), 0.5 * photos(4, 40, seed=1).double()]
    literal, moments = copy.deepcopy(model).train(), {}

    def note(norm, inputs):
        share = len(inputs[0]) / 11
        batch = torch.stack(torch.var_mean(inputs[0], (0, 2, 3), correction=0))
        moments[norm] = moments.get(norm, 0) + share * batch

    for norm in norms(literal):
        norm.register_forward_pre_hook(note)
    with torch.no_grad():
        for batch in batches:
            literal(batch)
    calibrate(model, [each.contiguous(memory_format=torch.channels_last) for each in batches])
    for norm, twin in zip(norms(model), norms(literal), strict=True):
        torch.testing.assert_close(torch.stack([norm.running_var, norm.running_mean]), moments[twin])


def test_calibration_in_bfloat16_gives_nearly_the_same_statistics(shared_supernet):
    exact, rounded = (
        calibrated(shared_supernet.extract(SUBNETS.choose(min)), coloured_images(6), dtype)
        for dtype in (torch.float32, torch.bfloat16)
    )
    # Untrained layers magnify each other's rounding errors, so only the early ones can be compared.
    for norm, twin in list(zip(norms(exact), norms(rounded), strict=True))[:9]:
        torch.testing.assert_close(twin.running_var, norm.running_var, atol=0, rtol=0.05)


@pytest.mark.parametrize("activation", [None, *ACTIVATIONS])
@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@torch.no_grad()
def test_the_fused_convolution_equals_the_plain_one(activation, layout):
    for conv in Convolution(3, 20), Convolution(3, 8, 3, 2), Convolution(3, 3, 7, 2, groups=3):
        images, bias = (8 * photos(2, 9) - 4).contiguous(memory_format=layout), torch.randn(conv.out_channels)
        expected = ACTIVATIONS.get(activation, torch.clone)(conv(images) + bias[:, None, None])
        torch.testing.assert_close(
            activated_convolution(conv, images, conv.weight, bias, activation), expected
        )


def test_standardising_by_rows_equals_the_plain_form():
    layer, images = Standardise(3), photos(2, 9)[..., :7].contiguous(memory_format=torch.channels_last)
    assert torch.equal(layer(images), (images - layer.mean) / layer.deviation)
    assert layer(images).is_contiguous(memory_format=torch.channels_last)


def test_a_sandwich_step_trains_every_weight_and_the_teacher_on_labels_alone(shared_supernet):
    supernet, seen = copy.deepcopy(shared_supernet).train(), []
    leave = supernet._leave
    supernet._leave = lambda features, shape: seen.append((shape, leave(features, shape))) or seen[-1][1]
    batch = coloured_images(4).batch(torch.arange(4), 32, Augmentation(), 0)
    torch.manual_seed(0)
    losses = []
    for loss in Sandwich(SUBNETS).losses(supernet, batch):
        loss.backward()  # fails if a student's loss reaches into the teacher's freed graph
        losses.append(loss)
    shapes, logits = zip(*seen, strict=True)
    assert shapes[:2] == (SUBNETS.choose(max), SUBNETS.choose(min)) and len(set(shapes)) == 4
    taught = [functional.cross_entropy(logits[1], each) for each in (batch.labels, logits[0].softmax(1))]
    torch.testing.assert_close(losses[1], sum(taught) / 2)
    assert all(each.grad is not None for each in supernet.largest.parameters())
    assert all(each.grad.any() for each in supernet.transforms[1].values())


def test_subnets_in_turn_get_the_gradients_that_they_get_apart(shared_supernet):
    together, apart = (copy.deepcopy(shared_supernet).double().train() for _ in range(2))
    images, shapes = photos(4).double(), [SUBNET, SUBNETS.choose(min)]
    for logits in together.in_turn(images, shapes):
        logits.square().mean().backward()
    for shape in shapes:
        apart(images, shape).square().mean().backward()
    torch.testing.assert_close(*([each.grad for each in net.parameters()] for net in (together, apart)))


def test_scoring_changes_nothing(shared_supernet):
    images = coloured_images(12)
    score = InheritedScore(SUBNETS, shared_supernet, images, images, None, torch.float32, CPU)
    first, other = score(candidate(min)), score(candidate(max))
    assert score(candidate(min)) == first != other
    torch.testing.assert_close(score.supernet.state_dict(), shared_supernet.state_dict(), atol=0, rtol=0)


def test_fine_tuning_on_another_worker_improves_on_inheriting(shared_supernet):
    images = coloured_images(24)
    tuning = FineTuning(images, 5, Augmentation(smallest_area=1, stretch=0), 0)
    make = partial(InheritedScore, SUBNETS, shared_supernet, images, images)
    inherited = make(None, torch.float32, CPU)(candidate(min))
    tuned = pickle.loads(pickle.dumps(partial(make, tuning, torch.float32)))(CPU)(candidate(min))
    assert tuned[1]["log_loss"] < inherited[1]["log_loss"] - 0.2


def test_outputs_that_are_not_numbers_get_no_score(shared_supernet):
    images = coloured_images(4)
    score = InheritedScore(SUBNETS, shared_supernet, images, images, None, torch.float32, CPU)
    nn.init.constant_(score.supernet.largest.classifier.bias, torch.nan)
    with pytest.raises(FloatingPointError):
        score(candidate(min))


def test_which_networks_are_subnets():
    depths, kernels, expansions = random_genes(2)
    assert SUBNETS.holds(from_ofa(100, [1] * 5, kernels, [2] * 20, classes=7))
    assert not SUBNETS.holds(from_ofa(32, depths, [9] * 20, expansions, classes=7))
    assert not SUBNETS.holds(from_ofa(32, depths, kernels, [8] * 20, classes=7))
    assert not SUBNETS.holds(from_ofa(32, depths, kernels, expansions, classes=7, width=1.2))
