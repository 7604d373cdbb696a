"""What the encoder is shown of a box: a square around it, with some of its surroundings."""

from typing import NamedTuple

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes, pairwise_iou

SIDE = 168  # pixels, or 12 by 12 patches
CONTEXT = 1.5  # a window's side over its box's long side
# A small box gets more context, up to this much of the frame's short side, but is never lost in its window.
FRAME_CONTEXT, MOST_CONTEXT, LEAST_WINDOW = 0.3, 4.0, 32
MOST_LOOKS = 3  # for one frame or region
SAME_WINDOW = 0.6  # the IoU above which a second window shows nothing new
RUNNER_UP = 0.25  # of the best box's score, under which a box isn't looked at
BLACK = 24  # the brightest that a compressed bar gets
BAR_SLACK = 8  # pixels by which a pair of bars may differ


class Crop(NamedTuple):
    pixels: Array  # (SIDE, SIDE, 3) uint8 BGR
    box: Array  # (4,) the box's corners in it, normalised


def picture_bounds(frame: Array) -> Array:
    """(4,) the corners of the frame without its black bars, which say nothing of fire. They are an equal pair."""
    height, width = frame.shape[:2]
    left, right = _between_bars(frame[:: max(height // 32, 1)].max(axis=(0, 2)))
    top, bottom = _between_bars(frame[:, :: max(width // 32, 1)].max(axis=(1, 2)))
    return np.array([left, top, right, bottom], float)


def _between_bars(brightest: Array) -> tuple[int, int]:
    lit = np.flatnonzero(brightest > BLACK)
    length = len(brightest)
    if len(lit) <= LEAST_WINDOW + BAR_SLACK:
        return 0, length
    before, after = lit[0], length - 1 - lit[-1]
    if before <= 2 or abs(before - after) > BAR_SLACK:
        return 0, length
    bar = max(before, after) + 1
    return bar, length - bar


def window_around(box: Array, bounds: Array, context: float = CONTEXT) -> Array:
    """(4,) whole-pixel corners of a square around the box, moved and cut to fit the bounds."""
    centre = (box[:2] + box[2:]) / 2
    in_a_bar = (centre < bounds[:2]) | (centre > bounds[2:])  # then it is the night, and this a light in it
    bounds = np.where(np.tile(in_a_bar, 2), np.concatenate([np.zeros(2), bounds[:2] + bounds[2:]]), bounds)
    long_side = (box[2:] - box[:2]).max()
    room = bounds[2:] - bounds[:2]
    side = max(context * long_side, min(FRAME_CONTEXT * room.min(), MOST_CONTEXT * long_side), LEAST_WINDOW)
    size = np.minimum(side, room)
    corner = np.clip(centre - size / 2, bounds[:2], bounds[2:] - size)
    return np.concatenate([corner, corner + size]).astype(int)


def crop_around(frame: Array, box: Array, bounds: Array, context: float = CONTEXT) -> Crop:
    window = window_around(box, bounds, context)
    pixels = frame[window[1] : window[3], window[0] : window[2]]
    shrinking = min(pixels.shape[:2]) > SIDE
    resized = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
    inside = (box - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)
    return Crop(resized, inside.clip(0, 1))


def rows_to_look_at(boxes: Boxes, bounds: Array) -> list[int]:
    """The best few boxes that show different things, best first. A lamp may outscore the fire beside it."""
    rows: list[int] = []
    windows: list[Array] = []
    for row in np.argsort(-boxes.scores, kind="stable"):
        if len(rows) == MOST_LOOKS or boxes.scores[row] < RUNNER_UP * boxes.scores.max():
            break
        window = window_around(boxes.xyxy[row], bounds)
        if not windows or pairwise_iou(window[None], np.array(windows)).max() <= SAME_WINDOW:
            rows.append(int(row))
            windows.append(window)
    return rows
