"""The pictures that `detect` makes: annotated copies, crops and the window."""

import re
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from pipeline.boxes import Array
from pipeline.data.images import PLAIN_SUFFIXES
from pipeline.files import write_bytes
from pipeline.footage.scan import Sighting
from pipeline.video import overlay
from pipeline.video.frames import Video
from pipeline.video.sources import Source
from pipeline.video.window import Window

if TYPE_CHECKING:
    from pipeline.video.writer import VideoWriter

ANNOTATED, CROPS = "annotated", "crops"
WRITES_IN_FLIGHT = 8


class Pictures:
    """Encodes and writes on a thread of its own. `every` is the step between a video's frames."""

    def __init__(
        self, out: Path, names: Sequence[str], *, annotated: bool, crops: bool, window: Window | None, every: int
    ) -> None:
        self._out = out
        self._names = names
        self._annotated = annotated
        self._crops = crops
        self._window = window
        self._every = every
        self._recent = deque[float](maxlen=30)
        self._pool = ThreadPoolExecutor(1)
        self._writes = deque[Future[None]]()
        self._open_file = ExitStack()
        self._filming: tuple[Video, VideoWriter] | None = None

    def add(self, sighting: Sighting) -> bool:
        """Draws on the sighting's pixels. False once the user has quit the window."""
        if self._crops:
            self._save_crops(sighting)
        if self._annotated or self._window:
            self._draw(sighting)
        if self._annotated:
            self._save_annotated(sighting)
        return not self._window or self._window.show(sighting.pixels, hold=sighting.frame is None)

    def _save_crops(self, sighting: Sighting) -> None:
        stem = _file_name(sighting.source)
        if sighting.frame:
            stem += f"_{sighting.frame.index:06}"
        for number, (corners, index) in enumerate(zip(sighting.boxes.xyxy, sighting.boxes.classes)):
            left, top = np.floor(corners[:2]).astype(int)
            right, bottom = np.ceil(corners[2:]).astype(int)
            crop = sighting.pixels[top:bottom, left:right].copy()
            folder = re.sub(r"[^\w -]", "_", self._names[index])  # a model's text must not become a path
            if crop.size:
                self._submit(partial(_save_image, self._out / CROPS / folder / f"{stem}_{number}.jpg", crop))

    def _draw(self, sighting: Sighting) -> None:
        overlay.draw_boxes(sighting.pixels, sighting.boxes, self._names)
        self._recent.append(time.perf_counter())
        if sighting.frame and len(self._recent) > 4:
            fps = (len(self._recent) - 1) / (self._recent[-1] - self._recent[0])
            overlay.draw_caption(sighting.pixels, f"{fps:.0f} fps")

    def _save_annotated(self, sighting: Sighting) -> None:
        path = self._out / ANNOTATED / _file_name(sighting.source)
        if sighting.video is None or sighting.frame is None:
            path = _ending_in(path, PLAIN_SUFFIXES | {".jfif"}, ".jpg")
            self._submit(partial(_save_image, path, sighting.pixels))
            return
        if self._filming is None or self._filming[0] is not sighting.video:
            from pipeline.video.writer import VideoWriter

            self._finish()
            writer = VideoWriter(_ending_in(path, frozenset({".mp4"}), ".mp4"), sighting.video.rate / self._every)
            self._filming = (sighting.video, self._open_file.enter_context(writer))
        at = sighting.frame.time if sighting.video.live else None
        self._submit(partial(self._filming[1].write, sighting.pixels, at))

    def _submit(self, write: Callable[[], None]) -> None:
        self._writes.append(self._pool.submit(write))
        self._wait_until(WRITES_IN_FLIGHT)

    def _wait_until(self, left: int) -> None:
        try:
            while len(self._writes) > left:
                self._writes[0].result()
                self._writes.popleft()
        except Exception:
            self._pool.shutdown(cancel_futures=True)  # nothing may touch the video while it is being closed
            self._writes.clear()
            raise

    def _finish(self) -> None:
        with self._open_file:
            self._wait_until(0)

    def close(self) -> None:
        with self._pool:
            self._finish()


def _file_name(source: Source) -> str:
    return source.name if source.is_file else "camera"


def _ending_in(path: Path, fitting: frozenset[str], suffix: str) -> Path:
    """a.avi becomes a.avi.mp4, so that it can't overwrite a.mp4."""
    return path if path.suffix.lower() in fitting else path.with_name(path.name + suffix)


def _save_image(path: Path, pixels: Array) -> None:
    kind = path.suffix.lower() if path.suffix.lower() in PLAIN_SUFFIXES else ".jpg"
    write_bytes(path, cv2.imencode(kind, pixels)[1].tobytes())
