"""What each kind of mistake costs in AP50, by the definitions of TIDE (Bolya et al., 2020)."""

from dataclasses import dataclass

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.metrics.curves import Curves
from pipeline.metrics.matching import FALSE_POSITIVE, TRUE_POSITIVE, Matches
from pipeline.metrics.overlaps import Overlaps, find_overlaps
from pipeline.metrics.scoring import defined_mean
from pipeline.metrics.sorting import order_by_score, starts_run

KINDS = ("wrong class", "poor box", "wrong class and poor box", "duplicate", "background", "missed")
WRONG_CLASS, POOR_BOX, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
BACKGROUND_IOU = 0.1


@dataclass(frozen=True)
class Mistakes:
    kinds: Array  # (ranks,) an index into KINDS for each false positive; -1 for the other predictions
    counts: dict[str, int]
    costs: dict[str, float]  # the mAP gained by fixing that kind alone


def find_mistakes(labels: Boxes, predictions: Boxes, matches: Matches) -> Mistakes:
    """At the protocol's first IoU. Costs are in the mean over labelled classes, and NaN if there are none."""
    ranked = predictions[matches.order]
    verdicts = matches.verdicts()
    found = matches.found_labels()
    unfound = matches.counted[0].copy()
    unfound[found[found >= 0]] = False
    kinds, targets = _classify(labels, ranked, matches)

    # Of the near misses around one unfound label, the most confident becomes a true positive when fixed.
    near = np.flatnonzero(targets >= 0)
    near = near[unfound[targets[near]]]
    near = near[order_by_score(targets[near], ranked.scores[near])]
    fixable = near[starts_run(targets[near])]
    unfound[targets[near]] = False
    label_counts = matches.label_counts[0]

    def mean_ap(fixed: int | None) -> float:
        hit = verdicts == TRUE_POSITIVE
        classes = ranked.classes.copy()
        mended = fixable[kinds[fixable] == fixed]
        hit[mended] = True
        classes[mended] = labels.classes[targets[mended]]
        rows = np.flatnonzero(hit | ((verdicts == FALSE_POSITIVE) & (kinds != fixed)))
        rows = rows[order_by_score(classes[rows], ranked.scores[rows])]
        per_class = np.split(hit[rows], np.searchsorted(classes[rows], np.arange(1, len(label_counts))))
        counts = label_counts
        if fixed == MISSED:
            counts = counts - np.bincount(labels.classes[unfound], minlength=len(counts))
        ap = matches.protocol.integration(Curves.from_verdicts(per_class, counts))
        return defined_mean(ap[label_counts > 0])

    before = mean_ap(None)
    counts = np.bincount(kinds[kinds >= 0], minlength=len(KINDS))
    counts[MISSED] = unfound.sum()
    costs = {name: max(mean_ap(kind) - before, 0.0) for kind, name in enumerate(KINDS)}
    return Mistakes(kinds, dict(zip(KINDS, counts.tolist())), costs)


def _classify(labels: Boxes, ranked: Boxes, matches: Matches) -> tuple[Array, Array]:
    """Each false positive's kind, and the label that a wrong class or poor box was aiming at."""
    protocol = matches.protocol
    false = matches.verdicts() == FALSE_POSITIVE
    pairs = find_overlaps(labels, ranked, labels.images, ranked.images, BACKGROUND_IOU, protocol.matching)
    pairs = pairs.where(false[pairs.predictions] & matches.counted[0][pairs.labels])
    same = labels.classes[pairs.labels] == ranked.classes[pairs.predictions]
    own, other = best_overlaps(pairs.where(same)), best_overlaps(pairs.where(~same))
    enough = protocol.thresholds[0]
    kinds = np.where(false, BACKGROUND, -1)
    targets = np.full(len(ranked), -1)
    # Later rules overrule earlier ones.
    kinds[other.predictions] = BOTH
    kinds[own.predictions] = DUPLICATE
    for kind, aimed in ((WRONG_CLASS, other.where(other.iou >= enough)), (POOR_BOX, own.where(own.iou <= enough))):
        kinds[aimed.predictions] = kind
        targets[aimed.predictions] = aimed.labels
    return kinds, targets


def best_overlaps(pairs: Overlaps) -> Overlaps:
    """Only the pair of highest IoU for each prediction."""
    pairs = pairs.where(order_by_score(pairs.predictions, pairs.iou))
    return pairs.where(starts_run(pairs.predictions))
