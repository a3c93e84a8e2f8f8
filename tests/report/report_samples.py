"""Made-up runs, shaped like real ones."""

from dataclasses import replace

import numpy as np

from netwright.architectures.parents import LARGE, SMALL
from netwright.carving.space import CarvedSpace
from netwright.report import content as parts
from netwright.report import thresholds

HOSTILE = [
    "<script>document.title='hacked'</script>",
    '"><img src=x onerror=alert(1)>',
    "$\\frac{a$ {{ 7 * 7 }} &amp;",
    "\u202eشقائق النعمان",
    "向日葵 " + "very_long_" * 30,
    "caf\udce9 </td></table></style>",
]
OPERATIONS = [f"{kind} {side}×{side}" for kind in ("conv", "separable") for side in (3, 5, 7)]


def candidates(generator, count, climb):
    madds = generator.uniform(8e6, 3e7, count)
    quality = 0.1 * np.log(madds / 3e7) + generator.normal(0, 0.03, count) + np.linspace(0, climb, count)
    return [
        parts.Candidate(
            int(cost),
            int(cost / 30),
            score=2 * value - 0.7,
            validation_accuracy=0.76 + value,
            latency_ms=cost / 3e7 + generator.uniform(0, 0.2),
            predicted_score=2 * value - 0.7 + generator.normal(0, 0.05) if number >= 10 else None,
        )
        for number, (cost, value) in enumerate(zip(madds, quality, strict=True))
    ]


def network(generator, name, architecture, labels, classes, accuracy):
    wrong = (
        labels + generator.choice([1, 1, 1, 2, 3], len(labels)) % (classes - 1) + (classes == 2)
    ) % classes
    is_right = generator.random(len(labels)) < accuracy
    return parts.Network(
        name,
        *architecture.cost(),
        architecture.resolution,
        validation_accuracy=accuracy,
        test_predictions=np.where(is_right, labels, wrong),
        test_log_losses=np.where(is_right, 0.08, 1.9),
        latency_ms=architecture.cost().madds / 2.6e7,
        file_bytes=4 * architecture.cost().params,
        epochs=[parts.Epoch(1.2 * 0.8**epoch, accuracy - 0.1 * 0.7**epoch) for epoch in range(12)],
        architecture=architecture,
    )


def finished_search(classes, images=550):
    generator = np.random.default_rng(0)
    labels = generator.integers(len(classes), size=images)
    space = CarvedSpace(replace(LARGE.architecture, classes=len(classes)), (128,))
    carved = space.decode(
        {
            name: choices[(len(choices) - 1) // 2 + 1 - (len(choices) != 2)]
            for name, choices in space.genes.items()
        }
    )
    stock = replace(SMALL.architecture, classes=len(classes), resolution=160)
    searched = network(generator, "searched", carved, labels, len(classes), 0.93)
    predictions = searched.test_predictions
    picture = generator.integers(256, size=(64, 64, 3), dtype=np.uint8)
    return parts.ReportContent(
        title=classes[0],
        classes=classes,
        shipped="searched",
        searched=searched,
        stock=network(generator, SMALL.title, stock, labels, len(classes), 0.87),
        test_labels=labels,
        mistakes=[
            parts.Mistake(
                f"photos/{classes[labels[row]]}/{row}.jpg", picture, labels[row], predictions[row], 0.9
            )
            for row in parts.most_confident_mistakes(labels, predictions, generator.random(images))
        ],
        test_groups=np.arange(images) // 2,
        groups=[parts.Group(9, [(f"photos/{name}/1.jpg", picture) for name in classes[:6]])],
        alarms=[
            each
            for label in range(min(len(classes), thresholds.MOST_CLASSES))
            for each in thresholds.alarms(label, *generator.random((3, 30)))
        ],
        abstentions=thresholds.abstentions(generator.uniform(0.3, 0.98, images), labels == predictions),
        pretrained=True,
        quantised=[
            parts.Quantised("int8", "model.int8.onnx", 0.92, 900_000, 0.9),
            parts.Quantised("TFLite", "model.tflite", 0.915, 950_000, 1.1, 0.91, arena_bytes=201_344),
        ],
        limits={"madds": 32_000_000},
        latency_note="1 thread of a test CPU",
        search=parts.Search(
            "henas",
            "Negative log loss",
            [*candidates(generator, 59, 0.1), parts.Candidate(10**7, 10**5, None)],
            candidates(generator, 60, 0),
            [
                parts.Estimate(multiple, int(multiple * 31e6), accuracy)
                for multiple, accuracy in {0.25: 0.52, 0.5: 0.7, 1: 0.78, 2: 0.83}.items()
            ],
        ),
        split_sizes={"Training": 4 * images, "Validation": images, "Test": images},
        skipped=[parts.Skipped(f"photos/{name}/broken.jpg", "empty file") for name in classes[:30]],
        notices=[f"Two identical images are both in {classes[0]}."],
        folder=f"runs/{classes[0]}",
        command=["netwright", "search", classes[0], "--max-madds", "32M", "--out", f"runs/{classes[0]}"],
        settings={"Seed": "0", "Device": "cpu", "Data": classes[0]},
    )


def finished_renas(classes):
    generator = np.random.default_rng(0)
    links = [(i, a, j, b) for j in range(8) for i in range(j) for a in range(4) for b in range(4)]
    dags = [
        parts.Dag(list(generator.choice(OPERATIONS, 8)), [link for link in links if generator.random() < 0.5])
        for _ in range(3)
    ]
    odds = np.exp(generator.normal(0, 0.1, (200, 24, 6)).cumsum(axis=0))
    wiring = parts.Wiring(dags, 4, OPERATIONS, odds / odds.sum(axis=2, keepdims=True))
    run = finished_search(classes)
    return replace(
        run, stock=None, search=None, wiring=wiring, searched=replace(run.searched, architecture=None)
    )
