"""Whether a region that is about to alarm is fire: is it a thing marked false, and what does the second look say?"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes, intersection
from pipeline.inference.second_look import Appearance, Judge

MOST_BOXES = 3  # of a region or of a marked alarm; the rest are the same thing again
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    outcome: Literal["fire", "vetoed", "silenced"]
    score: float | None = None  # the second look's, if it was taken


class Silence:
    """The thing in an alarm that was marked false."""

    def __init__(self, judge: Judge, frame: bytes, xyxy: Array) -> None:
        """`frame` is the alarm's clean JPEG, and `xyxy` (N, 4) its boxes in pixels, best first."""
        self._judge = judge
        self._frame = frame
        self._xyxy = xyxy

    def _pixels(self) -> Array:
        pixels: Array = cv2.imdecode(np.frombuffer(self._frame, np.uint8), cv2.IMREAD_COLOR)  # type: ignore[assignment]
        return pixels

    @cached_property
    def _appearances(self) -> list[Appearance]:
        pixels = self._pixels()
        return [self._judge.appearance(pixels, box) for box in self._xyxy[:MOST_BOXES]]

    def covers(self, appearance: Appearance, box: Array, shape: tuple[int, ...]) -> bool:
        """Whether this is how the thing looked. `box` is where `appearance` was taken, in a frame of this shape."""
        if any(self._judge.same(marked, appearance) for marked in self._appearances):
            return True
        # The detector may since have drawn its box around the thing in quite another way.
        if not intersection(box[None], self._xyxy).any():
            return False
        pixels = self._pixels()
        return pixels.shape == shape and self._judge.same(self._judge.appearance(pixels, box), appearance)


def vet(judge: Judge, silences: Sequence[Silence], pixels: Array, boxes: Boxes, second_look: bool = True) -> Finding:
    """`boxes` are one region's, in pixels. If a check fails, the detector alone decides."""
    try:
        return _vet(judge, silences, pixels, boxes, second_look)
    except Exception as error:
        log.error("A region can't be checked (%s), so the detector alone decides.", error)
        return _vet(judge.without_look(), (), pixels, boxes, second_look)


def _vet(judge: Judge, silences: Sequence[Silence], pixels: Array, boxes: Boxes, second_look: bool) -> Finding:
    if silences:
        boxes = boxes.best_first()[:MOST_BOXES]
        boxes = boxes[np.array([not _is_silenced(judge, silences, pixels, box) for box in boxes.xyxy], bool)]
        if not len(boxes):
            return Finding("silenced")
    if not second_look:
        return Finding("fire")
    verdict = judge.verdict(pixels, boxes)
    return Finding("fire" if verdict.flagged else "vetoed", verdict.score if judge.looks else None)


def _is_silenced(judge: Judge, silences: Sequence[Silence], pixels: Array, box: Array) -> bool:
    appearance = judge.appearance(pixels, box)
    return any(silence.covers(appearance, box, pixels.shape) for silence in silences)
