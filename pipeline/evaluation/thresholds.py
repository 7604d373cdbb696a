"""Choosing the confidence thresholds that `detect` and `watch` use."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.boxes import Boxes
from pipeline.data.classes import Renames, class_places, fire_classes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.metrics import operating
from pipeline.metrics.matching import Matches, match
from pipeline.metrics.protocols import COCO

AT_IOU_50 = replace(COCO, thresholds=(0.5,), sizes=COCO.sizes[:1])


@dataclass(frozen=True)
class Rule:
    target_recall: float | None
    false_alarm_budget: float | None
    fire_classes: list[str]

    def __post_init__(self) -> None:
        if self.target_recall is not None and self.false_alarm_budget is not None:
            raise InputError("Give target_recall= or false_alarm_budget=, not both: one threshold can't promise both.")

    @property
    def is_default(self) -> bool:
        return self.target_recall is None and self.false_alarm_budget is None

    def choose(
        self, labels: LabelSet, predictions: Boxes, split: str, matches: Matches | None = None
    ) -> dict[str, Any]:
        """Best F1 for each class. A recall or a budget counts images, and gives the fire classes one threshold."""
        matches = matches or match(labels.boxes, predictions, len(labels.names), AT_IOU_50)
        thresholds, rule = operating.best_f1_thresholds(matches, predictions.scores), "best F1"
        if not self.is_default:
            alarming = fire_classes(labels.names, self.fire_classes)
            burning = operating.images_with(labels.boxes, len(labels), alarming)
            top = operating.top_scores(predictions, len(labels), alarming)
            if self.target_recall is not None:
                rule = f"a recall of {self.target_recall:.0%}"
                if not burning.any() or (value := operating.threshold_for_recall(top[burning], self.target_recall)) < 0:
                    raise InputError(f"No threshold reaches {rule} on {split or 'these images'}. Ask for less.")
                value = max(value - 1e-6, 0)
            elif burning.all():
                raise InputError(
                    f"false_alarm_budget needs fire-free images in {split or 'the labels'}, and there are none."
                )
            else:
                rule = f"at most {self.false_alarm_budget:.1%} false alarms"
                value = operating.threshold_for_false_alarms(top[~burning], self.false_alarm_budget or 0)
                value = max(value, predictions.scores.min(initial=1))
            thresholds[alarming] = value
        per_class = {name: float(value) for name, value in zip(labels.names, thresholds) if not np.isnan(value)}
        return {"rule": rule, "chosen_on": split or "the scored images", "per_class": per_class}


def relabelled(
    values: dict[str, float], model_names: list[str], names: list[str], renames: Renames, back: bool = False
) -> dict[str, float]:
    """Values by the model's class names as values by the dataset's, or `back`."""
    places = class_places(model_names, list(names), renames)
    pairs = [(own, names[place]) for own, place in zip(model_names, places) if 0 <= place < len(names)]
    return {new: values[old] for old, new in (pair[::-1] if back else pair for pair in pairs) if old in values}
