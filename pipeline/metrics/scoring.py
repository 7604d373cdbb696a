"""From boxes to AP, mAP and the other figures of a protocol."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes, ratio
from pipeline.metrics.matching import IGNORED, TRUE_POSITIVE, Matches, match
from pipeline.metrics.protocols import PROTOCOLS, Averaged, Protocol, named_protocol


@dataclass(frozen=True)
class Score:
    """One protocol's result. An undefined value, such as the AP of a class with no labels, is NaN."""

    names: Sequence[str]
    ap: Array  # (thresholds, classes)
    figures: dict[str, float]  # "map", and whatever else the protocol defines
    per_class: dict[str, dict[str, float]]  # class name -> "ap", and the rest of `figures` for that class
    matches: Matches

    @property
    def map(self) -> float:
        """The mean AP over classes and the protocol's IoU thresholds: mAP50-95 for coco and ultralytics."""
        return self.figures["map"]

    def as_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None where a figure is undefined."""

        def plain(figures: dict[str, float]) -> dict[str, float | None]:
            return {key: None if np.isnan(value) else value for key, value in figures.items()}

        return {
            **plain(self.figures),
            "iou": [round(threshold, 6) for threshold in self.matches.protocol.thresholds],
            "per_class": {name: plain(figures) for name, figures in self.per_class.items()},
        }


def evaluate(
    labels: Boxes,
    predictions: Boxes,
    names: Sequence[str],
    protocols: Iterable[str | Protocol] = tuple(PROTOCOLS),
    *,
    iou: float = 0.5,
    inclusive_pixels: bool = False,
    classes: Averaged = "labelled",
) -> dict[str, Score]:
    """Scores predictions against labels, and returns a `Score` by the name of each protocol.

    Both tables are in pixels, number their images alike, and have classes that index `names`. Rows may come in any
    order. `iou` and `inclusive_pixels` apply to voc11, voc and area; coco and ultralytics fix their own. A class with
    predictions but no labels is left out of the mean, or counts as 0 with `classes="all"`. `matching.match` says how
    ties go.

    Raises ValueError for an unknown protocol, a repeated name, or a class that has no name.
    """
    if classes not in ("labelled", "all"):
        raise ValueError(f"classes must be 'labelled' or 'all', not {classes!r}")
    if len(set(names)) < len(names):
        raise ValueError("two classes have the same name")
    images = 1 + int(max(labels.images.max(initial=0), predictions.images.max(initial=0)))
    if images * len(names) * max(len(labels), len(predictions)) >= 2**61:  # the three share one sort key
        raise ValueError("image numbers are too large; count the images from 0")
    highest = max(labels.classes.max(initial=-1), predictions.classes.max(initial=-1))
    if highest >= len(names):
        raise ValueError(f"class {highest} has no name: there are {len(names)} names, and classes count from 0")
    scores: dict[str, Score] = {}
    matched: dict[tuple[object, ...], Matches] = {}
    for choice in [protocols] if isinstance(protocols, str) else protocols:
        protocol = choice if isinstance(choice, Protocol) else named_protocol(choice, iou, inclusive_pixels)
        key = (protocol.matching, protocol.thresholds, protocol.sizes, protocol.limits)
        if key not in matched:
            matched[key] = match(labels, predictions, len(names), protocol)
        scores[protocol.name] = score(replace(matched[key], protocol=protocol), predictions.scores, names, classes)
    return scores


def score(matches: Matches, confidences: Array, names: Sequence[str], classes: Averaged = "labelled") -> Score:
    """The figures of a finished matching. `confidences` are the scores of the prediction table that was matched."""
    protocol = matches.protocol
    shape = (len(protocol.thresholds), len(names))
    curves = [matches.curves(size) for size in range(len(protocol.sizes))]
    defined = np.where(matches.label_counts > 0, 1.0, np.nan)
    ap, *ap_by_size = (protocol.integration(curve).reshape(shape) * mask for curve, mask in zip(curves, defined))
    if classes == "all":
        ap[:, (matches.label_counts[0] == 0) & (np.diff(matches.class_starts) > 0)] = 0.0

    columns = {"ap": ap.mean(axis=0)}
    if len(protocol.thresholds) > 1:
        percents = [round(threshold * 100) for threshold in protocol.thresholds]
        columns |= {f"ap{percent}": ap[percents.index(percent)] for percent in (50, 75) if percent in percents}
    columns |= {f"ap_{size.name}": table.mean(axis=0) for size, table in zip(protocol.sizes[1:], ap_by_size)}

    def mean_recall(hit_counts: Array, size: int) -> Array:
        return ratio(hit_counts / shape[0], matches.label_counts[size]) * defined[size]

    for limit in protocol.limits:
        columns[f"ar{limit}"] = mean_recall(matches.hits_within(limit), 0)
    for index, size in enumerate(protocol.sizes[1:], 1):
        columns[f"ar_{size.name}"] = mean_recall(curves[index].hit_counts.reshape(shape).sum(axis=0), index)

    figures = {f"m{key}": defined_mean(column) for key, column in columns.items()}
    if protocol.best_f1:
        confidence, precision, recall = _at_best_f1(matches, confidences)
        columns |= {"precision": precision * defined[0], "recall": recall * defined[0]}
        figures |= {key: defined_mean(columns[key]) for key in ("precision", "recall")} | {"confidence": confidence}
    rows = np.array(list(columns.values())).T.tolist()
    return Score(names, ap, figures, {name: dict(zip(columns, row)) for name, row in zip(names, rows)}, matches)


def defined_mean(values: Array) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else float("nan")


def _at_best_f1(matches: Matches, confidences: Array) -> tuple[float, Array, Array]:
    """Ultralytics' operating point: the one of 1,000 confidences where the smoothed mean F1 peaks."""
    grid = np.linspace(0, 1, 1000)
    label_counts = matches.label_counts[0]
    precision, recall = np.zeros((2, len(label_counts), len(grid)))
    verdicts = matches.verdicts()
    ranked = confidences[matches.order]
    if not label_counts.any():
        return float("nan"), precision[:, 0], recall[:, 0]
    for index in np.flatnonzero(label_counts):
        ranks = matches.of_class(index)
        counts = verdicts[ranks] != IGNORED
        found = np.cumsum(verdicts[ranks][counts] == TRUE_POSITIVE)
        rising = -ranked[ranks][counts]
        if len(found):
            precision[index] = np.interp(-grid, rising, found / np.arange(1, len(found) + 1), left=1)
            recall[index] = np.interp(-grid, rising, found / label_counts[index], left=0)
    f1 = (2 * precision * recall / (precision + recall + 1e-16))[label_counts > 0].mean(axis=0)
    best = np.convolve(np.pad(f1, 50, mode="edge"), np.ones(101) / 101, mode="valid").argmax()
    return float(grid[best]), precision[:, best], recall[:, best]


class Evaluator:
    """`evaluate` for a training loop: `update` with each image, then `compute`."""

    def __init__(
        self, names: Sequence[str], protocols: Iterable[str | Protocol] = tuple(PROTOCOLS), **options: Any
    ) -> None:
        self.names = list(names)
        self.options = options
        self.protocols = [protocols] if isinstance(protocols, str) else list(protocols)
        self.reset()
        self.compute()  # refuses a bad option now, not after an epoch

    def reset(self) -> None:
        """Forgets every image."""
        self._labels: list[Boxes] = []
        self._predictions: list[Boxes] = []

    def update(self, labels: Boxes, predictions: Boxes) -> None:
        """Add one image. The boxes are copied, so the caller may reuse its buffers."""
        self._labels.append(Boxes.concatenate([labels]))
        self._predictions.append(Boxes.concatenate([predictions]))

    def compute(self) -> dict[str, Score]:
        """What `evaluate` gives for the images so far. More can be added afterwards."""
        labels, predictions = Boxes.stack(self._labels), Boxes.stack(self._predictions)
        return evaluate(labels, predictions, self.names, self.protocols, **self.options)
