"""How the parent and the derived network are trained."""

from netwright.training.batches import Augmentation
from netwright.training.fit import Recipe

SHORT_RUN = 500_000  # images seen in all, below which smaller batches make up the steps


def retraining_recipe(epochs: int, augmentation: Augmentation, train_images: int) -> Recipe:
    """SGD with momentum 0.9 and cosine decay from 0.1, as the paper searches."""
    return Recipe(
        epochs,
        learning_rate=0.1,
        optimizer="sgd",
        batch_size=32 if epochs * train_images < SHORT_RUN else 64,
        weight_decay=5e-4,
        clip=5.0,
        augmentation=augmentation,
    )
