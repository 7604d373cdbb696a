"""Turns a network's overlapping candidates into one box for each thing."""

import cv2
import numpy as np

from pipeline.boxes import Array, Boxes, Merging, pairwise_iou

VOTING_IOU = 0.5
# A voter needs this fraction of the kept box's score, so that a box doesn't move with the confidence threshold.
VOTER_FRACTION = 0.25
LEAST_VOTER = 0.001


def candidate_thresholds(thresholds: Array, merging: Merging) -> Array:
    """The scores down to which `merge` needs candidates, for each class."""
    if not merging.voting:
        return thresholds
    return np.minimum(thresholds, np.maximum(thresholds * VOTER_FRACTION, LEAST_VOTER))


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
    xyxy = kept.xyxy.copy()
    for index in np.unique(kept.classes):
        rows = np.flatnonzero(kept.classes == index)
        voters = candidates.classes == index
        corners, scores = candidates.xyxy[voters], candidates.scores[voters]
        overlaps = pairwise_iou(xyxy[rows].astype(np.float32), corners.astype(np.float32))
        own = kept.scores[rows, None]
        least = np.minimum(own, np.maximum(own * VOTER_FRACTION, LEAST_VOTER))
        weights = np.where((overlaps > VOTING_IOU) & (scores >= least), overlaps * scores, 0)
        totals = weights.sum(axis=1)
        voted = totals > 0  # a box without area overlaps nothing, not even itself
        xyxy[rows[voted]] = weights[voted] @ corners / totals[voted, None]
    xyxy[:, 2:] = np.maximum(xyxy[:, 2:], xyxy[:, :2])
    return Boxes(xyxy, kept.classes, kept.scores)
