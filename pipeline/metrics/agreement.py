"""Compares our `ultralytics` protocol with what Ultralytics' validator made of the same boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes, pairwise_iou
from pipeline.metrics.matching import TRUE_POSITIVE, Matches
from pipeline.metrics.protocols import ULTRALYTICS
from pipeline.metrics.scoring import Score, evaluate, score

TOLERANCE = 1e-6
# An IoU is a ratio of products of differences of four corners, each rounded a few times on its way.
ROUNDINGS = 16


@dataclass(frozen=True)
class Reported:
    """The validator's side."""

    figures: Mapping[str, float]  # map50, map, precision, recall
    ap: Mapping[int, Array]  # class -> AP at each threshold
    hits: Array  # (boxes, thresholds) its verdicts
    ranking: Array  # the order in which it ranked the boxes
    extents: Array  # (images,) the largest coordinate in play, which sets the size of float32 rounding


def compare(
    labels: Boxes, boxes: Boxes, names: Sequence[str], files: Sequence[str], theirs: Reported
) -> dict[str, Any]:
    """A difference is excused only when its cause is shown, and undoing just that cause makes it vanish."""
    ours = evaluate(labels, boxes, names, [ULTRALYTICS])[ULTRALYTICS.name]
    raw = _differences(ours, theirs)
    hits = np.zeros((len(boxes), len(ULTRALYTICS.thresholds)), bool)
    for threshold in range(hits.shape[1]):
        hits[ours.matches.order, threshold] = ours.matches.verdicts(threshold) == TRUE_POSITIVE

    explanations, faults = [], []
    disputed = {(boxes.images[row], boxes.classes[row], step) for row, step in np.argwhere(hits != theirs.hits)}
    for image, index, step in sorted(disputed):
        rows = np.flatnonzero((boxes.images == image) & (boxes.classes == index))
        rows = rows[np.argsort(-boxes.scores[rows], kind="stable")]
        first = rows[np.argmax(hits[rows, step] != theirs.hits[rows, step])]  # the rest follow from it
        place = {"file": files[image], "class": names[index], "score": boxes.scores[first]}
        place["threshold"] = ULTRALYTICS.thresholds[step]
        truth = labels.xyxy[(labels.images == image) & (labels.classes == index)]
        if borderline := _borderline(boxes.xyxy[first], truth, place["threshold"], theirs.extents[image]):
            explanations.append({"cause": "IoU within float32 rounding of a threshold", **place, **borderline})
            hits[rows, step] = theirs.hits[rows, step]
        else:
            faults.append({"cause": "the verdicts differ", **place})

    order = ours.matches.order
    if _largest(raw) > TOLERANCE:
        their_order = theirs.ranking[np.argsort(boxes.classes[theirs.ranking], kind="stable")]
        if np.array_equal(boxes.scores[their_order], boxes.scores[order]):
            swapped = order[(hits[their_order] != hits[order]).any(axis=1)]
            for index, value in sorted({*zip(boxes.classes[swapped].tolist(), boxes.scores[swapped].tolist())}):
                tied = boxes.images[(boxes.classes == index) & (boxes.scores == value)]
                place = {"class": names[index], "score": value, "files": [files[image] for image in tied[:10]]}
                explanations.append({"cause": "equal scores, ranked in another order", **place})
            order = their_order
    remaining = (
        _differences(score(_with_verdicts(ours.matches, order, hits), boxes.scores, names), theirs)
        if explanations
        else raw
    )
    return {
        "agrees": _largest(remaining) <= TOLERANCE and not faults,
        "max_abs_diff": _largest(remaining),
        "max_abs_diff_before_explanations": _largest(raw),
        "tolerance": TOLERANCE,
        "explanations": explanations,
        "faults": faults,
        "figures": raw,
    }


def _differences(ours: Score, theirs: Reported) -> dict[str, dict[str, float]]:
    pairs = {key: (ours.figures[key], value) for key, value in theirs.figures.items()}
    for index, name in enumerate(ours.names):
        if index in theirs.ap or not np.isnan(ours.ap[0, index]):
            ap = theirs.ap.get(index, np.array([np.nan]))
            pairs |= {f"ap50/{name}": (ours.ap[0, index], ap[0]), f"ap/{name}": (ours.ap[:, index].mean(), ap.mean())}
    # A figure that only one side has is as wrong as a figure can be.
    return {
        key: {
            "firesight": float(own),
            "ultralytics": float(other),
            "diff": float(np.nan_to_num(abs(own - other), nan=1)),
        }
        for key, (own, other) in pairs.items()
    }


def _largest(differences: Mapping[str, Mapping[str, float]]) -> float:
    return max(row["diff"] for row in differences.values())


def _borderline(box: Array, truth: Array, threshold: float, extent: float) -> dict[str, float] | None:
    for label, iou in zip(truth, pairwise_iou(box[None], truth)[0]):
        shortest = max(min(*(label[2:] - label[:2]), *(box[2:] - box[:2])), 1)
        rounding = ROUNDINGS * float(np.finfo(np.float32).eps) / 2 * extent / shortest
        if abs(iou - threshold) <= rounding:
            return {"iou": float(iou), "rounding": rounding}
    return None


def _with_verdicts(matches: Matches, order: Array, hits: Array) -> Matches:
    words = (hits[order] << np.arange(hits.shape[1])).sum(axis=1).astype(np.uint64)
    ranks = np.flatnonzero(words)
    none = np.zeros(len(ranks), np.uint64)
    return replace(
        matches, order=order, claim_ranks=ranks, claim_labels=none, claim_places=none, hits=words[ranks], excuses=none
    )
