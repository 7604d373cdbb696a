"""A CSV with a row for each box, in pixels: Roboflow's TensorFlow and RetinaNet forms, VoTT's and Make Sense's."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from pipeline.data.formats.base import Hints, LabelFormat, head
from pipeline.data.formats.shapes import Drawn, gathered, number, refuse_score, turned
from pipeline.data.images import IMAGE_SUFFIXES
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.files import read_text

TITLE_ROWS = 10  # how far down a header is looked for
_HEADINGS = {
    "file": "filename file image imagename imagepath imagefile path filepath img imageid",
    "class": "class label classname labelname category categoryname name",
    "x1": "xmin x1 left xtl bboxx",
    "y1": "ymin y1 top ytl bboxy",
    "x2": "xmax x2 right xbr",
    "y2": "ymax y2 bottom ybr",
    "box width": "bboxwidth",
    "box height": "bboxheight",
    "width": "width imagewidth imgwidth",
    "height": "height imageheight imgheight",
    "rotation": "rotation",
    "score": "score confidence conf",
    "split": "split subset set",
}
_WITHOUT_HEADER = (
    ("file", "x1", "y1", "x2", "y2", "class"),
    ("file", "width", "height", "class", "x1", "y1", "x2", "y2"),
)
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]([.,])\d{3}")
_THREE_DECIMALS = re.compile(r"\b(?:0|\d\d+)([.,])\d{3}")


@dataclass(frozen=True)
class Table:
    delimiter: str
    columns: dict[str, int]
    header: list[str] | None
    first_row: int  # counted from 0, after any title and the header
    doubtful_marks: str = ""  # of point and comma, those that may stand for thousands


def recognises(path: Path) -> bool:
    return _table(head(path).decode(errors="replace")) is not None


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    return gathered([image for path in files for image in _images(path)], hints.known_classes(files[0]))


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number and cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def _table(text: str) -> Table | None:
    for delimiter in ",;\t|":
        try:
            rows = [row for _, row in islice(_rows(text, delimiter), 100)]
        except csv.Error:
            continue
        for index, row in enumerate(rows[:TITLE_ROWS]):
            columns = _named_columns(row)
            has_far_corner = {"x2", "y2"} <= set(columns) or {"box width", "box height"} <= set(columns)
            if {"file", "class", "x1", "y1"} <= set(columns) and has_far_corner:
                return Table(delimiter, columns, row, index + 1)
        for order in _WITHOUT_HEADER:
            if any(_fits(row, order) for row in rows):
                first = next(index for index, row in enumerate(rows) if _is_image_row(row, order))
                return Table(delimiter, {key: index for index, key in enumerate(order)}, None, first)
    return None


def _named_columns(row: list[str]) -> dict[str, int]:
    headings = [re.sub("[^a-z0-9]", "", cell.lower()) for cell in row]
    columns = {}
    for key, spellings in _HEADINGS.items():
        if found := [headings.index(spelling) for spelling in spellings.split() if spelling in headings]:
            columns[key] = found[0]
    return columns


def _fits(row: list[str], order: tuple[str, ...]) -> bool:
    numbers = [cell for key, cell in zip(order, row) if key not in ("file", "class")]
    names = [cell for key, cell in zip(order, row) if key in ("file", "class")]
    has_length = len(row) >= len(order) and not any(row[len(order) :])
    return has_length and all(map(_NUMBER.fullmatch, numbers)) and all(names) and not any(map(_NUMBER.fullmatch, names))


def _is_image_row(row: list[str], order: tuple[str, ...]) -> bool:
    """Unlike a title above the table."""
    return _fits(row, order) or (bool(row) and Path(row[0]).suffix.lower() in IMAGE_SUFFIXES)


def _images(path: Path) -> list[Drawn]:
    text = read_text(path)
    table = _table(text)
    if table is None:
        raise InputError(f"{path} has no columns for a file, a class and xmin, ymin, xmax, ymax. Add that header.")
    # 1.260 could be 1260, unless the file's other numbers show that it writes three decimals.
    sure = {found[1] for found in _THREE_DECIMALS.finditer(text)} - {table.delimiter}
    table = replace(table, doubtful_marks="".join({".", ","} - sure))
    images: dict[str, Drawn] = {}
    line = 0
    try:
        for line, row in islice(_rows(text, table.delimiter), table.first_row, None):
            if any(row) and row != table.header:
                _add_row(images, row, table, path, f"{path}, line {line}")
    except csv.Error as error:
        raise InputError(f"{path}, line {line + 1}: {error}. Is a quote left open?") from None
    return list(images.values())


def _add_row(images: dict[str, Drawn], row: list[str], table: Table, path: Path, place: str) -> None:
    """A row with only a file's name lists a fire-free image."""
    if any(row[len(table.header or table.columns) :]):
        raise InputError(f"{place}: there are more cells than columns. Put quotes around any cell with a comma.")
    cells = {key: row[index] for key, index in table.columns.items() if index < len(row) and row[index]}

    def value(key: str, default: float = float("nan")) -> float:
        found = _THOUSANDS.fullmatch(cells.get(key, ""))
        if found and found[1] in table.doubtful_marks:
            raise InputError(f"{place}: {cells[key]} could have thousands or decimals. Write no thousands separators.")
        return number(cells.get(key), f"{place}: {key}", default)

    if "file" not in cells:
        raise InputError(f"{place}: the row names no image. Fill it in, or delete the row.")
    name = f"{cells['split']}/{cells['file']}" if "split" in cells else cells["file"]
    image = images.setdefault(name, Drawn(name, path, (value("width", 0), value("height", 0))))
    if not cells.keys() & {"x1", "y1", "x2", "y2"}:
        image.tag(cells.get("class", ""))
        return
    if "class" not in cells:
        raise InputError(f"{place}: the box has no class. Fill it in.")
    refuse_score(value("score", 1), place)
    x1, y1 = value("x1"), value("y1")
    if "x2" in table.columns:
        x2, y2 = value("x2"), value("y2")
    else:
        x2, y2 = x1 + value("box width"), y1 + value("box height")
    image.add(cells["class"], turned((x1, y1, x2, y2), value("rotation", 0)))


FORMAT = LabelFormat("CSV", (".csv", ".tsv"), recognises, read, lists_empty_images=False, states_splits=True)
