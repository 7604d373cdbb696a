"""Snapshots, clean frames and clips of alarms, under a cap on disk space."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pipeline.alarm.folder import CLEAN, DRAWN
from pipeline.alarm.pictures import draw
from pipeline.boxes import Array, Boxes
from pipeline.errors import describe
from pipeline.files import write_whole
from pipeline.video import overlay
from pipeline.video.writer import VideoWriter

CLIP_RATE = Fraction(30)
PHONE_SIDE = 1280
DISK_PATIENCE = 0.5  # seconds that an event waits for its snapshot, which a receiver may open at once
Picture = tuple[float, bytes]  # a time and a JPEG
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pictures:
    """An alarm's files, relative to the folder."""

    snapshot: str
    frame: str
    clip: str  # where it goes, if one is recorded
    for_phones: bytes  # a smaller snapshot


class MediaStore:
    """Writes on threads of its own, so that a slow or full disk never holds up detection."""

    def __init__(self, out: Path, cap_bytes: float, spared: Callable[[], Collection[Path]] = tuple) -> None:
        """`spared` gives the files that the cap must leave."""
        self._out = out
        self._cap = cap_bytes
        self._spared = spared
        self._pictures = ThreadPoolExecutor(1)
        self._clips = ThreadPoolExecutor(1)

    def pictures(self, camera: int, pixels: Array, boxes: Boxes, names: Sequence[str]) -> Pictures:
        """Saves an alarm's frame as it is, and with its boxes drawn."""
        stem = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z-camera{camera}"
        drawn = pixels.copy()
        draw(drawn, boxes, names, alarm=True)
        small = overlay.jpeg(overlay.shrunk(drawn, PHONE_SIDE))
        pictures = Pictures(f"{DRAWN}/{stem}.jpg", f"{CLEAN}/{stem}.jpg", f"{DRAWN}/{stem}.mp4", small)
        written = [self._image(pictures.snapshot, drawn, 90), self._image(pictures.frame, pixels, 95)]
        wait(written, DISK_PATIENCE)
        self._pictures.submit(self._trim)
        return pictures

    def clip(self, name: str, pictures: Sequence[Picture]) -> None:
        """Writes the clip, or replaces it with a longer one."""

        def write(path: Path) -> None:
            draft = path.with_name(f".{path.name}.part")
            try:
                with VideoWriter(draft, CLIP_RATE) as writer:
                    for time, content in pictures:
                        pixels: Any = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
                        writer.write(pixels, time - pictures[0][0])
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            self._pictures.submit(self._trim)

        self._clips.submit(self._write, name, write)

    def _image(self, name: str, pixels: Array, quality: int) -> Future[None]:
        return self._pictures.submit(self._write, name, lambda path: write_whole(path, overlay.jpeg(pixels, quality)))

    def _write(self, name: str, write: Callable[[Path], None]) -> None:
        try:
            write(self._out / name)
        except Exception as error:
            log.error("%s can't be saved: %s", self._out / name, describe(error))

    def _trim(self) -> None:
        """Only our own files count, and their names begin with the time. The newest alarm's always stay."""
        paths = [path for folder in (DRAWN, CLEAN) for path in (self._out / folder).glob("2*Z-camera*.*")]
        paths = sorted(set(paths) - set(self._spared()), key=lambda path: path.name)
        excess = sum(path.stat().st_size for path in paths) - self._cap
        for path in paths:
            if excess > 0 and path.stem != paths[-1].stem:
                excess -= path.stat().st_size
                path.unlink()

    def close(self) -> None:
        self._clips.shutdown()
        self._pictures.shutdown()


@dataclass(frozen=True)
class Clip:
    name: str
    until: float
    pictures: list[Picture]


class Recorder:
    """One camera's last few seconds, which become the start of a clip when an alarm rises."""

    def __init__(self, store: MediaStore, before: float, after: float) -> None:
        self._store = store
        self._before = before
        self._after = after
        self._recent: deque[Picture] = deque()
        self._clips: list[Clip] = []

    def add(self, time: float, picture: bytes) -> None:
        if not self._recent or time - self._recent[-1][0] >= 1 / CLIP_RATE:
            self._recent.append((time, picture))
            for clip in self._clips:
                clip.pictures.append((time, picture))
        while len(self._recent) > 1 and self._recent[0][0] < time - self._before:
            self._recent.popleft()
        self.finish(time)

    def begin(self, time: float, name: str) -> None:
        """The seconds before the alarm are written at once, since a fire may cut the power."""
        self._store.clip(name, list(self._recent))
        self._clips.append(Clip(name, time + self._after, list(self._recent)))

    def finish(self, time: float = float("inf")) -> None:
        """Writes the clips that are complete at this time; by default, all."""
        for clip in self._clips:
            if clip.until <= time:
                self._store.clip(clip.name, clip.pictures)
        self._clips = [clip for clip in self._clips if clip.until > time]
