"""Our predictions.jsonl: one line for each image or frame."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from pipeline.boxes import Boxes
from pipeline.data.formats.coco import Bbox
from pipeline.data.json_text import decode
from pipeline.data.predictions.conventions import PIXELS
from pipeline.data.predictions.reading import Written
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


def read_table(paths: Sequence[Path]) -> tuple[list[str], Written]:
    """The images that these files name, and their predictions, whose `images` and `sizes` follow those names."""
    files, sizes = [], []
    numbers, scores, classes = [np.zeros((0, 4))], [np.zeros(0)], [np.zeros(0, np.int64)]
    names: dict[str | int, int] = {}
    for path in paths:
        for number, line in read_lines(path):
            if line.frame is not None:
                raise InputError(f"{path}, line {number}: this is a video frame, and only images can be scored.")
            files.append(line.file)
            sizes.append((line.width, line.height))
            numbers.append(np.array(line.boxes).reshape(-1, 4))
            scores.append(np.array(line.scores))
            classes.append(np.array([names.setdefault(name, len(names)) for name in line.classes], np.int64))
    return files, Written(
        numbers=np.concatenate(numbers),
        scores=np.concatenate(scores),
        classes=np.concatenate(classes),
        images=np.repeat(np.arange(len(files)), [len(own) for own in scores[1:]]),
        names=[str(name) for name in names],
        box_format="xyxy",
        box_frame=PIXELS,
        sizes=np.array(sizes, np.int64).reshape(-1, 2),
    )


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
