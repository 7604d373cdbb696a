"""The seam between whatever finds boxes and whatever uses them."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pipeline.boxes import Array, Boxes


class Predictor(Protocol):
    """Frames in, boxes out. Safe to call from several threads."""

    names: list[str]  # of the classes
    batch: int  # frames that it pays to give in one call
    threads: int  # calls that it pays to make at once

    def __call__(self, frames: Sequence[Array]) -> list[Boxes]:
        """(height, width, 3) uint8 BGR frames of any sizes -> each one's boxes in its own pixels, best first."""

    def warm_up(self, frame: Array) -> None:
        """Gets ready for many frames of this one's size. Calls work without it, but the first ones are slower."""


def require_frame(frame: object) -> None:
    """A ValueError, unless it is what a Predictor takes."""
    if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
        given = f"{frame.shape} {frame.dtype}" if isinstance(frame, np.ndarray) else type(frame).__name__
        raise ValueError(f"a frame must be a (height, width, 3) uint8 array in BGR order, not {given}")
