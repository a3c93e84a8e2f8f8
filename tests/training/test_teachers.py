import torch
from photos import shape_images

from netwright.training.batches import Augmentation
from netwright.training.teachers import Teacher, ensemble, prepare_lessons

IMAGES = shape_images(40)


def colour_teacher(scale, resolution):
    """No network at all: its features are an image's mean colour, and its logits tell the side it saw."""

    def answer(batches):
        images = torch.cat(list(batches))
        return scale * images.mean((2, 3)), torch.full((len(images), 3), float(images.shape[-1]))

    return Teacher(answer, resolution)


def test_an_ensemble_averages_logits_and_puts_features_on_one_scale():
    teacher = ensemble([colour_teacher(10, 16), colour_teacher(1000, 32)], IMAGES)
    lessons = prepare_lessons(teacher, IMAGES, IMAGES)
    positions = torch.tensor([7, 3, 30])
    features, logits = lessons.answers(IMAGES.batch(positions, 24, Augmentation(), 0))
    assert (logits == 24).all()
    torch.testing.assert_close(features, lessons.features[positions])
    torch.testing.assert_close(lessons.features.var(0).view(2, 3).mean(1), torch.ones(2), atol=0.05, rtol=0)
