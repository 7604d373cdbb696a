"""Other people's evaluators, and a plain loop for VOC, behind one calling convention."""

import contextlib
import io
from fractions import Fraction
from importlib import import_module
from types import SimpleNamespace

import numpy as np

from pipeline.boxes import Boxes


def coco_documents(labels, predictions, image_count, class_count):
    """Rows are dicts with image, cls, xywh, and crowd and area or score."""
    truth = {
        "images": [{"id": index + 1, "file_name": f"{index}.jpg"} for index in range(image_count)],
        "categories": [{"id": index + 1, "name": f"c{index}"} for index in range(class_count)],
        "annotations": [
            {"id": number, **_placed(row), "iscrowd": int(row["crowd"]), "area": row["area"]}
            for number, row in enumerate(labels, 1)
        ],
    }
    return truth, [{**_placed(row), "score": row["score"]} for row in predictions]


def _placed(row):
    return {"image_id": row["image"] + 1, "category_id": row["cls"] + 1, "bbox": list(row["xywh"])}


def as_boxes(rows):
    columns = {"images": "image", "scores": "score", "crowd": "crowd", "difficult": "difficult", "object_area": "area"}
    given = {name: [row[key] for row in rows] for name, key in columns.items() if rows and key in rows[0]}
    return Boxes.from_xywh([row["xywh"] for row in rows], [row["cls"] for row in rows], **given)


def pycocotools_eval(truth, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        labels = COCO()
        labels.dataset = truth
        labels.createIndex()
        evaluation = COCOeval(labels, labels.loadRes(results) if results else COCO(), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def ultralytics_eval(labels, predictions, image_count):
    """Its own matching and AP. Ties are handed over in our order, since its sort leaves theirs to chance."""
    from unittest import mock

    import_module("pipeline.yolo")  # keeps Ultralytics offline
    import torch
    from ultralytics.engine.validator import BaseValidator
    from ultralytics.utils.metrics import ap_per_class, box_iou

    validator = SimpleNamespace(iouv=torch.linspace(0.5, 0.95, 10))
    predictions = predictions[np.lexsort((-predictions.scores, predictions.images))]
    hits = []
    for image in range(image_count):
        truth, found = labels[labels.images == image], predictions[predictions.images == image]
        if len(truth) and len(found):
            iou = box_iou(torch.tensor(truth.xyxy), torch.tensor(found.xyxy))
            classes = torch.tensor(found.classes), torch.tensor(truth.classes)
            hits.append(BaseValidator.match_predictions(validator, *classes, iou).numpy())
        else:
            hits.append(np.zeros((len(found), 10), bool))
    argsort = np.argsort
    with mock.patch("numpy.argsort", lambda values: argsort(values, kind="stable")):
        result = ap_per_class(np.concatenate(hits), predictions.scores, predictions.classes, labels.classes)
    return SimpleNamespace(precision=result[2], recall=result[3], ap=result[5], classes=result[6])


def voc_by_hand(labels, predictions, cls, threshold, extra):
    """(11-point, all-point, raw area) for one class, in exact fractions; None without labels."""
    labels = [row for row in labels if row["cls"] == cls]
    total = sum(not row["difficult"] for row in labels)
    if not total:
        return None

    def iou(a, b):
        sides = [max(min(a[i] + a[i + 2], b[i] + b[i + 2]) - max(a[i], b[i]) + extra, 0) for i in (0, 1)]
        union = sum((box[2] + extra) * (box[3] + extra) for box in (a, b)) - sides[0] * sides[1]
        return sides[0] * sides[1] / union if union else 0

    taken, points, tp, fp = set(), [], 0, 0
    for row in sorted((row for row in predictions if row["cls"] == cls), key=lambda row: (-row["score"], row["image"])):
        near = [(iou(row["xywh"], one["xywh"]), -at) for at, one in enumerate(labels) if one["image"] == row["image"]]
        best, at = max(near, default=(0, 0))
        if best >= threshold and labels[-at]["difficult"]:
            continue
        if best >= threshold and at not in taken:
            taken.add(at)
            tp += 1
        else:
            fp += 1
        points.append((Fraction(tp, total), Fraction(tp, tp + fp)))

    def best_from(recall):
        return max((p for r, p in points if r >= recall), default=0)

    eleven = sum(best_from(Fraction(step, 10)) for step in range(11)) / 11
    every = sum(best_from(Fraction(step + 1, total)) for step in range(total)) / total
    raw = sum((r - r0) * (p + p0) / 2 for (r0, p0), (r, p) in zip([(0, 1), *points], points))
    return float(eleven), float(every), float(raw)
