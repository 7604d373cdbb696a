"""Which predictions overlap which labels, found without comparing every pair."""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipeline.boxes import Array, Boxes, area, intersection, ratio
from pipeline.metrics.protocols import Matching
from pipeline.metrics.sorting import ranges, sort_stably, spare_bits, starts_run
from pipeline.metrics.threads import together

# These keep the temporaries in the processor's cache, and memory flat on crowded images.
LABELS_AT_ONCE, PAIRS_AT_ONCE = 1 << 13, 1 << 17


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
    if not len(labels) or not len(predictions):
        return Overlaps(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
    # Centres are doubled throughout, as x1 + x2.
    xyxy = predictions.xyxy
    label_x = labels.xyxy[:, 0] + labels.xyxy[:, 2]
    left = label_x.min()
    span = max(np.ptp(label_x), 1e-9)
    column_bits = int(np.clip(min(spare_bits(prediction_groups), spare_bits(label_groups)), 0, 12))

    def keys(groups: Array, x: Array) -> Array:
        x -= left
        x *= (1 << column_bits) / span
        columns = x.clip(0, (1 << column_bits) - 1, out=x).astype(np.int64)
        columns |= groups << column_bits
        return columns

    (sorted_keys, prediction_rows), (_, label_rows) = together(
        lambda: sort_stably(keys(prediction_groups, xyxy[:, 0] + xyxy[:, 2])),
        lambda: sort_stably(keys(label_groups, label_x)),
        size=len(labels),
    )
    centre_y = (xyxy[:, 1] + xyxy[:, 3])[prediction_rows]

    def search(rows: Array) -> list[Overlaps]:
        x1, y1, x2, y2 = labels.xyxy.take(rows, axis=0).T
        x, y = x1 + x2, y1 + y2
        groups = label_groups[rows]
        found = []
        # The margins cover float32 rounding.
        stretch = (1 - least) / least + 1e-5
        reach_x = (x2 - x1 + rule.inclusive_pixels) * stretch + 1e-6 * np.abs(x)
        reach_y = (y2 - y1 + rule.inclusive_pixels) * stretch + 1e-6 * np.abs(y)
        if rule.crowd == "region":
            reach_x[labels.crowd[rows]] = reach_y[labels.crowd[rows]] = np.inf
        lowest, highest = keys(groups, x - reach_x), keys(groups, x + reach_x)
        skipped, end = np.searchsorted(sorted_keys, [lowest.min(), highest.max() + 1])
        first = np.searchsorted(sorted_keys[skipped:end], lowest)
        counts = np.searchsorted(sorted_keys[skipped:end], highest, side="right") - first
        first += skipped
        cuts = np.flatnonzero(starts_run(np.cumsum(counts) // PAIRS_AT_ONCE))
        for part in map(slice, cuts, [*cuts[1:], len(counts)]):
            near = ranges(first[part], counts[part])
            owners = np.repeat(np.arange(part.start, part.stop), counts[part])
            offset = centre_y.take(near)
            offset -= y.take(owners)
            close = np.flatnonzero(np.abs(offset, out=offset) <= reach_y.take(owners))
            near, owners = prediction_rows[near[close]], rows[owners[close]]
            pairs = Overlaps(near, owners, pair_iou(labels, predictions, owners, near, rule))
            found.append(pairs.where(np.flatnonzero(pairs.iou >= least)))
        return found

    blocks = (
        partial(search, label_rows[start : start + LABELS_AT_ONCE]) for start in range(0, len(labels), LABELS_AT_ONCE)
    )
    found = chain.from_iterable(together(*blocks, size=len(labels)))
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
