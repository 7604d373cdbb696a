"""Decides whether the boxes of a frame, or of one region, are worth an alarm."""

from __future__ import annotations

import copy
import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import name_key, require_classes
from pipeline.errors import InputError
from pipeline.inference.model import Model
from pipeline.inference.second_look.appearance import Appearance, appearance_of, same_thing
from pipeline.inference.second_look.classifier import Classifier, alarm_scores
from pipeline.inference.second_look.crops import crop_around, picture_bounds, rows_to_look_at
from pipeline.inference.second_look.embedding import Embedder
from pipeline.inference.second_look.record import CLASSIFIER, ENCODER, read_record
from pipeline.inference.second_look.storage import read_classifier
from pipeline.metrics.operating import DEFAULT_CONFIDENCE
from pipeline.yolo.encoder import find_encoder

NEVER_FITTED = "This model has no second look. `firesight export model=MODEL data=DATA` fits one."
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    score: float  # from 0 to 1
    flagged: bool
    box: int | None  # the row that gave the score


NOTHING = Verdict(0.0, False, None)


class Judge:
    """A model's alarm threshold and, where it has one, its second look. Safe to call from several threads.

    `alarming` is a mask over the model's classes, and `choice` is the second_look key. `conf` holds only the
    thresholds that the user set, by class name: a box under one never counts, and a box at or over it counts unless
    the second look rejects it. A class without an alarm threshold counts from its box threshold.
    """

    def __init__(
        self, model: Model, alarming: Array, choice: str = "auto", conf: Mapping[str, float] | None = None
    ) -> None:
        self.names = model.names
        self.record = read_record(model)
        self._alarming = np.asarray(alarming, bool)
        self._fitted = np.isin(self.names, self.record.classes if self.record else [])
        stored = model.manifest.thresholds.per_class if model.manifest.thresholds else {}
        self._box_thresholds = np.nan_to_num(self._by_class(stored), nan=DEFAULT_CONFIDENCE)
        self._set_by_user = self._by_class({})
        self._look: tuple[Embedder, Classifier] | None = None
        self._chosen_threshold: float | None = None
        self._has_failed = False
        self.left_out = self._open(model, choice)  # why no second look is taken, as a sentence
        self._set_conf(conf or {})

    def _open(self, model: Model, choice: str) -> str | None:
        if choice == "false":
            return "The second look is off (second_look=false)."
        if choice not in ("auto", "true"):
            find_encoder(choice)  # the model has its own copy, but a mistyped value must not pass for "true"
        if self.record is None or not self.record.kept:
            reason = self.record.left_out if self.record else NEVER_FITTED
            if choice != "auto":
                log.warning("%s Alarm scores are the detector's own.", reason)
            return reason
        try:
            classifier = read_classifier(model.file(CLASSIFIER))
            self._look = Embedder(model.file(ENCODER)), classifier
        except (InputError, RuntimeError, FloatingPointError) as error:
            reason = str(error) if isinstance(error, InputError) else f"The encoder doesn't start: {error}."
            if choice != "auto":
                raise InputError(reason) from None
            log.warning("%s Until then there is no second look, and the detector alone raises alarms.", reason)
            return reason
        return None

    def _by_class(self, values: Mapping[str, float]) -> Array:
        """(classes,) with NaN for those that aren't given."""
        keyed = {name_key(name): value for name, value in values.items()}
        return np.array([keyed.get(name_key(name), np.nan) for name in self.names])

    def _set_conf(self, conf: Mapping[str, float]) -> None:
        require_classes(conf, self.names, "conf")
        self._set_by_user = self._by_class(conf)

    def with_conf(self, conf: Mapping[str, float]) -> Judge:
        """The same, sharing the encoder, with these thresholds of the user's instead."""
        judge = copy.copy(self)
        judge._set_conf(conf)
        return judge

    def with_threshold(self, threshold: float) -> Judge:
        judge = copy.copy(self)
        judge._chosen_threshold = threshold
        return judge

    def without_look(self) -> Judge:
        """The detector alone, at its own alarm threshold."""
        judge = copy.copy(self)
        if self.looks:
            judge._look = None
            judge._chosen_threshold = None
        return judge

    @property
    def looks(self) -> bool:
        return self._look is not None

    @property
    def threshold(self) -> float | None:
        """The alarm score from which an image counts. None for a model that has only box thresholds."""
        if self._chosen_threshold is not None or self.record is None:
            return self._chosen_threshold
        return (self.record.combined if self.looks and self.record.combined else self.record.alone).threshold

    @property
    def candidate_conf(self) -> dict[str, float]:
        """By class, the confidence from which the detector must report boxes."""
        return dict(zip(self.names, self._least_confidence().tolist()))

    def _looked_at(self) -> Array:
        """(classes,) whether a box of that class gets the second look."""
        return self._alarming & self._fitted & self.looks

    def _enough_alone(self) -> Array:
        """(classes,) the confidence from which a box counts without a second look."""
        enough = self._box_thresholds.copy()
        if self._chosen_threshold is not None and not self.looks:
            enough[self._alarming] = self._chosen_threshold
        elif self.record:
            enough[self._alarming & self._fitted] = self.record.alone.threshold
        return np.where(np.isnan(self._set_by_user), enough, self._set_by_user)

    def _least_confidence(self) -> Array:
        enough = self._enough_alone()
        if self.record:
            enough[self._looked_at() & np.isnan(self._set_by_user)] = self.record.candidate_confidence
        return enough

    def verdict(self, frame: Array | None, boxes: Boxes) -> Verdict:
        """On boxes of any classes and scores, in the frame's pixels. The frame may be None unless `looks`.

        If the second look fails, the detector alone decides.
        """
        alarming = self._alarming[boxes.classes]
        looked_at = self._looked_at()[boxes.classes]
        candidates = np.flatnonzero(looked_at & (boxes.scores >= self._least_confidence()[boxes.classes]))
        verdicts = [self._alone(boxes, np.flatnonzero(alarming & ~looked_at))]
        if len(candidates):
            assert frame is not None
            try:
                verdicts.append(self._second_look(frame, boxes, candidates))
            except Exception as error:  # whatever it is, it must not cost an alarm
                self._note_failure(error)
                verdicts.append(self._alone(boxes, candidates))
        return max(verdicts, key=lambda verdict: (verdict.flagged, verdict.score))

    def _alone(self, boxes: Boxes, rows: Array) -> Verdict:
        if not len(rows):
            return NOTHING
        flagged = boxes.scores[rows] >= self._enough_alone()[boxes.classes[rows]]
        if flagged.any():
            rows = rows[flagged]
        best = int(rows[boxes.scores[rows].argmax()])
        return Verdict(float(boxes.scores[best]), bool(flagged.any()), best)

    def _second_look(self, frame: Array, boxes: Boxes, candidates: Array) -> Verdict:
        assert self._look and self.record and self.threshold is not None
        embed, classifier = self._look
        bounds = picture_bounds(frame)
        best = NOTHING
        for row in candidates[rows_to_look_at(boxes[candidates], bounds)]:
            confidence = boxes.scores[row]
            if not np.isnan(self._set_by_user[boxes.classes[row]]):  # the user has said that it is confident enough
                confidence = max(confidence, self.record.alone.threshold)
            if alarm_scores(np.ones(1), confidence)[0] <= best.score:
                continue
            likeness = classifier(embed(crop_around(frame, boxes.xyxy[row], bounds))[None])
            score = float(alarm_scores(likeness, confidence)[0])
            if score > best.score:
                best = Verdict(score, score >= self.threshold, int(row))
        return best

    def _note_failure(self, error: Exception) -> None:
        if not self._has_failed:
            log.error("The second look failed (%s). Whenever it does, the detector alone decides.", error)
        self._has_failed = True

    def appearance(self, frame: Array, xyxy: Array) -> Appearance:
        """What the (4,) box shows, for `same`. It works with any model."""
        box = np.asarray(xyxy, float)
        if self._look:
            embed, _ = self._look
            try:
                return appearance_of(frame, box, embed.patches(crop_around(frame, box, picture_bounds(frame))))
            except Exception as error:
                self._note_failure(error)
        return appearance_of(frame, box)

    @staticmethod
    def same(marked: Appearance, now: Appearance) -> bool:
        """Whether `now` shows the thing that was marked, and nothing more. In doubt, it doesn't."""
        return same_thing(marked, now)
