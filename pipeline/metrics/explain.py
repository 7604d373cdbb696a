"""Why a figure is what it is: the worked table of a class, and the steps between two protocols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.boxes import Array, Boxes, ratio
from pipeline.metrics.errors import best_overlaps
from pipeline.metrics.matching import FALSE_POSITIVE, TRUE_POSITIVE, Matches
from pipeline.metrics.overlaps import find_overlaps, pair_iou
from pipeline.metrics.protocols import COCO, ULTRALYTICS, VOC, VOC11, Averaged, Protocol
from pipeline.metrics.scoring import evaluate


def worked_table(labels: Boxes, predictions: Boxes, matches: Matches, index: int) -> dict[str, Array]:
    """One class's predictions by rank. `iou` is with the label found, or else with the nearest of the class."""
    ranks, rule = matches.of_class(index), matches.protocol.matching
    ranked, verdicts, found = (
        predictions[matches.order[ranks]],
        matches.verdicts()[ranks],
        matches.found_labels()[ranks],
    )
    own = labels[labels.classes == index]
    nearest = best_overlaps(find_overlaps(own, ranked, own.images, ranked.images, 1e-9, rule))
    iou, hits = np.zeros(len(ranked)), np.flatnonzero(found >= 0)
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


@dataclass(frozen=True)
class Step:
    change: str
    value: float
    delta: float  # from the step before; 0 for the first


def walk(
    labels: Boxes,
    predictions: Boxes,
    names: Sequence[str],
    sizes: Array | None = None,
    voc: Protocol = VOC,
    classes: Averaged = "labelled",
) -> dict[str, list[Step]]:
    """From Ultralytics' mAP to COCO's and VOC's, one change at a time, so that the steps sum to the gap.

    With image `sizes`, the first change clips the predictions to their images.
    """
    final = predictions if sizes is None else predictions.clipped(sizes)
    seen: dict[tuple[Protocol, int], float] = {}

    def steps(start: Protocol, *changes: tuple[str, dict[str, object]]) -> list[Step]:
        stages = [("Ultralytics", start, predictions)]
        if sizes is not None:
            stages.append(("clipping: boxes cut to the image", start, final))
        for change, fields in changes:
            stages.append((change, replace(stages[-1][1], **fields), final))  # type: ignore[arg-type]
        values = []
        for _, protocol, boxes in stages:
            if (protocol, id(boxes)) not in seen:
                seen[protocol, id(boxes)] = evaluate(labels, boxes, names, [protocol], classes=classes)[start.name].map
            values.append(seen[protocol, id(boxes)])
        deltas = np.diff(values, prepend=values[0]).tolist()
        return [Step(stage[0], value, delta) for stage, value, delta in zip(stages, values, deltas)]

    def to_coco(count: int) -> list[Step]:
        return steps(
            replace(ULTRALYTICS, best_f1=False, thresholds=ULTRALYTICS.thresholds[:count]),
            ("detection limit: 100 per image and class", {"limits": COCO.limits[-1:]}),
            ("matching: COCO's, in float64", {"matching": COCO.matching, "thresholds": COCO.thresholds[:count]}),
            ("integration: the mean of 101 points", {"integration": COCO.integration}),
        )

    other_iou = [(f"IoU threshold: {voc.thresholds[0]:g}", {"thresholds": voc.thresholds})] * (voc.thresholds != (0.5,))
    return {
        "COCO mAP50-95": to_coco(len(COCO.thresholds)),
        "COCO mAP50": to_coco(1),
        "VOC mAP": steps(
            replace(ULTRALYTICS, best_f1=False, thresholds=(0.5,)),
            *other_iou,  # type: ignore[arg-type]
            ("matching: VOC's, best label only", {"matching": voc.matching}),
            ("integration: all points (voc)", {"integration": VOC.integration}),
            ("integration: 11 points (voc11)", {"integration": VOC11.integration}),
        ),
    }
