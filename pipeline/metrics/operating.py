"""What a detector does at a confidence threshold, and how to choose one. A prediction counts from its threshold up."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from pipeline.boxes import Array, Boxes, ratio
from pipeline.metrics.matching import FALSE_POSITIVE, TRUE_POSITIVE, Matches, match
from pipeline.metrics.protocols import COCO
from pipeline.metrics.sorting import starts_run

DEFAULT_CONFIDENCE = 0.25  # for a class that has no chosen threshold


class Thresholds(msgspec.Struct, frozen=True):
    """Confidence thresholds, and how they came about."""

    rule: str  # such as "best F1"
    chosen_on: str | None  # a split
    per_class: dict[str, float]  # by name


@dataclass(frozen=True)
class Counts:
    """Counts of any one shape, and the rates that follow from them; NaN where a rate is undefined."""

    tp: Array
    fp: Array
    fn: Array

    @property
    def precision(self) -> Array:
        return _rate(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Array:
        return _rate(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> Array:
        return _rate(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    def total(self) -> "Counts":
        """Summed over the first axis, the classes."""
        return Counts(self.tp.sum(axis=0), self.fp.sum(axis=0), self.fn.sum(axis=0))


def _rate(part: Array, whole: Array) -> Array:
    return np.where(whole > 0, ratio(part, whole), np.nan)


def count_at_least(scores: Array, thresholds: Array) -> Array:
    """How many of the (N,) scores reach each threshold."""
    return len(scores) - np.searchsorted(np.sort(scores), thresholds)


def box_counts(matches: Matches, scores: Array, thresholds: Array) -> Counts:
    """Boxes at the protocol's first IoU. `thresholds` is (classes, K), and so is each count."""
    verdicts = matches.verdicts()
    ranked = scores[matches.order]
    tp, fp = np.zeros((2, *thresholds.shape), np.int64)
    for index, row in enumerate(thresholds):
        ranks = matches.of_class(index)
        tp[index] = count_at_least(ranked[ranks][verdicts[ranks] == TRUE_POSITIVE], row)
        fp[index] = count_at_least(ranked[ranks][verdicts[ranks] == FALSE_POSITIVE], row)
    return Counts(tp, fp, matches.label_counts[0][:, None] - tp)


def top_scores(boxes: Boxes, image_count: int, alarming: Array) -> Array:
    """(images,) the highest score among the alarming classes (a mask over classes); -inf where there is none."""
    rows = alarming[boxes.classes]
    top = np.full(image_count, -np.inf)
    np.maximum.at(top, boxes.images[rows], boxes.scores[rows])
    return top


def images_with(boxes: Boxes, image_count: int, alarming: Array) -> Array:
    """(images,) whether the image has a box of an alarming class."""
    return top_scores(boxes, image_count, alarming) > -np.inf


def above(predictions: Boxes, thresholds: Array) -> Boxes:
    """The predictions that reach their class's threshold."""
    return predictions[predictions.scores >= thresholds[predictions.classes]]


def image_counts(burning: Array, flagged: Array) -> dict[str, int]:
    """Is there fire in this picture? Both arguments are (images,) booleans."""
    cells = {"tp": burning & flagged, "fp": ~burning & flagged, "fn": burning & ~flagged, "tn": ~burning & ~flagged}
    return {name: int(cell.sum()) for name, cell in cells.items()}


def confusion_matrix(labels: Boxes, predictions: Boxes, class_count: int, iou: float = 0.5) -> Array:
    """(classes + 1, classes + 1) counts: rows are labels, columns are predictions, and the last is background.

    Boxes of the same class are matched first, as in COCO, so that the diagonal is the true positives. What is left is
    then matched across classes. Crowds, and the predictions that they excuse, are left out.
    """
    protocol = replace(COCO, thresholds=(iou,), sizes=COCO.sizes[:1], limits=())
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for by_class in (True, False):
        sides = [side if by_class else replace(side, classes=np.zeros(len(side))) for side in (labels, predictions)]
        matches = match(sides[0], sides[1], class_count, protocol)
        found = matches.found_labels()
        np.add.at(matrix, (labels.classes[found[found >= 0]], predictions.classes[matches.order[found >= 0]]), 1)
        labels = labels[np.setdiff1d(np.flatnonzero(matches.counted[0]), found)]
        predictions = predictions[matches.order[matches.verdicts() == FALSE_POSITIVE]]
    matrix[:-1, -1] = np.bincount(labels.classes, minlength=class_count)
    matrix[-1, :-1] = np.bincount(predictions.classes, minlength=class_count)
    return matrix


def best_f1_threshold(scores: Array, hit: Array, label_count: int) -> float:
    """For one class, the threshold of best F1, or NaN if nothing is ever right.

    It lies midway between the last score kept and the first dropped, so that rounding can't move a box across it.
    """
    if not hit.any():
        return float("nan")
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    cuts = np.flatnonzero(np.roll(starts_run(ranked), -1))  # a threshold can't split equal scores
    best = cuts[np.argmax(np.cumsum(hit[order])[cuts] / (cuts + 1 + label_count))]
    return float(ranked[best : best + 2].mean())


def best_f1_thresholds(matches: Matches, scores: Array) -> Array:
    """(classes,) each one's `best_f1_threshold`, at the protocol's first IoU."""
    verdicts = matches.verdicts()
    ranked = scores[matches.order]
    thresholds = []
    for index, label_count in enumerate(matches.label_counts[0]):
        ranks = matches.of_class(index)
        counts = verdicts[ranks] >= FALSE_POSITIVE
        thresholds.append(best_f1_threshold(ranked[ranks][counts], verdicts[ranks][counts] > 0, label_count))
    return np.array(thresholds)


def threshold_for_recall(burning_scores: Array, recall: float) -> float:
    """The highest threshold that flags this share of the images with fire; -inf if none does."""
    ranked = np.sort(burning_scores)[::-1]
    return float(ranked[np.searchsorted(np.arange(1, len(ranked) + 1) / len(ranked), recall)])


def threshold_for_false_alarms(fire_free_scores: Array, budget: float) -> float:
    """The lowest threshold that flags at most this share of the fire-free images; -inf if any will do."""
    ranked = np.append(np.sort(fire_free_scores)[::-1], -np.inf)
    allowed = np.searchsorted(np.arange(1, len(ranked)) / len(fire_free_scores), budget, side="right")
    return float(ranked[allowed] + 1e-6)
