"""COCO JSON labels."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.json_text import collector_paused, decode, json_bytes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError

Bbox = tuple[float, float, float, float]


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    width: float | None = None
    height: float | None = None


class Category(msgspec.Struct):
    id: int
    name: str = ""
    supercategory: str | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int
    bbox: Bbox
    area: float | None = None
    iscrowd: bool | float | None = None
    score: float | None = None


class Document(msgspec.Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation]


def column(items: Sequence[Any], name: str, dtype: type) -> Array:
    return np.fromiter(map(attrgetter(name), items), dtype, len(items))


def bboxes(items: Sequence[Any]) -> Array:
    return np.fromiter(chain.from_iterable(map(attrgetter("bbox"), items)), float, 4 * len(items)).reshape(-1, 4)


@collector_paused()
def read_coco(path: Path, scored: bool = False) -> LabelSet:
    """Labels as written, images in order of id as pycocotools takes them. `scored` files hold predictions."""
    text = json_bytes(path)
    if text[:100].lstrip().startswith(b"["):
        raise InputError(f"{path} is a list of results, not labels. Are labels= and predictions= swapped?")
    document: Document = decode(text, Document, path)
    images = sorted(document.images, key=lambda image: (isinstance(image.id, str), image.id))
    annotations = document.annotations
    categories = _real_categories(document)
    files = [unicodedata.normalize("NFC", image.file_name).replace("\\", "/") or str(image.id) for image in images]
    _require_unique(path, "image id", (image.id for image in images))
    _require_unique(path, "category id", (category.id for category in categories))

    def places(field: str, owners: Sequence[Image | Category]) -> Array:
        index = {owner.id: place for place, owner in enumerate(owners)}
        try:
            return np.fromiter(map(index.__getitem__, map(attrgetter(field), annotations)), np.int64, len(annotations))
        except KeyError as error:
            raise InputError(f"{path}: an annotation has {field} {error}, which the file doesn't list.") from None

    if scored and any(annotation.score is None for annotation in annotations):
        raise InputError(f"{path}: an annotation has no score. AP needs a confidence for every box; are these labels?")
    xywh = bboxes(annotations)
    for side in xywh.T[2:]:
        side.clip(0, out=side)  # a negative side overlaps nothing
    stated = column(annotations, "area", float)
    try:
        boxes = Boxes.from_xywh(
            xywh,
            places("category_id", categories),
            images=places("image_id", images),
            scores=column(annotations, "score", float) if scored else None,
            crowd=column(annotations, "iscrowd", bool),
            object_area=np.where(np.isnan(stated) | scored, xywh[:, 2] * xywh[:, 3], stated),
        )
    except ValueError as error:
        raise error if isinstance(error, InputError) else InputError(f"{path}: {error}.") from None
    return LabelSet(
        files,
        [None] * len(images),
        np.array([(image.width or 0, image.height or 0) for image in images], np.int64).reshape(-1, 2),
        [category.name.strip() or str(category.id) for category in categories],
        boxes,
        image_ids=[image.id for image in images],
        class_ids=[category.id for category in categories],
    )


def _real_categories(document: Document) -> list[Category]:
    """Without Roboflow's first category, an unused parent of the others that often shares a name with one."""
    used = set(map(attrgetter("category_id"), document.annotations))
    parents = {category.supercategory for category in document.categories if category.id != 0}
    return sorted(
        (one for one in document.categories if not (one.id == 0 and one.id not in used and one.name in parents)),
        key=attrgetter("id"),
    )


def _require_unique(path: Path, what: str, values: Iterable[object]) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise InputError(f"{path}: {what} {value} stands {count} times. Give each its own.")


def encode_results(boxes: Boxes, image_id: int | str, file_name: str) -> list[bytes]:
    """One image's rows of a COCO results list, each as JSON. Categories count from 1, as Ultralytics writes them."""
    rows = zip(boxes.classes.tolist(), _xywh(boxes), boxes.scores.tolist())
    return [
        msgspec.json.encode(
            {"image_id": image_id, "file_name": file_name, "category_id": index + 1, "bbox": bbox, "score": score}
        )
        for index, bbox, score in rows
    ]


def _xywh(boxes: Boxes) -> list[list[float]]:
    return np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]]).tolist()
