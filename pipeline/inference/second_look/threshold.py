"""Choosing the alarm threshold for images. Scores are from 0 to 1, and 0 means that nothing was found."""

import numpy as np

from pipeline.boxes import Array
from pipeline.inference.second_look.record import Operating
from pipeline.metrics.operating import threshold_for_false_alarms, threshold_for_recall

LEAST_THRESHOLD = 0.001
RECALL_WITHOUT_NEGATIVES = 0.95
BLUR = 0.02  # of each score, so that the choice doesn't hinge on one image


def rule_in_words(burning: Array, target_recall: float | None, false_alarm_budget: float | None) -> str:
    if target_recall is not None:
        return f"a recall of {target_recall:.0%}"
    if burning.all():
        return "by recall alone, for want of fire-free images"
    if false_alarm_budget is not None:
        return f"at most {false_alarm_budget:.1%} false alarms"
    return "best balance of fires caught and false alarms"


def choose_alarm_threshold(
    scores: Array, burning: Array, target_recall: float | None = None, false_alarm_budget: float | None = None
) -> float:
    """From (images,) scores and whether each image has a fire. An image counts from the threshold up.

    Without a target or a budget, it has the widest gap between the shares of fires and fire-free images flagged.
    """
    fires, fire_free = scores[burning], scores[~burning]
    if false_alarm_budget is not None and len(fire_free):
        threshold = threshold_for_false_alarms(fire_free, false_alarm_budget)
    elif not len(fires):
        threshold = threshold_for_false_alarms(fire_free, 0)
    elif target_recall is not None or not len(fire_free):
        recall = RECALL_WITHOUT_NEGATIVES if target_recall is None else target_recall
        threshold = threshold_for_recall(fires, recall) - 1e-6
    else:
        tried = np.linspace(0.01, 0.99, 197)
        threshold = tried[np.argmax(_blurred_share(fires, tried) - _blurred_share(fire_free, tried))]
    return float(max(threshold, LEAST_THRESHOLD))


def _blurred_share(scores: Array, thresholds: Array) -> Array:
    """(thresholds,) the share of the scores above each."""
    return np.array([np.mean(1 / (1 + np.exp((threshold - scores) / BLUR))) for threshold in thresholds])


def threshold_that_catches(scores: Array, burning: Array, count: int) -> float:
    """The highest that flags this many of the fires, or as many as can be."""
    ranked = np.sort(scores[burning])[::-1]
    return float(max(ranked[count - 1] - 1e-6, LEAST_THRESHOLD)) if count else 1.0


def operating_at(threshold: float, scores: Array, burning: Array) -> Operating:
    flagged = scores >= threshold
    return Operating(
        threshold=threshold,
        caught=int(flagged[burning].sum()),
        fires=int(burning.sum()),
        false_alarms=int(flagged[~burning].sum()),
        fire_free=int((~burning).sum()),
    )
