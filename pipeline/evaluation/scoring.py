"""From what is scored to the figures of metrics.json."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from pipeline.boxes import Array
from pipeline.data.labelset import describe_findings
from pipeline.data.predictions.lines import storable
from pipeline.errors import examples
from pipeline.evaluation import document, leaks, rates
from pipeline.evaluation.document import Alarms, Metrics, ProtocolFigures, Way
from pipeline.evaluation.inputs import Inputs
from pipeline.evaluation.rates import Decisions, Images
from pipeline.evaluation.scored import Scored
from pipeline.evaluation.thresholds import AT_IOU_50, SCORED_IMAGES, Rule, choose_thresholds
from pipeline.metrics import Score, evaluate
from pipeline.metrics.matching import Matches, match
from pipeline.metrics.operating import DEFAULT_CONFIDENCE, Thresholds
from pipeline.metrics.protocols import Averaged

FEWEST_IMAGES = 20  # a score on fewer is noise


@dataclass(frozen=True)
class Settings:
    protocols: list[str]
    iou: float
    inclusive_pixels: bool
    classes: Averaged
    rule: Rule
    given_thresholds: Mapping[str, float]  # by the labels' class names
    alarming: Array  # (classes,) which mean fire

    def score(self, scored: Scored) -> dict[str, Score]:
        labels = scored.labels
        return evaluate(
            labels.boxes,
            scored.predictions,
            labels.names,
            self.protocols,
            iou=self.iou,
            inclusive_pixels=self.inclusive_pixels,
            classes=self.classes,
        )


@dataclass(frozen=True)
class Evaluation:
    """The figures, with the arrays behind them that a report draws from."""

    metrics: Metrics
    settings: Settings
    scored: Scored
    scores: dict[str, Score]
    clean_scores: dict[str, Score]  # on the images that don't leak; empty if none leak, or too few remain
    thresholds: Array  # (classes,)
    images: Images
    decisions: dict[Way, Decisions]  # the one in use first

    @property
    def alarms(self) -> Decisions:
        return next(iter(self.decisions.values()))


def assess(inputs: Inputs, found: leaks.Leaks, split: str, settings: Settings) -> Evaluation:
    labels = inputs.labels
    predictions = inputs.predictions
    alarming = settings.alarming
    scored = Scored(labels, predictions, found.groups, found.leaked, inputs.negatives)
    scores = settings.score(scored)
    clean = without_leaks(scored)
    clean_scores = settings.score(clean) if clean else {}
    if "coco" in scores:
        matches = scores["coco"].matches
    else:
        matches = match(labels.boxes, predictions, len(labels.names), AT_IOU_50)
    chosen = _thresholds(inputs, matches, settings)
    thresholds = np.array([chosen.per_class.get(name, DEFAULT_CONFIDENCE) for name in labels.names])

    images = Images.of(scored, alarming)
    decisions = dict(inputs.alarms)
    decisions["boxes"] = rates.by_boxes(rates.all_predictions(scored), len(images), thresholds, alarming)
    used = next(iter(decisions))
    metrics = Metrics(
        protocols=_figures(scores, inputs.sized),
        split=split or None,
        images=len(labels),
        labels=len(labels.boxes),
        predictions=len(predictions),
        classes=settings.classes,
        model=inputs.model,
        data_digest=inputs.data_digest,
        notes=list(map(storable, [*describe_findings(labels), *inputs.notes, *_notes(scored, settings.classes)])),
        leaks=_leak_counts(found, _figures(clean_scores, inputs.sized)),
        thresholds=chosen,
        operating_point=rates.operating_point(scored, matches, thresholds, alarming, images, decisions[used]),
        alarms=Alarms(used, {way: rates.rates(images, one) for way, one in decisions.items()}, inputs.left_out),
    )
    scored = msgspec.structs.replace(scored, flagged=decisions[used].flagged)
    return Evaluation(metrics, settings, scored, scores, clean_scores, thresholds, images, decisions)


def without_leaks(scored: Scored) -> Scored | None:
    """None if no image leaks, or too few remain to be scored."""
    if scored.leaked is None or not scored.leaked.any():
        return None
    clean = scored.of_images(np.flatnonzero(~scored.leaked))
    return clean if len(clean.labels) >= FEWEST_IMAGES and len(clean.labels.boxes) else None


def _figures(scores: Mapping[str, Score], sized: bool) -> dict[str, ProtocolFigures]:
    return {name: ProtocolFigures.of(score, sized) for name, score in scores.items()}


def _leak_counts(found: leaks.Leaks, without: dict[str, ProtocolFigures]) -> document.Leaks:
    if found.leaked is None:
        return document.Leaks(checked=False, statement=found.statement)
    leaked = int(found.leaked.sum())
    return document.Leaks(
        True, leaked, len(found.leaked) - leaked, without or None, basis=found.basis, statement=found.statement
    )


def _thresholds(inputs: Inputs, matches: Matches, settings: Settings) -> Thresholds:
    chosen = inputs.thresholds
    if chosen is None:
        chosen = choose_thresholds(inputs.labels, inputs.predictions, settings.rule, SCORED_IMAGES, matches)
    if settings.given_thresholds:
        return Thresholds("as given", None, {**chosen.per_class, **settings.given_thresholds})
    return chosen


def _notes(scored: Scored, classes: Averaged) -> list[str]:
    notes = []
    labels = scored.labels
    predictions = scored.predictions
    if len(predictions) and (predictions.scores.min() < 0 or predictions.scores.max() > 1):
        notes.append("Some confidences are outside 0 to 1. AP holds, but figures against confidence don't.")
    unlabelled = np.setdiff1d(np.flatnonzero(np.bincount(predictions.classes)), labels.boxes.classes)
    if len(unlabelled):
        names = examples([labels.names[index] for index in unlabelled])
        treatment = "counted as 0" if classes == "all" else "left out of the mean; classes=all counts them as 0"
        notes.append(f"Predicted but never labelled: {names} ({treatment}).")
    return notes
