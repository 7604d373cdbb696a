"""The table of label formats, each of which has its module."""

from pathlib import Path

from pipeline.data.formats import coco, csv_table, cvat, label_studio, labelme, voc, yolo
from pipeline.data.formats.base import LabelFormat
from pipeline.data.labelset import LabelSet

# Where a dataset has the same images labelled in several formats, the earliest is read.
FORMATS: tuple[LabelFormat, ...] = (
    coco.FORMAT,
    voc.FORMAT,
    cvat.FORMAT,
    label_studio.FORMAT,
    labelme.FORMAT,
    csv_table.FORMAT,
    yolo.FORMAT,
)
DESCRIBED = yolo.FORMAT  # the one that a data.yaml speaks of


def formats_for(path: Path) -> list[LabelFormat]:
    """The formats that come in files of this suffix."""
    suffix = path.suffix.lower()
    return [one for one in FORMATS if suffix in one.suffixes]


def format_of(path: Path) -> LabelFormat | None:
    """The format that recognises this file, if any does."""
    return next((one for one in formats_for(path) if one.recognises(path)), None)


def write_prelabels(labels: LabelSet, folder: Path) -> None:
    """Write a model's boxes in every format that has a writer. The images are `folder`/images/<`labels.files`>.

    The folder becomes a YOLO dataset that is marked as model-labelled. Its prelabels/ holds what tools import.
    """
    for one in FORMATS:
        if one.write:
            one.write(labels, folder)
