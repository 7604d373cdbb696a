"""A watch folder: its layout, its stored lines, and the one reader of its alarms.

events.jsonl    a line for each event
marks.jsonl     a line each time that someone acknowledges or judges an alarm; an alarm's last line holds
zones.json      the zones drawn on the page
alarms/         each alarm's snapshot, with its boxes drawn, and its clip
frames/         each alarm's frame, clean and at full size
"""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from pipeline.boxes import Array
from pipeline.errors import InputError, examples
from pipeline.stored import Document, Stored, encode, from_fields

EVENTS, MARKS, ZONES, DRAWN, CLEAN = "events.jsonl", "marks.jsonl", "zones.json", "alarms", "frames"
EventKind = Literal["alarm", "cleared", "camera_down", "camera_blind", "camera_up"]
Verdict = Literal["false", "real"]
Corners = tuple[float, float, float, float]
log = logging.getLogger(__name__)


class Event(Stored, frozen=True, tag=1, omit_defaults=True):
    """A line of events.jsonl, and what a webhook or a broker is sent."""

    event: EventKind
    source: str  # the camera's name
    time: float  # seconds since the watch began; with fires=, into the video
    timestamp: str  # ISO 8601
    text: str
    id: str
    content: str | None = None  # `text` again, under the name without which Discord refuses a message
    boxes: list[Corners] | None = None  # of the region that alarmed, in pixels of the frame
    scores: list[float] | None = None
    classes: list[str] | None = None
    alarm_score: float | None = None  # the second look's, where it was taken
    snapshot: str | None = None  # these three are relative to the folder
    frame: str | None = None
    clip: str | None = None
    alarm: str | None = None  # the id of the alarm that is cleared
    standing: int | None = None  # how many of the camera's alarms stand after this event
    reason: str | None = None
    test: bool = False


class Mark(Stored, frozen=True, tag=1):
    """A line of marks.jsonl."""

    alarm: str
    timestamp: str
    acknowledged: bool
    verdict: Verdict | None


@dataclass(frozen=True)
class StoredAlarm:
    """One alarm of a watch folder, with its latest mark."""

    folder: Path
    event: Event
    ending: Event | None = None  # its `cleared`
    acknowledged: bool = False
    verdict: Verdict | None = None

    @property
    def frame(self) -> Path | None:
        """The clean frame; None if the disk cap has taken it, or the alarm has none."""
        return self.file(self.event.frame)

    @property
    def xyxy(self) -> Array:
        """(N, 4) the boxes that raised it, in pixels of the frame. `event.classes` and `event.scores` go with them."""
        return np.array(self.event.boxes or (), np.float64).reshape(-1, 4)

    def file(self, name: str | None) -> Path | None:
        """One of its pictures or its clip, if that is still there and is one of the folder's own."""
        if not name or Path(name).parent not in (Path(DRAWN), Path(CLEAN)):
            return None
        return self.folder / name if (self.folder / name).is_file() else None


def is_watch_folder(path: Path) -> bool:
    return (path / EVENTS).is_file()


def read_alarms(folder: Path) -> list[StoredAlarm]:
    """The folder's alarms, oldest first, without test alarms. It may be in use by a running watch."""
    if not is_watch_folder(folder):
        raise InputError(f"{folder} is not a watch folder: it has no {EVENTS}.")
    marks = {mark.alarm: mark for mark in read_lines(folder / MARKS, Mark)}
    raised: dict[str, Event] = {}
    endings: dict[str, Event] = {}
    latest: dict[str, str] = {}  # by camera, for a `cleared` that names no alarm
    for event in read_lines(folder / EVENTS, Event):
        if event.event == "alarm" and not event.test:
            raised[event.id] = event
            latest[event.source] = event.id
        elif event.event == "cleared":
            endings[event.alarm or latest.get(event.source, "")] = event
    alarms = []
    for key, event in raised.items():
        mark = marks.get(key, Mark(key, "", False, None))
        alarms.append(StoredAlarm(folder, event, endings.get(key), mark.acknowledged, mark.verdict))
    return alarms


def read_lines(path: Path, kind: type[Document]) -> Iterator[Document]:
    """Lines that a power cut or a full disk left unfinished are named and passed over. No file is no lines."""
    if not path.exists():
        return
    damaged = []
    with path.open("rb") as file:
        for number, raw in enumerate(file, 1):
            if not (line := raw.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            try:
                fields = msgspec.json.decode(line, type=dict)
            except (msgspec.DecodeError, UnicodeDecodeError):
                damaged.append(number)
            else:
                yield from_fields(fields, kind, f"{path}, line {number}")
    if damaged:
        log.warning("%s: line %s is cut short or damaged, and is left out.", path, examples(damaged))


def append_line(path: Path, document: Stored) -> None:
    """On disk when this returns, and on a line of its own even if the last write was cut short."""
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            file.write(b"\n")
        file.write(encode(document) + b"\n")
        file.flush()
        os.fsync(file.fileno())
