"""predictions.jsonl in the forms that Ultralytics saves and other programs read: YOLO text and COCO results."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from pipeline.boxes import Boxes
from pipeline.data.formats.coco import encode_results
from pipeline.data.formats.yolo_text import encode_rows
from pipeline.data.predictions import lines as predictions
from pipeline.files import write_bytes

LABELS, COCO_RESULTS = "labels", "predictions.json"


def write_yolo_text(out: Path, names: Sequence[str]) -> None:
    """A file for every image or frame, empty if it has no box. A row ends with the confidence."""
    write_bytes(out / LABELS / "classes.txt", "".join(f"{name}\n" for name in names).encode())
    for stem, line, boxes in _predictions(out, names):
        write_bytes(out / LABELS / f"{stem}.txt", encode_rows(boxes, line.width, line.height).encode())


def write_coco_results(out: Path, names: Sequence[str]) -> None:
    """`image_id` is the name without its suffix, as a number if it is one. `category_id` counts from 1."""
    separator = b""
    with (out / COCO_RESULTS).open("wb") as file:
        file.write(b"[")
        for stem, line, boxes in _predictions(out, names):
            image_id = int(stem) if stem.isdecimal() else stem
            for result in encode_results(boxes, image_id, line.file if line.frame is None else f"{stem}.jpg"):
                file.write(separator + result)
                separator = b",\n"
        file.write(b"]\n")


def _predictions(out: Path, names: Sequence[str]) -> Iterator[tuple[str, predictions.Line, Boxes]]:
    """Each line with a stem of its own: after a.jpg has taken `a`, a.png is `a.png`."""
    taken = {"classes"}
    file = stem = ""
    for _, line in predictions.read_lines(out / predictions.FILE_NAME):
        if line.file != file:
            file = line.file
            is_camera = "://" in file or file.startswith("/")
            stem = "camera" if is_camera else str(PurePosixPath(file).with_suffix(""))
            if stem.casefold() in taken:
                stem = file
            taken.add(stem.casefold())
        boxes = Boxes(line.boxes, [names.index(str(name)) for name in line.classes], line.scores)
        yield stem if line.frame is None else f"{stem}_{line.frame:06}", line, boxes
