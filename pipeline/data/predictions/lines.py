"""Our predictions.jsonl: one line for each image or frame."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from pipeline.boxes import Boxes
from pipeline.data.formats.coco import Bbox
from pipeline.data.json_text import decode
from pipeline.errors import InputError
from pipeline.files import FORMAT_VERSION, check_version, encode_json

FILE_NAME = "predictions.jsonl"


class Line(msgspec.Struct, gc=False):
    file: str
    boxes: list[Bbox]
    scores: list[float]
    classes: list[str | int]
    width: int = 0
    height: int = 0
    frame: int | None = None
    version: int = FORMAT_VERSION


def box_fields(boxes: Boxes, names: Sequence[str]) -> dict[str, object]:
    classes = [names[index] for index in boxes.classes.tolist()]
    return {"boxes": boxes.xyxy.tolist(), "scores": boxes.scores.tolist(), "classes": classes}


def storable(name: str) -> str:
    """A name on disk need not be valid UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def file_of(line: bytes) -> str:
    return msgspec.json.decode(line, type=Line).file


def encode_line(file: str, width: int, height: int, boxes: Boxes, names: Sequence[str], **more: object) -> bytes:
    return (
        encode_json({"file": storable(file), "width": width, "height": height, **more, **box_fields(boxes, names)})
        + b"\n"
    )


def read_lines(path: Path) -> Iterator[tuple[int, Line]]:
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            if text := raw.removeprefix(b"\xef\xbb\xbf").strip():
                line: Line = decode(text, Line, path, number)
                check_version(line.version, path)
                if not len(line.boxes) == len(line.scores) == len(line.classes):
                    raise InputError(f"{path}, line {number}: boxes, scores and classes differ in length.")
                yield number, line
