"""Takes a file's numbers to the labels' unit, or refuses them where they plainly mean something else."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.conventions import BOX_FORMATS, NORMALISED, PIXELS, corners, placement
from pipeline.data.predictions.fit import Candidate, better_reading, can_place
from pipeline.data.predictions.reading import Reading, Written
from pipeline.errors import InputError

MOST_NORMALISED = 2.0  # boxes may overshoot the image, but twice the image is another unit


def checked_reading(ways: Sequence[Written], labels: LabelSet, reading: Reading, path: Path) -> Candidate:
    """The reading that the format and the keys give, unless another plainly fits."""
    candidates = [
        Candidate(way, reading.box_format or way.box_format, reading.box_frame or way.box_frame) for way in ways
    ]
    usual, better = candidates[0], better_reading(candidates, labels, reading)
    # Without the images' sizes, pixels can't be told from a resized frame. `placed` asks for the images.
    if better is None or not (can_place(usual.frame.kind, labels) or better.frame == NORMALISED):
        return usual
    keys, meanings = [], []
    if better.written is not usual.written:
        keys.append(better.written.key)
        meanings.append(better.written.meaning)
    if better.box_format != usual.box_format:
        keys.append(f"box_format={better.box_format}")
        meanings.append(f"boxes as {BOX_FORMATS[better.box_format]}")
    if better.frame != usual.frame:
        keys.append(f"box_frame={better.frame}")
        meanings.append(f"coordinates {better.frame.describe()}")
    doubt = " (the size is the one that fits best, so check it)" if better.frame.width > 1 else ""
    as_they_are = f"{usual.written.key} box_format={usual.box_format} box_frame={usual.frame}".strip()
    raise InputError(
        f"{path} fits the labels far better with {' and '.join(meanings)} than as its format prescribes. "
        f"Give {' '.join(keys)} to read it that way{doubt}; {as_they_are} scores it as it is."
    )


def _require_same_sizes(written: Written, labels: LabelSet, path: Path) -> None:
    if written.sizes is None:
        return
    differing = written.sizes.all(axis=1) & (written.sizes != labels.sizes).any(axis=1)
    if differing.any():
        image = differing.argmax()
        ours, theirs = ("{}x{}".format(*sizes[image]) for sizes in (written.sizes, labels.sizes))
        raise InputError(
            f"{path}: {labels.files[image]} is {ours} here but {theirs} in the labels. Is it the same image? "
            f"If all were resized, say how, as in box_frame=stretched:{ours}."
        )


def placed(chosen: Candidate, labels: LabelSet, path: Path, reading: Reading) -> Boxes:
    """The boxes in the labels' unit."""
    written, frame, numbers = chosen.written, chosen.frame, chosen.written.numbers
    if not can_place(frame.kind, labels):
        raise InputError(
            f"{path} has coordinates {frame.describe()}, but the labelled images' sizes are unknown. "
            "Put the images beside the labels."
        )
    if frame == PIXELS:
        _require_same_sizes(written, labels, path)
    if reading.box_frame is None:
        _require_unit(numbers, chosen, labels, path)
    if frame == NORMALISED and chosen.box_format == "cxcywh":
        numbers = np.hstack([numbers[:, :2], numbers[:, 2:].clip(0)])  # as for YOLO labels
    columns = {"scores": written.scores, "images": written.images}
    if frame == PIXELS and chosen.box_format == "xywh":
        if min(numbers[:, 2].min(initial=0), numbers[:, 3].min(initial=0)) < 0:
            raise InputError(f"{path}: a bbox has a negative side. COCO wants x, y, width, height.")
        return Boxes.from_xywh(numbers, written.classes, **columns)
    xyxy = corners(numbers, chosen.box_format)
    inverted = (xyxy[:, 2:] < xyxy[:, :2]).any(axis=1)
    if inverted.any():
        raise InputError(
            f"{path}: a box of {labels.files[written.images[inverted.argmax()]]} has a negative side when read as "
            f"{BOX_FORMATS[chosen.box_format]}. Correct it, or say with box_format= what the numbers are."
        )
    padding, scale = placement(frame.kind, np.array([frame.width, frame.height]), labels.scales)
    return Boxes(
        (xyxy - np.tile(padding, 2)[written.images]) * np.tile(scale, 2)[written.images], written.classes, **columns
    )


def _require_unit(numbers: Array, chosen: Candidate, labels: LabelSet, path: Path) -> None:
    """However bad the detector, the size of its numbers tells pixels from normalised coordinates."""
    largest = numbers.max(initial=0)
    if chosen.frame == NORMALISED and largest > MOST_NORMALISED:
        name = labels.files[chosen.written.images[numbers.max(axis=1).argmax()]]
        raise InputError(
            f"{path}: the boxes of {name} look like pixels, where YOLO text runs from 0 to 1. Give box_frame=pixels, "
            "and box_format= unless they are centres and sides."
        )
    tiny = len(numbers) > 2 and largest < MOST_NORMALISED < labels.boxes.xyxy.max(initial=0)
    if chosen.frame == PIXELS and tiny and (numbers % 1).any():
        raise InputError(
            f"{path}: no coordinate is above {largest:.2f}, so they look normalised (0 to 1). Give "
            "box_frame=normalised to read it that way; box_frame=pixels scores it as it is."
        )
