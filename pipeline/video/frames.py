"""What every kind of video has in common: a file, an animation, a webcam or a stream."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import cv2

from pipeline.boxes import Array
from pipeline.errors import InputError


class BrokenVideo(InputError):
    """It can't be opened, or doesn't end where it should."""


@dataclass(frozen=True)
class Frame:
    pixels: Array  # (height, width, 3) BGR, upright and with square pixels
    index: int
    time: float  # seconds from the start


class Video(ABC):
    """An open source of frames. Use it in a `with` block."""

    rate: Fraction  # frames a second
    length: int | None = None  # in frames, where it is known
    live: bool = False  # it has no end
    real_time: bool = False  # frames come as they are filmed; otherwise they can be read faster than that
    still: bool = False  # an address that gave one picture, and may give another when asked again
    patience: float = 6.0  # seconds without a frame after which it has stalled

    @abstractmethod
    def positions(self) -> Iterator[float]:
        """Decodes each frame in turn and gives its time; `pixels` then converts it, if it is wanted.

        Raises BrokenVideo after the last good frame if the video doesn't end where it should.
        """

    @abstractmethod
    def pixels(self) -> Array:
        """The current frame, in an array of its own."""

    def is_keyframe(self) -> bool:
        """Whether the current frame was coded whole, and not as changes to others."""
        return True

    @abstractmethod
    def close(self) -> None: ...

    def frames(self, every: int = 1) -> Iterator[Frame]:
        """The first frame, and each `every`th after it."""
        for index, position in enumerate(self.positions()):
            if index % every == 0:
                yield Frame(self.pixels(), index, position)

    def step_for(self, fps: float) -> int:
        """The `every` that gives about this many frames a second."""
        return max(round(self.rate / fps), 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def frame_rate(stated: float | Fraction | None) -> Fraction:
    """The stated rate if it is believable, or else 30."""
    return Fraction(stated if stated and 0 < stated <= 1000 else 30).limit_denominator(100_000)


def square_pixels(pixels: Array, aspect: float, turned: bool = False) -> Array:
    """As a player shows a frame whose pixels are `aspect` times as wide as tall. `turned`: by 90 degrees, since."""
    height, width = pixels.shape[:2]
    if not 1 / 8 <= aspect <= 8:  # 0 stands for "unknown"
        return pixels
    size = (width, max(round(height * aspect), 1)) if turned else (max(round(width * aspect), 1), height)
    return pixels if size == (width, height) else cv2.resize(pixels, size)


def broke_off(name: str, count: int, length: int | None) -> BrokenVideo:
    expected = f" of {length}" if length and length > count else ""
    return BrokenVideo(f"{name} broke off or is damaged, after {count}{expected} frames.")
