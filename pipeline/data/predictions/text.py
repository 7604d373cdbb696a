"""Predictions as a folder of text files, one for each image, as Ultralytics' `save_txt` writes them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.boxes import Array
from pipeline.data.formats.yolo_text import class_of, is_label_file, read_numbers
from pipeline.data.labelset import LabelSet
from pipeline.data.names import relative_names
from pipeline.data.predictions.conventions import NORMALISED
from pipeline.data.predictions.identities import classes_by_id, images_named
from pipeline.data.predictions.reading import Reading, ScoreColumn, Written
from pipeline.errors import InputError
from pipeline.files import walk_files

NO_CONFIDENCE = "there is no confidence, and AP needs one. Save predictions with save_conf=True."


class _Row(NamedTuple):
    path: Path
    line: int
    image: int
    class_id: int
    values: list[float]

    def refusal(self, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {problem}")


def read_folder(folder: Path, labels: LabelSet, reading: Reading) -> list[Written]:
    """The usual way to take the rows first, and then any other that is possible."""
    paths = [path for path in walk_files(folder, frozenset({".txt"})) if is_label_file(path)]
    if not paths:
        raise InputError(f"{folder} holds no predictions.jsonl, predictions.json or .txt files.")
    # Ultralytics' val writes a/1.jpg's boxes to a_1.txt.
    flat = {name.replace("/", "_").rpartition(".")[0] + ".txt": name for name in labels.files}
    names = [flat.get(name, name) if len(flat) == len(labels) else name for name in relative_names(paths)]
    listed = images_named(names, labels, folder)
    offset = reading.class_offset or 0
    rows = _without_track_ids(
        [row for path, image in zip(paths, listed.tolist()) for row in _rows(path, image, labels, offset)]
    )

    positions = labels.class_ids and range(len(labels.names))
    ids = np.array([row.class_id for row in rows], np.int64)
    column = reading.score_column or "last"
    numbers, scores = _table(rows, column)
    written = Written(
        numbers=numbers,
        scores=scores,
        classes=classes_by_id(ids, offset, positions, labels.names, folder),
        images=np.array([row.image for row in rows], np.int64),
        names=labels.names,
        box_format="cxcywh",
        box_frame=NORMALISED,
        listed=listed,
        class_offset=offset,
    )
    if reading.score_column:
        return [written]
    if len(rows) and _are_track_ids(scores) and np.abs(numbers).max() <= 2 and scores.min() == 1 < scores.max():
        raise rows[0].refusal(f"the last column looks like a track id, so {NO_CONFIDENCE} Or give score_column=last.")
    numbers, scores = _table(rows, "second")
    second = replace(
        written, numbers=numbers, scores=scores, key="score_column=second", meaning="the confidence before the box"
    )
    return [replace(written, key="score_column=last"), second]


def _rows(path: Path, image: int, labels: LabelSet, offset: int) -> list[_Row]:
    rows = []
    for line, cell, values in read_numbers(path):
        named = cell[:1].isalpha()
        try:
            class_id = class_of(cell, labels.names) - offset if named else class_of(cell, None)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        rows.append(_Row(path, line, image, class_id, values))
    return rows


def _are_track_ids(column: Array) -> bool:
    return bool(((column >= 0) & (column % 1 == 0)).all())


def _without_track_ids(rows: list[_Row]) -> list[_Row]:
    """Coordinates come in pairs and the confidence alone, so an even count has one number more: a tracker's id."""
    even = [row for row in rows if len(row.values) % 2 == 0]
    for row in rows:
        if len(row.values) < 4:
            raise row.refusal(f"expected `class x y width height confidence`, found {len(row.values) + 1} values.")
    for row in even:
        if len(row.values) == 4 or not _are_track_ids(np.array(row.values[-1])):
            raise row.refusal(NO_CONFIDENCE)
    return [row if len(row.values) % 2 else row._replace(values=row.values[:-1]) for row in rows]


def _table(rows: Sequence[_Row], column: ScoreColumn) -> tuple[Array, Array]:
    """(N, 4) boxes and (N,) confidences."""
    place, rest = (-1, slice(-1)) if column == "last" else (0, slice(1, None))
    boxes = [_box(row.values[rest]) for row in rows]
    return np.array(boxes).reshape(-1, 4), np.array([row.values[place] for row in rows])


def _box(values: list[float]) -> Sequence[float]:
    """A polygon becomes the centre and sides of the box around it."""
    if len(values) == 4:
        return values
    left, top, right, bottom = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
