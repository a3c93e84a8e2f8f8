"""Classify images with an exported model, in onnxruntime or LiteRT, and without torch."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import batched, chain
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from netwright.data.images import File, Levels, UnreadableImageError, load_prepared
from netwright.errors import NetwrightError
from netwright.export.session import INPUT_NAME, MODEL_FILE, LiteSession, is_tflite, litert, open_session
from netwright.export.tflite import read_facts

if TYPE_CHECKING:
    from netwright.data.dataset import Labelled

BATCH = 8  # larger batches fall out of the CPU's cache and gain nothing
CHUNK = 256  # images in memory at once
FILES_AT_ONCE = 1024  # of which only the answers are kept; the threads idle at the end of each lot
MAX_THREADS = 16
LEADERS = 5
FACTS = ("labels", "size", "crop_fraction", "pixel_range")  # in every model's metadata, if they have a value


@dataclass(frozen=True, eq=False)
class Predictions:
    """For each image, the index of its likeliest label and that label's probability."""

    classes: np.ndarray
    probabilities: np.ndarray
    leaders: np.ndarray  # the indices of its five likeliest labels, if there are more than five
    watched: np.ndarray  # its probabilities of the labels that were asked for
    log_losses: np.ndarray  # minus the logarithm of the probability of its own label

    def top5_accuracy(self, labels: np.ndarray) -> float | None:
        """None where there are so few classes that it would always be 1."""
        return float((self.leaders == labels[:, None]).any(axis=1).mean()) if self.leaders.size else None


@dataclass(frozen=True)
class Prediction:
    label: str
    probability: float
    probabilities: dict[str, float] = field(repr=False)  # of every label


def to_input(images: np.ndarray) -> np.ndarray:
    """From uint8 NHWC to what an exported model takes: float32 NCHW in 0..1."""
    return np.divide(images.transpose(0, 3, 1, 2), 255, dtype=np.float32, order="C")


class _Onnx:
    """Threads take a batch each: small networks scale better that way than within an operator."""

    def __init__(self, content: bytes) -> None:
        self.session = open_session(content)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.facts = {key: json.loads(metadata[key]) for key in FACTS if key in metadata}
        self.channels = self.session.get_inputs()[0].shape[1]

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self.session.run(None, {INPUT_NAME: to_input(images)})[0]


class _Lite:
    """Each thread borrows an interpreter, since one cannot be shared."""

    def __init__(self, content: bytes) -> None:
        self.content, self.idle, first = content, SimpleQueue[LiteSession](), LiteSession(content)
        self.facts, self.channels = read_facts(content), int(first.input["shape"][3])
        self.idle.put(first)

    def logits(self, images: np.ndarray) -> np.ndarray:
        try:
            session = self.idle.get_nowait()
        except Empty:
            session = LiteSession(self.content)
        logits = session.logits(images)
        self.idle.put(session)
        return logits


class Classifier:
    """The model of a finished run, given its folder or an ONNX or .tflite file from it."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.path = path = _model_path(Path(source).expanduser())
        if path.suffix == ".tflite":
            litert()  # a missing extra is not a damaged file
        try:
            content = path.read_bytes()
            self._model = _Lite(content) if is_tflite(content) else _Onnx(content)
            self.facts: dict[str, Any] = self._model.facts
            self.labels: tuple[str, ...] = tuple(self.facts["labels"])
            self.size = int(self.facts["size"])
            self.crop_fraction: float | None = self.facts.get("crop_fraction")
            self.levels: Levels | None = tuple(self.facts.get("pixel_range", ())) or None
        except Exception as error:  # the runtimes' errors share no narrower base
            raise NetwrightError(
                f"{path} is unreadable or not a model that Netwright exported: "
                f"give a run's folder, or a whole copy of its {MODEL_FILE}, which repeating "
                "the run's command restores."
            ) from error
        self.channels: int = self._model.channels

    def probabilities(self, images: np.ndarray) -> np.ndarray:
        """Images × labels, for uint8 images (count, size, size, channels) that are already resized."""
        return _softmax(self._logits(images))

    def _logits(self, images: np.ndarray) -> np.ndarray:
        if images.dtype != np.uint8 or images.ndim != 4 or images.shape[1:3] != (self.size, self.size):
            raise NetwrightError(
                f"Got {images.dtype} images of shape {images.shape}: "
                f"give uint8 of shape (count, {self.size}, {self.size}, {self.channels})."
            )
        batches = [images[start : start + BATCH] for start in range(0, len(images), BATCH)]
        with _threads() as pool:
            return np.concatenate(
                [np.empty((0, len(self.labels)), np.float32), *pool.map(self._run, batches)]
            )

    def classify_dataset(
        self,
        dataset: Labelled,
        indices: Sequence[int] | np.ndarray,
        advance: Callable[[int], None] = lambda count: None,
        watched: Sequence[int] = (),
    ) -> Predictions:
        """Read from the original files, so that anyone with those and the model gets the same answers."""
        classes, probabilities = np.empty(len(indices), np.int64), np.empty(len(indices), np.float32)
        leaders = np.empty((len(indices), LEADERS if len(self.labels) > LEADERS else 0), np.int64)
        columns = np.empty((len(indices), len(watched)), np.float32)
        numbers = {name: number for number, name in enumerate(self.labels)}
        own = np.array([numbers.get(name, 0) for name in dataset.classes])[dataset.labels[indices]]
        losses = np.empty(len(indices), np.float32)
        for start in range(0, len(indices), CHUNK):
            rows = slice(start, start + CHUNK)
            chunk = self._logits(dataset.prepared(indices[rows], self.size, self.crop_fraction))
            shares = _softmax(chunk)
            classes[rows], probabilities[rows] = chunk.argmax(axis=1), shares.max(axis=1)
            columns[rows] = shares[:, list(watched)]
            leaders[rows] = np.argsort(-chunk, axis=1, kind="stable")[:, : leaders.shape[1]]
            losses[rows] = -np.log(shares[np.arange(len(chunk)), own[rows]].clip(min=1e-9))
            advance(len(chunk))
        return Predictions(classes, probabilities, leaders, columns, losses)

    def classify_files(self, files: Sequence[File]) -> Iterator[Prediction | UnreadableImageError]:
        """One outcome for each file, in order. A damaged file does not stop the others."""
        for chunk in batched(files, FILES_AT_ONCE, strict=False):
            # A thread decodes its own batch, so that one's Python code overlaps with another's inference.
            with warnings.catch_warnings(), _threads() as pool:
                warnings.filterwarnings("ignore", module="PIL")
                outcomes = list(pool.map(self._classify, batched(chunk, BATCH, strict=False)))
            for each in chain.from_iterable(outcomes):
                if isinstance(each, UnreadableImageError):
                    yield each
                else:
                    every = dict(zip(self.labels, each.tolist(), strict=True))
                    yield Prediction(self.labels[each.argmax()], float(each.max()), every)

    def _classify(self, files: Sequence[File]) -> list[np.ndarray | UnreadableImageError]:
        loaded = list(map(self._load, files))
        images = [each for each in loaded if isinstance(each, np.ndarray)]
        rows = iter(_softmax(self._run(np.stack(images))) if images else ())
        return [each if isinstance(each, UnreadableImageError) else next(rows) for each in loaded]

    def _load(self, file: File) -> np.ndarray | UnreadableImageError:
        try:
            return load_prepared(file, self.size, self.crop_fraction, self.levels)
        except UnreadableImageError as error:
            return error

    def _run(self, images: np.ndarray) -> np.ndarray:
        return self._model.logits(self._with_channels(images))

    def _with_channels(self, images: np.ndarray) -> np.ndarray:
        given = images.shape[3]
        if (given, self.channels) == (1, 3):
            return images.repeat(3, axis=3)
        if (given, self.channels) == (3, 1):
            return np.stack([np.asarray(Image.fromarray(image).convert("L")) for image in images])[..., None]
        if given != self.channels:
            raise NetwrightError(
                f"The model takes images of {self.channels} channels and these have {given}: "
                "give it data of the kind that it was trained on."
            )
        return images


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS))


def _model_path(source: Path) -> Path:
    if not source.exists():
        raise NetwrightError(f"{source} does not exist: give the folder of a finished run.")
    if not source.is_dir():
        return source
    if not (source / MODEL_FILE).is_file():
        raise NetwrightError(
            f"{source} has no {MODEL_FILE}: give the folder of a finished run, "
            "or repeat the command that started this one to finish it."
        )
    return source / MODEL_FILE
