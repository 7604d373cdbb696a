"""Precision-recall curves as points to draw, at a protocol's first IoU."""

import numpy as np

from pipeline.boxes import Array
from pipeline.metrics.curves import Curves, Sampled, envelope, raw_area
from pipeline.metrics.matching import IGNORED, TRUE_POSITIVE, Matches

Line = tuple[Array, Array]  # recalls, which never fall, and precisions


def class_hits(matches: Matches) -> list[Array]:
    """For each class, by rank: True for a true positive and False for a false one."""
    verdicts = matches.verdicts()
    by_class = np.split(verdicts, matches.class_starts[1:-1])[: len(matches.class_starts) - 1]
    return [own[own != IGNORED] == TRUE_POSITIVE for own in by_class]


def raw_curve(hits: Array, label_count: int) -> Line:
    """Precision and recall after each prediction, without the points that lie on a straight drop."""
    found = np.cumsum(hits)
    corners = np.flatnonzero(hits | np.append(hits[1:], True)[: len(hits)])
    return found[corners] / max(label_count, 1), found[corners] / (corners + 1)


def sampled_points(hits: Array, label_count: int, rule: Sampled) -> Line:
    return np.array(rule.recalls), rule.precisions(Curves.from_verdicts([hits], np.array([label_count])))[0]


def outline(hits: Array, label_count: int, integration: object) -> Line:
    """The line under which the area is exactly the AP by this rule."""
    if isinstance(integration, Sampled):
        recalls, precisions = sampled_points(hits, label_count, integration)
        if integration.trapezoid:
            return recalls, precisions
        # A mean of n points is the area of n bars, each of which stands over its point.
        return _stairs(np.arange(1, len(recalls) + 1) / len(recalls), precisions)
    recalls, precisions = raw_curve(hits, label_count)
    if integration is raw_area:
        return np.append(0, recalls), np.append(1, precisions)
    steps = np.diff(recalls, prepend=0) > 0
    recalls, precisions = _stairs(recalls[steps], envelope(precisions)[steps])
    return np.append(recalls, recalls[-1]), np.append(precisions, 0)


def _stairs(ends: Array, heights: Array) -> Line:
    """Steps that run from recall 0 to each of `ends` in turn."""
    if not len(ends):
        return np.zeros(1), np.zeros(1)
    changes = np.append(heights[1:] != heights[:-1], True)
    return np.append(0, np.repeat(ends[changes], 2)[:-1]), np.repeat(heights[changes], 2)


def mean_outline(lines: list[Line], points: int = 404) -> Line:
    """The mean of several outlines, each of which is 0 past its end."""
    recalls = (np.arange(points) + 0.5) / points
    return recalls, np.mean([np.interp(recalls, *line, right=0) for line in lines], axis=0)
