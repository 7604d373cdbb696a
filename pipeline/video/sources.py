"""What `source=` can mean, and frames from each kind through OpenCV."""

import glob
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import cv2

from pipeline.boxes import Array
from pipeline.data.images import IMAGE_SUFFIXES
from pipeline.errors import InputError
from pipeline.files import is_clutter, walk_files
from pipeline.privacy import redact, silence_libraries

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv", ".3gp", ".gif"}
)
# Photos that can't be read are taken up too, so that they are reported and not passed over.
STILL_SUFFIXES = IMAGE_SUFFIXES | {".jfif", ".heic", ".heif", ".avif"}
MEDIA_SUFFIXES = STILL_SUFFIXES | VIDEO_SUFFIXES
TIMEOUT_MS = 5000
RETRIES_AT_DAMAGE = 50


class BrokenVideo(InputError):
    pass


@dataclass(frozen=True)
class Source:
    name: str  # safe to show: a path below the source folder, `webcam 0`, or a URL without its password
    address: Path | int | str

    def __repr__(self) -> str:
        return f"Source({self.name!r})"

    @property
    def is_image(self) -> bool:
        return isinstance(self.address, Path) and self.address.suffix.lower() in STILL_SUFFIXES


@dataclass(frozen=True)
class Frame:
    pixels: Array  # (height, width, 3) BGR
    index: int
    time: float  # seconds from the start


def find_sources(source: str) -> Iterator[Source]:
    """A file, the media in a folder or glob, a webcam index or a stream URL. Folders are listed as they are used."""
    path = Path(os.path.expanduser(source))
    if "://" in source:
        yield Source(redact(source), source)
    elif source.isdecimal() and not path.exists():
        yield Source(f"webcam {int(source)}", int(source))
    elif path.is_char_device():
        yield Source(source, str(path))
    elif path.is_file():
        if path.suffix.lower() == ".txt":  # FFmpeg would film the text
            raise InputError(f"{source} is a text file. Give an image, a video, a folder or a glob.")
        yield Source(path.name, path)
    else:
        root, files = (path, walk_files(path, MEDIA_SUFFIXES)) if path.is_dir() else _globbed(path)
        found = False
        for found_path in files:
            found = True
            yield Source(found_path.relative_to(root).as_posix(), found_path)
        if not found:
            problem = "holds no images or videos" if path.is_dir() else "matches no image or video"
            raise InputError(f"{source} {problem}. Give a file, a folder, a glob, a webcam index or a URL.")


def _globbed(pattern: Path) -> tuple[Path, Iterator[Path]]:
    root = next(parent for parent in (*pattern.parents, Path()) if parent.is_dir())
    names = sorted(glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True))
    paths = (root / name for name in names if not any(map(is_clutter, Path(name).parts)))
    return root, (path for path in paths if path.suffix.lower() in MEDIA_SUFFIXES and path.is_file())


class Capture:
    """An open video file, webcam or stream."""

    def __init__(self, source: Source, threads: int = 0) -> None:
        silence_libraries()
        os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")  # or one silent camera blocks the others' opening
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # type: ignore[attr-defined,unused-ignore]
        self.source, address = source, source.address
        options = [cv2.CAP_PROP_N_THREADS, threads]
        if isinstance(address, Path):
            self._capture = cv2.VideoCapture(str(address.absolute()), cv2.CAP_FFMPEG, options)
            problem = "is not a video or an image that can be read"
        elif isinstance(address, str) and "://" in address:
            options += [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, TIMEOUT_MS]
            self._capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, options)
            problem = "can't be opened. Check that the camera is on, and the address, port, user and password"
        else:
            self._capture = cv2.VideoCapture(address)
            problem = "can't be opened. Check the index (the first is 0), and that no other program is using it"
        if not self._capture.isOpened():
            raise BrokenVideo(f"{source.name} {problem}.")
        fps, count = self._capture.get(cv2.CAP_PROP_FPS), self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.rate = Fraction(fps if math.isfinite(fps) and 0 < fps <= 1000 else 30).limit_denominator(100_000)
        self.length = int(count) if 0 < count < 1e9 else None
        self.live = not isinstance(address, Path) and self.length is None

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.release()

    def positions(self) -> Iterator[float]:
        """Decodes each frame in turn and gives its time; `pixels` then converts it, if it is wanted.

        Raises BrokenVideo after the last good frame if the video doesn't end where it should.
        """
        count, start, previous = 0, time.monotonic(), -1.0
        while self._grab():
            now = time.monotonic() - start if self.live else self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            previous = now if now > previous else previous + 1 / float(self.rate)
            yield previous
            count += 1
        if self.live or not count or (count < (self.length or 0) and self._lost_frames(count)):
            of = f" of {self.length}" if self.length else ""
            raise BrokenVideo(f"{self.source.name} broke off or is damaged, after {count}{of} frames.")

    def _grab(self) -> bool:
        if isinstance(self.source.address, Path):  # step over damage
            return any(self._capture.grab() for _ in range(RETRIES_AT_DAMAGE))
        began, grabbed = time.monotonic(), self._capture.grab()
        # When a stream's read times out, OpenCV still hands over a frame from before the silence.
        timed_out = isinstance(self.source.address, str) and time.monotonic() - began > 0.98 * TIMEOUT_MS / 1000
        return grabbed and not timed_out

    def pixels(self) -> Array:
        converted, pixels = self._capture.retrieve()
        if not converted:
            raise BrokenVideo(f"{self.source.name} gave a frame that can't be decoded.")
        return pixels

    def frames(self) -> Iterator[Frame]:
        return (Frame(self.pixels(), index, position) for index, position in enumerate(self.positions()))

    def _lost_frames(self, count: int) -> bool:
        """OpenCV's count is a guess for some containers, and includes frames that an edit cut, so ask the file."""
        import av

        if not isinstance(self.source.address, Path):
            return count < 0.95 * (self.length or 0)
        packets, shown, end = 0, 0, 0.0
        try:
            with av.open(str(self.source.address.absolute()), metadata_errors="ignore") as container:
                video = container.streams.video[0]
                for packet in container.demux():
                    if packet.size and packet.stream is video:
                        packets, shown = packets + 1, shown + (not packet.is_discard)
                    if packet.pts is not None and packet.time_base:
                        end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
                stated = (container.duration or 0) / av.time_base
                return count < shown or ((packets < video.frames or not video.frames) and end < stated - 0.25)
        except av.FFmpegError:
            return True
