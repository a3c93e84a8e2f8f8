from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from photos import as_images, shape_images
from PIL import Image

from netwright.architectures.mobile import Block, MobileArchitecture
from netwright.data.images import prepare
from netwright.errors import NetwrightError
from netwright.networks.build import build
from netwright.networks.inference import run_network
from netwright.networks.mobile import folded
from netwright.training import fit as fitting
from netwright.training.batches import Augmentation, Images
from netwright.training.distil import Distillation
from netwright.training.fit import Objective, accuracy, fit, predict
from netwright.training.recipe import Recipe
from netwright.training.symmetry import VIEWS, harmless_views
from netwright.training.teachers import Teacher, prepare_lessons

TINY = MobileArchitecture(24, 3, 8, ((Block(16, 24, 5, 2, 8),), (Block(16, 32, 3, 2),)), head=32, hidden=0)
STILL = Augmentation(smallest_area=1, stretch=0)
TRAIN, UNSEEN = shape_images(97), shape_images(60, seed=1)


def train(model, recipe, images=TRAIN, **more):
    return fit(model, images, recipe, resolution=24, seed=0, label="Training", **more)


class Stops(Objective):
    def __init__(self, at):
        self.at, self.steps = at, []

    def after_step(self, trainer, step):
        self.steps.append(step)
        if step == self.at:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def trained():
    model = build(TINY)
    return model, train(model, Recipe(25, 1e-2, augmentation=Augmentation(0.8)), validation=UNSEEN)


def test_training_learns_with_one_image_over_a_whole_number_of_batches(trained):
    _, curve = trained
    assert len(curve) == 25 and curve[-1].loss < curve[0].loss and curve[-1].validation_accuracy > 0.9


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "muon"])
@pytest.mark.parametrize(("seconds", "resumes_at"), [(1e9, 3), (0, 5)])
def test_a_stopped_training_resumes_to_the_same_weights(
    tmp_path, monkeypatch, optimizer, seconds, resumes_at
):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", seconds)
    recipe, whole, resumed, rest = Recipe(3, 1e-2, optimizer), build(TINY), build(TINY, seed=1), Stops(None)
    curve = train(whole, recipe, validation=UNSEEN)
    with pytest.raises(KeyboardInterrupt):
        train(build(TINY), recipe, validation=UNSEEN, objective=Stops(5), checkpoint=tmp_path / "c")
    assert train(resumed, recipe, validation=UNSEEN, objective=rest, checkpoint=tmp_path / "c") == curve
    assert rest.steps[0] == resumes_at
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_out_of_memory_splits_the_batch_and_keeps_the_update():
    class Cramped(Objective):
        def losses(self, model, batch):
            if len(batch.labels) > 9:
                raise torch.OutOfMemoryError
            return super().losses(model, batch)

    models = []
    for objective in Objective(), Cramped():
        torch.manual_seed(0)
        models.append(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 24 * 24, 3)))
        train(models[-1], Recipe(2, 1e-3, "sgd"), objective=objective)
    torch.testing.assert_close(models[0].state_dict(), models[1].state_dict())


@pytest.mark.parametrize(
    ("grows", "full", "wanted"), [(True, 132, [80, 96, 112, 128, 132]), (True, 40, [40]), (False, 132, [132])]
)
def test_images_grow_to_the_full_resolution_well_before_the_end(grows, full, wanted):
    model, seen = build(TINY), []
    model.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[-1]))
    fit(model, TRAIN, Recipe(2, batch_size=10, grows=grows), resolution=full, seed=0, label="Training")
    assert seen == sorted(seen) and sorted(set(seen)) == wanted and set(seen[-4:]) == {full}


def test_divergence_is_an_error_and_not_a_model():
    with pytest.raises(NetwrightError, match="diverged"):
        train(build(TINY), Recipe(2, 1e30, "sgd"))


def test_a_student_learns_from_its_teacher_where_the_labels_say_nothing(trained):
    pixels = next(TRAIN.centred(40, len(TRAIN))).permute(0, 2, 3, 1).numpy()
    mislabelled, student = (
        as_images(pixels, np.random.default_rng(0).integers(0, 3, len(TRAIN))),
        build(TINY, seed=1),
    )
    train(student, Recipe(12, 1e-3), mislabelled)
    objective = Distillation(
        prepare_lessons(Teacher(partial(run_network, folded(trained[0])), 24), mislabelled, mislabelled),
        student,
    )
    train(student, Recipe(30, 1e-2, augmentation=Augmentation(0.8)), mislabelled, objective=objective)
    assert accuracy(predict(student, UNSEEN, 24), UNSEEN) > 0.8


def test_mirroring_flipping_and_turning_are_allowed_only_where_they_do_no_harm(trained):
    assert harmless_views(trained[0], UNSEEN, 24, ["mirror", "flip"]) == ["mirror", "flip"]
    generator, labels = np.random.default_rng(0), np.arange(96) % 2
    slope = np.indices((24, 24)).sum(0) % 6 < 3
    pixels = np.stack([slope[:, ::-1] if label else slope for label in labels])[..., None] * 150
    slopes, model = (
        as_images((pixels + generator.integers(0, 99, (96, 24, 24, 3))).astype(np.uint8), labels),
        build(TINY),
    )
    train(model, Recipe(15, 1e-2), slopes)
    assert harmless_views(model, slopes, 24, VIEWS) == []


def test_augmentation_does_only_what_it_is_told():
    positions = torch.arange(16)
    plain = next(TRAIN.centred(40, 16)) / 255
    torch.testing.assert_close(TRAIN.batch(positions, 40, STILL, 0).images(), plain, atol=1e-4, rtol=0)
    mirrored = TRAIN.batch(positions, 40, replace(STILL, mirror=True), 0).images()
    same, flipped = ((mirrored - each).abs().amax((1, 2, 3)) < 1e-4 for each in (plain, plain.flip(-1)))
    assert same.any() and flipped.any() and (same ^ flipped).all()
    cut = TRAIN.batch(positions, 40, replace(STILL, cutout=0.5), 0).images()
    changed = ((cut - plain).abs().amax(1) > 1e-4).float().mean((1, 2))
    assert (changed > 0.05).all() and (changed <= 0.25).all()


@pytest.mark.parametrize(
    ("views", "count"), [(["flip"], 2), (["turn"], 4), (["mirror", "flip"], 4), (["mirror", "turn"], 8)]
)
def test_flips_and_turns_give_each_of_their_orientations_and_no_other(views, count):
    plain = next(TRAIN.centred(40, 1))[0] / 255
    orientations = torch.stack(
        [each.rot90(turns, (1, 2)) for each in (plain, plain.flip(2)) for turns in range(4)]
    )
    shown = TRAIN.batch(
        torch.zeros(80, dtype=int), 40, replace(STILL, **dict.fromkeys(views, True)), 0
    ).images()
    distances, which = (shown[:, None] - orientations).abs().amax((2, 3, 4)).min(1)
    assert distances.max() < 1e-4 and len(which.unique()) == count
    assert views != ["turn"] or which.max() < 4


def test_balanced_images_draw_and_weigh_rare_classes_more():
    labels = np.repeat([0, 1], [810, 10])
    plain, balanced = (
        Images(np.zeros((820, 1, 1, 3), np.uint8), labels, np.arange(820), torch.device("cpu"), 1, each)
        for each in (False, True)
    )
    assert sorted(plain.epoch(0).tolist()) == list(range(820))
    drawn = balanced.epoch(0).bincount(minlength=820)
    assert drawn.sum() == 820 and drawn[:810].max() == 1 and set(drawn[810:].tolist()) == {20, 21}
    always_first = torch.tensor([1.0, 0]).repeat(820, 1)
    assert [accuracy(always_first, each) for each in (plain, balanced)] == pytest.approx([810 / 820, 0.5])


def test_centred_images_are_what_deployment_prepares():
    pixels = np.asarray(Image.effect_mandelbrot((80, 80), (-2, -1, 1, 1), 50).convert("RGB"))
    images = Images(pixels[None].copy(), np.zeros(1, np.int64), np.arange(1), torch.device("cpu"), 0.9)
    ours = next(images.centred(48))[0].permute(1, 2, 0).numpy().astype(int)
    assert np.abs(ours - prepare(Image.fromarray(pixels), 48, 0.9)).max() <= 1


def test_a_sample_reaches_rare_classes():
    images = as_images(np.zeros((103, 1, 1, 3), np.uint8), [0] * 100 + [1, 1, 2])
    assert images.sample(6, seed=0).labels.bincount().tolist() == [3, 2, 1]
