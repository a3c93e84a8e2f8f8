"""Whether mirrored, flipped or turned images still show their classes."""

from collections.abc import Callable, Iterable

from torch import Tensor, nn

from netwright.training.batches import Images
from netwright.training.fit import log_losses, mean_and_error, predict

IMAGES = 384
MOST_HARM = 0.1  # in log loss; one pair of mirror-image classes among fifty does about this much
# By the fields of `Augmentation` that they stand for.
VIEWS: dict[str, Callable[[Tensor], Tensor]] = {
    "mirror": lambda pixels: pixels.flip(-1),
    "flip": lambda pixels: pixels.flip(-2),
    "turn": lambda pixels: pixels.rot90(1, (-2, -1)),
}


def harmless_views(model: nn.Module, validation: Images, resolution: int, names: Iterable[str]) -> list[str]:
    """`model` must have been trained without them. In doubt a view is left out, which costs little."""
    images = validation.sample(max(IMAGES, 4 * int(validation.labels.max())), 0)
    plain = log_losses(predict(model, images, resolution), images)

    def is_harmless(name: str) -> bool:
        harm = log_losses(predict(model, images, resolution, VIEWS[name]), images) - plain
        return len(harm) > 1 and sum(mean_and_error(harm, images.weights)) < MOST_HARM

    return list(filter(is_harmless, names))
