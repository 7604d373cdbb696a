"""Predictions as YOLO text."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.boxes import Boxes
from pipeline.data.formats.yolo import boxes_from_rows
from pipeline.data.formats.yolo_text import read_rows
from pipeline.data.labelset import LabelSet


def read_predicted(files: Sequence[Path | None], labels: LabelSet) -> Boxes:
    """The boxes in a file, or None, for each labelled image: in the labels' unit, with class ids as written."""
    return boxes_from_rows([read_rows(path, None, scored=True) if path else [] for path in files], labels.scales)
