"""labelme JSON, also as AnyLabeling and its kin write it: a file for each image."""

import math
from collections.abc import Sequence
from pathlib import Path

import msgspec

from pipeline.data.formats.base import Hints, LabelFormat, head
from pipeline.data.formats.shapes import Drawn, around, ellipse, gathered, refuse_score
from pipeline.data.json_text import decode, json_bytes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError

_RECTANGLES = ("rectangle", "rotation", "oriented_rectangle", "quadrilateral")
_OUTLINES = ("polygon", "mask")
_POINTS_AND_LINES = ("point", "points", "line", "linestrip")
_NOT_CLASSES = ("__ignore__", "_background_")  # the first lines of its labels.txt


class Shape(msgspec.Struct):
    points: list[tuple[float, float]]
    label: str | int | None = None
    shape_type: str | None = None  # early versions had only polygons
    group_id: int | str | None = None
    score: float | None = None
    difficult: bool | None = None


class Document(msgspec.Struct, rename={"name": "imagePath", "width": "imageWidth", "height": "imageHeight"}):
    shapes: list[Shape]
    name: str | None = None
    width: float | None = None
    height: float | None = None
    flags: dict[str, bool | None] | None = None


def recognises(path: Path) -> bool:
    text = head(path)
    has_shapes = b'"shapes"' in text and (b'"imagePath"' in text or b'"points"' in text or b'"imageHeight"' in text)
    return text.startswith(b"{") and (has_shapes or b'"imageData"' in text)


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    known = [name for name in hints.known_classes(files[0]) if name not in _NOT_CLASSES]
    return gathered([_image(path) for path in files], known)


def _image(path: Path) -> Drawn:
    document: Document = decode(json_bytes(path), Document, path)
    image = Drawn(document.name or "", path, (document.width or 0, document.height or 0))
    for flag, is_set in (document.flags or {}).items():
        if is_set:
            image.tag(flag)
    for shape in document.shapes:
        refuse_score(shape.score, path)
        kind = (shape.shape_type or "polygon").lower()
        label = None if shape.label is None else str(shape.label)
        if kind in _POINTS_AND_LINES or len(shape.points) < 2:
            image.points_and_lines += 1
        elif kind == "circle":  # its centre, and a point on its edge
            radius = math.dist(*shape.points[:2])
            image.add(label, ellipse(shape.points[0], (radius, radius)))
        elif kind in _RECTANGLES or kind in _OUTLINES:
            group = shape.group_id if kind in _OUTLINES else None
            image.add(label, around(shape.points), group, difficult=bool(shape.difficult))
        else:
            raise InputError(f"{path}: a shape of type {kind[:30]!r} can't be made a box. Draw it as a rectangle.")
    return image


FORMAT = LabelFormat("labelme JSON", (".json",), recognises, read, file_per_image=True)
