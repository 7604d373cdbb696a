"""Reads predictions in any format and joins them to labels, or names the reason that they don't fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Boxes
from pipeline.data.classes import ClassMap, Renames, name_key, require_classes
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions import checks, lines, results, text
from pipeline.data.predictions.conventions import PIXELS
from pipeline.data.predictions.coverage import on_covered_images
from pipeline.data.predictions.identities import images_named
from pipeline.data.predictions.placing import checked_reading, placed
from pipeline.data.predictions.reading import Reading, Written
from pipeline.errors import InputError, examples


@dataclass(frozen=True)
class Predictions:
    boxes: Boxes  # `images` index the labels' images
    names: Sequence[str]


def read_and_join(path: Path, labels: LabelSet, reading: Reading, renames: Renames) -> tuple[LabelSet, Boxes]:
    """`join` for saved predictions. With `missing=skip`, the labels come back without the images that it skips."""
    path = _located(path)
    try:
        ways = _read(path, labels, reading)
        stated = ways[0].sizes
        if stated is not None and reading.box_frame in (None, PIXELS):
            labels = labels.with_sizes(stated)
        if reading.repeats is None:
            checks.require_no_repeats(ways[0], labels, path)
        chosen = checked_reading(ways, labels, reading, path)
        written = chosen.written
        boxes = placed(chosen, labels, path, reading)
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(f"{path}: {error}.") from None
    if reading.repeats == "drop":
        boxes = boxes[checks.distinct_rows(written)]
    if not reading.class_map:
        checks.require_same_classes(boxes, written, labels, renames, reading.class_offset is not None, path)
    labels, boxes = on_covered_images(written, labels, boxes, reading.missing, path)
    require_classes(reading.class_map, written.names, "class_map")
    require_classes(reading.class_map.values(), [*labels.names, *written.names], "class_map")
    new_names = {name_key(old): new for old, new in reading.class_map.items()}
    names = [new_names.get(name_key(name), name) for name in written.names]
    return join(labels, Predictions(boxes, names), renames)


def join(labels: LabelSet, predictions: Predictions, renames: Renames) -> tuple[LabelSet, Boxes]:
    """Both over one list of class names. A class that only the predictions have is added to it."""
    require_classes(renames, [*labels.names, *predictions.names], "rename")
    labels.require_within_limits(predictions.boxes)
    labels = labels.renamed(renames)
    classes = ClassMap.between(predictions.names, labels.names, renames)
    boxes = classes.apply(predictions.boxes)
    shared = (classes.places >= 0) & (classes.places < len(labels.names))
    if len(boxes) and labels.names and not shared.any():
        raise InputError(
            f"No predicted class ({examples(predictions.names)}) is among the labels' classes "
            f"({examples(labels.names)}). Join them with rename={{old:new}}."
        )
    return replace(labels, names=list(classes.names)), boxes


def read_lines(paths: Sequence[Path]) -> tuple[list[str], Predictions]:
    """The images that these JSONL files name, and their boxes in pixels, in the files' own order."""
    files, written = lines.read_table(paths)
    return files, _as_written(written, paths[0])


def join_lines(paths: Sequence[Path], labels: LabelSet) -> Predictions:
    """From the JSONL files that shards of our own detector wrote, which need no check of their convention."""
    return _as_written(_on_labels(paths, labels, Reading()), paths[0])


def _as_written(written: Written, path: Path) -> Predictions:
    try:
        return Predictions(Boxes(written.numbers, written.classes, written.scores, written.images), written.names)
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None


def _located(path: Path) -> Path:
    if not path.exists():
        raise InputError(f"{path} doesn't exist. Give predictions.jsonl, a COCO results file or a save_txt folder.")
    inside = (path / name for name in (lines.FILE_NAME, "predictions.json", "labels"))
    return next((one for one in inside if one.exists()), path) if path.is_dir() else path


def _read(path: Path, labels: LabelSet, reading: Reading) -> list[Written]:
    if path.is_dir():
        return text.read_folder(path, labels, reading)
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        return [_on_labels([path], labels, reading)]
    return results.read_json(path, labels, reading)


def _on_labels(paths: Sequence[Path], labels: LabelSet, reading: Reading) -> Written:
    files, written = lines.read_table(paths)
    listed = images_named(files, labels, paths[0])
    if len(listed) < len(labels) and reading.missing is None:
        missing = [labels.files[image] for image in np.setdiff1d(np.arange(len(labels)), listed)]
        raise InputError(
            f"{paths[0]} has no line for {examples(missing)}. Every image needs one, also with no box: run detect on "
            "the whole split. Or give missing=skip to score only the others, or missing=empty to count them as empty."
        )
    sizes = np.zeros_like(labels.sizes)
    sizes[listed] = written.sizes
    return replace(written, images=listed[written.images], listed=listed, sizes=sizes)
