"""How the parent and the derived network are trained."""

from dataclasses import replace

from netwright.training.batches import Augmentation
from netwright.training.recipe import Recipe

SHORT_RUN = 250_000  # images seen in all, below which smaller batches make up the steps
LONG_RUN = 5_000_000  # from which SGD has the time to catch up with Muon
MUON_RATE, MUON_STEPS = 0.125, 600  # longer runs take shorter steps, by the fourth root


def search_recipe(epochs: int, augmentation: Augmentation, train_images: int) -> Recipe:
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


def retraining_recipe(epochs: int, augmentation: Augmentation, train_images: int) -> Recipe:
    recipe, seen = search_recipe(epochs, augmentation, train_images), epochs * train_images
    if seen >= LONG_RUN:
        return recipe
    rate = MUON_RATE * min(1, MUON_STEPS * recipe.batch_size / seen) ** 0.25
    return replace(recipe, optimizer="muon", learning_rate=rate)
