"""Choosing the confidence thresholds that `detect` and `watch` use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import ClassMap, Renames, fire_classes
from pipeline.data.labelset import LabelSet
from pipeline.errors import InputError
from pipeline.metrics import operating
from pipeline.metrics.matching import Matches, match
from pipeline.metrics.operating import Thresholds
from pipeline.metrics.protocols import COCO

AT_IOU_50 = replace(COCO, thresholds=(0.5,), sizes=COCO.sizes[:1])
SCORED_IMAGES = "the scored images"  # where thresholds are chosen when there is no val split


@dataclass(frozen=True)
class Rule:
    """How to choose: by default each class's best F1, or else by a share of images."""

    target_recall: float | None = None
    false_alarm_budget: float | None = None
    fire_classes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.target_recall is not None and self.false_alarm_budget is not None:
            raise InputError("Give target_recall= or false_alarm_budget=, not both: one threshold can't promise both.")

    @property
    def is_default(self) -> bool:
        return self.target_recall is None and self.false_alarm_budget is None

    def alarming(self, labels: LabelSet) -> Array:
        """(classes,) which mean fire."""
        return fire_classes(labels.names, self.fire_classes, strict=False, quiet=True)

    def check(self, labels: LabelSet, split: str = "val") -> None:
        """Refuses labels on which no model could meet the rule. Call it before a long job."""
        if self.is_default:
            return
        burning = operating.images_with(labels.boxes, len(labels), self.alarming(labels))
        if self.target_recall is not None and not burning.any():
            raise InputError(f"target_recall needs images with fire in {split}, and there are none.")
        if self.false_alarm_budget is not None and burning.all():
            raise InputError(f"false_alarm_budget needs fire-free images in {split}, and there are none.")


def choose_thresholds(
    labels: LabelSet, predictions: Boxes, rule: Rule, split: str = "val", matches: Matches | None = None
) -> Thresholds:
    """Thresholds by the labels' class names, from predictions down to confidence 0.001 in those same classes.

    Each class gets its best F1 at IoU 0.5, or no threshold if nothing of it is ever right. A recall or a budget counts
    images, and gives the fire classes one threshold. `matches`, by COCO's rules, saves matching again.
    """
    rule.check(labels, split)
    matches = matches or match(labels.boxes, predictions, len(labels.names), AT_IOU_50)
    values = operating.best_f1_thresholds(matches, predictions.scores)
    description = "best F1"
    if not rule.is_default:
        alarming = rule.alarming(labels)
        description, values[alarming] = _by_images(labels, predictions, alarming, rule, split)
    per_class = {name: float(value) for name, value in zip(labels.names, values) if not np.isnan(value)}
    return Thresholds(description, split, per_class)


def _by_images(labels: LabelSet, predictions: Boxes, alarming: Array, rule: Rule, split: str) -> tuple[str, float]:
    burning = operating.images_with(labels.boxes, len(labels), alarming)
    top = operating.top_scores(predictions, len(labels), alarming)
    if rule.target_recall is not None:
        description = f"a recall of {rule.target_recall:.0%}"
        value = operating.threshold_for_recall(top[burning], rule.target_recall)
        if value < 0:
            raise InputError(f"No threshold reaches {description} on {split}. Ask for less.")
        return description, max(value - 1e-6, 0)
    budget = rule.false_alarm_budget or 0
    value = operating.threshold_for_false_alarms(top[~burning], budget)
    return f"at most {budget:.1%} false alarms", max(value, predictions.scores.min(initial=1))


def for_model(chosen: Thresholds, model_names: Sequence[str], names: Sequence[str], renames: Renames) -> Thresholds:
    """Thresholds by a dataset's class `names`, under the model's own: the form that is stored with it."""
    pairs = _same_classes(model_names, names, renames)
    per_class = {own: chosen.per_class[name] for own, name in pairs if name in chosen.per_class}
    return msgspec.structs.replace(chosen, per_class=per_class)


def for_dataset(
    values: Mapping[str, float], model_names: Sequence[str], names: Sequence[str], renames: Renames
) -> dict[str, float]:
    """Values by the model's class names, under the dataset's `names`."""
    return {name: values[own] for own, name in _same_classes(model_names, names, renames) if own in values}


def _same_classes(model_names: Sequence[str], names: Sequence[str], renames: Renames) -> list[tuple[str, str]]:
    places = ClassMap.between(model_names, names, renames).places
    return [(own, names[place]) for own, place in zip(model_names, places) if 0 <= place < len(names)]
