"""What is in a dataset, and what is wrong with it: the content of audit.json."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.data.dataset import Dataset
from pipeline.data.labelset import FINDINGS, LabelSet, describe_findings
from pipeline.errors import examples
from pipeline.metrics.protocols import COCO

WHOLE_FRAME_AREA, NEARLY_ALWAYS = 0.8, 0.8


def audit(dataset: Dataset, staged: Mapping[str, LabelSet]) -> dict[str, Any]:
    labels = dataset.labels
    files = np.empty(len(labels), object)
    for split, part in staged.items():
        files[dataset.rows(split)] = part.files
    leaks = [
        {
            "split": str(dataset.splits[leak.image]),
            "file": files[leak.image],
            "train_file": files[leak.partner],
            "kind": leak.kind,
            "similarity": leak.similarity,
        }
        for leak in dataset.relations.leaks(dataset.splits)
    ]
    splits = {split: _counts(part) for split, part in staged.items()}
    for split, counts in splits.items():
        counts["leaked_images"] = sum(leak["split"] == split for leak in leaks)
    whole_frame = _whole_frame_classes(labels)
    absent = {
        split: names
        for split, counts in splits.items()
        if (names := [name for name, count in counts["boxes_per_class"].items() if not count])
    }

    warnings = [
        f"{counts['leaked_images']} of {counts['images']} {split} images leak from train, so scores on {split} "
        "flatter the model. resplit=true keeps related images together."
        for split, counts in splits.items()
        if counts["leaked_images"]
    ]
    warnings += [
        f"Class {name!r} is nearly always the whole frame: it tags the image and marks no object. "
        f"Drop it with rename={{{name}:null}}."
        for name in whole_frame
    ]
    warnings += [f"{split} has no box of {examples(names)}." for split, names in absent.items()]
    if not any(counts["fire_free_images"] for counts in splits.values()):
        warnings.append("Every image has a box, so false alarms can't be learned or measured. Add negatives=FOLDER.")
    return {
        "digest": labels.digest(dataset.prints.digests, dataset.splits),
        "classes": labels.names,
        "published_splits": dataset.published,
        "warnings": warnings + describe_findings(labels),
        "splits": splits,
        "whole_frame_classes": whole_frame,
        "absent_classes": absent,
        "findings": {kind: labels.findings.get(kind, []) for kind in FINDINGS},
        "leak_kinds": dict(Counter(leak["kind"] for leak in leaks)),
        "leaks": leaks,
        "groups": {
            split: dict(zip(part.files, dataset.relations.groups[dataset.rows(split)].tolist()))
            for split, part in staged.items()
        },
    }


def _counts(labels: LabelSet) -> dict[str, Any]:
    boxes = labels.boxes
    fire_free = len(labels) - len(np.unique(boxes.images))
    sizes = np.searchsorted([size.largest for size in COCO.sizes[1:-1]], boxes.box_area)
    return {
        "images": len(labels),
        "fire_free_images": fire_free,
        "fire_free_share": fire_free / len(labels),
        "boxes": len(boxes),
        "boxes_per_class": dict(zip(labels.names, np.bincount(boxes.classes, minlength=len(labels.names)).tolist())),
        "box_sizes": {size.name: int((sizes == index).sum()) for index, size in enumerate(COCO.sizes[1:])},
    }


def _whole_frame_classes(labels: LabelSet) -> list[str]:
    boxes = labels.boxes
    whole = boxes.box_area >= WHOLE_FRAME_AREA * labels.sizes[boxes.images].prod(axis=1)
    return [
        name
        for index, name in enumerate(labels.names)
        if len(own := whole[boxes.classes == index]) >= 3 and own.mean() >= NEARLY_ALWAYS
    ]
