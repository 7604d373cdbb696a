"""COCO JSON labels."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.formats.base import HEAD_BYTES, PRELABELS, Hints, LabelFormat, head
from pipeline.data.formats.shapes import number, refuse_score, turned
from pipeline.data.json_text import collector_paused, decode, json_bytes
from pipeline.data.labelset import LabelSet, concatenate
from pipeline.errors import InputError
from pipeline.files import write_whole

Bbox = tuple[float, float, float, float]
_TOP_KEYS = (b'"images"', b'"annotations"', b'"categories"', b'"info"', b'"licenses"')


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
    attributes: Any = None  # CVAT's, which hold a rectangle's rotation


class Document(msgspec.Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[Annotation]


class PlainAnnotation(Annotation, gc=False):
    """Most files have no scores or attributes. The decoder checks that for nothing; a pass over them would not."""

    score: None = None
    attributes: None = None


class PlainDocument(Document):
    annotations: list[PlainAnnotation]  # type: ignore[assignment]


def recognises(path: Path) -> bool:
    """COCO's own download has keypoints and stuff for the same images beside the instances."""
    start = head(path)
    if not start.startswith(b"{") or not any(key in start for key in _TOP_KEYS):
        return False
    if path.name.startswith(("person_keypoints_", "stuff_", "panoptic_")) and any(path.parent.glob("instances_*")):
        return False
    text = path.read_bytes()
    return b'"images"' in text and b'"annotations"' in text and (b'"category_id"' in text or b'"categories"' in text)


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    parts = []
    for path in files:
        labels = read_coco(path)
        parts.append(replace(labels, paths=[path] * len(labels)))
    return parts[0] if len(parts) == 1 else concatenate(parts)


def column(items: Sequence[Any], name: str, dtype: type) -> Array:
    """(N,) one field of each item."""
    return np.fromiter(map(attrgetter(name), items), dtype, len(items))


def bboxes(items: Sequence[Any]) -> Array:
    """(N, 4) each item's `bbox`: x, y, width, height."""
    return np.fromiter(chain.from_iterable(map(attrgetter("bbox"), items)), float, 4 * len(items)).reshape(-1, 4)


@collector_paused()
def read_coco(path: Path, scored: bool = False) -> LabelSet:
    """Labels as written, images in order of id as pycocotools takes them. `scored` files hold predictions."""
    text = json_bytes(path)
    start = text[:HEAD_BYTES].lstrip()
    if start.startswith(b"[") or (start.startswith(b"{") and not any(key in text for key in _TOP_KEYS)):
        raise InputError(f"{path} is JSON in no known format. COCO's has images, categories and annotations.")
    document = _document(text, path, scored)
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


def _document(text: bytes, path: Path, scored: bool) -> Document:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return msgspec.json.decode(text, type=PlainDocument, strict=False)
    document: Document = decode(text, Document, path)
    for annotation in document.annotations:
        if not scored:
            refuse_score(annotation.score, path)
        # CVAT writes a rotated rectangle as it was before it was turned.
        if isinstance(annotation.attributes, dict) and (rotation := annotation.attributes.get("rotation")):
            x, y, width, height = annotation.bbox
            x1, y1, x2, y2 = turned((x, y, x + width, y + height), number(str(rotation), f"{path}: a rotation"))
            annotation.bbox = (x1, y1, x2 - x1, y2 - y1)
    return document


def _real_categories(document: Document) -> list[Category]:
    """Without Roboflow's first category, an unused parent of the others that often shares a name with one."""
    categories = sorted(document.categories, key=attrgetter("id"))
    parents = {category.supercategory for category in categories if category.id != 0}
    is_parent = any(category.id == 0 and category.name in parents for category in categories)
    if is_parent and 0 not in map(attrgetter("category_id"), document.annotations):
        return [category for category in categories if category.id != 0]
    return categories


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


def write(labels: LabelSet, folder: Path) -> None:
    """Without the boxes' scores, so that it can serve as labels once it is corrected."""
    boxes = labels.boxes
    rows = zip(boxes.images.tolist(), boxes.classes.tolist(), _xywh(boxes), boxes.box_area.tolist())
    document = {
        "info": {"description": "model-labelled"},
        "licenses": [],
        "categories": [{"id": at, "name": name, "supercategory": ""} for at, name in enumerate(labels.names, 1)],
        "images": [
            {"id": at, "file_name": name, "width": width, "height": height}
            for at, (name, (width, height)) in enumerate(zip(labels.files, labels.sizes.tolist()), 1)
        ],
        "annotations": [
            {"id": at, "image_id": image + 1, "category_id": index + 1, "bbox": bbox, "area": area}
            | {"iscrowd": 0, "segmentation": []}
            for at, (image, index, bbox, area) in enumerate(rows, 1)
        ],
    }
    write_whole(folder / PRELABELS / "coco.json", msgspec.json.encode(document) + b"\n")


def _xywh(boxes: Boxes) -> list[list[float]]:
    return np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]]).tolist()


FORMAT = LabelFormat("COCO JSON", (".json",), recognises, read, write)
