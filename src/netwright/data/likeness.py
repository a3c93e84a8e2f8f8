"""Which images look like the same object or scene.

Two kinds of evidence are used. Thumbnails find copies and consecutive video frames, however they are turned
or mirrored. A pretrained network's features, where there is one, find other views of the same thing.
Distances are 1 minus the cosine, and `reach` scales every threshold: 1 for the usual groups, less for
tighter ones.

Groups may span classes. Were a machine's good parts held out and its faulty ones trained on, a network would
learn the machine as a sign of faults, and score far worse than on new machines.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from netwright.data.decoding import Form
from netwright.data.splits import sets_of_equals

FEATURE_SIDE, THUMBNAIL_SIDE, THUMBNAIL_BLUR = 128, 8, 2.0
THUMBNAIL_VALUES = 3 * THUMBNAIL_SIDE**2
FEATURE_DISTANCE = 0.6  # the most between two clusters' images, on average, for them to be merged
# Thumbnails are linked within a share of their usual distance to the class's other images. Features find
# frames better, so beside them only close copies are linked.
FRAME_SHARE, COPY_SHARE, USUAL_QUANTILE = 0.25, 0.1, 0.6
COPY_DISTANCE = 0.02  # always close enough
SAMPLE, CLASS_SAMPLE = 2048, 256
# More images than these are compared in blocks of neighbours, several times over.
THUMBNAIL_BLOCK, FEATURE_BLOCK, BRANCHES, PASSES = 1024, 4096, 32, 4


class Embedder(NamedTuple):
    """A pretrained network, from uint8 (n, side, side, 3) to (n, width)."""

    name: str  # tells cache entries apart
    width: int
    embed: Callable[[np.ndarray], np.ndarray]


def descriptor_form(largest_side: int, embedder: Embedder | None) -> Form:
    """Each image as its thumbnail's values, followed by its features."""

    def describe(batch: np.ndarray) -> np.ndarray:
        thumbnails = _thumbnails(batch).reshape(len(batch), -1)
        described = np.hstack([thumbnails, embedder.embed(batch)]) if embedder else thumbnails
        return described.clip(np.finfo(np.float16).min, np.finfo(np.float16).max)

    side = min(FEATURE_SIDE, THUMBNAIL_SIDE * -(-largest_side // THUMBNAIL_SIDE))
    name, width = (embedder.name, embedder.width) if embedder else ("thumbnails", 0)
    return Form(name, side, False, (THUMBNAIL_VALUES + width,), np.float16, describe)


@dataclass(frozen=True, eq=False)
class Likeness:
    descriptors: np.ndarray
    labels: np.ndarray
    # Of the dataset, so that what all images share, such as a fixed camera's view, makes none alike.
    mean_thumbnail: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fitted(cls, descriptors: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> Likeness:
        """`rows` are in a random order."""
        sample = descriptors[np.sort(rows[:SAMPLE])].astype(np.float32)
        thumbnails, features = np.hsplit(sample, [THUMBNAIL_VALUES])
        return cls(descriptors, labels, thumbnails.mean(0), features.mean(0), features.std(0) + 1e-3)

    def groups(self, rows: np.ndarray, reach: float) -> np.ndarray:
        """A number from 0 for each of `rows`, which are in a random order."""
        if len(rows) == 1:
            return np.zeros(1, np.int64)
        if not len(self.mean):
            return self._copies(rows, reach * FRAME_SHARE, reach * COPY_DISTANCE)
        groups = self._copies(rows, reach * COPY_SHARE, reach * COPY_DISTANCE)
        features = self.descriptors[rows, THUMBNAIL_VALUES:].astype(np.float32)
        features -= self.mean
        features /= self.deviation
        features = _unit(features)
        for attempt in range(PASSES if groups.max() >= FEATURE_BLOCK else 1):
            groups = _clusters(_means(features, groups), reach * FEATURE_DISTANCE, attempt)[groups]
        return groups

    def _copies(self, rows: np.ndarray, share: float, least: float) -> np.ndarray:
        """Single linkage, since a video drifts from frame to frame."""
        thumbnails, usual = self.descriptors[rows, :THUMBNAIL_VALUES], np.zeros(len(rows), np.float32)
        for members in sets_of_equals(self.labels[rows]):
            for part in np.array_split(members, -(-len(members) // THUMBNAIL_BLOCK)):
                distances = self._distances(thumbnails[part], thumbnails[members[:CLASS_SAMPLE]])
                usual[part] = np.quantile(distances, USUAL_QUANTILE, axis=1)
        limits, links = np.maximum(share * usual, least), []
        for attempt in range(PASSES if len(rows) > THUMBNAIL_BLOCK else 1):
            # Only the sum over its orientations brings a turned copy into its original's block.
            keys = thumbnails if attempt % 2 else thumbnails @ _ORBITS
            for block in _blocks(keys.astype(np.float32), THUMBNAIL_BLOCK, np.random.default_rng(attempt)):
                near = self._distances(thumbnails[block], thumbnails[block])
                parts = components(len(block), np.nonzero(near < np.minimum.outer(*[limits[block]] * 2)))
                links.append([block, block[np.unique(parts, return_index=True)[1][parts]]])
        return components(len(rows), np.hstack(links))

    def _distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between thumbnails, with the second ones in whichever orientation is nearest."""
        upright = _unit(first - self.mean_thumbnail)
        nearest = np.full((len(first), len(second)), -1, np.float32)
        for order in _ORIENTATIONS:
            np.maximum(nearest, upright @ _unit(second[:, order] - self.mean_thumbnail).T, out=nearest)
        return 1 - nearest


def components(count: int, links: np.ndarray | tuple[np.ndarray, ...]) -> np.ndarray:
    """A number from 0 for each of `count` things, which is equal where a chain of `links` joins two."""
    graph = coo_array((np.ones(len(links[0]), bool), tuple(links)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _orientations() -> np.ndarray:
    places = np.arange(THUMBNAIL_VALUES).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)
    return np.array([np.rot90(each, turns).ravel() for each in (places, places[::-1]) for turns in range(4)])


_ORIENTATIONS = _orientations()
_ORBITS = (_ORIENTATIONS.min(0)[:, None] == np.unique(_ORIENTATIONS.min(0))).astype(np.float32)


def _thumbnails(batch: np.ndarray) -> np.ndarray:
    """Without brightness, contrast and smooth shading, which unrelated images often share."""
    count, side, _, channels = batch.shape
    step = side // THUMBNAIL_SIDE
    rows = batch.reshape(count, THUMBNAIL_SIDE, step, -1).sum(2, np.uint32)
    small = rows.reshape(count, THUMBNAIL_SIDE, THUMBNAIL_SIDE, step, channels).sum(3, np.float32)
    if channels != 3:
        small = np.stack([small[..., first % channels :: 3].mean(3) for first in range(3)], 3)
    detail = small - gaussian_filter(small, (0, THUMBNAIL_BLUR, THUMBNAIL_BLUR, 0), mode="nearest")
    return _unit(detail.reshape(count, -1))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None] + 1e-3
    return vectors


def _means(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    shares = (1 / np.bincount(groups)).astype(np.float32)[groups]
    return coo_array((shares, (groups, np.arange(len(groups))))).tocsr() @ vectors


def _clusters(means: np.ndarray, distance: float, seed: int) -> np.ndarray:
    """Average linkage. The dot product of two means of unit vectors is their images' average cosine."""
    clusters, count = np.zeros(len(means), np.int64), 0
    for block in _blocks(means, FEATURE_BLOCK, np.random.default_rng(seed)):
        numbers = np.ones(1, np.int64)
        if len(block) > 1:
            distances = squareform((1 - means[block] @ means[block].T).clip(0), checks=False)
            numbers = fcluster(linkage(distances, "average"), distance, "distance")
        clusters[block], count = count + numbers - 1, count + int(numbers.max())
    return clusters


def _blocks(
    vectors: np.ndarray, most: int, generator: np.random.Generator, rows: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Sets of up to `most` neighbours, by one step of k-means from random centres, applied recursively."""
    rows = np.arange(len(vectors)) if rows is None else rows
    if len(rows) <= most:
        yield rows
        return
    own, count = (
        vectors if len(rows) == len(vectors) else vectors[rows],
        min(BRANCHES, 2 * len(rows) // most),
    )
    cells = (own @ _unit(own[generator.choice(len(rows), count, replace=False)]).T).argmax(1)
    cells = (own @ _unit(_means(own, np.unique(cells, return_inverse=True)[1])).T).argmax(1)
    if np.bincount(cells).max() > 0.9 * len(rows):  # nearly equal vectors cannot be told apart
        cells = np.arange(len(rows)) * count // len(rows)
    for cell in np.unique(cells):
        yield from _blocks(vectors, most, generator, rows[cells == cell])
