"""A whole dataset, ready to stage: read, merged, cleaned, checked for leaks and split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.fingerprints import Fingerprints, fingerprint
from pipeline.data.audit.related import Relations, relate, require_auditable
from pipeline.data.classes import Renames, require_classes
from pipeline.data.labelset import SPLITS, UNSPLIT, LabelSet, concatenate, fire_free
from pipeline.data.merging import class_warnings
from pipeline.data.opening import Data
from pipeline.data.splits import complete_splits, draws_of, with_negatives
from pipeline.errors import InputError, examples

SMALLEST_SIDE = 10  # Ultralytics skips smaller images


@dataclass(frozen=True)
class Dataset:
    sources: Sequence[str]
    labels: LabelSet  # all splits together
    splits: Array  # (images,) "train", "val" or "test"
    negative: Array  # (images,) whether it came from `negatives=`
    prints: Fingerprints
    relations: Relations
    published: bool  # whether every labelled image is in the split that its publisher chose
    warnings: Sequence[str]

    def rows(self, split: str) -> Array:
        return np.flatnonzero(self.splits == split)

    def parts(self) -> dict[str, LabelSet]:
        """Each split that has an image."""
        return {split: self.labels.take(self.rows(split)) for split in SPLITS if split in self.splits}

    def obstacle(self) -> str | None:
        """Why it can be audited but not trained on, if so."""
        labelled, boxed = self.splits[~self.negative], self.splits[self.labels.boxes.images]
        if not len(boxed):
            return "No readable image has a box. Label some, or merge it with a labelled dataset: data=[a,b]."
        if "train" not in labelled:
            return "It has no train split. Give resplit=true."
        if "val" not in labelled:
            return (
                "There aren't enough unrelated images for both training and validation; frames of one camera or video "
                "count as one. Add other scenes, or merge it with another dataset: data=[a,b]."
            )
        for split in ("train", "val"):
            if split not in boxed:
                return f"No {split} image has a box. Check its labels, or give resplit=true."
        return None

    def require_trainable(self) -> None:
        if obstacle := self.obstacle():
            raise InputError(f"{', '.join(self.sources)}: {obstacle}")


@dataclass(frozen=True)
class _Part:
    origin: int  # its place in `data=`; the negatives come last
    split: str
    labels: LabelSet


def load_dataset(
    sources: Sequence[str],
    renames: Renames | None = None,
    negatives: Sequence[Path] = (),
    resplit: bool = False,
    seed: int = 0,
) -> Dataset:
    """`negatives` are fire-free image files. They join train, and some join val."""
    parts, warnings = _read(sources, renames or {})
    if negatives:
        parts.append(_Part(len(sources), UNSPLIT, _below("negatives", _fire_free(negatives))))
    labels = concatenate([part.labels for part in parts])
    require_auditable(len(labels))
    counts = [len(part.labels) for part in parts]
    origins = np.repeat([part.origin for part in parts], counts)
    published = np.repeat([UNSPLIT if resplit else part.split for part in parts], counts)

    prints = fingerprint(labels.image_paths())
    labels, kept = _usable(labels, prints)
    prints, origins, published = prints[kept], origins[kept], published[kept]
    negative = origins == len(sources)
    own = np.flatnonzero(~negative)
    if not len(own):
        raise InputError(f"{', '.join(sources)}: no image is readable, and at least {SMALLEST_SIDE} pixels a side.")

    relations = relate(labels.files, prints, origins)
    draws = draws_of(labels.files, origins, prints.digests, relations.groups, seed)
    splits = np.full(len(labels), UNSPLIT, "U5")
    splits[own] = complete_splits(labels.take(own), published[own], relations.groups[own], draws[own])
    splits = with_negatives(splits, relations.groups, draws)
    as_published = bool((splits == published)[own].all())

    # Training on these would leak, and scoring them would change the test set.
    tested = negative & (splits == "test")
    copies = relations.keys["exact copy"]
    burning = negative & np.isin(copies, copies[labels.boxes.images])
    if burning.any():
        names = examples([labels.where(image) for image in np.flatnonzero(burning)])
        warnings.append(f"{burning.sum()} negatives are copies of images that have boxes, and are left out: {names}.")
    kept = np.flatnonzero(~tested & ~burning)
    labels = _noting(labels, "tested_negatives", tested & ~burning).take(kept)
    return Dataset(
        sources, labels, splits[kept], negative[kept], prints[kept], relations.take(kept), as_published, warnings
    )


def _read(sources: Sequence[str], renames: Renames) -> tuple[list[_Part], list[str]]:
    """Every split of every source with its classes renamed, and the warnings on those classes."""
    if not sources:
        raise InputError("Missing data=. Give a data.yaml, a folder, a zip or a preset.")
    sets = [Data.open(source).read_all() for source in sources]
    names = dict.fromkeys(name for splits in sets for labels in splits.values() for name in labels.names)
    require_classes(renames, list(names), "rename")
    parts, wholes = [], []
    for origin, (source, splits) in enumerate(zip(sources, sets)):
        renamed = {split: labels.renamed(renames) for split, labels in splits.items()}
        wholes.append((source, concatenate(list(renamed.values()))))
        for split, labels in renamed.items():
            parts.append(_Part(origin, split, _below(f"set{origin + 1}", labels) if len(sources) > 1 else labels))
    return parts, class_warnings(wholes)


def _fire_free(paths: Sequence[Path]) -> LabelSet:
    """Named by one folder at the most, since they may come from all over the disk."""
    several = len({path.parent for path in paths}) > 1
    files = [f"{path.parent.name or 'root'}/{path.name}" if several else path.name for path in paths]
    return replace(fire_free(paths), files=files)


def _below(folder: str, labels: LabelSet) -> LabelSet:
    return replace(labels, files=[f"{folder}/{name}" for name in labels.files])


def _usable(labels: LabelSet, prints: Fingerprints) -> tuple[LabelSet, Array]:
    """What can be trained on, with the rest noted, and which of the images those are."""
    tiny = prints.readable & (labels.sizes.min(axis=1) < SMALLEST_SIDE)
    labels = _noting(_noting(labels, "unreadable_images", ~prints.readable), "tiny_images", tiny)
    kept = np.flatnonzero(prints.readable & ~tiny)
    labels = labels.take(kept)
    written = labels.boxes
    # YOLO has no way to say "ignore this region".
    labels = labels.noting("crowd_boxes", [labels.where(image) for image in written.images[written.crowd]])
    labels = replace(labels, boxes=written[~written.crowd]).cleaned()
    # An image that has lost all its boxes still shows what they marked, so it must not pass for fire-free.
    emptied = np.isin(np.arange(len(labels)), np.setdiff1d(written.images, labels.boxes.images))
    return _noting(labels, "boxless_images", emptied).take(np.flatnonzero(~emptied)), kept[~emptied]


def _noting(labels: LabelSet, kind: str, images: Array) -> LabelSet:
    return labels.noting(kind, [labels.where(image) for image in np.flatnonzero(images)])
