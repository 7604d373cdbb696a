"""Compares our `ultralytics` protocol with what Ultralytics' validator made of the same boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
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


class Cause(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why the two sides differ, and where."""

    cause: str
    file: str | None = None
    class_name: str | None = msgspec.field(default=None, name="class")
    score: float | None = None
    threshold: float | None = None
    iou: float | None = None
    rounding: float | None = None
    files: list[str] | None = None


class BothFigures(msgspec.Struct, frozen=True):
    firesight: float | None
    ultralytics: float | None
    diff: float


class Agreement(msgspec.Struct, frozen=True):
    agrees: bool
    max_abs_diff: float
    max_abs_diff_before_explanations: float
    tolerance: float
    explanations: list[Cause]  # the differences that are excused
    faults: list[Cause]
    figures: dict[str, BothFigures]


def compare(labels: Boxes, boxes: Boxes, names: Sequence[str], files: Sequence[str], theirs: Reported) -> Agreement:
    """A difference is excused only when its cause is shown, and undoing just that cause makes it vanish."""
    ours = evaluate(labels, boxes, names, [ULTRALYTICS])[ULTRALYTICS.name]
    raw = _differences(ours, theirs)
    order = ours.matches.order
    hits = np.zeros((len(boxes), len(ULTRALYTICS.thresholds)), bool)
    for threshold in range(hits.shape[1]):
        hits[order, threshold] = ours.matches.verdicts(threshold) == TRUE_POSITIVE

    explanations, faults = [], []
    disputed = {(boxes.images[row], boxes.classes[row], step) for row, step in np.argwhere(hits != theirs.hits)}
    for image, index, step in sorted(disputed):
        rows = np.flatnonzero((boxes.images == image) & (boxes.classes == index))
        rows = rows[np.argsort(-boxes.scores[rows], kind="stable")]
        first = rows[np.argmax(hits[rows, step] != theirs.hits[rows, step])]  # the rest follow from it
        place = files[image], names[index], float(boxes.scores[first]), ULTRALYTICS.thresholds[step]
        truth = labels.xyxy[(labels.images == image) & (labels.classes == index)]
        if borderline := _borderline(boxes.xyxy[first], truth, ULTRALYTICS.thresholds[step], theirs.extents[image]):
            explanations.append(Cause("IoU within float32 rounding of a threshold", *place, *borderline))
            hits[rows, step] = theirs.hits[rows, step]
        else:
            faults.append(Cause("the verdicts differ", *place))

    if _largest(raw) > TOLERANCE:
        their_order = theirs.ranking[np.argsort(boxes.classes[theirs.ranking], kind="stable")]
        if np.array_equal(boxes.scores[their_order], boxes.scores[order]):
            swapped = order[(hits[their_order] != hits[order]).any(axis=1)]
            explanations += _ties(boxes, swapped, names, files)
            order = their_order
    remaining = raw
    if explanations:
        remaining = _differences(score(_with_verdicts(ours.matches, order, hits), boxes.scores, names), theirs)
    agrees = _largest(remaining) <= TOLERANCE and not faults
    return Agreement(agrees, _largest(remaining), _largest(raw), TOLERANCE, explanations, faults, raw)


def _ties(boxes: Boxes, swapped: Array, names: Sequence[str], files: Sequence[str]) -> list[Cause]:
    causes = []
    for index, value in sorted({*zip(boxes.classes[swapped].tolist(), boxes.scores[swapped].tolist())}):
        tied = [files[image] for image in boxes.images[(boxes.classes == index) & (boxes.scores == value)][:10]]
        causes.append(Cause("equal scores, ranked in another order", class_name=names[index], score=value, files=tied))
    return causes


def _differences(ours: Score, theirs: Reported) -> dict[str, BothFigures]:
    pairs = {key: (ours.figures[key], value) for key, value in theirs.figures.items()}
    for index, name in enumerate(ours.names):
        if index in theirs.ap or not np.isnan(ours.ap[0, index]):
            ap = theirs.ap.get(index, np.array([np.nan]))
            pairs |= {f"ap50/{name}": (ours.ap[0, index], ap[0]), f"ap/{name}": (ours.ap[:, index].mean(), ap.mean())}
    # A figure that only one side has is as wrong as a figure can be.
    return {
        key: BothFigures(float(own), float(other), float(np.nan_to_num(abs(own - other), nan=1)))
        for key, (own, other) in pairs.items()
    }


def _largest(differences: Mapping[str, BothFigures]) -> float:
    return max(row.diff for row in differences.values())


def _borderline(box: Array, truth: Array, threshold: float, extent: float) -> tuple[float, float] | None:
    """The box's IoU with a label, and the size of its rounding, if that could carry it across the threshold."""
    for label, iou in zip(truth, pairwise_iou(box[None], truth)[0]):
        shortest = max(min(*(label[2:] - label[:2]), *(box[2:] - box[:2])), 1)
        rounding = ROUNDINGS * float(np.finfo(np.float32).eps) / 2 * extent / shortest
        if abs(iou - threshold) <= rounding:
            return float(iou), float(rounding)
    return None


def _with_verdicts(matches: Matches, order: Array, hits: Array) -> Matches:
    words = (hits[order] << np.arange(hits.shape[1])).sum(axis=1).astype(np.uint64)
    ranks = np.flatnonzero(words)
    none = np.zeros(len(ranks), np.uint64)
    return replace(
        matches, order=order, claim_ranks=ranks, claim_labels=none, claim_places=none, hits=words[ranks], excuses=none
    )
