"""A dataset's summary, as a document and in words."""

from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.data.listing import SPLIT_NAMES, printable, some
from netwright.data.mirroring import names_allow_mirroring
from netwright.data.splits import sets_of_equals

if TYPE_CHECKING:
    from netwright.data.dataset import Divided

CLASSES_SHOWN = 12
GROUPS_SHOWN = 3
EVIDENCE = {
    "column": "by the column {column}",
    "features": "as copies or as views of one object",
    "thumbnails": "as copies or video frames",
    "pixels": "as identical",
}


def summarise(data: Divided) -> dict[str, Any]:
    """What `netwright check --json` prints."""
    division, listing = data.division, data.listing

    def counts(labels: np.ndarray) -> dict[str, int]:
        return dict(zip(data.classes, np.bincount(labels, minlength=len(data.classes)).tolist(), strict=True))

    def entries(indices: np.ndarray) -> list[dict[str, str]]:
        labels, splits = data.labels[indices], division.splits[indices]
        return [
            {"path": data.names[index], "label": data.classes[label], "split": SPLIT_NAMES[split]}
            for index, label, split in zip(indices, labels, splits, strict=True)
        ]

    duplicates = sets_of_equals(data.digests[:, 0])
    return {
        "source": listing.origin,
        "images": len(data.labels),
        "classes": counts(data.labels),
        "lost_classes": sorted(set(listing.classes) - set(data.classes)),
        "splits": {
            name: {
                "images": len(indices),
                "given": bool((data.given == split).any()),
                "groups": len(np.unique(division.groups[indices])),
                "classes": counts(data.labels[indices]),
            }
            for split, name in enumerate(SPLIT_NAMES)
            for indices in [np.flatnonzero(division.splits == split)]
        },
        "native_side": data.native_side,
        "channels": data.channels,
        "pixel_range": listing.levels and list(listing.levels),
        "mirror_safe": names_allow_mirroring(data.classes),
        "grouped_by": division.evidence,
        "group_column": listing.group_column,
        "groups": [
            entries(group) for group in sorted(sets_of_equals(division.groups), key=len, reverse=True)
        ],
        "familiar": entries(division.familiar),
        "notices": list(listing.notices),
        "skipped": [record._asdict() for record in data.skipped],
        "duplicates": list(map(entries, duplicates)),
        "conflicts": [entries(group) for group in duplicates if np.ptp(data.labels[group])],
        "fingerprint": data.fingerprint,
    }


def notices(summary: dict[str, Any]) -> list[str]:
    """What the terminal and the report both say of the data, in whole sentences."""
    groups, column = summary["groups"], summary["group_column"]
    evidence = EVIDENCE[summary["grouped_by"]].format(column=column)
    if column and summary["grouped_by"] != "column":
        evidence = f"{EVIDENCE['column'].format(column=column)} or, where that is empty, {evidence}"
    said = [*summary["notices"], f"No images were grouped {evidence}."]
    if groups:
        said[-1] = (
            f"{sum(map(len, groups)):,} images were grouped {evidence}, at most {len(groups[0]):,} "
            "together. No split made here separates a group."
        )
    if summary["grouped_by"] == "thumbnails":
        said.append("Without a pretrained network, other views of one object are not recognised.")
    for name, split in summary["splits"].items():
        if familiar := [image["path"] for image in summary["familiar"] if image["split"] == name]:
            cause = "The given splits are kept" if split["given"] else "Some classes have too few objects"
            said.append(
                f"{cause}: {len(familiar):,} of the {split['images']:,} {name} images seem to show an object "
                f"that is in training too, which flatters their accuracy. One is {familiar[0]}."
            )
    if lost := summary["lost_classes"]:
        said.append(f"These classes are left out, as none of their images can be read: {some(lost)}.")
    if untested := [name for name, count in summary["splits"]["test"]["classes"].items() if not count]:
        said.append(f"These classes have no test images, so they are not in the figures: {some(untested)}.")
    if levels := summary["pixel_range"]:
        said.append("In images of more than 8 bits, {:g} is read as black and {:g} as white.".format(*levels))
    return said


def describe(summary: dict[str, Any], most: int) -> str:
    classes, splits = summary["classes"], summary["splits"]
    channels = "" if summary["channels"] == 3 else f", {summary['channels']} channels"
    sizes = [f"{part['images']:,} {name}{' (given)' * part['given']}" for name, part in splits.items()]
    lines = [
        f"{summary['source']}: {summary['images']:,} images in {len(classes):,} classes, "
        f"short side typically {summary['native_side']} px{channels}",
        f"Classes: {some((f'{name} ({count:,})' for name, count in classes.items()), CLASSES_SHOWN)}",
        f"Splits: {', '.join(sizes)}",
        *notices(summary),
    ]
    if not summary["mirror_safe"]:
        lines.append("The class names suggest digits, letters or directions, which mirroring would harm.")
    leaks = [group for group in summary["duplicates"] if len({image["split"] for image in group}) > 1]
    findings = {
        "Groups": [_members(group, "split") for group in summary["groups"]],
        "Skipped files": [f"{file['path']}: {file['reason']}" for file in summary["skipped"]],
        "Sets of identical images": [_members(group, "split") for group in summary["duplicates"]],
        "Of these, under different labels": [_members(group, "label") for group in summary["conflicts"]],
        "Of these, across the given splits, which flatters accuracy": [_members(g, "split") for g in leaks],
    }
    for title, items in findings.items():
        if items:
            shown = min(most, GROUPS_SHOWN) if title == "Groups" else most
            more = " (netwright check --json lists all)" if len(items) > shown else ""
            lines += [f"{title}: {len(items):,}{more}", *(f"  {item}" for item in items[:shown])]
    return "\n".join(map(printable, lines))


def _members(group: list[dict[str, str]], detail: str) -> str:
    return some((f"{image['path']} ({image[detail]})" for image in group), 3)
