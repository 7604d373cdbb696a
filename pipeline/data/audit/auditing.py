"""Counts what is in a dataset, and words what is wrong with it."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from pipeline.data.audit.findings import Audit, LeakedImage, SplitCounts
from pipeline.data.dataset import Dataset
from pipeline.data.labelset import FINDINGS, LabelSet, describe_findings
from pipeline.errors import examples
from pipeline.metrics.protocols import COCO

WHOLE_FRAME_AREA, NEARLY_ALWAYS = 0.8, 0.8


def audit(dataset: Dataset, staged: Mapping[str, LabelSet], tiles: int = 0) -> Audit:
    """`staged` are the dataset's splits under their staged names, and `tiles` were added to train."""
    labels = dataset.labels
    files = np.empty(len(labels), object)
    for split, part in staged.items():
        files[dataset.rows(split)] = part.files
    leaks = [
        LeakedImage(str(dataset.splits[leak.image]), files[leak.image], files[leak.partner], leak.kind, leak.similarity)
        for leak in dataset.relations.leaks(dataset.splits)
    ]
    leaked = Counter(leak.split for leak in leaks)
    splits = {
        split: _counts(
            part, leaked[split], int(dataset.negative[dataset.rows(split)].sum()), tiles if split == "train" else 0
        )
        for split, part in staged.items()
    }
    whole_frame = _whole_frame_classes(labels)
    absent = {
        split: names
        for split, counts in splits.items()
        if (names := [name for name, count in counts.boxes_per_class.items() if not count])
    }
    return Audit(
        digest=labels.digest(dataset.prints.digests, dataset.splits),
        classes=labels.names,
        published_splits=dataset.published,
        warnings=[*_warnings(dataset, splits, whole_frame, absent), *dataset.warnings, *describe_findings(labels)],
        splits=splits,
        whole_frame_classes=whole_frame,
        absent_classes=absent,
        findings={kind: labels.findings.get(kind, []) for kind in FINDINGS},
        leak_kinds=dict(Counter(leak.kind for leak in leaks)),
        leaks=leaks,
        groups={
            split: dict(zip(part.files, dataset.relations.groups[dataset.rows(split)].tolist()))
            for split, part in staged.items()
        },
        sources=list(dataset.sources),
    )


def _warnings(
    dataset: Dataset, splits: Mapping[str, SplitCounts], whole_frame: list[str], absent: Mapping[str, list[str]]
) -> Iterator[str]:
    if obstacle := dataset.obstacle():
        yield f"This can't be trained on as it is. {obstacle}"
    for split, counts in splits.items():
        if counts.leaked_images:
            yield (
                f"{counts.leaked_images} of {counts.images} {split} images leak from train, so scores on {split} "
                "flatter the model. resplit=true keeps related images together."
            )
    for name in whole_frame:
        yield (
            f"Class {name!r} is nearly always the whole frame: it tags the image and marks no object. "
            f"Drop it with rename={{{name}:null}}."
        )
    if len(dataset.labels.boxes):
        yield from (f"{split} has no box of {examples(names)}." for split, names in absent.items())
    lacking = [split for split, counts in splits.items() if not counts.fire_free_images]
    if len(lacking) == len(splits):
        yield "No image is fire-free, so false alarms can't be learned or measured. Add negatives=FOLDER."
    else:
        yield from (f"{split} has no fire-free image, so {_WITHOUT_FIRE_FREE[split]}" for split in lacking)


_WITHOUT_FIRE_FREE = {
    "train": "the model is never shown a scene without fire. Add negatives=FOLDER.",
    "val": "thresholds are chosen without seeing a false alarm. Add negatives=FOLDER, with several scenes in it.",
    "test": "it can't measure false alarms. Give run test_negatives=FOLDER, or evaluate negatives=FOLDER.",
}


def _counts(labels: LabelSet, leaked: int, negatives: int, tiles: int) -> SplitCounts:
    boxes = labels.boxes
    fire_free = len(labels) - len(np.unique(boxes.images))
    sizes = np.searchsorted([size.largest for size in COCO.sizes[1:-1]], boxes.box_area)
    return SplitCounts(
        images=len(labels),
        fire_free_images=fire_free,
        fire_free_share=fire_free / len(labels),
        boxes=len(boxes),
        boxes_per_class=dict(zip(labels.names, np.bincount(boxes.classes, minlength=len(labels.names)).tolist())),
        box_sizes={size.name: int((sizes == index).sum()) for index, size in enumerate(COCO.sizes[1:])},
        leaked_images=leaked,
        negatives=negatives,
        tiles=tiles,
    )


def _whole_frame_classes(labels: LabelSet) -> list[str]:
    boxes = labels.boxes
    whole = boxes.box_area >= WHOLE_FRAME_AREA * labels.sizes[boxes.images].prod(axis=1)
    return [
        name
        for index, name in enumerate(labels.names)
        if len(own := whole[boxes.classes == index]) >= 3 and own.mean() >= NEARLY_ALWAYS
    ]
