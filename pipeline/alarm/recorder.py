"""Snapshots and clips of alarms, under a cap on disk space."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pipeline.alarm.events import warn
from pipeline.boxes import Array
from pipeline.files import write_whole
from pipeline.video.overlay import jpeg
from pipeline.video.writer import VideoWriter

FOLDER, CLIP_RATE = "alarms", Fraction(30)
Picture = tuple[float, bytes]  # a time and a JPEG


class MediaStore:
    """Writes on a thread of its own, so that a slow or full disk never holds up detection."""

    def __init__(self, out: Path, cap_bytes: float) -> None:
        self._out, self._cap, self._pool = out, cap_bytes, ThreadPoolExecutor(1)

    def snapshot(self, name: str, pixels: Array) -> None:
        self._submit(name, lambda path: write_whole(path, jpeg(pixels, 90)))

    def clip(self, name: str, pictures: list[Picture]) -> None:
        def write(path: Path) -> None:
            with VideoWriter(path, CLIP_RATE) as writer:
                for time, content in pictures:
                    pixels: Any = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
                    writer.write(pixels, time - pictures[0][0])

        self._submit(name, write)

    def _submit(self, name: str, write: Callable[[Path], None]) -> None:
        def job() -> None:
            try:
                write(self._out / name)
                self._trim()
            except Exception as error:
                warn(f"{self._out / name} can't be saved: {getattr(error, 'strerror', error)}.")

        self._pool.submit(job)

    def _trim(self) -> None:
        """Only our own files count, and their names begin with the time."""
        paths = sorted((self._out / FOLDER).glob("2*Z-camera*.*"))
        excess = sum(path.stat().st_size for path in paths) - self._cap
        for path in paths[:-1]:
            if excess > 0:
                excess -= path.stat().st_size
                path.unlink()

    def close(self) -> None:
        self._pool.shutdown()


class Recorder:
    """One camera's last few seconds, which become the start of a clip when an alarm rises."""

    def __init__(self, store: MediaStore, camera: int, before: float, after: float) -> None:
        self._store, self._camera, self._before, self._after = store, camera, before, after
        self._recent: deque[Picture] = deque()
        self._clip: tuple[str, float, list[Picture]] | None = None

    def add(self, time: float, picture: bytes) -> None:
        if not self._recent or time - self._recent[-1][0] >= 1 / CLIP_RATE:
            self._recent.append((time, picture))
            if self._clip:
                self._clip[2].append((time, picture))
        while self._recent[0][0] < time - self._before:
            self._recent.popleft()
        if self._clip and time >= self._clip[1]:
            self.finish()

    def begin(self, time: float, pixels: Array) -> dict[str, str]:
        """Returns where the snapshot and the clip will be, relative to the run's folder."""
        self.finish()
        stem = f"{FOLDER}/{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-camera{self._camera}"
        self._store.snapshot(f"{stem}.jpg", pixels)
        self._clip = (f"{stem}.mp4", time + self._after, list(self._recent))
        return {"snapshot": f"{stem}.jpg", "clip": f"{stem}.mp4"}

    def finish(self) -> None:
        if self._clip:
            self._store.clip(self._clip[0], self._clip[2])
        self._clip = None
