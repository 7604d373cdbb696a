"""Why a figure is what it is: the worked table of a class, and the steps between two protocols."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from pipeline.boxes import Array, Boxes, ratio
from pipeline.metrics.errors import best_overlaps
from pipeline.metrics.matching import FALSE_POSITIVE, TRUE_POSITIVE, Matches
from pipeline.metrics.overlaps import find_overlaps, pair_iou
from pipeline.metrics.protocols import COCO, ULTRALYTICS, VOC, VOC11, Averaged, Protocol
from pipeline.metrics.scoring import evaluate


def worked_table(labels: Boxes, predictions: Boxes, matches: Matches, index: int) -> dict[str, Array]:
    """One class's predictions by rank. `iou` is with the label found, or else with the nearest of the class."""
    rule = matches.protocol.matching
    ranks = matches.of_class(index)
    ranked = predictions[matches.order[ranks]]
    verdicts = matches.verdicts()[ranks]
    found = matches.found_labels()[ranks]
    own = labels[labels.classes == index]
    nearest = best_overlaps(find_overlaps(own, ranked, own.images, ranked.images, 1e-9, rule))
    hits = np.flatnonzero(found >= 0)
    iou = np.zeros(len(ranked))
    iou[nearest.predictions] = nearest.iou
    iou[hits] = pair_iou(labels, ranked, found[hits], hits, rule)
    tp, fp = np.cumsum(verdicts == TRUE_POSITIVE), np.cumsum(verdicts == FALSE_POSITIVE)
    return {
        "rank": np.arange(1, len(ranked) + 1),
        "image": ranked.images,
        "confidence": ranked.scores,
        "iou": iou,
        "verdict": np.array(["FP", "TP", "ignored"])[verdicts],
        "tp": tp,
        "fp": fp,
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, matches.label_counts[0, index]),
    }


class Step(msgspec.Struct, frozen=True):
    change: str
    value: float | None  # None where there are no labels
    delta: float | None  # from the step before; 0 for the first


def as_steps(values: Mapping[str, float]) -> list[Step]:
    """From the figure after each change, in order."""
    figures = list(values.values())
    deltas = np.diff(figures, prepend=figures[0]).tolist()
    return [Step(change, _defined(figure), _defined(delta)) for change, figure, delta in zip(values, figures, deltas)]


def _defined(figure: float) -> float | None:
    return None if np.isnan(figure) else figure


def breakdown(
    labels: Boxes,
    predictions: Boxes,
    names: Sequence[str],
    sizes: Array | None = None,
    voc: Protocol = VOC,
    classes: Averaged = "labelled",
) -> dict[str, list[Step]]:
    """From Ultralytics' mAP to COCO's and VOC's, one change at a time, so that the steps sum to the gap.

    With (images, 2) `sizes`, the first change clips the predictions to their images.
    """
    final = predictions if sizes is None else predictions.clipped(sizes)
    known: dict[tuple[Protocol, int], float] = {}

    def mean_ap(protocol: Protocol, boxes: Boxes) -> float:
        if (protocol, id(boxes)) not in known:
            known[protocol, id(boxes)] = evaluate(labels, boxes, names, [protocol], classes=classes)[protocol.name].map
        return known[protocol, id(boxes)]

    def steps(thresholds: tuple[float, ...], changes: Mapping[str, Mapping[str, Any]]) -> list[Step]:
        protocol = replace(ULTRALYTICS, best_f1=False, thresholds=thresholds)
        values = {"Ultralytics": mean_ap(protocol, predictions)}
        if sizes is not None:
            values["clipping: boxes cut to the image"] = mean_ap(protocol, final)
        for change, fields in changes.items():
            protocol = replace(protocol, **fields)
            values[change] = mean_ap(protocol, final)
        return as_steps(values)

    def to_coco(count: int) -> list[Step]:
        changes: dict[str, dict[str, Any]] = {
            "detection limit: 100 per image and class": {"limits": COCO.limits[-1:]},
            "matching: COCO's, in float64": {"matching": COCO.matching, "thresholds": COCO.thresholds[:count]},
            "integration: the mean of 101 points": {"integration": COCO.integration},
        }
        return steps(ULTRALYTICS.thresholds[:count], changes)

    to_voc: dict[str, dict[str, Any]] = {}
    if voc.thresholds != (0.5,):
        to_voc[f"IoU threshold: {voc.thresholds[0]:g}"] = {"thresholds": voc.thresholds}
    to_voc["matching: VOC's, best label only"] = {"matching": voc.matching}
    to_voc["integration: all points (voc)"] = {"integration": VOC.integration}
    to_voc["integration: 11 points (voc11)"] = {"integration": VOC11.integration}
    return {"COCO mAP50-95": to_coco(len(COCO.thresholds)), "COCO mAP50": to_coco(1), "VOC mAP": steps((0.5,), to_voc)}
