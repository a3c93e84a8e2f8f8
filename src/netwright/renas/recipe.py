"""How the parent and the derived network are trained."""

from netwright.training.batches import Augmentation
from netwright.training.fit import Recipe

SMALL_DATA = 10_000  # images, below which smaller batches give a short run enough steps


def retraining_recipe(epochs: int, augmentation: Augmentation, train_images: int) -> Recipe:
    """SGD with momentum 0.9 and cosine decay from 0.1, as the paper searches."""
    return Recipe(
        epochs,
        learning_rate=0.1,
        optimizer="sgd",
        batch_size=32 if train_images < SMALL_DATA else 64,
        weight_decay=5e-4,
        clip=5.0,
        augmentation=augmentation,
    )
