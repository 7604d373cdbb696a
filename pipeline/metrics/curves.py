"""Precision-recall curves and the rules that turn one into an AP."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipeline.boxes import Array, ratio


@dataclass(frozen=True)
class Curves:
    """Many curves end to end. A curve is fixed by its true positives alone, so only those are stored."""

    false_before: Array  # (hits,) for each true positive, the false positives ranked above it on its curve
    hit_counts: Array  # (curves,) true positives on each curve
    label_counts: Array  # (curves,)

    @classmethod
    def from_verdicts(cls, hits: Sequence[Array], label_counts: Array) -> Curves:
        """From one ranked list per curve: True for a true positive, False for a false one."""
        rows = [np.flatnonzero(hit) for hit in hits]
        false_before = np.concatenate([at - np.arange(len(at)) for at in rows])
        return cls(false_before, np.array([len(at) for at in rows]), label_counts)

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.hit_counts) - self.hit_counts

    @cached_property
    def found(self) -> Array:
        """(hits,) 1 at a curve's first true positive, 2 at its second, and so on."""
        found = np.arange(1.0, len(self.false_before) + 1)
        found -= np.repeat(self.starts.astype(float), self.hit_counts)
        return found

    @cached_property
    def precision(self) -> Array:
        return self.found / (self.found + self.false_before)

    def per_curve(self, per_hit: Array) -> list[Array]:
        return np.split(per_hit, self.starts[1:])[: len(self.starts)]


def envelope(precision: Array) -> Array:
    """Interpolated precision along the last axis: at each point, the best that is still to come."""
    return np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]


@dataclass(frozen=True)
class Sampled:
    """A weighted mean of the interpolated precision at fixed recalls."""

    recalls: tuple[float, ...]
    trapezoid: bool = False  # the two end points weigh half
    beyond: bool = False  # a point takes the precision just past its recall, not at it

    def __call__(self, curves: Curves) -> Array:
        weights = np.ones(len(self.recalls))
        if self.trapezoid:
            weights[[0, -1]] = 0.5
        return np.einsum("cr,r->c", self.precisions(curves), weights) / weights.sum()

    def precisions(self, curves: Curves) -> Array:
        """(curves, recalls): 0 at a recall that the curve never reaches."""
        label_counts, which = np.unique(curves.label_counts, return_inverse=True)
        skipped = np.minimum(self._hits_short_of(label_counts)[which], curves.hit_counts[:, None])
        # The best precision from each point to the next; the envelope of those is the envelope of the curve.
        first = (skipped + curves.starts[:, None]).ravel()
        best = np.maximum.reduceat(np.append(curves.precision, 0.0), first).reshape(skipped.shape)
        best *= skipped < curves.hit_counts[:, None]
        return envelope(best)

    def _hits_short_of(self, label_counts: Array) -> Array:
        """How many of the first true positives leave recall short of each point, compared as floats are."""
        recalls = np.array(self.recalls)
        labels = np.maximum(label_counts, 1)[:, None]
        short = np.less_equal if self.beyond else np.less
        count = np.maximum(np.floor(recalls * labels).astype(np.int64) - 1, 0)
        for _ in range(2):
            count += short((count + 1) / labels, recalls)
        return count


def all_points(curves: Curves) -> Array:
    """The exact area under the interpolated curve."""
    areas = [envelope(precision).sum() for precision in curves.per_curve(curves.precision)]
    return ratio(np.array(areas), curves.label_counts)


def raw_area(curves: Curves) -> Array:
    """The trapezoid area under the raw curve, which starts at recall 0 and precision 1."""
    ranked_above = curves.found - 1 + curves.false_before
    before = np.where(ranked_above > 0, ratio(curves.found - 1, ranked_above), 1.0)
    areas = [heights.sum() for heights in curves.per_curve((before + curves.precision) / 2)]
    return ratio(np.array(areas), curves.label_counts)
