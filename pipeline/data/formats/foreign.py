"""Label formats that aren't read, so that a refusal can name them."""

import re
from pathlib import Path

from pipeline.data.formats.base import head
from pipeline.data.formats.yolo_text import BOX_ROW

PREDICTIONS = "a list of predictions"
_BY_SUFFIX = {
    ".tfrecord": "TFRecord",
    ".tfrecords": "TFRecord",
    ".record": "TFRecord",
    ".parquet": "Parquet",
    ".arrow": "Arrow",
    ".mat": "MATLAB",
    ".xlsx": "an Excel workbook",
    ".xls": "an Excel workbook",
    ".geojson": "GeoJSON",
    ".vott": "VoTT JSON",
}
_BY_CONTENT = (
    ("VGG Image Annotator", rb"_via_|shape_attributes"),
    ("Create ML JSON", rb'(?s)"annotations".*"coordinates"'),
    ("Supervisely JSON", rb'"classTitle"|"geometryType"'),
    ("VoTT JSON", rb'(?s)"asset".*"regions"'),
    ("Labelbox JSON", rb'"data_row"|"Labeled Data"'),
    ("SageMaker Ground Truth", rb'"source-ref"'),
    ("V7 Darwin JSON", rb'"bounding_box"'),
    ("BDD100K or Scalabel JSON", rb'"box2d"'),
    ("Datumaro JSON", rb'"dm_format_version"|"label_id"'),
    ("Ultralytics NDJSON", rb'"type":\s*"dataset"'),
    ("Label Studio's CSV", rb'annotation_id"?,'),
    ("OpenCV's XML storage", rb"<opencv_storage"),
    ("dlib's imglab XML", rb"(?s)<dataset>.*<box "),
    ("YOLO Keras text", rb"(?im)^\S.{0,300}\.(jpe?g|png) \d+,\d+,\d+,\d+,\d+"),
    (
        "a table without the columns filename, class, xmin, ymin, xmax and ymax",
        rb"(?i)\A[^{\[<\n]*(x_?min|x1|bbox|\.jpe?g,\d+,\d+,)",
    ),
    (PREDICTIONS, rb'(?s)\A\[(?=.*"image_id").*"score"|\A\{[^\n]*"scores"'),
)
_BOX_WORDS = re.compile(rb"(?i)box|x_?min|points|polygon|coordinates")
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv", ".txt", ".manifest")


def foreign_format(path: Path) -> str | None:
    """The name of the known label format that a file is in, if no reader takes it."""
    suffix = path.suffix.lower()
    if path.name.lower() == "_classes.csv":
        return "Roboflow's classification CSV, which has no boxes"
    if suffix not in _DATA_SUFFIXES:
        return _BY_SUFFIX.get(suffix)
    text = head(path)
    if b"\0" in text[:4]:
        return "UTF-16 text, not UTF-8"
    return next((title for title, pattern in _BY_CONTENT if re.search(pattern, text)), None)


def may_be_labels(path: Path) -> bool:
    """Whether a file of no known format is of a type that labels come in."""
    return path.suffix.lower() in _DATA_SUFFIXES


def may_hold_boxes(path: Path) -> bool:
    """Whether a file of any type has the words or the rows of numbers that boxes come with."""
    text = head(path)
    if b"\0" in text:
        return path.suffix.lower() in (*_DATA_SUFFIXES, *_BY_SUFFIX)
    return bool(_BOX_WORDS.search(text) or BOX_ROW.search(text))
