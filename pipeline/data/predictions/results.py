"""Predictions in COCO's two forms: a list of results, or a whole file whose annotations have scores."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np

from pipeline.boxes import Array
from pipeline.data.formats.coco import Bbox, bboxes, column, read_coco
from pipeline.data.json_text import collector_paused, decode_in_pieces, json_bytes, number_table
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.conventions import PIXELS
from pipeline.data.predictions.identities import classes_by_id, images_by_id, images_named, stems
from pipeline.data.predictions.reading import Reading, Written
from pipeline.errors import InputError


class Result(msgspec.Struct, gc=False):
    """One row of a COCO results file. Ultralytics adds `file_name`."""

    image_id: int | str
    category_id: int
    bbox: Bbox
    score: float
    file_name: str | None = None


class _NumericResult(msgspec.Struct, gc=False):
    image_id: float
    category_id: float
    bbox: Bbox
    score: float


@dataclass(frozen=True)
class _Rows:
    keys: Sequence[int | str]  # the distinct image ids, or file names
    by_name: bool
    images: Array  # index `keys`
    class_ids: Array
    numbers: Array
    scores: Array


@collector_paused()
def read_json(path: Path, labels: LabelSet, reading: Reading) -> list[Written]:
    """The usual way to take the file first, and then any other that is possible."""
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        return [_from_document(path, labels)]
    rows = (b'"file_name"' not in start and _numeric_rows(path)) or _any_rows(path)
    classes, offset = _classes(rows, labels, path, reading.class_offset)
    written = Written(
        numbers=rows.numbers,
        scores=rows.scores,
        classes=classes,
        images=rows.images,
        names=labels.names,
        box_format="xywh",
        box_frame=PIXELS,
        class_offset=offset,
    )
    return _on_images(written, rows, labels, path, reading)


def _from_document(path: Path, labels: LabelSet) -> Written:
    named = read_coco(path, scored=True)
    boxes, images = named.boxes, images_named(named.files, labels, path)
    sides = (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).round(10)  # as written, without the rounding of x + w - x
    return Written(
        numbers=np.hstack([boxes.xyxy[:, :2], sides]),
        scores=boxes.scores,
        classes=boxes.classes,
        images=images[boxes.images],
        names=named.names,
        box_format="xywh",
        box_frame=PIXELS,
        listed=images,
    )


def _numeric_rows(path: Path) -> _Rows | None:
    """Twice as fast as `_any_rows`, for the usual file: one that is faultless, with whole numbers as its ids."""
    table = number_table(path, _NumericResult)
    if table is None or np.abs(table["image_id"]).max() > 2**53 - 1:
        return None
    image_ids, class_ids = table["image_id"].astype(np.int64), table["category_id"].astype(np.int64)
    if (image_ids != table["image_id"]).any() or (class_ids != table["category_id"]).any():
        return None
    starts = np.flatnonzero(np.diff(image_ids, prepend=image_ids[0] - 1))  # an image's rows mostly stand together
    keys, places = np.unique(image_ids[starts], return_inverse=True)
    images = np.repeat(places, np.diff(starts, append=len(image_ids)))
    return _Rows(keys.tolist(), False, images, class_ids, table["bbox"], table["score"])


def _any_rows(path: Path) -> _Rows:
    keys: dict[int | str, int] = defaultdict(lambda: len(keys))
    pieces: list[tuple[Array, ...]] = []
    by_name = False
    for results in decode_in_pieces(json_bytes(path), Result, path):
        if not pieces:
            by_name = bool(results and results[0].file_name)
        own = map(attrgetter("file_name" if by_name else "image_id"), results)
        images = np.fromiter(map(keys.__getitem__, own), np.int64, len(results))
        pieces.append(
            (images, column(results, "category_id", np.int64), bboxes(results), column(results, "score", float))
        )
    return _Rows(list(keys), by_name, *(np.concatenate(parts) for parts in zip(*pieces)))


def _classes(rows: _Rows, labels: LabelSet, path: Path, offset: int | None) -> tuple[Array, int | None]:
    """Each row's class, and what was added to its id."""
    ids, count = rows.class_ids, len(labels.names)
    if offset is None and len(ids) and labels.image_ids is None:
        # Only COCO labels have ids of their own. Ultralytics counts from 1, and other tools from 0 or 1.
        if ids.min() != 0 and ids.max() != count and not rows.by_name:
            raise InputError(
                f"{path}: category ids could count from 0 or from 1. Give class_offset=0 or class_offset=-1."
            )
        offset = 0 if ids.min() == 0 else -1
    elif offset is None and len(ids) and rows.by_name and labels.class_ids and 1 <= ids.min() <= ids.max() <= count:
        return ids - 1, labels.class_ids[0] - 1  # Ultralytics numbers the classes by position
    return classes_by_id(ids, offset or 0, labels.class_ids, labels.names, path), offset or 0


def _on_images(written: Written, rows: _Rows, labels: LabelSet, path: Path, reading: Reading) -> list[Written]:
    """An `image_id` is the labels' own id, or the file's stem, which Ultralytics and YOLOv5 write."""
    if rows.by_name:
        return [replace(written, images=images_named(list(map(str, rows.keys)), labels, path)[rows.images])]
    if labels.image_ids is None or reading.image_ids == "stem":
        return [replace(written, images=images_by_id(rows.keys, stems(labels), labels, path)[rows.images])]
    by_stem = None
    if reading.image_ids is None:
        with suppress(InputError):
            by_stem = images_by_id(rows.keys, stems(labels), labels, path)
    try:
        by_id = images_by_id(rows.keys, labels.image_ids, labels, path)
    except InputError:
        if by_stem is None:
            raise
        return [replace(written, images=by_stem[rows.images])]
    usual = replace(written, images=by_id[rows.images])
    if by_stem is None or (by_stem == by_id).all():
        return [usual]
    meaning = "each image_id as a file's name"
    return [
        replace(usual, key="image_ids=id"),
        replace(written, images=by_stem[rows.images], key="image_ids=stem", meaning=meaning),
    ]
