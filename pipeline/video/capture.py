"""Video files and webcams, through OpenCV."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2

from pipeline.boxes import Array
from pipeline.privacy import silence_libraries
from pipeline.video.frames import BrokenVideo, Video, broke_off, frame_rate, square_pixels

RETRIES_AT_DAMAGE = 50


class _Capture(Video):
    def __init__(self, name: str, problem: str, *arguments: Any) -> None:
        silence_libraries()
        os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")  # or one slow file blocks the others' opening
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # type: ignore[attr-defined,unused-ignore]
        self._name = name
        self._capture: cv2.VideoCapture = cv2.VideoCapture(*arguments)
        if not self._capture.isOpened():
            raise BrokenVideo(f"{name} {problem}.")
        self.rate = frame_rate(self._capture.get(cv2.CAP_PROP_FPS))

    def pixels(self) -> Array:
        converted, pixels = self._capture.retrieve()
        if not converted:
            raise BrokenVideo(f"{self._name} gave a frame that can't be decoded.")
        return pixels

    def close(self) -> None:
        self._capture.release()


class Webcam(_Capture):
    live = real_time = True

    def __init__(self, name: str, device: int | str) -> None:
        problem = "can't be opened. Check the index (the first is 0), and that no other program is using it"
        super().__init__(name, problem, device)

    def positions(self) -> Iterator[float]:
        count = 0
        start = time.monotonic()
        while self._capture.grab():
            yield time.monotonic() - start
            count += 1
        raise broke_off(self._name, count, None)


class VideoFile(_Capture):
    def __init__(self, name: str, path: Path, threads: int) -> None:
        problem = "is not a video or an image that can be read"
        text = str(path.absolute())
        file = text if text.isprintable() else os.fsencode(text)  # OpenCV can't take a name that isn't UTF-8 as text
        super().__init__(name, problem, file, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
        self._path = path
        stated = self._capture.get
        count = stated(cv2.CAP_PROP_FRAME_COUNT)
        self.length = int(count) if 0 < count < 1e9 else None
        self._aspect = stated(cv2.CAP_PROP_SAR_NUM) / (stated(cv2.CAP_PROP_SAR_DEN) or 1)
        self._turned = stated(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90

    def positions(self) -> Iterator[float]:
        from pipeline.video.wholeness import is_whole  # which imports PyAV

        count = 0
        position = -1.0
        while any(self._capture.grab() for _ in range(RETRIES_AT_DAMAGE)):  # steps over damage
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            position = stamp if stamp > position else position + 1 / float(self.rate)
            yield position
            count += 1
        if not is_whole(self._path, count, self.length):
            raise broke_off(self._name, count, self.length)

    def pixels(self) -> Array:
        return square_pixels(super().pixels(), self._aspect, self._turned)

    def is_keyframe(self) -> bool:
        return self._capture.get(cv2.CAP_PROP_FRAME_TYPE) not in (ord("P"), ord("B"))
