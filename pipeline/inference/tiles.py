"""Adds overlapping tiles to the whole view of a large frame, around any Predictor.

A tile only proposes. It cuts things at its seams, and to a detector a patch of blank wall looks like smoke. So each
proposal is looked at again in a window that is centred on it and shows its surroundings, and only what is found there
counts, with that box and score.
"""

import logging
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from pipeline.boxes import Array, Boxes, tile_grid
from pipeline.data.meanings import Meaning, meaning_of
from pipeline.inference.predictor import Predictor, require_frame
from pipeline.inference.seams import is_cut, merge_views, same_thing, windows_around

MODES = ("auto", "true", "false")
LONGEST_UNTILED = 1920
LEAST_SHRINKING = 3  # of the whole view, for `auto`
MOST_TILE_AREAS = 150  # in a frame; beyond that tiles grow, and are shrunk for the network
LEAST_PROPOSAL = 0.06
FLAME_LENIENCE = 2 / 3  # of `least_score`: nearly all false boxes from tiles are smoke
SMALLEST_WINDOW = 0.7  # of a tile's side, so that small things are enlarged
MOST_WINDOWS_IN_TURN = 3  # around something that keeps outgrowing its window
log = logging.getLogger(__name__)


def wants_tiles(mode: str, long_side: int, imgsz: int) -> bool:
    """Whether `tiles=mode` applies to a frame with this long side."""
    if mode == "auto":
        return long_side > LONGEST_UNTILED and long_side >= LEAST_SHRINKING * imgsz
    return mode == "true" and long_side > imgsz


def proposal_thresholds(thresholds: Array) -> Array:
    """The scores down to which tiles propose, for boxes that must reach `thresholds` in the end."""
    return np.maximum(thresholds / 4, LEAST_PROPOSAL)


def least_score(frame: Array) -> float:
    """What a box from tiles needs, however low its class's threshold: 0.10 at 1080p, 0.18 at 4K, and at most 0.2.

    False boxes grow with the area searched, and fall by a factor of e with each 0.06 of score.
    """
    pixels = frame.shape[0] * frame.shape[1]
    return min(max(0.06 * math.log(pixels / 400_000), LEAST_PROPOSAL), 0.2)


class Tiled:
    """A Predictor. To spend a budget, call `whole`, then `look` at some tiles of the `plan`, then `merge`."""

    def __init__(
        self, whole: Predictor, imgsz: int, mode: str = "auto", max_det: int = 300, proposer: Predictor | None = None
    ) -> None:
        """`proposer` is `whole` at the `proposal_thresholds`. By default `whole` proposes too."""
        self.whole = whole
        self.names = whole.names
        self.batch = whole.batch
        self.threads = whole.threads
        self._proposer = proposer or whole
        self._imgsz = imgsz
        self._mode = mode
        self._max_det = max_det
        self._pool = ThreadPoolExecutor(self.threads)  # so that a lone frame fills the cores; threads start on use
        self._lenience = np.array([FLAME_LENIENCE if meaning_of(name) is Meaning.FLAME else 1 for name in self.names])
        self._announced = False

    def __call__(self, frames: Sequence[Array]) -> list[Boxes]:
        results = self.whole(frames)
        for index, frame in enumerate(frames):
            tiles = self.plan(frame)
            if len(tiles):
                results[index] = self.merge(results[index], self.look(frame, tiles))
        return results

    def warm_up(self, frame: Array) -> None:
        self.whole.warm_up(frame)
        for tile in self.plan(frame)[:1]:
            self._proposer.warm_up(_crop(frame, tile))

    def plan(self, frame: Array) -> Array:
        """(tiles, 4) whole-pixel corners, the same for every frame of this size. Empty if the frame is not tiled."""
        require_frame(frame)
        height, width = frame.shape[:2]
        if not wants_tiles(self._mode, max(height, width), self._imgsz):
            return np.zeros((0, 4), np.int64)
        side = self._tile_side(frame)
        tiles = tile_grid(width, height, side)
        if not self._announced:
            self._announced = True
            log.info(
                f"A {width}x{height} frame is seen whole and in {len(tiles)} tiles of {side} px, to find distant "
                "fires. tiles=false is faster."
            )
        return tiles

    def look(self, frame: Array, tiles: Array) -> list[Boxes]:
        """For these rows of the plan, what each tile leads to, in the frame's pixels. A box may reach beyond it."""
        batches = [tiles[start : start + self.batch] for start in range(0, len(tiles), self.batch)]
        spread = self._pool.map if self.threads > 1 else map
        return [boxes for batch in spread(partial(self._look, frame), batches) for boxes in batch]

    def merge(self, whole: Boxes, parts: Sequence[Boxes]) -> Boxes:
        """The whole view's boxes and those from any tiles as one table, best first."""
        return merge_views(whole, Boxes.concatenate(parts))[: self._max_det]

    def _tile_side(self, frame: Array) -> int:
        return max(self._imgsz, math.isqrt(frame.shape[0] * frame.shape[1] // MOST_TILE_AREAS))

    def _look(self, frame: Array, tiles: Array) -> list[Boxes]:
        return [self._confirm(frame, proposals) for proposals in _boxes_in(self._proposer, frame, tiles)]

    def _confirm(self, frame: Array, proposals: Boxes) -> Boxes:
        """What centred windows show of these things. A box that its window cuts gets a wider one."""
        proposals = proposals[proposals.scores >= LEAST_PROPOSAL]
        size = (frame.shape[1], frame.shape[0])
        smallest = round(SMALLEST_WINDOW * self._tile_side(frame))
        least = least_score(frame) * self._lenience
        confirmed = []
        for _ in range(MOST_WINDOWS_IN_TURN):
            if not len(proposals):
                break
            windows, window_of = windows_around(proposals.xyxy, size, smallest)
            cut = []
            for index, boxes in enumerate(_boxes_in(self.whole, frame, windows)):
                again = same_thing(proposals[window_of == index], boxes[boxes.scores >= least[boxes.classes]])
                at_edge = is_cut(again.xyxy, windows[index], size)
                confirmed.append(again[~at_edge])
                cut.append(again[at_edge])
            proposals = Boxes.concatenate(cut)
        return Boxes.concatenate([*confirmed, proposals])


def _boxes_in(predictor: Predictor, frame: Array, regions: Array) -> list[Boxes]:
    found = predictor([_crop(frame, region) for region in regions])
    return [boxes.shifted(*region[:2]) for boxes, region in zip(found, regions)]


def _crop(frame: Array, region: Array) -> Array:
    left, top, right, bottom = region
    return frame[top:bottom, left:right]
