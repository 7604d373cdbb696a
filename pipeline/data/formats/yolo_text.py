"""YOLO's text files: one image's boxes, and a list of class names."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pipeline.boxes import Boxes, centres_from_corners
from pipeline.data.classes import name_key
from pipeline.data.labelset import MAX_BOXES_PER_IMAGE, MAX_CLASSES
from pipeline.errors import InputError
from pipeline.files import is_clutter, read_text

MAX_FILE_BYTES = 32 << 20
# Real sets have boxes that overshoot the image by a few per cent. Twice the image is another unit.
MAX_SHARE = 2.0
Row = tuple[int, float, float, float, float, float]  # class, x1, y1, x2, y2 as shares of the image, confidence
NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt", "_classes.txt")
_OTHER_TEXTS = (*NAME_FILES, "license.txt", "train.txt", "val.txt", "valid.txt", "test.txt")
_BOX_ROW = re.compile(rb'(?:[ \t,;"]{1,16}[\d.][\d.e-]*){4}')


def is_label_file(path: Path) -> bool:
    """A test.txt is usually a list of images, but with boxes in it, it belongs to a test.jpg."""
    name = path.name.lower()
    if not name.endswith(".txt") or is_clutter(name):
        return False
    return not (name in _OTHER_TEXTS or name.startswith("readme")) or bool(_BOX_ROW.search(path.read_bytes()))


def read_rows(path: Path, names: Sequence[str] | None, scored: bool = False) -> list[Row]:
    """Boxes and polygons as boxes. `scored` files are predictions, whose rows end with a confidence."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MB for one image's boxes.")
    rows: list[Row] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = _cells(line.partition("#")[0])
        if not cells or (not rows and _is_header(cells)):
            continue
        try:
            rows.append(_row(cells, names, scored))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if len(rows) > MAX_BOXES_PER_IMAGE:
            raise InputError(f"{path} is over the limit of {MAX_BOXES_PER_IMAGE:,} boxes an image.")
    return rows


def _cells(line: str) -> list[str]:
    cells = line.replace(";", " ").replace('"', " ").split()
    if "," not in line:
        return cells
    if len(cells) >= 5 and not any(cell.strip(",") != cell for cell in cells):
        return [cell.replace(",", ".") for cell in cells]  # decimal commas
    return " ".join(cells).replace(",", " ").split()


def _is_header(cells: list[str]) -> bool:
    return len(cells) >= 5 and all(re.fullmatch(r"[^\W\d][\w()-]*", cell) for cell in cells)


def _row(cells: list[str], names: Sequence[str] | None, scored: bool) -> Row:
    try:
        values = [float(cell) for cell in cells[1:]]
    except ValueError:
        raise InputError(f"expected a class and numbers, found {' '.join(cells)[:60]!r}.") from None
    if not math.isfinite(sum(values)):
        raise InputError("a value is NaN or infinite. Correct or delete the line.")
    if scored and len(values) % 2 == 0:
        raise InputError("there is no confidence, and AP needs one. Save predictions with save_conf=True.")
    score = values.pop() if scored else 1.0
    if len(values) < 4 or len(values) % 2:
        hint = " A sixth column is a confidence: are these predictions?" * (len(values) == 5)
        raise InputError(f"expected `class x y width height` or a polygon, found {len(cells)} values.{hint}")
    if max(map(abs, values)) > MAX_SHARE:
        raise InputError("these look like pixels. YOLO wants shares from 0 to 1: divide by the width and height.")
    if len(values) == 4:
        x, y, half_width, half_height = values[0], values[1], max(values[2], 0) / 2, max(values[3], 0) / 2
        return class_of(cells[0], names), x - half_width, y - half_height, x + half_width, y + half_height, score
    return class_of(cells[0], names), min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]), score


def class_of(cell: str, names: Sequence[str] | None) -> int:
    try:
        index = float(cell)
    except ValueError:
        index = next((place for place, name in enumerate(names or ()) if name_key(name) == name_key(cell)), -1)
    if not (0 <= index < (len(names) if names else MAX_CLASSES) and index % 1 == 0):
        known = f"0 to {len(names) - 1} ({', '.join(names[:10])})" if names else f"0 to {MAX_CLASSES - 1}"
        raise InputError(f"unknown class {cell[:30]}. The classes are {known}; correct the line or add the name.")
    return int(index)


def read_lines(path: Path) -> list[str]:
    return [line for raw in read_text(path).splitlines() if (line := raw.strip().strip('"'))]


def encode_rows(boxes: Boxes, width: int, height: int, scored: bool = True) -> str:
    """One image's pixel boxes as `class x y width height`, and with `scored` a confidence, as Ultralytics saves."""
    table = centres_from_corners(boxes.xyxy / (width, height, width, height))
    if scored:
        table = np.column_stack([table, boxes.scores])
    rows = zip(boxes.classes.tolist(), table.tolist())
    return "".join(f"{index} {' '.join(f'{value:.6f}' for value in values)}\n" for index, values in rows)


def read_numbers(path: Path) -> Iterator[tuple[int, str, list[float]]]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = _cells(line.partition("#")[0])
        if cells and not _is_header(cells):
            try:
                yield number, cells[0], [float(cell) for cell in cells[1:]]
            except ValueError:
                raise InputError(f"{path}, line {number}: expected a class and numbers.") from None
