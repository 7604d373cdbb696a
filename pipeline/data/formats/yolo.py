"""YOLO text labels: a file for each image, with normalised boxes or polygons."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.boxes import Boxes
from pipeline.data.classes import ClassMap
from pipeline.data.formats.base import Hints, LabelFormat
from pipeline.data.formats.shapes import Corners
from pipeline.data.formats.yolo_text import MAX_NORMALISED, class_of, encode_rows, is_label_file, read_numbers
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.files import write_whole

MANY_ROWS = 20  # so many polygons are never all triangles


class Row(NamedTuple):
    """A line's class, and its other numbers. What those mean is decided over a whole set of files."""

    path: Path
    line: int
    class_index: int
    values: list[float]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")


def read(files: Sequence[Path], hints: Hints) -> LabelSet:
    """Each file's class numbers mean what the class list nearest to it says."""
    lists = [hints.classes(path.parent) for path in files]
    per_file = [_rows(path, names) for path, names in zip(files, lists)]
    rows = [row for own in per_file for row in own]
    extra = _extra_values(rows, hints)

    largest = max((row.class_index for own, names in zip(per_file, lists) if names is None for row in own), default=0)
    numbered = tuple(str(index) for index in range(largest + 1))
    names = hints.class_order or lists[0] or numbered
    places = {}
    for own in dict.fromkeys(lists):
        if (own or numbered) == names[: len(own or numbered)]:
            places[own] = list(range(len(names)))
        else:
            classes = ClassMap.between(own or numbered, names)
            names = classes.names
            places[own] = classes.places.tolist()
    boxes = Boxes(
        [_corners(row, row.values[:4] if len(row.values) == 4 + extra else row.values) for row in rows],
        [places[own][row.class_index] for own, its_rows in zip(lists, per_file) for row in its_rows],
        images=np.repeat(np.arange(len(files)), [len(own) for own in per_file]),
    )
    has_one_order = hints.class_order or all(own == list(range(len(own))) for own in places.values())
    labels = LabelSet(
        [""] * len(files),
        list(files),
        np.zeros((len(files), 2), np.int64),
        list(names),
        boxes,
        "normalised",
        class_ids=list(range(len(names))) if has_one_order else None,
    )
    longer = dict.fromkeys(str(row.path) for row in rows if extra and len(row.values) == 4 + extra)
    return labels.noting("extra_columns", list(longer))


def _rows(path: Path, names: Sequence[str] | None) -> list[Row]:
    rows = []
    for line, cell, values in read_numbers(path):
        try:
            rows.append(Row(path, line, class_of(cell, names), values))
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return rows


def _corners(row: Row, values: Sequence[float]) -> Corners:
    """From x, y, width and height, or from a polygon's points."""
    if len(values) < 4 or len(values) % 2:
        hint = " If the last is a confidence, these are predictions." if len(values) > 4 else ""
        raise row.error(f"expected `class x y width height` or a polygon, found {len(row.values) + 1} values.{hint}")
    if max(map(abs, values)) > MAX_NORMALISED:
        raise row.error("these look like pixels. YOLO wants values from 0 to 1: divide by the width and height.")
    if len(values) > 4:
        return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    reach_x, reach_y = max(width, 0) / 2, max(height, 0) / 2
    return x - reach_x, y - reach_y, x + reach_x, y + reach_y


def _extra_values(rows: list[Row], hints: Hints) -> int:
    """How many numbers follow a box without being part of it. Read as a polygon, they would give another box."""
    longer = [row for row in rows if len(row.values) > 4]
    if not longer:
        return 0
    if hints.keypoint_values:
        return hints.keypoint_values
    for row in longer:
        if len(row.values) == 5 and row.values[4] % 1:
            raise row.error(
                "there is a sixth column. If it is a confidence, these are predictions: are labels= and predictions= "
                "swapped? If it is an angle, export the boxes by their corners."
            )
    lengths = {len(row.values) for row in longer}
    if lengths == {5}:
        return 1  # a track id, as CVAT exports it
    if lengths == {6} and all(row.values[5] % 1 == 0 for row in longer):
        raise longer[0].error("a confidence and a track id follow the box, so these are predictions, not labels.")
    if len(lengths) == 1 and _are_keypoints(longer):
        return lengths.pop() - 4
    if lengths == {6} and len(longer) >= MANY_ROWS:
        raise longer[0].error(
            "two more columns follow each box. Delete them; or, for a keypoint, add `kpt_shape: [1, 2]` to data.yaml."
        )
    return 0


def _are_keypoints(rows: list[Row]) -> bool:
    """Each keypoint is x, y, and a visibility of 0, 1 or 2."""
    length = len(rows[0].values)
    flags = {flag for row in rows for flag in row.values[6::3]}
    return (length - 4) % 3 == 0 and flags <= {0, 1, 2} and (2 in flags or length % 2 == 1)


def write(labels: LabelSet, folder: Path) -> None:
    """labels/, classes.txt, and a data.yaml that marks them as a model's."""
    import yaml

    for name, (width, height), rows in zip(labels.files, labels.sizes, labels.boxes.rows_by_image(len(labels))):
        path = (folder / "labels" / name).with_suffix(".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(encode_rows(labels.boxes[rows], width, height, scored=False), encoding="utf-8")
    write_whole(folder / "classes.txt", "".join(f"{name}\n" for name in labels.names))
    document = {"names": dict(enumerate(labels.names)), "labelled_by": "model"}
    note = "# Delete `labelled_by` once the boxes in labels/ are corrected.\n"
    write_whole(folder / "data.yaml", note + yaml.safe_dump(document, sort_keys=False, allow_unicode=True))


FORMAT = LabelFormat("YOLO text", (".txt",), is_label_file, read, write, file_per_image=True, scored_as_written=False)
