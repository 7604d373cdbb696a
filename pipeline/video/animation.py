"""Images of several frames or pages: GIF, WebP, PNG, AVIF and TIFF."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

from pipeline.boxes import Array
from pipeline.data.images import UnreadableImage, opened, pixels_of
from pipeline.video.frames import BrokenVideo, Video, broke_off, frame_rate

UNSTATED_MILLISECONDS = 100  # as in browsers


class Animation(Video):
    def __init__(self, name: str, path: Path) -> None:
        self._name = name
        self._path = path
        try:
            with opened(path) as image:
                image.load()  # WebP states a frame's duration only then
                self.rate = frame_rate(Fraction(1000) / Fraction(image.info.get("duration") or UNSTATED_MILLISECONDS))
        except UnreadableImage as error:
            raise BrokenVideo(str(error)) from None

    def positions(self) -> Iterator[float]:
        count = 0
        position = 0.0
        try:
            with opened(self._path) as self._image:
                while self._seek(count):
                    yield position
                    count += 1
                    position += (self._image.info.get("duration") or UNSTATED_MILLISECONDS) / 1000
                # A GIF states no count, so only its last byte tells that it is whole.
                unfinished = self._image.format == "GIF" and not self._path.read_bytes().rstrip(b"\0").endswith(b";")
                if unfinished or count < getattr(self._image, "n_frames", 1):
                    raise broke_off(self._name, count, None)
        except UnreadableImage:
            raise broke_off(self._name, count, None) from None

    def _seek(self, index: int) -> bool:
        try:
            self._image.seek(index)
        except EOFError:
            return False
        self._image.load()
        return True

    def pixels(self) -> Array:
        return pixels_of(self._image, self._path)

    def step_for(self, fps: float) -> int:
        return 1  # its frames may be unrelated pages

    def close(self) -> None:
        """The file is open only inside `positions`."""
