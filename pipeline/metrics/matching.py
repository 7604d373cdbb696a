"""Greedy matching of predictions to labels, for every IoU threshold and size range at once.

The rule, for one threshold: within an image and class, predictions take turns from the most confident down, and each
claims the free label that it overlaps most, if that IoU reaches the threshold. With labels A and B, and IoU 0.5:

    prediction  score  IoU with A  IoU with B   second_choice (COCO)    best label only (VOC)
    p           0.9    0.8         0            true positive on A      true positive on A
    q           0.8    0.7         0.6          true positive on B      false positive: A is taken
    r           0.7    0.4         0.4          false positive          false positive

COCO repeats this for 10 thresholds in 4 size ranges. Here each such *setting* owns one bit of a 64-bit word, bit
`size * thresholds + threshold`, so one pass settles them all:

1. `_Ranking` sorts the predictions, and `find_overlaps` lists the pairs that reach the lowest threshold.
2. `_by_preference` puts the pairs in the order in which they get their turn.
3. `_offers` gives each pair a word: the settings in which it may match.
4. `_claim` goes through the pairs, and gives each the bits that neither its prediction nor its label has spent.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.metrics.curves import Curves
from pipeline.metrics.overlaps import Overlaps, find_overlaps
from pipeline.metrics.protocols import Protocol
from pipeline.metrics.sorting import order_by_score, place_in_run, sort_stably, starts_run
from pipeline.metrics.threads import together

FALSE_POSITIVE, TRUE_POSITIVE, IGNORED = 0, 1, -1


@dataclass(frozen=True)
class Matches:
    """The verdicts on all predictions. A *rank* is a place in `order`."""

    protocol: Protocol
    order: Array  # prediction rows by class, then falling score, then image; those past the limit are left out
    class_starts: Array  # (classes + 1,) the rank at which each class begins
    in_size: Array  # (sizes, ranks) whether the prediction's own area is in the range
    counted: Array  # (sizes, labels) whether the label has to be found
    label_counts: Array  # (sizes, classes)
    # One entry for each claim of a prediction on a label, by rank:
    claim_ranks: Array
    claim_labels: Array
    claim_places: Array  # the prediction's place among those of its image and class
    hits: Array  # the settings in which the claim is a true positive
    excuses: Array  # the settings in which it fell on a label that is not counted

    def of_class(self, index: int | np.integer) -> slice:
        """The ranks of one class's predictions, the most confident first."""
        return slice(self.class_starts[index], self.class_starts[index + 1])

    def verdicts(self, threshold: int = 0) -> Array:
        """(ranks,) FALSE_POSITIVE, TRUE_POSITIVE or IGNORED at the protocol's nth threshold, over all sizes."""
        verdicts = np.where(self.in_size[0], np.int8(FALSE_POSITIVE), np.int8(IGNORED))
        verdicts[self.claim_ranks[_has(self.excuses, threshold)]] = IGNORED
        verdicts[self.claim_ranks[_has(self.hits, threshold)]] = TRUE_POSITIVE
        return verdicts

    def found_labels(self, threshold: int = 0) -> Array:
        """(ranks,) the row of the label that each true positive found; -1 for the others."""
        hit = _has(self.hits, threshold)
        rows = np.full(len(self.order), -1)
        rows[self.claim_ranks[hit]] = self.claim_labels[hit]
        return rows

    def hits_within(self, limit: int) -> Array:
        """(classes,) true positives among the first `limit` predictions of each image, summed over thresholds."""
        counts = np.bitwise_count(self.hits & np.uint64((1 << len(self.protocol.thresholds)) - 1))
        running = np.concatenate([[0], np.cumsum(counts * (self.claim_places < limit), dtype=np.int64)])
        return np.diff(running[np.searchsorted(self.claim_ranks, self.class_starts)])

    def curves(self, size: int = 0) -> Curves:
        """In the protocol's nth size range, one curve for each threshold and class, in that order.

        A curve holds, for each of its true positives, how many false positives rank before it.
        """
        count = len(self.protocol.thresholds)
        classes = len(self.class_starts) - 1
        shift = np.uint64(size * count)
        mask = np.uint64((1 << count) - 1)
        hits = (self.hits >> shift) & mask
        # Every prediction of this size is a false positive, but for those that claimed a label.
        spared = (hits | (self.excuses >> shift) & mask) * self.in_size[size, self.claim_ranks]
        rows = np.flatnonzero((hits | spared) != 0)
        ranks, hits, spared = self.claim_ranks[rows], hits[rows], spared[rows]
        sized_before = np.zeros(len(self.order) + 1, np.int32)
        np.cumsum(self.in_size[size], out=sized_before[1:])
        sized_through = sized_before[ranks + 1]
        first_claims = np.searchsorted(ranks, self.class_starts)
        false_before, hit_counts = [], []
        spared_before = np.zeros(len(rows) + 1, np.int32)
        for threshold in range(count):
            np.cumsum(_has(spared, threshold), out=spared_before[1:])
            at = np.flatnonzero(_has(hits, threshold))
            counts = np.diff(np.searchsorted(at, first_claims))
            earlier_classes = (sized_before[self.class_starts] - spared_before[first_claims])[:classes]
            false_before.append(sized_through[at] - spared_before[at + 1] - earlier_classes.repeat(counts))
            hit_counts.append(counts)
        return Curves(np.concatenate(false_before), np.concatenate(hit_counts), np.tile(self.label_counts[size], count))


def _has(settings: Array, bit: int) -> Array:
    return (settings & np.uint64(1 << bit)) != 0


def match(labels: Boxes, predictions: Boxes, class_count: int, protocol: Protocol) -> Matches:
    """Gives every prediction its verdict under the protocol, in each of its settings.

    Both tables number their images alike, and their classes from 0 to `class_count - 1`. Rows may come in any order,
    and neither table is changed. A prediction meets only the labels of its own image and class.

    Ties: an IoU equal to a threshold matches. Equal scores rank by image, then by row. Of two labels with equal IoU the
    first row wins, or the last if the rule says `last_label_wins`.

    A label is *counted* if it has to be found: it is in the size range, and is no crowd or excused difficult label. A
    prediction tries counted labels first. One that claims any other is ignored, as is an unmatched one outside the size
    range. Predictions beyond the protocol's last limit get no rank at all.
    """
    rule = protocol.matching
    label_groups = labels.images * class_count + labels.classes
    groups = predictions.images * class_count + predictions.classes
    ranking, pairs = together(
        lambda: _Ranking(predictions, groups, class_count, protocol),
        lambda: find_overlaps(labels, predictions, label_groups, groups, protocol.thresholds[0], rule),
        size=len(predictions),
    )
    pairs = pairs._replace(predictions=ranking.ranks[pairs.predictions].astype(np.int64))
    wanted = pairs.predictions >= 0
    if rule.crowd == "absent":
        wanted &= ~labels.crowd[pairs.labels]
    pairs = _by_preference(pairs.where(np.flatnonzero(wanted)), len(labels), protocol)

    # An uncounted crowd or difficult label excuses any number of predictions.
    reusable = labels.crowd | (labels.difficult & rule.excuse_difficult)
    counted = np.array([size.holds(labels.object_area) & ~reusable for size in protocol.sizes])
    counted_in = _settings_of_sizes(counted, protocol)
    pairs, offers = _offers(pairs, counted_in, protocol)
    won = _claim(pairs, offers, label_groups, reusable)
    claims = np.flatnonzero(won)
    pairs, won = pairs.where(claims), won[claims]
    return Matches(
        protocol,
        ranking.order,
        ranking.class_starts,
        ranking.in_size,
        counted,
        np.array([np.bincount(labels.classes, rows, class_count) for rows in counted], np.int64),
        pairs.predictions,
        pairs.labels,
        ranking.places(ranking.order[pairs.predictions]),
        won & counted_in[pairs.labels],
        won & ~counted_in[pairs.labels],
    )


class _Ranking:
    """Predictions by class and falling score. Equal scores go by image and then by row, as in pycocotools."""

    def __init__(self, predictions: Boxes, groups: Array, class_count: int, protocol: Protocol) -> None:
        if (predictions.images[1:] >= predictions.images[:-1]).all():
            order = order_by_score(predictions.classes, predictions.scores)
        else:
            _, by_image = sort_stably(predictions.images)
            order = by_image[order_by_score(predictions.classes[by_image], predictions.scores[by_image])]
        self.ranks = np.empty(len(order), np.int32)  # by row; -1 past the limit
        self.ranks[order] = np.arange(len(order), dtype=np.int32)
        class_starts = np.append(0, np.cumsum(np.bincount(predictions.classes, minlength=class_count)))
        self._keys: Array | None = None
        if protocol.limits:
            # A key is a group and a rank, so sorted keys list each group from its most confident prediction down.
            self._rank_bits = len(order).bit_length()
            limit = protocol.limits[-1]
            self._keys = groups << self._rank_bits
            self._keys |= self.ranks
            self._sorted = np.sort(self._keys)
            beyond = self._sorted[limit:][(self._sorted[limit:] ^ self._sorted[:-limit]) < (1 << self._rank_bits)]
            if len(beyond):
                kept = np.ones(len(order), bool)
                kept[beyond & ((1 << self._rank_bits) - 1)] = False
                before = np.append(0, np.cumsum(kept))
                self.ranks = np.where(kept, before[:-1], -1)[self.ranks]
                order, class_starts = order[kept], before[class_starts]
        self.order, self.class_starts = order, class_starts
        # One byte a prediction makes the trip into rank order cheap.
        sizes = sum(
            size.holds(predictions.object_area).view(np.uint8) << bit for bit, size in enumerate(protocol.sizes)
        )
        self.in_size = (np.take(sizes, order) >> np.arange(len(protocol.sizes), dtype=np.uint8)[:, None] & 1).view(bool)

    def places(self, rows: Array) -> Array:
        """Where each of these predictions stands among those of its image and class; 0 if there are no limits."""
        places = np.zeros(len(rows), np.int64)
        if self._keys is not None:
            keys, back = sort_stably(self._keys[rows])
            group_starts = keys >> self._rank_bits << self._rank_bits
            places[back] = np.searchsorted(self._sorted, keys) - np.searchsorted(self._sorted, group_starts)
        return places


def _by_preference(pairs: Overlaps, label_count: int, protocol: Protocol) -> Overlaps:
    """Pairs by rank, and each prediction's labels from best to worst."""
    tie_break = label_count - 1 - pairs.labels if protocol.matching.last_label_wins else pairs.labels
    _, rows = sort_stably(pairs.predictions * label_count + tie_break)
    pairs = pairs.where(rows[order_by_score(pairs.predictions[rows], pairs.iou[rows])])
    return pairs if protocol.matching.second_choice else pairs.where(starts_run(pairs.predictions))


def _settings_of_sizes(in_size: Array, protocol: Protocol) -> Array:
    """(sizes, N) booleans -> (N,) words with every threshold of those sizes set."""
    count = len(protocol.thresholds)
    words = np.array([((1 << count) - 1) << (size * count) for size in range(len(in_size))], np.uint64)
    return np.bitwise_or.reduce(in_size * words[:, None], axis=0)


def _offers(pairs: Overlaps, counted_in: Array, protocol: Protocol) -> tuple[Overlaps, Array]:
    """Each pair with the settings in which it may match.

    A prediction with a choice tries counted labels before the others, so its pairs are listed twice.
    """
    count = len(protocol.thresholds)
    in_every_size = sum(1 << (size * count) for size in range(len(protocol.sizes)))
    first_thresholds = np.array([((1 << passed) - 1) * in_every_size for passed in range(count + 1)], np.uint64)
    offers = first_thresholds[sum((pairs.iou >= threshold).view(np.uint8) for threshold in protocol.thresholds)]
    starts = starts_run(pairs.predictions)
    choosing = np.flatnonzero(~(starts & np.roll(starts, -1)))
    last_resorts = offers[choosing] & ~counted_in[pairs.labels[choosing]]
    offers[choosing] ^= last_resorts
    rows = np.concatenate([np.arange(len(offers)), choosing[last_resorts != 0]])
    _, by_rank = sort_stably(pairs.predictions[rows])
    return pairs.where(rows[by_rank]), np.concatenate([offers, last_resorts[last_resorts != 0]])[by_rank]


def _claim(pairs: Overlaps, offers: Array, label_groups: Array, reusable: Array) -> Array:
    """The settings that each pair wins when pairs are taken in order, and each box is used once per setting.

    Pairs from different images or classes can't compete, so turn n settles the nth pair of every group together.
    """
    sorted_groups, by_group = sort_stably(label_groups[pairs.labels])
    turns, by_turn = sort_stably(place_in_run(sorted_groups))
    rows = by_group[by_turn]
    claimants = (np.cumsum(starts_run(pairs.predictions)) - 1)[rows]
    targets = pairs.labels[rows]
    won = offers[rows]
    everything = ~np.uint64(0)
    used_up = np.where(reusable, np.uint64(0), everything)[targets]
    free_predictions = np.full(len(rows), everything)
    free_labels = np.full(len(reusable), everything)
    for start, stop in pairwise([*np.flatnonzero(starts_run(turns)).tolist(), len(rows)]):
        turn = slice(start, stop)
        prediction_free = free_predictions[claimants[turn]]
        label_free = free_labels[targets[turn]]
        won[turn] &= prediction_free & label_free
        free_predictions[claimants[turn]] = prediction_free ^ won[turn]
        free_labels[targets[turn]] = label_free ^ (won[turn] & used_up[turn])
    in_order = np.empty_like(won)
    in_order[rows] = won
    return in_order
