"""The labels that are most likely to be wrong, judged by how firmly the model disagrees with them."""

from dataclasses import dataclass

import numpy as np

from pipeline.boxes import Array
from pipeline.evaluation.rates import alarming_rows
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics.errors import BACKGROUND, BACKGROUND_IOU, WRONG_CLASS, Mistakes
from pipeline.metrics.matching import TRUE_POSITIVE
from pipeline.metrics.overlaps import find_overlaps

MOST_FIRE_FREE = 50
MOST_UNLABELLED = 12
MOST_UNSEEN = 6
FEWEST_EXAMPLES = 10  # with fewer true ones, a score says nothing
ABOVE_FIRES = 0.05  # a flagged fire-free image is doubted if it outscores this share of the images with fire
ABOVE_TRUE_BOXES = 0.75  # and a false box if it outscores this share of its class's true ones
DEPENDABLE_RECALL = 0.9  # the share of a class's labels that the model must come near, for a miss to cast doubt


@dataclass(frozen=True)
class Doubt:
    image: int
    reason: str  # one of a few headings
    detail: str
    prediction: int | None = None  # the row of the box that disagrees
    label: int | None = None  # or of the label that nothing comes near

    def __str__(self) -> str:
        return f"{self.reason}, but {self.detail}"


def doubtful_labels(evaluation: Evaluation, mistakes: Mistakes) -> list[Doubt]:
    """At most one doubt for each of the dataset's images, the weightiest first."""
    chosen: dict[int, Doubt] = {}
    for doubts, most in (
        (unlabelled_fires(evaluation), MOST_FIRE_FREE),
        (_unlabelled_boxes(evaluation, mistakes), MOST_UNLABELLED),
        (_unseen_labels(evaluation), MOST_UNSEEN),
    ):
        full = len(chosen) + most
        for doubt in doubts:
            if len(chosen) < full:
                chosen.setdefault(doubt.image, doubt)
    return list(chosen.values())


def unlabelled_fires(evaluation: Evaluation) -> list[Doubt]:
    """The dataset's false alarms that score as its fires do."""
    images = evaluation.images
    alarms = evaluation.alarms
    scored = evaluation.scored
    if images.burning.sum() < FEWEST_EXAMPLES:
        return []
    bar = np.quantile(alarms.scores[images.burning], ABOVE_FIRES, method="higher")
    doubted = np.flatnonzero(alarms.flagged & ~images.burning & ~images.negative & (alarms.scores >= bar))
    rows = alarming_rows(alarms, scored.predictions, evaluation.thresholds, evaluation.settings.alarming)
    return [
        Doubt(image, "Counts as fire-free", f"it scores {alarms.scores[image]:.2f}", prediction=int(rows[image]))
        for image in doubted[np.argsort(-alarms.scores[doubted], kind="stable")].tolist()
    ]


def _unlabelled_boxes(evaluation: Evaluation, mistakes: Mistakes) -> list[Doubt]:
    matches = evaluation.scores["coco"].matches
    scored = evaluation.scored
    scores = scored.predictions.scores[matches.order]
    firmness = _firmness(evaluation, scores)
    ranks = np.flatnonzero(np.isin(mistakes.kinds, (BACKGROUND, WRONG_CLASS)) & (firmness >= ABOVE_TRUE_BOXES))
    ranks = ranks[np.lexsort((-scores[ranks], -firmness[ranks]))]
    doubts = []
    for rank in ranks[: 10 * (MOST_FIRE_FREE + MOST_UNLABELLED)].tolist():
        row = int(matches.order[rank])
        label = "Labelled as another class" if mistakes.kinds[rank] == WRONG_CLASS else "No label here"
        seen = f"{scored.labels.names[scored.predictions.classes[row]]} at {scores[rank]:.2f}"
        doubts.append(Doubt(int(scored.predictions.images[row]), label, f"the model sees {seen}", prediction=row))
    return doubts


def _firmness(evaluation: Evaluation, ranked_scores: Array) -> Array:
    """(ranks,) the share of its class's true positives that each prediction is at least as confident as."""
    matches = evaluation.scores["coco"].matches
    hit = matches.verdicts() == TRUE_POSITIVE
    firmness = np.zeros(len(ranked_scores))
    for index in range(len(evaluation.thresholds)):
        ranks = matches.of_class(index)
        true_scores = ranked_scores[ranks][hit[ranks]][::-1]
        if len(true_scores) >= FEWEST_EXAMPLES:
            firmness[ranks] = np.searchsorted(true_scores, ranked_scores[ranks], side="right") / len(true_scores)
    return firmness


def _unseen_labels(evaluation: Evaluation) -> list[Doubt]:
    """Large labels that no box of any class or confidence comes near. A small one is more likely just missed."""
    labels = evaluation.scored.labels
    predictions = evaluation.scored.predictions
    boxes = labels.boxes
    matches = evaluation.scores["coco"].matches
    rule = matches.protocol.matching
    unseen = matches.counted[0].copy()
    unseen[find_overlaps(boxes, predictions, boxes.images, predictions.images, BACKGROUND_IOU, rule).labels] = False
    counts = matches.label_counts[0]
    unseen_counts = np.bincount(boxes.classes[unseen], minlength=len(counts))
    dependable = (counts >= FEWEST_EXAMPLES) & (unseen_counts <= (1 - DEPENDABLE_RECALL) * counts)
    rows = np.flatnonzero(unseen & dependable[boxes.classes] & (boxes.box_area >= np.median(boxes.box_area)))
    doubts = []
    for row in rows[np.argsort(-boxes.box_area[rows], kind="stable")].tolist():
        detail = f"the model sees no {labels.names[boxes.classes[row]]} there"
        doubts.append(Doubt(int(boxes.images[row]), "Has a label", detail, label=row))
    return doubts
