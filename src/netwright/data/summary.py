"""A dataset's summary in words."""

from typing import Any

from netwright.data.listing import printable, some

CLASSES_SHOWN = 12


def describe(summary: dict[str, Any], most: int) -> str:
    classes, splits = summary["classes"], summary["splits"]
    channels = "" if summary["channels"] == 3 else f", {summary['channels']} channels"
    sizes = [f"{part['images']:,} {name}{' (given)' * part['given']}" for name, part in splits.items()]
    lines = [
        f"{summary['source']}: {summary['images']:,} images in {len(classes):,} classes, "
        f"short side typically {summary['native_side']} px{channels}",
        f"Classes: {some((f'{name} ({count:,})' for name, count in classes.items()), CLASSES_SHOWN)}",
        f"Splits: {', '.join(sizes)}",
    ]
    if untested := [name for name, count in splits["test"]["classes"].items() if not count]:
        lines.append(f"No test images, so not in the accuracy: {some(untested)}")
    if not summary["mirror_safe"]:
        lines.append("The class names suggest digits, letters or directions, which mirroring would harm.")
    leaks = [group for group in summary["duplicates"] if len({image["split"] for image in group}) > 1]
    findings = {
        "Skipped files": [f"{file['path']}: {file['reason']}" for file in summary["skipped"]],
        "Sets of identical images": [_twins(group, "split") for group in summary["duplicates"]],
        "Of these, under different labels": [_twins(group, "label") for group in summary["conflicts"]],
        "Of these, across the given splits, which flatters accuracy": [_twins(g, "split") for g in leaks],
    }
    for title, items in findings.items():
        if items:
            more = " (netwright check --json lists all)" if len(items) > most else ""
            lines += [f"{title}: {len(items):,}{more}", *(f"  {item}" for item in items[:most])]
    return "\n".join(map(printable, lines))


def _twins(group: list[dict[str, str]], detail: str) -> str:
    return some((f"{image['path']} ({image[detail]})" for image in group), 3)
