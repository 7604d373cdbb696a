"""Runs the cross-check: Ultralytics' val with its own settings, and then what `detect` delivers."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from pipeline.boxes import Boxes, Merging
from pipeline.data.classes import ClassMap, Renames, require_classes
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.data.staging import stage
from pipeline.errors import InputError, examples
from pipeline.evaluation.crosscheck import Crosscheck, Figures
from pipeline.inference import Detector
from pipeline.inference.model import Model
from pipeline.inference.predicting import LEAST_CONFIDENCE, predict
from pipeline.inference.tiles import wants_tiles
from pipeline.metrics import evaluate
from pipeline.metrics.agreement import Cause, Reported, compare
from pipeline.metrics.explain import as_steps, breakdown
from pipeline.yolo.devices import resolve_device

log = logging.getLogger(__name__)


def against_val(model: Model, data: Data, split: str, renames: Renames, imgsz: int | None, device: str) -> Crosscheck:
    weights = model.checkpoint()
    labels = _in_model_order(data, split, model.names, renames)
    detector = Detector(model, imgsz=imgsz, conf=LEAST_CONFIDENCE, device=device)
    boxes, theirs, unscored = _validate(weights, labels, detector.imgsz, resolve_device(device))
    agreement = compare(labels.boxes, boxes, labels.names, labels.files, theirs)
    if unscored:
        faults = [*agreement.faults, *(Cause("val never scored this image", file) for file in unscored)]
        agreement = msgspec.structs.replace(agreement, agrees=False, faults=faults)

    delivered = _as_delivered(detector, labels, device)
    steps = breakdown(labels.boxes, boxes, labels.names, labels.sizes)
    for key, title in (("map50", "delivered mAP50"), ("map", "delivered mAP50-95")):
        values = {change: getattr(figures, key) for change, figures in delivered.items()}
        steps[title] = as_steps({"Ultralytics": theirs.figures[key], **values})
    return Crosscheck(
        **msgspec.structs.asdict(agreement),
        split=split,
        images=len(labels),
        imgsz=detector.imgsz,
        breakdown=steps,
        val=Figures(theirs.figures["map50"], theirs.figures["map"]),
        detect=list(delivered.values())[-1],
    )


def _in_model_order(data: Data, split: str, names: list[str], renames: Renames) -> LabelSet:
    """Ultralytics joins classes by position, so the labels take the model's order."""
    labels = data.read(split)
    require_classes(renames, labels.names, "rename")
    classes = ClassMap.between(labels.names, names, renames)
    if unknown := classes.names[len(names) :]:
        log.warning(f"the model has no class {examples(unknown)}, so those labels are left out, as val does.")
    boxes = classes.apply(labels.boxes)
    labels = replace(labels, boxes=boxes[(boxes.classes < len(names)) & ~boxes.crowd], names=names).cleaned()
    if not len(labels.boxes):
        raise InputError(f"{data.path} has no labels of the model's classes ({examples(names)}). See rename=.")
    return labels


def _validate(weights: Path, labels: LabelSet, imgsz: int, device: str) -> tuple[Boxes, Reported, list[str]]:
    """The boxes that val scored, what it made of them, and the images that it passed over."""
    from pipeline.yolo import validation

    with tempfile.TemporaryDirectory() as scratch:
        staged = stage({"train": labels.take(np.arange(0)), "val": labels}, Path(scratch).resolve())["val"]
        theirs = validation.validate(weights, Path(scratch, "data.yaml"), "val", imgsz, device)
    place = {path: index for index, path in enumerate(staged.paths)}
    images = np.array([place[path] for path in theirs.paths])
    extents = np.zeros(len(labels))
    extents[images] = theirs.extents
    reported = Reported(theirs.figures, theirs.ap, theirs.hits, theirs.ranking, extents)
    unscored = [labels.files[image] for image in np.setdiff1d(np.arange(len(labels)), images)]
    return replace(theirs.boxes, images=images[theirs.boxes.images]), reported, unscored


def _as_delivered(detector: Detector, labels: LabelSet, device: str) -> dict[str, Figures]:
    """The figures after each of the changes that lead from val to `detector`."""

    def score(merging: Merging, tiles: bool | str) -> Figures:
        variant = Detector(
            detector.model, imgsz=detector.imgsz, conf=LEAST_CONFIDENCE, iou=merging, tiles=tiles, device=device
        )
        found = evaluate(labels.boxes, predict(variant, labels.image_paths()), labels.names, ["ultralytics"])
        figures = found["ultralytics"].figures
        return Figures(figures["map50"], figures["map"], detector.runtime_name)

    plain = score(Merging(), False)
    steps = {f"detect: less padding, one class a box, clipping, {detector.runtime_name}": plain}
    steps[f"box merging: {detector.merging}"] = (
        plain if detector.merging == Merging() else score(detector.merging, False)
    )
    if wants_tiles(detector.tiles, labels.sizes.max(), detector.imgsz):
        steps["tiles on large images"] = score(detector.merging, detector.tiles)
    return steps
