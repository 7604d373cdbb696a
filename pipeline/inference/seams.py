"""The geometry of seeing one thing in several views: tiles, windows and the whole frame."""

from dataclasses import replace

import numpy as np

from pipeline.boxes import Array, Boxes, area, intersection, pairwise_iou, ratio

CONTEXT = 3.5  # a window's side, in long sides of its box
MOSTLY = 0.6  # two boxes show one thing if they share this much of the smaller
SURE = 0.15  # the score from which a box of the whole view takes in the parts found within it


def windows_around(xyxy: Array, size: tuple[int, int], smallest: int) -> tuple[Array, Array]:
    """(windows, 4) whole-pixel squares around boxes, and (boxes,) the window of each.

    Windows stay within a frame of this width and height. Boxes of a like size near a window's middle share it.
    """
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    sides = np.maximum(CONTEXT * (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1), smallest)
    window_of = np.full(len(xyxy), -1)
    windows: list[Array] = []
    for row, (centre, side) in enumerate(zip(centres, sides)):
        if window_of[row] >= 0:
            continue
        near = np.abs(centres - centre).max(axis=1) <= side / 4
        alike = (sides <= 1.25 * side) & (side <= 1.25 * sides)
        window_of[(window_of < 0) & near & alike] = len(windows)
        extent = np.minimum(round(side), size)
        corner = np.clip((centre - extent / 2).round().astype(np.int64), 0, size - extent)
        windows.append(np.concatenate([corner, corner + extent]))
    return np.array(windows), window_of


def is_cut(xyxy: Array, window: Array, size: tuple[int, int]) -> Array:
    """(boxes,) whether each touches a side of the window that is not a side of the frame."""
    inner = window != (0, 0, *size)
    margin = 0.01 * (window[2:] - window[:2]).max()
    return ((np.abs(xyxy - window) <= margin) & inner).any(axis=1)


def same_thing(proposals: Boxes, boxes: Boxes) -> Boxes:
    """For each proposal, the best of `boxes` that shows the same thing, if any does. `boxes` come best first."""
    if not len(boxes):
        return boxes
    # The IoU keeps a wide haze from vouching for a speck within it.
    alike = (_shared(proposals, boxes) > 0.5) & (pairwise_iou(proposals.xyxy, boxes.xyxy) > 0.15)
    return boxes[np.unique(alike.argmax(axis=1)[alike.any(axis=1)])]


def merge_views(whole: Boxes, close: Boxes) -> Boxes:
    """The whole view's boxes and those from closer views as one box for each thing, best first.

    The whole view's stay, since it alone sees large things entire, unless a closer box matches one and is as sure.
    """
    if not len(close):
        return whole
    close = _without_repeats(close)
    matching = (pairwise_iou(whole.xyxy, close.xyxy) > 0.5) & (whole.classes[:, None] == close.classes)
    surer = close.scores >= whole.scores[:, None]
    kept = ~(matching & surer).any(axis=1)
    whole = whole[kept]
    larger = area(whole.xyxy)[:, None] >= area(close.xyxy)
    sure = whole.scores[:, None] >= SURE
    covers = (_shared(whole, close) > MOSTLY) & (~surer[kept] | (larger & sure))
    # A box that takes in a surer part gets its score, so that no fire scores lower for having been seen twice.
    scores = np.maximum(whole.scores, (covers * close.scores).max(axis=1))
    return Boxes.concatenate([replace(whole, scores=scores), close[~covers.any(axis=0)]]).best_first()


def _without_repeats(boxes: Boxes) -> Boxes:
    """NMS by the part of the smaller box that is shared, which also removes pieces. Of equals, the larger wins."""
    boxes = boxes[np.lexsort((-area(boxes.xyxy), -boxes.scores))]
    areas = area(boxes.xyxy)
    kept = np.ones(len(boxes), bool)
    for row in range(len(boxes)):
        if kept[row]:
            later = slice(row + 1, None)
            shared = intersection(boxes.xyxy[row], boxes.xyxy[later])
            same_class = boxes.classes[later] == boxes.classes[row]
            kept[later] &= ~(same_class & (shared > MOSTLY * np.minimum(areas[row], areas[later])))
    return boxes[kept]


def _shared(a: Boxes, b: Boxes) -> Array:
    """(a, b) the part of the smaller box that lies in the other; 0 between classes."""
    smaller = np.minimum(area(a.xyxy)[:, None], area(b.xyxy))
    return ratio(intersection(a.xyxy[:, None], b.xyxy), smaller) * (a.classes[:, None] == b.classes)
