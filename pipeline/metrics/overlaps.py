"""Which predictions overlap which labels, found without comparing every pair."""

from typing import NamedTuple

import numpy as np

from pipeline.boxes import Array, Boxes, area, intersection, ratio
from pipeline.metrics.protocols import Matching
from pipeline.metrics.sorting import ranges, sort_stably, spare_bits, starts_run

PAIRS_AT_ONCE = 1 << 15  # keeps the temporaries in the processor's cache, and memory flat on crowded images


class Overlaps(NamedTuple):
    predictions: Array  # rows of the prediction table
    labels: Array  # rows of the label table
    iou: Array

    def where(self, rows: Array) -> "Overlaps":
        return Overlaps(self.predictions[rows], self.labels[rows], self.iou[rows])


def find_overlaps(
    labels: Boxes, predictions: Boxes, label_groups: Array, prediction_groups: Array, least: float, rule: Matching
) -> Overlaps:
    """Every pair from one group whose IoU is at least `least`, which must be above 0.

    Such a pair's centres differ by at most (1 - least) / (2 * least) of the label's width and height. So predictions
    are sorted by group and centre x, and each label looks only at its own window of that order.
    """
    found = [Overlaps(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    if not len(labels) or not len(predictions):
        return found[0]
    sorted_groups, label_rows = sort_stably(label_groups)
    corners = labels.xyxy[label_rows]
    # Centres are doubled here, as x1 + x2. The margins cover float32 rounding.
    centres = corners[:, :2] + corners[:, 2:]
    extent = corners[:, 2:] - corners[:, :2] + rule.inclusive_pixels
    reach = extent * ((1 - least) / least + 1e-5) + 1e-6 * np.abs(centres)
    if rule.crowd == "region":
        reach[labels.crowd[label_rows]] = np.inf

    column_bits = int(np.clip(spare_bits(prediction_groups), 0, 12))
    left, span = centres[:, 0].min(), max(np.ptp(centres[:, 0]), 1e-9)

    def keys(groups: Array, x: Array) -> Array:
        x -= left
        x *= (1 << column_bits) / span
        return (groups << column_bits) | x.clip(0, (1 << column_bits) - 1, out=x).astype(np.int64)

    xyxy = predictions.xyxy
    sorted_keys, prediction_rows = sort_stably(keys(prediction_groups, xyxy[:, 0] + xyxy[:, 2]))
    first = np.searchsorted(sorted_keys, keys(sorted_groups, centres[:, 0] - reach[:, 0]))
    counts = np.searchsorted(sorted_keys, keys(sorted_groups, centres[:, 0] + reach[:, 0]), side="right") - first
    centre_y = xyxy[:, 1] + xyxy[:, 3]

    cuts = np.flatnonzero(starts_run(np.cumsum(counts) // PAIRS_AT_ONCE))
    for start, stop in zip(cuts, [*cuts[1:], len(counts)]):
        part = slice(start, stop)
        near = prediction_rows[ranges(first[part], counts[part])]
        offset = np.abs(centre_y[near] - np.repeat(centres[part, 1], counts[part]))
        close = np.flatnonzero(offset <= np.repeat(reach[part, 1], counts[part]))
        near, owners = near[close], np.repeat(label_rows[part], counts[part])[close]
        pairs = Overlaps(near, owners, pair_iou(labels, predictions, owners, near, rule))
        found.append(pairs.where(np.flatnonzero(pairs.iou >= least)))
    return Overlaps(*(np.concatenate(column) for column in zip(*found)))


def pair_iou(labels: Boxes, predictions: Boxes, label_rows: Array, prediction_rows: Array, rule: Matching) -> Array:
    """The IoU of each listed pair, with the very arithmetic of the rule's reference implementation."""
    a, b = labels.xyxy.take(label_rows, axis=0), predictions.xyxy.take(prediction_rows, axis=0)
    if rule.float32:
        a, b = a.astype(np.float32), b.astype(np.float32)
        shared = intersection(a, b)
        return (shared / (area(a) + area(b) - shared + np.float32(1e-7))).astype(np.float64)
    if rule.inclusive_pixels:
        a[:, 2:] += 1
        b[:, 2:] += 1
        label_area, prediction_area = area(a), area(b)
    else:
        label_area, prediction_area = labels.box_area[label_rows], predictions.box_area[prediction_rows]
    shared = intersection(a, b)
    union = prediction_area + label_area - shared
    if rule.crowd == "region":
        np.copyto(union, prediction_area, where=labels.crowd[label_rows])
    return ratio(shared, union)
