"""A whole dataset, ready to stage: read, merged, cleaned, checked for leaks and split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.audit.fingerprints import Fingerprints, fingerprint
from pipeline.data.audit.leaks import Relations, relate, require_auditable
from pipeline.data.classes import Renames, require_classes
from pipeline.data.formats.yolo import relative_names
from pipeline.data.images import find_images
from pipeline.data.labelset import UNSPLIT, LabelSet, concatenate, header_or_none
from pipeline.data.layout import find_splits
from pipeline.data.presets import resolve
from pipeline.data.splits import complete_splits
from pipeline.errors import InputError

SMALLEST_SIDE = 10  # Ultralytics skips smaller images


@dataclass(frozen=True)
class Dataset:
    labels: LabelSet  # all splits together
    splits: Array  # (images,) "train", "val" or "test"
    prints: Fingerprints
    relations: Relations
    published: bool  # whether every image is in the split that its publisher chose

    def rows(self, split: str) -> Array:
        return np.flatnonzero(self.splits == split)


def fire_free(paths: Sequence[Path]) -> LabelSet:
    sizes = np.array([header[:2] if (header := header_or_none(path)) else (0, 0) for path in paths])
    return LabelSet(relative_names(paths), list(paths), sizes, [], Boxes())


def load_dataset(
    sources: Sequence[str],
    renames: Renames | None = None,
    negatives: Path | Sequence[Path] | None = None,
    resplit: bool = False,
    seed: int = 0,
) -> Dataset:
    """`negatives`, a folder or a list of images, join the training split as backgrounds."""
    if not sources:
        raise InputError("Missing data=. Give a data.yaml, a folder, a zip or a preset.")
    parts: list[tuple[int, str, LabelSet]] = []
    for origin, source in enumerate(sources):
        path, own_renames = resolve(source)
        for split, read in find_splits(path).items():
            part = read().renamed(own_renames)
            prefix = f"set{origin + 1}/" * (len(sources) > 1)
            parts.append(
                (origin, UNSPLIT if resplit else split, replace(part, files=[prefix + name for name in part.files]))
            )
    if negatives:
        part = fire_free(find_images(negatives.absolute()) if isinstance(negatives, Path) else negatives)
        parts.append((len(sources), "train", replace(part, files=[f"negatives/{name}" for name in part.files])))
    labels = concatenate([part for _, _, part in parts])
    require_auditable(len(labels))
    require_classes(renames or {}, labels.names, "rename")
    labels = labels.renamed(renames or {})
    origins, published = (np.repeat([part[at] for part in parts], [len(part[2]) for part in parts]) for at in (0, 1))

    prints = fingerprint(labels.image_paths())
    tiny = prints.readable & (labels.sizes.min(axis=1) < SMALLEST_SIDE)
    labels = labels.noting("unreadable_images", [labels.where(image) for image in np.flatnonzero(~prints.readable)])
    labels = labels.noting("tiny_images", [labels.where(image) for image in np.flatnonzero(tiny)])
    kept = np.flatnonzero(prints.readable & ~tiny)
    labels, prints, published = labels.take(kept), prints[kept], published[kept]
    crowds = labels.boxes.crowd  # YOLO has no way to say "ignore this region"
    labels = labels.noting("crowd_boxes", [labels.where(image) for image in labels.boxes.images[crowds]])
    labels = replace(labels, boxes=labels.boxes[~crowds]).cleaned()
    if not len(labels.boxes):
        raise InputError(f"{', '.join(sources)}: no readable image has a box.")

    relations = relate(labels.files, prints, origins[kept])
    splits = complete_splits(labels, published, relations.groups, seed)
    return Dataset(labels, splits, prints, relations, bool((splits == published).all()))
