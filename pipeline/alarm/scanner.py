"""Where in a camera's frame to spend inference. What is not looked at keeps the boxes of its last look."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from pipeline.alarm.rule import AlarmRule, corners, rows_of
from pipeline.boxes import Array, Boxes, intersection
from pipeline.inference.tiles import Tiled

GLANCE_SECONDS = 0.5  # between looks at a changing picture in which nothing is suspected
STILL_SECONDS = 2.0  # between looks at one that seems not to change, so that slow smoke isn't lost
ALERT_SECONDS, NEAR_THRESHOLD = 0.6, 0.75  # every change is looked at for so long after a box with this share of it
THUMBNAIL_SIDE, SAMPLES = 160, 4  # a cell is the mean of 4 x 4 samples, which evens out a sensor's noise
CHANGE = 10  # levels of 255, in any colour of any cell
# A tile's claim on the budget is its age times one of these, so none waits for ever.
GATHERING_WEIGHT, CHANGED_WEIGHT = 60.0, 6.0
ROUNDING = 1e-6


def thumbnail(pixels: Array) -> Array:
    scale = THUMBNAIL_SIDE / max(pixels.shape[:2])
    width, height = (max(round(side * scale), 1) for side in pixels.shape[1::-1])
    sampled = cv2.resize(pixels, (width * SAMPLES, height * SAMPLES), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA)


def has_changed(before: Array | None, now: Array, xyxy: Sequence[float] | Array = (0, 0, 1, 1)) -> bool:
    """Whether two thumbnails differ within these normalised corners."""
    if before is None or before.shape != now.shape:
        return True
    height, width = now.shape[:2]
    part = np.s_[int(xyxy[1] * height) : int(xyxy[3] * height) + 1, int(xyxy[0] * width) : int(xyxy[2] * width) + 1]
    return bool(now[part].size) and cv2.norm(before[part], now[part], cv2.NORM_INF) > CHANGE


@dataclass(eq=False)
class View:
    """The whole frame or a tile, as it was last looked at."""

    boxes: Boxes
    at: float
    thumbnail: Array | None = None


@dataclass
class Scan:
    """What to look at in one frame."""

    now: float
    pixels: Array
    whole: bool = False
    tiles: list[int] = field(default_factory=list)  # rows of the plan
    _thumbnail: Array | None = None

    @property
    def thumbnail(self) -> Array:
        """Made when first needed, since most frames are passed over by their time alone."""
        if self._thumbnail is None:
            self._thumbnail = thumbnail(self.pixels)
        return self._thumbnail

    @property
    def is_needed(self) -> bool:
        return self.whole or bool(self.tiles)


class Scanner:
    """For one camera. `choose`, then `boxes`, then `attend`, for each frame."""

    def __init__(self, predictor: Tiled, tiles_per_second: float, skipping: bool = True) -> None:
        self._predictor = predictor
        self._tiles_per_second = tiles_per_second
        self._skipping = skipping
        self._shape: tuple[int, ...] = ()
        self._gathering = self._burning = np.zeros((0, 4))
        self._is_suspicious = False
        self._alert_until = float("-inf")

    def choose(self, now: float, pixels: Array) -> Scan:
        if pixels.shape != self._shape:
            self._start(now, pixels)
        scan = Scan(now, pixels)
        scan.whole = self._wants_whole(scan)
        if self._tiles:
            scan.tiles = self._choose_tiles(now, scan.thumbnail)
        return scan

    def boxes(self, scan: Scan, whole: Boxes | None) -> Boxes:
        """The frame's boxes, in its pixels. `whole` is the whole view's if the scan asked for it; tiles run here."""
        if whole is not None:
            self._whole = View(whole, scan.now, scan.thumbnail)
        if scan.tiles:
            for row, boxes in zip(scan.tiles, self._predictor.look(scan.pixels, self._plan[scan.tiles])):
                self._tiles[row] = View(boxes, scan.now, scan.thumbnail)
        if scan.is_needed:
            parts = [tile.boxes for tile in self._tiles if len(tile.boxes)]
            self._boxes = self._predictor.merge(self._whole.boxes, parts) if parts else self._whole.boxes
        return self._boxes

    def attend(self, now: float, rule: AlarmRule) -> None:
        """Takes from the rule what the next frame must be searched for."""
        gathering = rule.gathering()
        self._gathering = corners(gathering)
        self._burning = corners(region for region in rule.regions if region.alarm)
        # Nearly every frame has faint boxes. They reach an alarm only through the second look, which sees afresh.
        self._is_suspicious = rule.policy.confidence(rule.boxes[rows_of(gathering)]) >= 1
        unsettled = np.ones(len(rule.boxes), bool)
        unsettled[rows_of(region for region in rule.regions if region.alarm or region.doubted)] = False
        if rule.policy.confidence(rule.boxes[unsettled]) >= NEAR_THRESHOLD:
            self._alert_until = now + ALERT_SECONDS

    def _start(self, now: float, pixels: Array) -> None:
        self._shape = pixels.shape
        self._plan = self._predictor.plan(pixels)
        self._places = self._plan / (pixels.shape[1::-1] * 2)
        self._whole = View(Boxes(), float("-inf"))
        self._tiles = [View(Boxes(), now - GLANCE_SECONDS) for _ in self._plan]
        self._credit = 1.0  # tiles that the budget allows now
        self._credited = now

    def _wants_whole(self, scan: Scan) -> bool:
        age = scan.now - self._whole.at + ROUNDING
        # Evidence must come from looks of its own: a remembered box would turn one glint into an alarm.
        if not self._skipping or self._is_suspicious or age >= STILL_SECONDS:
            return True
        is_time = age >= GLANCE_SECONDS or scan.now < self._alert_until
        return is_time and has_changed(self._whole.thumbnail, scan.thumbnail)

    def _choose_tiles(self, now: float, small: Array) -> list[int]:
        # Little of what goes unspent is saved up, or a change of light would stall the other cameras.
        earned = min(now - self._credited, 1.0) * self._tiles_per_second
        self._credit = min(self._credit, 1.0) + earned
        self._credited = now
        ages = np.array([now - tile.at for tile in self._tiles]) + ROUNDING
        changed = np.array([has_changed(tile.thumbnail, small, at) for tile, at in zip(self._tiles, self._places)])
        gathering = self._holding(self._gathering)
        weights = np.select([gathering, changed | self._holding(self._burning)], [GATHERING_WEIGHT, CHANGED_WEIGHT], 1)
        wanted = gathering | (ages >= np.where(changed, GLANCE_SECONDS, STILL_SECONDS)) | (not self._skipping)
        order = np.argsort(-ages * weights, kind="stable")
        chosen: list[int] = order[wanted[order]][: int(self._credit + ROUNDING)].tolist()
        self._credit -= len(chosen)
        return chosen

    def _holding(self, regions: Array) -> Array:
        """(tiles,) whether a tile has boxes, and lies on one of these regions."""
        overlapping = (intersection(self._places[:, None], regions[None]) > 0).any(axis=1)
        return overlapping & np.array([len(tile.boxes) > 0 for tile in self._tiles])


def find_boxes(predictor: Tiled, jobs: Sequence[tuple[Scanner, Scan]]) -> list[Boxes]:
    """Each scan's boxes. The whole views of all of them go to the network as one batch."""
    frames = [scan.pixels for _, scan in jobs if scan.whole]
    found = iter(predictor.whole(frames) if frames else ())
    return [scanner.boxes(scan, next(found) if scan.whole else None) for scanner, scan in jobs]
