"""The labels that are most likely to be wrong, judged by how firmly the model disagrees with them."""

from dataclasses import dataclass

import numpy as np

from pipeline.boxes import Array
from pipeline.evaluation.scoring import Evaluation
from pipeline.metrics.errors import BACKGROUND, BACKGROUND_IOU, WRONG_CLASS, Mistakes
from pipeline.metrics.matching import TRUE_POSITIVE
from pipeline.metrics.overlaps import find_overlaps

MOST_IMAGES = 24
FEWEST_HITS = 10  # with fewer, the model's confidence in a class says nothing
# A false box casts doubt if it is more confident than this share of its class's true ones. The bar is lower on an image
# that counts as fire-free, since there one missing label also makes a false alarm.
FIRMER_THAN, FIRMER_THAN_IF_FIRE_FREE = 0.75, 0.5
DEPENDABLE_RECALL = 0.9  # the share of a class's labels that the model must come near, for a miss to cast doubt


@dataclass(frozen=True)
class Doubt:
    image: int
    reason: str
    prediction: int | None = None  # the row of the box that disagrees
    label: int | None = None  # or of the label that nothing comes near


def doubtful_labels(evaluation: Evaluation, mistakes: Mistakes) -> list[Doubt]:
    """At most one doubt for each image, the weightiest first."""
    first: dict[int, Doubt] = {}
    for doubt in (*_unlabelled(evaluation, mistakes), *_unseen(evaluation)[: MOST_IMAGES // 4]):
        first.setdefault(doubt.image, doubt)
    return list(first.values())[:MOST_IMAGES]


def _unlabelled(evaluation: Evaluation, mistakes: Mistakes) -> list[Doubt]:
    matches, scored = evaluation.scores["coco"].matches, evaluation.scored
    ranked = scored.predictions[matches.order]
    firmness = _firmness(evaluation, ranked.scores)
    fire_free = ~evaluation.images.burning[ranked.images] & evaluation.settings.alarming[ranked.classes]
    bars = np.where(fire_free, FIRMER_THAN_IF_FIRE_FREE, FIRMER_THAN)
    ranks = np.flatnonzero(np.isin(mistakes.kinds, (BACKGROUND, WRONG_CLASS)) & (firmness >= bars))
    ranks = ranks[np.lexsort((-ranked.scores[ranks], -firmness[ranks], ~fire_free[ranks]))]
    doubts = []
    for rank in ranks[: 10 * MOST_IMAGES].tolist():
        seen = f"the model sees {scored.labels.names[ranked.classes[rank]]} at {ranked.scores[rank]:.2f}"
        if fire_free[rank]:
            reason = f"Counts as fire-free, but {seen}"
        elif mistakes.kinds[rank] == WRONG_CLASS:
            reason = f"Labelled as another class, but {seen}"
        else:
            reason = f"No label here, but {seen}"
        doubts.append(Doubt(int(ranked.images[rank]), reason, prediction=int(matches.order[rank])))
    return doubts


def _firmness(evaluation: Evaluation, ranked_scores: Array) -> Array:
    """(ranks,) the share of its class's true positives that each prediction is at least as confident as."""
    matches = evaluation.scores["coco"].matches
    hit, firmness = matches.verdicts() == TRUE_POSITIVE, np.zeros(len(ranked_scores))
    for index in range(len(evaluation.thresholds)):
        ranks = matches.of_class(index)
        true_scores = ranked_scores[ranks][hit[ranks]][::-1]
        if len(true_scores) >= FEWEST_HITS:
            firmness[ranks] = np.searchsorted(true_scores, ranked_scores[ranks], side="right") / len(true_scores)
    return firmness


def _unseen(evaluation: Evaluation) -> list[Doubt]:
    """Labels that no box of any class or confidence comes near, the largest first."""
    labels, predictions = evaluation.scored.labels, evaluation.scored.predictions
    boxes, matches = labels.boxes, evaluation.scores["coco"].matches
    near = find_overlaps(
        boxes, predictions, boxes.images, predictions.images, BACKGROUND_IOU, matches.protocol.matching
    )
    unseen = matches.counted[0].copy()
    unseen[near.labels] = False
    counts = matches.label_counts[0]
    unseen_counts = np.bincount(boxes.classes[unseen], minlength=len(counts))
    dependable = (counts >= FEWEST_HITS) & (unseen_counts <= (1 - DEPENDABLE_RECALL) * counts)
    rows = np.flatnonzero(unseen & dependable[boxes.classes])
    return [
        Doubt(
            int(boxes.images[row]),
            f"Labelled {labels.names[boxes.classes[row]]}, but the model sees nothing",
            label=row,
        )
        for row in rows[np.argsort(-boxes.box_area[rows], kind="stable")].tolist()
    ]
