"""What a model's boxes on val decide: how they are merged, and its thresholds."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.boxes import Boxes, Merging
from pipeline.data.classes import Renames, require_classes
from pipeline.data.labelset import LabelSet
from pipeline.data.predictions.joining import Predictions, join
from pipeline.errors import InputError
from pipeline.evaluation.thresholds import Rule, choose_thresholds, for_model
from pipeline.inference import Detector
from pipeline.inference.cache import unconverted_model
from pipeline.inference.merging import merge
from pipeline.inference.model import Model
from pipeline.inference.predicting import LEAST_CONFIDENCE, predict, predict_each
from pipeline.inference.runtimes import EXACT_IN_TORCH
from pipeline.metrics import evaluate
from pipeline.metrics.operating import Thresholds

# Few, so that a small val split can't be overfitted. On a tie the earlier wins, and Ultralytics' own comes first.
MERGINGS = (Merging(), Merging(0.5), Merging(0.7, voting=True), Merging(0.5, voting=True), Merging(0.4, voting=True))
MOST_CANDIDATES = 3000
MOST_BOXES = 300


@dataclass(frozen=True)
class ValScore:
    labels: LabelSet
    boxes: Boxes  # in the labels' classes
    map50: float  # by COCO's rules
    map: float


@dataclass(frozen=True)
class Calibration:
    merging: Merging
    thresholds: Thresholds  # by the model's class names
    map50: float  # on val, with that merging
    map: float


@dataclass(frozen=True)
class Validation:
    """A val split, for a model with these class `names`."""

    labels: LabelSet
    names: list[str]
    renames: Renames

    def check(self, rule: Rule, where: Path) -> None:
        """Refuses, before any long work, labels that can't score this model or meet the rule."""
        labels, _ = join(self.labels, Predictions(Boxes([[0, 0, 0, 0]], [0]), self.names), self.renames)
        if not len(labels.boxes):
            raise InputError(f"{where}: val has no boxes, so accuracy can't be checked.")
        require_classes(rule.fire_classes, labels.names, "fire_classes")
        rule.check(labels)

    def score(self, boxes: Boxes) -> ValScore:
        """`boxes` are the model's on every image, down to LEAST_CONFIDENCE."""
        labels, joined = join(self.labels, Predictions(boxes, self.names), self.renames)
        figures = evaluate(labels.boxes, joined, labels.names, ["coco"])["coco"].figures
        return ValScore(labels, joined, figures["map50"], figures["map"])

    def run(self, detector: Detector, title: str) -> ValScore:
        return self.score(predict(detector, self.labels.image_paths(), title))

    def thresholds(self, score: ValScore, rule: Rule) -> Thresholds:
        """By the model's class names."""
        chosen = choose_thresholds(score.labels, score.boxes, rule)
        return for_model(chosen, self.names, score.labels.names, self.renames)

    def choose_merging(self, candidates: Iterable[Boxes]) -> tuple[Merging, ValScore]:
        """The merging with the highest sum of mAP50 and mAP50-95, from each image's unmerged candidates."""
        # A quarter of the memory that Boxes would take.
        tables = [np.column_stack([one.xyxy, one.classes, one.scores]).astype(np.float32) for one in candidates]
        least = np.full(len(self.names), LEAST_CONFIDENCE)

        def trial(merging: Merging) -> tuple[Merging, ValScore]:
            unmerged = (Boxes(table[:, :4], table[:, 4], table[:, 5]) for table in tables)
            return merging, self.score(Boxes.stack([merge(one, merging, least, MOST_BOXES) for one in unmerged]))

        return max(map(trial, MERGINGS), key=lambda tried: tried[1].map50 + tried[1].map)


def calibrate(model: Model, val: Validation, runtime: str, device: str) -> Calibration:
    """The merging and best-F1 thresholds at the model's imgsz, from one pass over val."""
    unmerged = Detector(
        model,
        conf=LEAST_CONFIDENCE,
        iou=Merging(1.0),
        max_det=MOST_CANDIDATES,
        runtime=runtime,
        device=device,
        tiles=False,
    )
    merging, score = val.choose_merging(predict_each(unmerged, val.labels.image_paths(), "Box merging"))
    return Calibration(merging, val.thresholds(score, Rule()), score.map50, score.map)


def calibrate_checkpoint(weights: Path, val: LabelSet, imgsz: int, device: str) -> Calibration:
    """As `calibrate`, for a checkpoint that is about to be written again, and so isn't worth converting."""
    model = unconverted_model(weights).changed(imgsz=imgsz)
    return calibrate(model, Validation(val, model.names, {}), EXACT_IN_TORCH, device)
