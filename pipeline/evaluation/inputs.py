"""What `evaluate` scores: labels joined to saved predictions, or to a model's."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import reclass
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.data.predictions import lines as jsonl
from pipeline.data.predictions.joining import Predictions, join, read_lines, read_predictions
from pipeline.errors import InputError
from pipeline.evaluation.thresholds import Rule, relabelled
from pipeline.inference.predicting import LEAST_CONFIDENCE, predict

if TYPE_CHECKING:
    from pipeline.inference import Detector
    from pipeline.stages.evaluate import Config


@dataclass
class Inputs:
    labels: LabelSet
    predictions: Boxes
    negatives: tuple[Boxes, int] | None = None
    thresholds: dict[str, Any] | None = None  # chosen on other images
    trained: Array | None = None  # (images,) whether the model was trained on that very file
    facts: dict[str, Any] = field(default_factory=dict)


def from_files(config: Config, labels: LabelSet) -> Inputs:
    assert config.predictions is not None
    inputs = Inputs(*join(labels, read_predictions(config.predictions, labels, config.class_offset), config.renames))
    if inputs.labels.in_shares:
        if config.inclusive_pixels:
            raise InputError("inclusive_pixels needs the images' sizes. Put the images beside the labels.")
        # IoU doesn't depend on scale, but for the 1e-7 that Ultralytics adds to a union of pixels.
        truth, inputs.predictions = (
            side.moved_to(side.xyxy * 1024) for side in (inputs.labels.boxes, inputs.predictions)
        )
        inputs.labels = replace(inputs.labels, boxes=truth)
    if config.negatives:
        path = config.negatives / jsonl.FILE_NAME if config.negatives.is_dir() else config.negatives
        if not path.is_file():
            raise InputError(
                "Without model=, negatives= is the predictions.jsonl that detect wrote for fire-free images."
            )
        files, found = read_lines([path])
        inputs.negatives = _in_classes(found.boxes, list(found.names), inputs.labels, config), len(files)
    return inputs


def from_model(config: Config, data: Data, split: str, labels: LabelSet, rule: Rule, out: Path) -> Inputs:
    from pipeline.data.audit.fingerprints import fingerprint
    from pipeline.data.images import find_images
    from pipeline.data.predictions.joining import join_lines

    negatives = find_images(config.negatives) if config.negatives else []
    detector, changes = config.detector(LEAST_CONFIDENCE), config.renames
    model = detector.model
    trained_on = set((model.manifest.get("trained_on") or "").split())
    if negatives and (seen := sum(digest in trained_on for digest in fingerprint(negatives).short_digests())):
        raise InputError(f"The model was trained on {seen} of the negatives. Measure false alarms on unseen images.")
    join(labels, Predictions(Boxes([[0, 0, 0, 0]], [0]), model.names), changes)  # refuses a misfit before the long part
    if config.shards > 1:
        found = join_lines([out / "shards" / str(shard) / jsonl.FILE_NAME for shard in range(config.shards)], labels)
        boxes = reclass(found.boxes, found.names, list(model.names))
    else:
        boxes = predict(detector, labels.image_paths())
    inputs = Inputs(*join(labels, Predictions(boxes, model.names), changes))
    if negatives:
        inputs.negatives = (
            _in_classes(predict(detector, negatives, "Negatives"), model.names, inputs.labels, config),
            len(negatives),
        )
    prints = fingerprint(labels.image_paths())
    inputs.trained = np.array([digest in trained_on for digest in prints.short_digests()])
    inputs.facts = {
        "model": {
            "path": str(config.model),
            "sha256": model.manifest["sha256"],
            "runtime": detector.runtime_name,
            "imgsz": detector.imgsz,
        },
        "data_digest": labels.digest(prints.digests),
    }

    stored = model.manifest.get("thresholds")
    if stored and rule.is_default and detector.imgsz == model.manifest["imgsz"]:
        inputs.thresholds = stored | {
            "per_class": relabelled(stored["per_class"], model.names, inputs.labels.names, changes)
        }
    elif "val" in data.splits:
        val = data.read("val")
        on_val = Predictions(boxes if split == "val" else predict(detector, val.image_paths(), "Val"), model.names)
        chosen = rule.choose(*join(val, on_val, changes), "val")
        own = relabelled(chosen["per_class"], model.names, inputs.labels.names, changes, back=True)
        model.copy_to(out / "model").save(thresholds=chosen | {"per_class": own}, imgsz=detector.imgsz)
        print(f"To detect with the thresholds chosen here, give model={out / 'model'}")
        inputs.thresholds = chosen
    _write_predictions(labels, boxes, detector, out)
    return inputs


def predict_shard(config: Config, labels: LabelSet, out: Path) -> None:
    part, detector = (
        labels.take(np.arange(config.shard or 0, len(labels), config.shards)),
        config.detector(LEAST_CONFIDENCE),
    )
    _write_predictions(part, predict(detector, part.image_paths()), detector, out)


def _in_classes(boxes: Boxes, own: list[str], labels: LabelSet, config: Config) -> Boxes:
    boxes = reclass(boxes, own, list(labels.names), config.renames)
    return boxes[boxes.classes < len(labels.names)]


def _write_predictions(labels: LabelSet, boxes: Boxes, detector: Detector, out: Path) -> None:
    with (out / jsonl.FILE_NAME).open("wb") as file:
        for name, (width, height), rows in zip(labels.files, labels.sizes.tolist(), boxes.rows_by_image(len(labels))):
            file.write(jsonl.encode_line(name, width, height, boxes[rows], detector.names))
