"""The lines of YOLO's text files, which labels and predictions share."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.boxes import Boxes, centres_from_corners
from pipeline.data.classes import class_index
from pipeline.data.formats.base import MAX_FILE_BYTES, head
from pipeline.data.labelset import MAX_BOXES_PER_IMAGE, MAX_CLASSES
from pipeline.errors import InputError
from pipeline.files import is_clutter, read_text

# Real sets have boxes that overshoot the image by a few per cent. Twice the image is another unit.
MAX_NORMALISED = 2.0
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt", "_classes.txt")
BOX_ROW = re.compile(rb'(?:[ \t,;"]{1,16}[\d.][\d.e-]*){4}')
_OTHER_TEXTS = re.compile(
    r"(_?classes|labels|licen[cs]e|readme.*|(.*[_-])?(train|val|valid|test|trainval)(ing|ation)?(\d{4}|[_-]?list)?)\.txt"
)


def is_label_file(path: Path) -> bool:
    """A test.txt is usually a list of images; but with boxes in it, it belongs to a test.jpg."""
    name = path.name.lower()
    if not name.endswith(".txt") or is_clutter(name):
        return False
    if not _OTHER_TEXTS.fullmatch(name):
        return True
    text = head(path)
    return bool(BOX_ROW.search(text)) or (not text and name not in NAME_FILES)


def read_numbers(path: Path) -> Iterator[tuple[int, str, list[float]]]:
    """Each row's line number, class as written, and finite numbers. Comments and a header are not rows."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one image's boxes.")
    count = 0
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = _cells(line.partition("#")[0])
        if not cells or (not count and _is_header(cells)):
            continue
        count += 1
        if count > MAX_BOXES_PER_IMAGE:
            raise InputError(f"{path} is over the limit of {MAX_BOXES_PER_IMAGE:,} boxes an image.")
        try:
            values = _numbers(cells)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        yield number, cells[0], values


def _cells(line: str) -> list[str]:
    cells = line.replace(";", " ").replace('"', " ").split()
    if "," not in line:
        return cells
    if len(cells) >= 5 and not any(cell.strip(",") != cell for cell in cells):
        return [cell.replace(",", ".") for cell in cells]  # decimal commas
    return " ".join(cells).replace(",", " ").split()


def _is_header(cells: list[str]) -> bool:
    return len(cells) >= 5 and all(re.fullmatch(r"[^\W\d][\w()-]*", cell) for cell in cells)


def _numbers(cells: list[str]) -> list[float]:
    try:
        values = [float(cell) for cell in cells[1:]]
    except ValueError:
        if len(cells) in (9, 10) and cells[8][0].isalpha():
            raise InputError("this is the DOTA format, with pixel corners and then a name. Export as YOLO.") from None
        raise InputError(f"expected a class and numbers, found {' '.join(cells)[:60]!r}.") from None
    if len(cells) in (15, 16) and cells[0][0].isalpha() and max(values) > MAX_NORMALISED:
        raise InputError("this is the KITTI format. Export the labels as YOLO, COCO or Pascal VOC.")
    if not math.isfinite(sum(values)):
        raise InputError("a value is NaN or infinite. Correct or delete the line.")
    return values


def class_of(cell: str, names: Sequence[str] | None) -> int:
    """A row's class, given as an index or as one of `names`."""
    try:
        index: float | None = float(cell)
    except ValueError:
        index = class_index(cell, names or ())
    if index is None or not (0 <= index < (len(names) if names else MAX_CLASSES) and index % 1 == 0):
        known = f"0 to {len(names) - 1} ({', '.join(names[:10])})" if names else f"0 to {MAX_CLASSES - 1}"
        raise InputError(f"unknown class {cell[:30]}. The classes are {known}; correct the line or add the name.")
    return int(index)


def encode_rows(boxes: Boxes, width: int, height: int, scored: bool = True) -> str:
    """One image's pixel boxes as `class x y width height`, and with `scored` a confidence, as Ultralytics saves."""
    table = centres_from_corners(boxes.xyxy / (width, height, width, height))
    if scored:
        table = np.column_stack([table, boxes.scores])
    rows = zip(boxes.classes.tolist(), table.tolist())
    return "".join(f"{index} {' '.join(f'{value:.6f}' for value in values)}\n" for index, values in rows)
