from collections import Counter

import numpy as np
import pytest
import torch

from netwright.architectures.wired import OPERATIONS
from netwright.errors import NetwrightError
from netwright.renas import search
from netwright.renas.parent import ParentNet
from netwright.renas.plan import WiringPlan, plan_wiring
from netwright.renas.search import SNAPSHOTS, search_wiring
from netwright.training.batches import Augmentation, Images
from netwright.training.fit import accuracy, predict
from netwright.training.recipe import Recipe

UNCHANGED = Augmentation(smallest_area=1, stretch=0)


def images(pixels, labels):
    return Images(pixels.astype(np.uint8), labels, np.arange(len(labels)), torch.device("cpu"), 1.0)


def echoes(side, count):
    """Random stripes, and 8 pixels on either the same again or their negative: the label.

    Any 7 columns look alike in both classes, and that is all that the stem and two 3×3 nodes see.
    """
    generator = np.random.default_rng(count)
    labels, stripes = generator.integers(2, size=count), generator.integers(2, size=(count, 4))
    row = np.hstack([stripes, stripes ^ labels[:, None]]).repeat(2, 1)[:, :side]
    return images(255 * row[:, None, :, None].repeat(side, 1), labels)


def run(plan, count, checkpoint, seed=0):
    train, held_out = echoes(plan.resolution, count), echoes(plan.resolution, 128)
    return search_wiring(plan, train, held_out, augmentation=UNCHANGED, seed=seed, checkpoint=checkpoint)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_the_large_kernel_that_a_task_needs(seed, tmp_path):
    result = run(WiringPlan(2, 1, 12, 1, 1, 1, 2, 1, 8, False, {}, 3, 1), 3200, tmp_path / "run", seed)
    kernels, shares = (
        np.array([kernel for kernel, _ in OPERATIONS.values()]),
        np.mean(result.probabilities[-1], 0),
    )
    assert 7 in [OPERATIONS[name][0] for name in result.architecture.dags[0].operations]
    assert shares[kernels == 7].sum() > shares[kernels == 3].sum() + 0.04


@pytest.mark.parametrize("planted", range(4))
def test_the_search_finds_the_link_that_a_task_needs(planted, tmp_path, monkeypatch):
    def separate_channels(architecture):
        """Block l of the first node carries channel l of the image, and cannot learn to do otherwise."""
        parent = ParentNet(architecture)
        stem, first = parent.stem.requires_grad_(False), parent.dags[0].nodes[0].requires_grad_(False)
        for weight in first.parameters():
            weight.zero_()
        for weight in (stem.conv.weight.zero_(), first.spatial, first.mixing):
            rows, centre = torch.arange(len(weight)), weight.shape[-1] // 2
            weight[rows, rows * weight.shape[1] // len(weight), centre, centre] = 1
        return parent

    generator = np.random.default_rng(planted)
    pixels = generator.integers(256, size=(1600, 1, 1, 4))
    data = images(pixels, (pixels[:, 0, 0, planted] > 170).astype(np.int64))
    monkeypatch.setattr(search, "ParentNet", separate_channels)
    plan = WiringPlan(2, 4, 1, 1, 1, 1, 2, 4, 16, False, {}, 2, 1)
    result = search_wiring(
        plan, data, data, augmentation=UNCHANGED, seed=planted, checkpoint=tmp_path / "run"
    )
    readers = Counter(link[1] for link in result.architecture.dags[0].links)
    assert readers[planted] >= 3
    assert result.network.dags[0].gamma[4:, :4].abs().sum(0).argmax() == planted
    assert accuracy(predict(result.network, data, 1), data) > 0.8  # guessing gets 0.67


def small_plan(max_madds):
    options = {"dags": 2, "nodes": 3, "blocks": 2, "width": 8, "search_epochs": 4}
    return plan_wiring(
        classes=2,
        channels=1,
        native_side=6,
        train_images=64,
        max_madds=max_madds,
        max_params=None,
        gpu=False,
        options=options,
    )


def test_an_interrupted_search_ends_as_an_uninterrupted_one(tmp_path, monkeypatch):
    plan = small_plan(100_000)
    whole = run(plan, 64, tmp_path / "whole")
    update, calls = search.update_alpha, iter(range(4))

    def update_then_stop(*arguments):
        update(*arguments)
        if next(calls) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(search, "update_alpha", update_then_stop)
        run(plan, 64, tmp_path / "resumed")
    assert (tmp_path / "resumed").exists()
    for _ in ("resumed", "repeated when finished"):
        again = run(plan, 64, tmp_path / "resumed")
        assert (again.architecture, again.curve) == (whole.architecture, whole.curve)
        assert again.probabilities == whole.probabilities
        torch.testing.assert_close(again.network.state_dict(), whole.network.state_dict(), rtol=0, atol=0)


def test_probabilities_rest_through_the_warm_up_and_end_at_the_result(tmp_path):
    state = torch.get_rng_state()
    result = run(small_plan(None), 64, tmp_path / "search")
    probabilities = np.array(result.probabilities)
    assert probabilities.shape == (SNAPSHOTS, 6, len(OPERATIONS))
    assert np.allclose(probabilities[: SNAPSHOTS // 4 + 1], 1 / 6)
    assert not np.allclose(probabilities[SNAPSHOTS // 2], probabilities[-1])
    best = [list(OPERATIONS)[index] for index in probabilities[-1].argmax(1)]
    assert best == [name for dag in result.architecture.dags for name in dag.operations]
    assert not result.network.training
    assert torch.equal(torch.get_rng_state(), state)


def test_a_diverged_search_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "search_recipe", lambda *_: Recipe(1, float("inf"), "sgd"))
    with pytest.raises(NetwrightError, match="diverged"):
        run(small_plan(None), 128, tmp_path / "search")
