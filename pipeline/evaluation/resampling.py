"""The intervals of COCO's mAP, from resamples of groups of related images."""

import numpy as np

from pipeline.boxes import Array
from pipeline.evaluation.document import Interval, Intervals
from pipeline.evaluation.scored import Scored
from pipeline.machine import cpu_count
from pipeline.metrics import Score
from pipeline.metrics.intervals import FEWEST_GROUPS, groups_by_content, interval, resampled_map

RESAMPLES = 1000


def resampled(scored: Scored, coco: Score, groups: Array | None = None) -> dict[str, Array]:
    """(resamples,) values of `map50` and of `map`, or none if there are too few groups or no labels.

    Runs that are given the same `groups` get the same resamples.
    """
    labels = scored.labels.boxes
    labelled = coco.matches.label_counts[0] > 0
    if len(np.unique(scored.groups)) < FEWEST_GROUPS or not labelled.any():
        return {"map50": np.zeros(0), "map": np.zeros(0)}
    if groups is None:
        groups = groups_by_content(labels, scored.predictions, scored.groups)
    samples = resampled_map(labels, scored.predictions, coco.matches, groups, RESAMPLES, threads=cpu_count())
    # With classes=all, classes that were only predicted add zeros to the mean.
    samples *= labelled.sum() / np.isfinite(coco.ap[0]).sum()
    return {"map50": samples[:, 0], "map": samples.mean(axis=1)}


def intervals(scored: Scored, coco: Score) -> Intervals:
    samples = resampled(scored, coco)

    def bounds(key: str) -> Interval | None:
        low, high = interval(samples[key], coco.figures[key])
        return None if np.isnan(low) else (max(low, 0.0), min(high, 1.0))

    groups = len(np.unique(scored.groups))
    return Intervals(map50=bounds("map50"), map=bounds("map"), resamples=RESAMPLES, groups=groups)
