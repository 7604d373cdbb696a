"""Choosing the alarm threshold for images. Scores are from 0 to 1, and 0 means that nothing was found."""

import numpy as np

from pipeline.boxes import Array
from pipeline.inference.second_look.record import Operating
from pipeline.metrics.operating import threshold_for_false_alarms, threshold_for_recall

LEAST_THRESHOLD = 0.001
RECALL_WITHOUT_NEGATIVES = 0.95
# An easy val leaves a wide range of thresholds that all do well on it, and the highest would miss the next fire.
USUAL, PULL = 0.25, 0.02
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
    scores: Array,
    burning: Array,
    target_recall: float | None = None,
    false_alarm_budget: float | None = None,
    usual: float = USUAL,
) -> float:
    """From (images,) scores and whether each image has a fire. An image counts from the threshold up.

    Without a target or a budget, it has the widest gap between the shares of fires and fire-free images flagged.
    Where the images don't decide, it stays near `usual`.
    """
    fires, fire_free = scores[burning], scores[~burning]
    if false_alarm_budget is not None and len(fire_free):
        threshold = threshold_for_false_alarms(fire_free, false_alarm_budget)
    elif not len(fires):
        threshold = threshold_for_false_alarms(fire_free, 0)
    elif target_recall is not None:
        threshold = threshold_for_recall(fires, target_recall) - 1e-6
    elif not len(fire_free):
        threshold = min(threshold_for_recall(fires, RECALL_WITHOUT_NEGATIVES) - 1e-6, usual)
    else:
        tried = np.linspace(0.01, 0.99, 197)
        gap = _blurred_share(fires, tried) - _blurred_share(fire_free, tried)
        threshold = tried[np.argmax(gap - PULL * abs(tried - usual))]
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
