"""Labelled images, whatever format they came from."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import ClassMap, Renames, name_key
from pipeline.data.images import Header, UnreadableImage, read_header
from pipeline.data.names import relative_names
from pipeline.errors import InputError, examples

SPLITS = ("train", "val", "test")
UNSPLIT = ""
MAX_BOXES_PER_IMAGE, MAX_CLASSES = 10_000, 2_000
Findings = dict[str, list[str]]  # kind of problem -> where it was seen
FINDINGS = {
    "unreadable_images": "Unreadable images, left out",
    "tiny_images": "Images with a side under 10 pixels, left out",
    "orphan_labels": "Labels with no image",
    "size_differs_from_label": "Images resized or turned since labelling, with boxes moved to fit",
    "clipped_boxes": "Boxes that reach outside their image, clipped",
    "degenerate_boxes": "Boxes with no area, dropped",
    "duplicate_boxes": "Repeated boxes, dropped",
    "crowd_boxes": "Crowd regions, dropped because YOLO has none",
    "tested_negatives": "Negatives that are related to a test image, left out",
    "skipped_images": "Images with no prediction, left out by missing=skip",
    "unpredicted_images": "Labelled images with no prediction at all, scored as missed",
    "other_class_lists": "Class lists that differ from data.yaml; one is followed only if data.yaml has all its names",
    "unlabelled_images": "Images with no label file or row, counted as fire-free",
    "distant_labels": "Label files matched by name alone, to an image in an unlike folder",
    "shared_labels": "Label files that two images of one stem, such as a.jpg and a.png, both took",
    "unlisted_images": "Images that the labels and splits don't cover, left out",
    "unfinished_images": "Images whose labelling was skipped or not submitted, left out",
    "boxless_images": "Images marked only by tags, points or lines, left out",
    "boxless_shapes": "Points and lines, dropped because they enclose nothing",
    "relabelled_images": "Images labelled more than once, with the ground truth or else the latest kept",
    "extra_columns": "Label files with keypoints or track ids after each box, read as boxes",
    "list_gaps": "Split lists that are empty or name a missing image",
    "model_labelled": "Datasets marked as model-labelled, whose boxes need correcting before use",
    "unused_labels": "Label files of a second format, not read",
    "unused_files": "Other files, not used",
}


@dataclass(frozen=True, eq=False)
class LabelSet:
    """Images and their boxes. `boxes.images` index `files`, and `boxes.classes` index `names`."""

    files: list[str]  # each image's name inside its split, with forward slashes
    paths: list[Path | None]  # None where the image itself isn't there
    sizes: Array  # (images, 2) upright width and height; 0 where unknown
    names: list[str]
    boxes: Boxes  # in pixels wherever the image's size is known
    unsized_unit: Literal["pixels", "normalised"] = "pixels"  # of the boxes in the other images
    findings: Findings = field(default_factory=dict)
    image_ids: list[int | str] | None = None  # COCO's
    class_ids: list[int] | None = None  # COCO's, or YOLO's positions; None where classes have only names

    def __post_init__(self) -> None:
        self.require_within_limits(self.boxes)

    def require_within_limits(self, boxes: Boxes) -> None:
        """For its own boxes, or predictions on its images."""
        if len(self.names) > MAX_CLASSES:
            raise InputError(f"There are {len(self.names):,} classes, over the limit of {MAX_CLASSES:,}.")
        counts = np.bincount(boxes.images, minlength=1)
        if counts.max() > MAX_BOXES_PER_IMAGE:
            name = self.files[counts.argmax()]
            raise InputError(f"{name} has {counts.max():,} boxes, over the limit of {MAX_BOXES_PER_IMAGE:,} an image.")

    def __len__(self) -> int:
        return len(self.files)

    @property
    def is_normalised(self) -> bool:
        """Whether some boxes still run from 0 to 1, because their image's size is unknown."""
        return self.unsized_unit == "normalised" and not self.sizes[self.boxes.images].all()

    @property
    def scales(self) -> Array:
        """(images, 2) what takes a normalised x and y to the unit of each image's boxes; 0 where that is unknown."""
        return np.maximum(self.sizes, 1) if self.unsized_unit == "normalised" else self.sizes

    def with_sizes(self, sizes: Array) -> LabelSet:
        """With the unknown sizes taken from `sizes`, (images, 2), and those images' boxes in pixels."""
        unknown = ~self.sizes.all(axis=1, keepdims=True)
        boxes = self.boxes
        if self.unsized_unit == "normalised":
            growth = np.where(unknown, np.maximum(sizes, 1), 1)
            boxes = boxes.moved_to(boxes.xyxy * np.tile(growth[boxes.images], 2))
        return replace(self, boxes=boxes, sizes=np.where(unknown, sizes, self.sizes))

    def take(self, images: Array) -> LabelSet:
        """These distinct images, in this order."""
        return replace(
            self,
            files=[self.files[index] for index in images],
            paths=[self.paths[index] for index in images],
            sizes=self.sizes[images],
            boxes=self.boxes.of_images(images),
            image_ids=self.image_ids and [self.image_ids[index] for index in images],
        )

    def noting(self, kind: str, places: Sequence[str]) -> LabelSet:
        """With these places added to a kind of `FINDINGS`."""
        return replace(self, findings=merge_findings([self.findings, {kind: list(places)}]))

    def image_paths(self) -> list[Path]:
        """Every image's file, or a refusal if one isn't there."""
        missing = [name for name, path in zip(self.files, self.paths) if path is None]
        if missing:
            raise InputError(f"The labels name {missing[0]}, but that image isn't there. Put the images beside them.")
        return [path for path in self.paths if path is not None]

    def renamed(self, renames: Renames) -> LabelSet:
        """With classes renamed, merged or dropped. Class ids last only while no class goes."""
        classes = ClassMap.between(self.names, renames=renames)
        class_ids = self.class_ids if len(classes.names) == len(self.names) else None
        return replace(self, boxes=classes.apply(self.boxes), names=list(classes.names), class_ids=class_ids)

    def cleaned(self) -> LabelSet:
        """Boxes cut to the image, without empty and repeated ones. Each change is noted."""
        limits = np.maximum(self.sizes, 1)
        boxes = self.boxes.clipped(limits)
        # Labels written to a few decimals overshoot by a hair, which is nobody's mistake.
        moved = (np.abs(boxes.xyxy - self.boxes.xyxy) > 1e-3 * np.tile(limits[boxes.images], 2)).any(axis=1)
        empty = boxes.box_area <= 0
        repeated = np.ones(len(boxes), bool)
        rows = np.column_stack([boxes.images, boxes.classes, boxes.xyxy])
        repeated[np.unique(rows, axis=0, return_index=True)[1]] = False
        result = replace(self, boxes=boxes[~empty & ~repeated])
        changes = {"clipped_boxes": moved & ~empty, "degenerate_boxes": empty, "duplicate_boxes": repeated & ~empty}
        for kind, mask in changes.items():
            result = result.noting(kind, [self.where(image) for image in boxes.images[mask]])
        return result

    def digest(self, image_digests: Array, splits: Array | None = None) -> str:
        """Of every image's bytes, boxes and split. File names and order play no part."""
        boxes = self.boxes
        corners = (boxes.xyxy / np.tile(self.sizes[boxes.images], 2)).round(8).astype(np.float32).tolist()
        classes = [name_key(self.names[index]) for index in boxes.classes.tolist()]
        lines = []
        for image, rows in enumerate(boxes.rows_by_image(len(self))):
            content = sorted((classes[row], corners[row]) for row in rows.tolist())
            lines.append(
                f"{'' if splits is None else splits[image]} {image_digests[image].tobytes().hex()} {content}\n"
            )
        return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()

    def where(self, image: int | np.integer) -> str:
        """An image as a message names it."""
        return str(self.paths[image] or self.files[image])


def describe_findings(labels: LabelSet) -> list[str]:
    """A sentence for each kind of finding, with its count and first places."""
    return [
        f"{FINDINGS[kind]}: {len(places)} ({examples(list(dict.fromkeys(places)), 2)})."
        for kind, places in labels.findings.items()
    ]


def merge_findings(parts: Iterable[Findings]) -> Findings:
    merged: Findings = {}
    for findings in parts:
        for kind, places in findings.items():
            if places:
                merged.setdefault(kind, []).extend(places)
    return merged


def concatenate(parts: Sequence[LabelSet]) -> LabelSet:
    """One set from several, with classes joined by name."""
    names: Sequence[str] = ()
    tables = []
    offset = 0
    for part in parts:
        classes = ClassMap.between(part.names, names)
        tables.append(replace(classes.apply(part.boxes), images=part.boxes.images + offset))
        names = classes.names
        offset += len(part)
    return LabelSet(
        [name for part in parts for name in part.files],
        [path for part in parts for path in part.paths],
        np.concatenate([part.sizes for part in parts]),
        list(names),
        Boxes.concatenate(tables),
        parts[0].unsized_unit,
        merge_findings(part.findings for part in parts),
    )


def fire_free(paths: Sequence[Path]) -> LabelSet:
    """These images, with no boxes."""
    sizes = np.array([header[:2] if (header := header_or_none(path)) else (0, 0) for path in paths], np.int64)
    return LabelSet(relative_names(paths), list(paths), sizes.reshape(-1, 2), [], Boxes())


def header_or_none(path: Path | None) -> Header | None:
    try:
        return read_header(path) if path else None
    except UnreadableImage:
        return None
