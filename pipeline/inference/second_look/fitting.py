"""Export's part: fit the second look on train, choose the alarm thresholds on val, and store them in the model."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pipeline.boxes import Array, Boxes
from pipeline.data.images import read_image
from pipeline.inference.model import Model
from pipeline.inference.predictor import Predictor
from pipeline.inference.second_look import record as files
from pipeline.inference.second_look.classifier import PLAINLY_FIRE, Classifier, Examples, held_out_likeness
from pipeline.inference.second_look.embedding import Embedder
from pipeline.inference.second_look.encoders import EncoderChoice, find_for
from pipeline.inference.second_look.judge import Judge
from pipeline.inference.second_look.lessons import read_lessons
from pipeline.inference.second_look.looks import look_at, on_all_cores
from pipeline.inference.second_look.record import Operating, SecondLookRecord, write_record
from pipeline.inference.second_look.storage import write_classifier, write_examples
from pipeline.inference.second_look.threshold import (
    USUAL,
    choose_alarm_threshold,
    operating_at,
    rule_in_words,
    threshold_that_catches,
)
from pipeline.inference.second_look.views import views_of_fire, views_without_fire
from pipeline.inference.streaming import map_frames
from pipeline.model_paths import LESSONS

__all__ = ["Pictures", "find_for", "fit_second_look"]

# The fit's time grows with the cube of its examples, and an image gives up to four.
MOST_FIRES, MOST_FIRE_FREE = 600, 400
MOST_VAL = 2000  # of each kind
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pictures:
    paths: Sequence[Path]
    fire: Boxes  # the labels of the classes that mean fire, in pixels; `images` indexes `paths`

    @property
    def burning(self) -> Array:
        return np.isin(np.arange(len(self.paths)), self.fire.images)

    def sample(self, most_fires: int, most_fire_free: int) -> Pictures:
        random = np.random.default_rng(0)
        fires = random.permutation(np.flatnonzero(self.burning))[:most_fires]
        fire_free = random.permutation(np.flatnonzero(~self.burning))[:most_fire_free]
        kept = np.sort(np.concatenate([fires, fire_free]))
        return Pictures([self.paths[at] for at in kept], self.fire.of_images(kept))


@dataclass(frozen=True)
class _Goal:
    target_recall: float | None
    false_alarm_budget: float | None

    @property
    def is_default(self) -> bool:
        return self.target_recall is None and self.false_alarm_budget is None

    def threshold(self, scores: Array, burning: Array, usual: float = USUAL) -> float:
        return choose_alarm_threshold(scores, burning, self.target_recall, self.false_alarm_budget, usual)


def fit_second_look(
    model: Model,
    predictor: Predictor,
    encoder: EncoderChoice,
    *,
    train: Pictures,
    val: Pictures,
    alarming: Array,
    target_recall: float | None = None,
    false_alarm_budget: float | None = None,
) -> SecondLookRecord | None:
    """Writes the second look's files into the model's folder, with any lessons that are there applied.

    The model has its box thresholds already, and `predictor` is its detector at the least confidence. `alarming` is a
    mask over its classes. Without a fire in val nothing can be chosen: the model gets no alarm threshold, and None
    is returned.
    """
    for name in (files.RECORD, files.ENCODER, files.ENCODER_WEIGHTS, files.CLASSIFIER, files.EXAMPLES):
        (model.folder / name).unlink(missing_ok=True)
    if not val.burning.any():
        log.warning("val has no box of a class that means fire, so there is no alarm threshold and no second look.")
        return None
    val = val.sample(MOST_VAL, MOST_VAL)
    goal = _Goal(target_recall, false_alarm_budget)
    found = [boxes[alarming[boxes.classes]] for _, _, boxes in map_frames(predictor, val.paths, read_image)]
    confidence = np.array([boxes.scores.max(initial=0) for boxes in found])
    threshold = _threshold_alone(model, alarming, found, confidence, val.burning, goal)
    lessons = read_lessons(model)
    record = SecondLookRecord(
        classes=[name for name, alarms in zip(model.names, alarming) if alarms],
        rule=rule_in_words(val.burning, target_recall, false_alarm_budget),
        alone=operating_at(threshold, confidence, val.burning),
        left_out=encoder.left_out,
        lessons=lessons.listed if lessons else [],
    )
    if encoder.folder is None:
        return write_record(model.folder, record)
    if not train.burning.any():
        return write_record(model.folder, replace(record, left_out="The second look was left out: train has no fire."))

    log.info("Fitting the second look.")
    for name in (files.ENCODER, files.ENCODER_WEIGHTS):
        shutil.copyfile(encoder.folder / name, model.folder / name)
    embed = Embedder(model.folder / files.ENCODER, parallel=True)
    examples, doubted = _learn_from(train.sample(MOST_FIRES, MOST_FIRE_FREE), predictor, alarming, embed)
    candidates = [boxes[boxes.scores >= record.candidate_confidence] for boxes in found]
    looks = look_at(lambda at: (read_image(val.paths[at]), candidates[at]), val.burning, embed, "Second look, val")
    write_examples(model.folder / files.EXAMPLES, examples, looks)
    if lessons and lessons.encoder == encoder.sha256:
        examples += lessons.examples
    elif lessons:
        log.warning("The model's lessons were taught with another encoder, so they are dropped. Teach them again.")
        (model.folder / LESSONS).unlink()
        record = replace(record, lessons=[])
    classifier = Classifier.fit(examples)
    write_classifier(model.folder / files.CLASSIFIER, classifier)

    likeness = classifier(looks.vectors)
    scores = looks.scores(likeness)
    threshold = goal.threshold(scores, val.burning)
    if goal.is_default:  # it never buys fewer false alarms with fires
        threshold = min(threshold, threshold_that_catches(scores, val.burning, record.alone.caught))
    combined = operating_at(threshold, scores, val.burning)
    plain = np.unique(looks.pictures[(likeness > PLAINLY_FIRE) & ~val.burning[looks.pictures]])
    record = replace(
        record,
        combined=combined,
        left_out=_why_worse(record.alone, combined, confidence, scores, val.burning),
        encoder=encoder.sha256,
        doubted=[f"train/{path.name}" for path in doubted] + [f"val/{val.paths[at].name}" for at in plain],
    )
    return write_record(model.folder, record)


def _threshold_alone(
    model: Model, alarming: Array, found: list[Boxes], confidence: Array, burning: Array, goal: _Goal
) -> float:
    """Few sets have fire-free images as hard as the world's, so by default it is no keener than the box thresholds."""
    if not goal.is_default:
        return goal.threshold(confidence, burning)
    by_boxes = Judge(model, alarming, "false")
    strictest = float(np.array(list(by_boxes.candidate_conf.values()))[alarming].max(initial=0))
    caught = sum(by_boxes.verdict(None, found[at]).flagged for at in np.flatnonzero(burning))
    as_keen = min(threshold_that_catches(confidence, burning, caught), strictest)
    return max(goal.threshold(confidence, burning, usual=as_keen), as_keen)


def _why_worse(alone: Operating, combined: Operating, confidence: Array, scores: Array, burning: Array) -> str | None:
    """A sentence if the second look is worse than the detector alone, at the higher of their two recalls."""
    caught = max(alone.caught, combined.caught)
    without = operating_at(threshold_that_catches(confidence, burning, caught), confidence, burning)
    with_look = operating_at(threshold_that_catches(scores, burning, caught), scores, burning)
    if with_look.caught < caught:
        return f"The second look is not used: it can't catch the {caught} val fires that the detector alone does."
    if without.caught >= caught and with_look.false_alarms > without.false_alarms:
        return (
            f"The second look is not used: to catch {caught} val fires it flags {with_look.false_alarms} fire-free "
            f"images, and the detector alone {without.false_alarms}."
        )
    return None


def _learn_from(train: Pictures, predictor: Predictor, alarming: Array, embed: Embedder) -> tuple[Examples, list[Path]]:
    """The examples, and the images left out of them: without a label, but like fire to a fit that hasn't seen them.

    Public sets have many, and learning from them would teach that fire is no fire.
    """
    labels = train.fire.rows_by_image(len(train.paths))

    def views(at: int) -> list[tuple[Array, bool]]:
        frame = read_image(train.paths[at])
        random = np.random.default_rng(at)
        if len(labels[at]):
            crops = views_of_fire(frame, train.fire.xyxy[labels[at]], random)
        else:
            found = predictor([frame])[0]
            crops = views_without_fire(frame, found.xyxy[alarming[found.classes]], random)
        return [(embed(crop), fire) for crop, fire in crops]

    by_picture = on_all_cores(views, range(len(train.paths)), "Second look, train")
    vectors, fire = zip(*(view for picture in by_picture for view in picture))
    examples = Examples.of_dataset(np.array(vectors), np.array(fire))
    pictures = np.repeat(np.arange(len(by_picture)), [len(picture) for picture in by_picture])
    likeness = held_out_likeness(examples, np.where(train.burning[pictures], -1, pictures))
    doubted = np.unique(pictures[likeness > PLAINLY_FIRE])
    return examples[~np.isin(pictures, doubted)], [train.paths[at] for at in doubted]
