"""What a report says, as plain data. Every part is optional: a section without data is left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from netwright.architectures.mobile import MobileArchitecture
from netwright.metrics import Answers
from netwright.report.thresholds import Abstention, Alarm


@dataclass(frozen=True)
class Epoch:
    loss: float  # mean training loss
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class Network:
    """The searched or the stock network. Accuracies run from 0 to 1 and are None until measured."""

    name: str  # for a stock network its common name, such as "MobileNetV3-Small"
    madds: int
    params: int
    resolution: int
    validation_accuracy: float | None = None
    test_predictions: np.ndarray | None = None  # the class given to each test image
    latency_ms: float | None = None
    file_bytes: int | None = None
    epochs: Sequence[Epoch] = ()
    architecture: MobileArchitecture | None = None
    test_log_losses: np.ndarray | None = None  # of each test image; older runs did not store them


@dataclass(frozen=True)
class Quantised:
    """An 8-bit copy of the shipped network."""

    kind: str  # "int8" or "TFLite"
    file: str
    test_accuracy: float
    file_bytes: int
    latency_ms: float | None  # unknown where the limit is for another device
    test_mean_recall: float | None = None
    arena_bytes: int | None = None  # the working memory that it needs


@dataclass(frozen=True)
class Estimate:
    """The evenly thinned parent at a multiple of the limits, before any training of its own."""

    multiple: float
    madds: int
    validation_accuracy: float


@dataclass(frozen=True)
class Candidate:
    """One evaluation. A failed one has no score."""

    madds: int
    params: int
    score: float | None  # higher is better
    validation_accuracy: float | None = None  # before any training of its own
    latency_ms: float | None = None
    predicted_score: float | None = None  # the surrogate's, made before the evaluation
    is_partial: bool = False  # scored on only some of the images, as it clearly could not win


@dataclass(frozen=True)
class Search:
    method: str
    score_name: str  # an axis label, such as "Negative log loss"
    candidates: Sequence[Candidate]  # in the order of evaluation
    control: Sequence[Candidate] = ()  # random candidates under the same limits
    estimates: Sequence[Estimate] = ()  # from the smallest multiple


@dataclass(frozen=True)
class Dag:
    operations: Sequence[str]  # of each node
    links: Sequence[tuple[int, int, int, int]]  # source node and block, destination node and block


@dataclass(frozen=True)
class Wiring:
    """A ReNAS network, and how its operations were chosen."""

    dags: Sequence[Dag]
    blocks: int  # channel blocks in a node
    operation_names: Sequence[str] = ()
    probabilities: np.ndarray | None = None  # steps × nodes (of all DAGs in order) × operations


@dataclass(frozen=True)
class Mistake:
    name: str  # of the file
    image: np.ndarray  # uint8, height × width × channels
    label: int
    predicted: int
    probability: float


@dataclass(frozen=True)
class Group:
    """Images that were taken to show one object."""

    size: int
    examples: Sequence[tuple[str, np.ndarray]]  # each one's name and pixels


@dataclass(frozen=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True)
class ReportContent:
    title: str  # the data's name
    classes: Sequence[str] = ()
    shipped: Literal["searched", "stock"] | None = None  # None until the run has finished
    searched: Network | None = None  # without a search or wiring: the architecture the user gave
    stock: Network | None = None
    test_labels: np.ndarray | None = None  # the true class of each test image
    test_groups: np.ndarray | None = None  # equal for test images of one object; by default all differ
    familiar: Sequence[int] = ()  # the places of the test images whose object seems to be in training too
    balanced: bool = False  # whether the objective, and every validation figure, is the mean recall
    no_stock: str = ""  # why there is no stock network
    groups: Sequence[Group] = ()
    alarms: Sequence[Alarm] = ()
    abstentions: Sequence[Abstention] = ()
    crop_fraction: float | None = None
    levels: Sequence[float] | None = None
    pretrained: bool = False  # whether the network descends from pretrained weights
    mistakes: Sequence[Mistake] = ()  # of the shipped network; see `most_confident_mistakes`
    quantised: Sequence[Quantised] = ()
    limits: Mapping[str, float] = field(default_factory=dict)  # by their names in `LIMITS`
    latency_note: str = ""  # how latency was measured, such as "1 thread of AMD EPYC 7B13"
    search: Search | None = None
    wiring: Wiring | None = None
    split_sizes: Mapping[str, int] = field(default_factory=dict)  # {"Training": 2200, ...}
    skipped: Sequence[Skipped] = ()
    notices: Sequence[str] = ()  # anything else about the data, such as duplicates
    folder: str = "."  # the run's folder, as the user typed it
    command: Sequence[str] = ()  # the words that repeat the run: ("netwright", "search", ...)
    settings: Mapping[str, str] = field(default_factory=dict)  # seed, versions, device, time taken

    @property
    def shipped_network(self) -> Network | None:
        return {"searched": self.searched, "stock": self.stock, None: None}[self.shipped]

    @property
    def measure(self) -> str:
        return "mean recall" if self.balanced else "accuracy"

    def answers(self, network: Network | None) -> Answers | None:
        """What the network said of the test images, once that is known."""
        if network is None or network.test_predictions is None or self.test_labels is None:
            return None
        groups = np.arange(len(self.test_labels)) if self.test_groups is None else self.test_groups
        return Answers(self.test_labels, network.test_predictions, groups)


def most_confident_mistakes(
    labels: np.ndarray, predictions: np.ndarray, probabilities: np.ndarray, count: int = 12
) -> np.ndarray:
    """The places of the images that deserve a `Mistake`, worst first, given each prediction's probability."""
    wrong = np.flatnonzero(predictions != labels)
    return wrong[np.argsort(-probabilities[wrong], kind="stable")[:count]]
