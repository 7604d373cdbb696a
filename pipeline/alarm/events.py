"""events.jsonl, and the hand-over of each event to the notifiers."""

import os
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pipeline.data.predictions.lines import storable
from pipeline.files import encode_json
from pipeline.privacy import redact

FILE_NAME = "events.jsonl"
PHRASES = {"alarm": "Fire alarm", "cleared": "Alarm cleared", "camera_down": "Camera down", "camera_up": "Camera up"}


def warn(text: str) -> None:
    with suppress(OSError):  # the log may be on the disk that is full
        print(redact(text), file=sys.stderr, flush=True)


class EventLog:
    def __init__(self, out: Path, listeners: Sequence[Callable[[bytes], None]] = ()) -> None:
        self._path, self._listeners, self._lock = out / FILE_NAME, listeners, threading.Lock()
        self.recent: deque[dict[str, Any]] = deque(maxlen=30)

    def open(self) -> None:
        """So that a quiet watch leaves an empty file, not none."""
        self._path.touch()

    def add(self, event: str, source: str, time: float, **more: Any) -> None:
        """A full disk is reported, but never keeps an event from the notifiers."""
        source = storable(source)
        text = f"{'Test: ' * ('test' in more)}{PHRASES[event]}: {more.get('reason', source)}"
        timestamp = datetime.now().astimezone().isoformat(timespec="milliseconds")
        record = {"event": event, "source": source, "time": round(time, 3), "timestamp": timestamp, "text": text}
        record |= {"id": uuid.uuid4().hex, **more}
        line = encode_json(record)
        with self._lock:
            self.recent.append(record)
            for listener in self._listeners:
                listener(line)
            try:
                self._append(line)
                print(f"{timestamp}  {text}", flush=True)
            except OSError as error:
                warn(f"{text}. It can't be written to {self._path}: {error.strerror}.")

    def _append(self, line: bytes) -> None:
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            cut_short = file.read(1) not in (b"", b"\n")  # by a full disk or a power cut
            file.write(b"\n" * cut_short + line + b"\n")
            file.flush()
            os.fsync(file.fileno())
