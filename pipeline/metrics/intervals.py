"""Confidence intervals: a bootstrap over groups of related images that reuses one matching."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.metrics.curves import Curves
from pipeline.metrics.matching import IGNORED, TRUE_POSITIVE, Matches

RESAMPLES_AT_ONCE = 50
FEWEST_GROUPS = 10  # resampling fewer says nothing
Z = 1.959964  # 95% of a normal distribution lies within this many deviations


def groups_by_content(labels: Boxes, predictions: Boxes, groups: Array) -> Array:
    """The same (images,) groups, numbered by what they hold.

    Draws go by these numbers, so an interval then doesn't depend on the images' names or order.
    """
    _, groups = np.unique(groups, return_inverse=True)

    def totals(boxes: Boxes, values: Array) -> Array:
        return np.bincount(groups[boxes.images], values, groups.max() + 1).round(9)

    keys = [totals(labels, np.sqrt(labels.classes + 2)), totals(predictions, predictions.scores)]
    return np.argsort(np.lexsort(keys))[groups]


def resampled_map(
    labels: Boxes,
    predictions: Boxes,
    matches: Matches,
    groups: Array,
    resamples: int = 1000,
    seed: int = 0,
    threads: int = 2,
) -> Array:
    """(resamples, thresholds) mAP over labelled classes, with groups drawn with replacement.

    `groups` is (images,): images with the same number are drawn together. The draws depend only on the groups and the
    seed, so two detectors scored on the same images are paired.
    """
    _, groups = np.unique(groups, return_inverse=True)
    group_count = int(groups.max()) + 1
    counted = matches.counted[0]
    verdicts: Array = np.array([matches.verdicts(index) for index in range(len(matches.protocol.thresholds))])
    ranked_groups = groups[predictions.images[matches.order]]
    classes = [
        _ClassCurves(
            verdicts[:, matches.of_class(index)],
            ranked_groups[matches.of_class(index)],
            groups[labels.images[counted & (labels.classes == index)]],
            group_count,
        )
        for index in np.flatnonzero(matches.label_counts[0])
    ]

    def some(first: int) -> Array:
        count = min(RESAMPLES_AT_ONCE, resamples - first)
        draws = np.random.default_rng([seed, first]).integers(group_count, size=(count, group_count))
        weights = np.array([np.bincount(row, minlength=group_count) for row in draws], np.int32)
        by_group = np.ascontiguousarray(weights.T, np.float32)
        total = np.zeros((count, len(verdicts)))
        present = np.zeros((count, 1))
        for one_class in classes:
            curves = one_class.resampled(weights, by_group)
            total += matches.protocol.integration(curves).reshape(len(verdicts), count).T
            present += curves.label_counts[:count, None] > 0
        return total / np.where(present > 0, present, np.nan)

    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(some, range(0, resamples, RESAMPLES_AT_ONCE))))


class _ClassCurves:
    """One class, reduced to its predictions that ever matched and the runs of false positives between them."""

    def __init__(self, verdicts: Array, groups: Array, label_groups: Array, group_count: int) -> None:
        from scipy.sparse import csr_array  # slow to import, and only reports need it

        matched = np.flatnonzero(verdicts.any(axis=0))
        ends = np.append(0, matched + 1)
        self.runs = csr_array((np.ones(ends[-1], np.float32), groups[: ends[-1]], ends), (len(matched), group_count))
        self.groups = groups[matched]
        self.label_groups = label_groups
        self.hits = [np.flatnonzero(row == TRUE_POSITIVE) for row in verdicts[:, matched]]
        self.ignored = [np.flatnonzero(row == IGNORED) for row in verdicts[:, matched]]

    def resampled(self, weights: Array, by_group: Array) -> Curves:
        """One curve per threshold and resample. A box drawn n times stands n times in a row."""
        depth = np.cumsum((self.runs @ by_group).T.astype(np.int32, order="C"), axis=1, dtype=np.int32)
        copies = weights.take(self.groups, axis=1)
        false_before, hit_counts = [], []
        for hits, ignored in zip(self.hits, self.ignored):
            hit_copies = copies.take(hits, axis=1)
            false = depth.take(hits, axis=1) - np.cumsum(hit_copies, axis=1, dtype=np.int32)
            if len(ignored):
                excused = np.cumsum(np.pad(copies[:, ignored], ((0, 0), (1, 0))), axis=1, dtype=np.int32)
                false -= excused[:, np.searchsorted(ignored, hits)]
            false_before.append(np.repeat(false.ravel(), hit_copies.ravel()))
            hit_counts.append(hit_copies.sum(axis=1))
        label_counts = np.tile(weights.take(self.label_groups, axis=1).sum(axis=1), len(self.hits))
        return Curves(np.concatenate(false_before), np.concatenate(hit_counts), label_counts)


def interval(samples: Array, estimate: float) -> tuple[float, float]:
    """The 95% interval of an estimate, from its resampled values.

    Resampling repeats true positives, which lifts the interpolated precision. So the percentiles are shifted until
    the resamples' mean sits on the estimate.
    """
    samples = samples[~np.isnan(samples)]
    if not len(samples):
        return float("nan"), float("nan")
    low, high = np.quantile(samples, [0.025, 0.975]) + estimate - samples.mean()
    return float(low), float(high)


def share_interval(count: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share, which stays honest at 0 of n."""
    centre = count + Z**2 / 2
    half = Z * np.sqrt(count * (total - count) / total + Z**2 / 4)
    return max(float(centre - half) / (total + Z**2), 0.0), min(float(centre + half) / (total + Z**2), 1.0)


def paired_share_interval(first: Array, second: Array, groups: Array) -> tuple[float, float]:
    """The 95% interval of the second share minus the first, from (images,) booleans on the same images.

    This is Bonett and Price's interval, with the variance taken between groups of related images. It adds one group
    that changed each way, so that a handful of changes never passes for a clear difference. NaN under 10 groups.
    """
    _, groups = np.unique(groups, return_inverse=True)
    if groups.max(initial=0) + 1 < FEWEST_GROUPS:
        return float("nan"), float("nan")
    usual = len(groups) / (groups.max() + 1)
    changes = np.append(np.bincount(groups, second.astype(float) - first), [usual, -usual])
    sizes = np.append(np.bincount(groups), [usual, usual])
    centre = changes.sum() / sizes.sum()
    half = Z * np.sqrt(((changes - centre * sizes) ** 2).sum()) / sizes.sum()
    return max(float(centre - half), -1.0), min(float(centre + half), 1.0)
