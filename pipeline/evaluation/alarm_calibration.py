"""Hands a dataset to the second look's fitting, in the classes that mean fire."""

import numpy as np

from pipeline.boxes import Array
from pipeline.data.audit.seen import SeenImages
from pipeline.data.classes import ClassMap, fire_classes
from pipeline.data.labelset import LabelSet
from pipeline.evaluation.calibration import Validation
from pipeline.evaluation.thresholds import Rule
from pipeline.inference import Detector
from pipeline.inference.model import Model
from pipeline.inference.predicting import LEAST_CONFIDENCE
from pipeline.inference.second_look.encoders import EncoderChoice
from pipeline.inference.second_look.fitting import MOST_FIRE_FREE, MOST_FIRES, Pictures, fit_second_look
from pipeline.inference.second_look.record import SecondLookRecord


def calibrate_alarms(
    model: Model, device: str, encoder: EncoderChoice, train: LabelSet, val: Validation, rule: Rule
) -> tuple[SecondLookRecord | None, SeenImages | None]:
    """Fits the second look and chooses the alarm threshold, for a model that has its runtime and box thresholds.

    Returns the record, and what the model has seen now. A model that had no record of that still has none.
    """
    names = ClassMap.between(model.names, val.labels.renamed(val.renames).names, val.renames).names
    meaning_fire = np.flatnonzero(fire_classes(names, rule.fire_classes, strict=False))

    def are_fire(own_names: list[str]) -> Array:
        return np.isin(ClassMap.between(own_names, names, val.renames).places, meaning_fire)

    def pictures(labels: LabelSet) -> Pictures:
        return Pictures(labels.image_paths(), labels.boxes[are_fire(labels.names)[labels.boxes.classes]])

    examples = pictures(train).sample(MOST_FIRES, MOST_FIRE_FREE)
    record = fit_second_look(
        model,
        Detector(model, conf=LEAST_CONFIDENCE, device=device).whole_view(parallel=True),
        encoder,
        train=examples,
        val=pictures(val.labels),
        alarming=are_fire(model.names),
        target_recall=rule.target_recall,
        false_alarm_budget=rule.false_alarm_budget,
    )
    if record and record.teachable and model.seen is not None:
        return record, model.seen | SeenImages.of_paths(examples.paths)
    return record, model.seen
