"""Words each event, appends it to events.jsonl, and hands it to whoever listens."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pipeline.alarm.folder import EVENTS, Event, EventKind, append_line
from pipeline.alarm.recorder import Pictures
from pipeline.alarm.sentry import Raised

Listener = Callable[[Event, bytes | None], None]  # with an alarm's picture, as a JPEG
TITLES = {
    "alarm": "Fire alarm",
    "cleared": "Alarm cleared",
    "camera_down": "Camera down",
    "camera_blind": "Camera blind",
    "camera_up": "Camera up",
}
log = logging.getLogger(__name__)


class EventLog:
    def __init__(self, out: Path, listeners: Sequence[Listener] = (), replaying: bool = False) -> None:
        """When `replaying`, texts give the time into the video, not the clock's."""
        self.recent: deque[Event] = deque(maxlen=30)
        self._path = out / EVENTS
        self._listeners = listeners
        self._replaying = replaying
        self._lock = threading.Lock()

    def open(self) -> None:
        """So that a quiet watch leaves an empty file, not none."""
        self._path.touch()

    def add(self, kind: EventKind, source: str, time: float, picture: bytes | None = None, **fields: Any) -> Event:
        """`fields` are more of the Event's. A full disk is reported, but never keeps an event from the listeners."""
        now = datetime.now().astimezone()
        timestamp = now.isoformat(timespec="milliseconds")
        event = Event(kind, source, round(time, 3), timestamp, "", uuid.uuid4().hex, **fields)
        text = _text(event, f"{time:.1f} s in" if self._replaying else f"{now:%Y-%m-%d %H:%M:%S %Z}")
        event = replace(event, text=text, content=text)
        with self._lock:
            self.recent.append(event)
            for listener in self._listeners:
                listener(event, picture)
            log.info("%s", text)
            try:
                append_line(self._path, event)
            except OSError as error:
                log.error("That event can't be written to %s: %s.", self._path, error.strerror)
        return event

    def alarm(self, source: str, time: float, raised: Raised, pictures: Pictures, standing: int) -> Event:
        return self.add(
            "alarm",
            source,
            time,
            pictures.for_phones,
            boxes=[tuple(box) for box in raised.boxes.xyxy.tolist()],
            scores=raised.boxes.scores.tolist(),
            classes=raised.classes,
            alarm_score=raised.score,
            snapshot=pictures.snapshot,
            frame=pictures.frame,
            clip=None if self._replaying else pictures.clip,
            standing=standing,
        )


def title(event: Event) -> str:
    """An alarm that was only closed must not read as if the fire were out."""
    words = "Alarm closed" if event.event == "cleared" and event.reason else TITLES[event.event]
    return f"Test: {words}" if event.test else words


def _text(event: Event, when: str) -> str:
    what = f"{' and '.join(dict.fromkeys(event.classes))} on " if event.classes else ""
    sentences = [f"{title(event)}: {what}{event.source}, {when}."]
    if event.reason:
        sentences.append(event.reason)
    if event.event == "cleared" and event.standing:
        sentences.append("Another alarm still stands there.")
    return " ".join(sentences)
