"""Turns a network's overlapping candidates into one box for each thing."""

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes, Merging, pairwise_iou

VOTING_IOU = 0.5
# A voter needs this fraction of the kept box's score, so that a box doesn't move with the confidence threshold.
VOTER_FRACTION = 0.1
LEAST_VOTER = 0.001
MOST_VOTERS = 10_000  # bounds the table of overlaps at a large imgsz


def candidate_thresholds(thresholds: Array, merging: Merging) -> Array:
    """The scores down to which `merge` needs candidates, for each class."""
    return _least_voter(thresholds) if merging.voting else thresholds


def _least_voter(scores: Array) -> Array:
    return np.minimum(scores, np.maximum(scores * VOTER_FRACTION, LEAST_VOTER))


def merge(candidates: Boxes, merging: Merging, thresholds: Array, max_det: int) -> Boxes:
    """One image's candidates -> at most `max_det` boxes that reach their class's threshold, best first."""
    rows = np.flatnonzero(candidates.scores >= thresholds[candidates.classes])
    if not len(rows):
        return candidates[rows]
    kept = non_max_suppression(candidates.xyxy[rows], candidates.classes[rows], candidates.scores[rows], merging.iou)
    boxes = candidates[rows[kept[:max_det]]]
    return vote(boxes, candidates) if merging.voting else boxes


def non_max_suppression(xyxy: Array, classes: Array, scores: Array, iou: float) -> Array:
    """The rows to keep, best first. A box is dropped if its IoU with a kept, better one of its class is above `iou`."""
    if iou >= 1:
        return np.argsort(-scores, kind="stable")
    apart = classes[:, None] * (np.ptp(xyxy) + 1)
    xywh = np.hstack([xyxy[:, :2] + apart, xyxy[:, 2:] - xyxy[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(xywh, scores, 0.0, iou), np.int64).ravel()  # type: ignore[arg-type]


def vote(kept: Boxes, candidates: Boxes) -> Boxes:
    """Moves each kept box to the mean of its class's candidates that overlap it, weighted by score times IoU."""
    if len(candidates) > MOST_VOTERS:
        candidates = candidates.best_first()[:MOST_VOTERS]
    overlaps = pairwise_iou(kept.xyxy.astype(np.float32), candidates.xyxy.astype(np.float32))
    rows, voters = np.nonzero(overlaps > VOTING_IOU)
    scores = candidates.scores[voters]
    counts = (kept.classes[rows] == candidates.classes[voters]) & (scores >= _least_voter(kept.scores)[rows])
    weights = overlaps[rows, voters] * scores * counts
    totals = np.bincount(rows, weights, len(kept))[:, None]
    sums = np.column_stack([np.bincount(rows, weights * side, len(kept)) for side in candidates.xyxy[voters].T])
    # A box without area overlaps nothing, not even itself, and stays.
    return Boxes(np.divide(sums, totals, out=kept.xyxy.copy(), where=totals > 0), kept.classes, kept.scores)
