"""Our predictions.jsonl: one line for each image or frame."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from pipeline.boxes import Boxes
from pipeline.data.formats.coco import Bbox
from pipeline.data.json_text import decode
from pipeline.errors import InputError
from pipeline.stored import Stored, encode, require_version

FILE_NAME, VERSION = "predictions.jsonl", 1


class Line(Stored, frozen=True, tag=VERSION, kw_only=True, omit_defaults=True):
    """`boxes`, `scores` and `classes` are parallel. Other programs may leave out the version and the size."""

    file: str
    width: int = 0
    height: int = 0
    frame: int | None = None
    time: float | None = None  # of a frame, in seconds
    boxes: list[Bbox]  # x1, y1, x2, y2 in pixels
    scores: list[float]
    classes: list[str | int]
    alarm_score: float | None = None  # the second look's, from 0 to 1
    flagged: bool | None = None  # whether `watch` would count the image


class _Versioned(msgspec.Struct):
    version: int = VERSION


def box_fields(boxes: Boxes, names: Sequence[str]) -> dict[str, object]:
    classes = [names[index] for index in boxes.classes.tolist()]
    return {"boxes": boxes.xyxy.tolist(), "scores": boxes.scores.tolist(), "classes": classes}


def storable(name: str) -> str:
    """A name on disk need not be valid UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def file_of(line: bytes) -> str:
    return msgspec.json.decode(line, type=Line).file


def encode_line(
    file: str,
    width: int,
    height: int,
    boxes: Boxes,
    names: Sequence[str],
    frame: int | None = None,
    time: float | None = None,
    alarm_score: float | None = None,
    flagged: bool | None = None,
) -> bytes:
    """One image's or frame's line, with its newline. `names` are the classes that the boxes index."""
    line = Line(
        file=storable(file),
        width=width,
        height=height,
        frame=frame,
        time=time,
        boxes=boxes.xyxy.tolist(),
        scores=boxes.scores.tolist(),
        classes=[names[index] for index in boxes.classes.tolist()],
        alarm_score=alarm_score,
        flagged=flagged,
    )
    return encode(line) + b"\n"


def read_lines(path: Path) -> Iterator[tuple[int, Line]]:
    """Each line that isn't blank, with its number."""
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            if text := raw.removeprefix(codecs.BOM_UTF8).strip():
                yield number, _decoded(text, path, number)


def _decoded(text: bytes, path: Path, number: int) -> Line:
    try:
        line: Line = decode(text, Line, path, number)
    except InputError:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            require_version(msgspec.json.decode(text, type=_Versioned).version, VERSION, path)
        raise
    if not len(line.boxes) == len(line.scores) == len(line.classes):
        raise InputError(f"{path}, line {number}: boxes, scores and classes differ in length.")
    return line
