"""Adds overlapping tiles to the whole view of a large frame, around any Predictor."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from pipeline.boxes import Array, Boxes, tile_grid
from pipeline.inference.merging import non_max_suppression
from pipeline.inference.predictor import Predictor
from pipeline.inference.whole_view import require_frame

MODES = ("auto", "true", "false")
LONGEST_UNTILED = 1920
LEAST_SHRINKING = 3
MOST_TILE_AREAS = 150
log = logging.getLogger(__name__)


def wants_tiles(mode: str, long_side: int, imgsz: int) -> bool:
    """Whether `tiles=mode` applies to a frame with this long side."""
    if mode == "auto":
        return long_side > LONGEST_UNTILED and long_side >= LEAST_SHRINKING * imgsz
    return mode == "true" and long_side > imgsz


class Tiled:
    """A Predictor. To spend a budget, call `whole`, then `look` at some tiles of the `plan`, then `merge`."""

    def __init__(self, whole: Predictor, side: int, mode: str, max_det: int = 300) -> None:
        self.whole = whole
        self.names = whole.names
        self.batch = whole.batch
        self.threads = whole.threads
        self._side = side
        self._mode = mode
        self._max_det = max_det

    def plan(self, frame: Array) -> Array:
        """(tiles, 4) whole-pixel corners, the same for every frame of this size. Empty if the frame is not tiled."""
        require_frame(frame)
        height, width = frame.shape[:2]
        if not wants_tiles(self._mode, max(height, width), self._side):
            return np.zeros((0, 4), np.int64)
        return tile_grid(width, height, max(self._side, math.isqrt(height * width // MOST_TILE_AREAS)))

    def look(self, frame: Array, tiles: Array) -> list[Boxes]:
        """For these rows of the plan, each tile's boxes in the frame's pixels, scored like the whole view's."""
        found = self.whole([frame[top:bottom, left:right] for left, top, right, bottom in tiles])
        return [boxes.shifted(*tile[:2]) for boxes, tile in zip(found, tiles)]

    def merge(self, whole: Boxes, parts: Sequence[Boxes]) -> Boxes:
        """The whole view's boxes and those of any tiles as one table, best first."""
        boxes = Boxes.concatenate([whole, *parts])
        if len(boxes) == len(whole):
            return whole
        return boxes[non_max_suppression(boxes.xyxy, boxes.classes, boxes.scores, 0.5)[: self._max_det]]

    def __call__(self, frames: Sequence[Array]) -> list[Boxes]:
        results = self.whole(frames)
        for index, frame in enumerate(frames):
            if len(tiles := self.plan(frame)):
                results[index] = self.merge(results[index], self.look(frame, tiles))
        return results

    def warm_up(self, frame: Array) -> None:
        self.whole.warm_up(frame)
