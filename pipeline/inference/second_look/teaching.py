"""Refits a model's second look with a site's own pictures, and measures what that changes."""

from __future__ import annotations

import logging
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from pipeline.boxes import Array, Boxes
from pipeline.data.audit.seen import SeenImages
from pipeline.data.images import read_image
from pipeline.errors import InputError, examples
from pipeline.inference.model import PORTABLE, Model
from pipeline.inference.predictor import Predictor
from pipeline.inference.second_look import record as files
from pipeline.inference.second_look.classifier import (
    PLAINLY_FIRE,
    Classifier,
    Examples,
    held_out_likeness,
)
from pipeline.inference.second_look.effect import Change, Effect
from pipeline.inference.second_look.embedding import Embedder
from pipeline.inference.second_look.lessons import SAME_CROP, Lessons, read_lessons, write_lessons
from pipeline.inference.second_look.looks import Looks, look_at
from pipeline.inference.second_look.record import Lesson, Operating, SecondLookRecord, read_record, write_record
from pipeline.inference.second_look.storage import read_classifier, read_examples, write_classifier
from pipeline.inference.second_look.threshold import operating_at

MOST_PICTURES = 2000  # in one lesson
MOST_CROPS = 6000  # in all lessons: the fit's time grows with the cube of them
FOLDS = 5
NEAR_AN_ALARM = 0.7  # of the threshold
PASSING_WEIGHT = 0.001
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Picture:
    path: Path
    fire: bool
    boxes: Boxes | None = None  # an alarm's own, which alone are meant; otherwise the detector finds them


@dataclass(frozen=True)
class Taught:
    """A refitted second look, not yet written."""

    effect: Effect
    classifier: Classifier
    lessons: Lessons
    record: SecondLookRecord


class Pupil:
    """A model that can be taught. Its alarm threshold stays, so a lesson's cost shows as fires lost."""

    def __init__(self, model: Model) -> None:
        record = read_record(model)
        if record is None or record.combined is None or record.encoder is None:
            reason = record.left_out if record else "This model has no second look to teach."
            raise InputError(
                f"{reason} Fit one with `firesight export model=MODEL data=DATA second_look=true`, and teach that."
            )
        self._model = model
        self._record = record
        self._operating: Operating = record.combined
        self._encoder: str = record.encoder
        self._train, self._val = read_examples(model.file(files.EXAMPLES))
        self._classifier = read_classifier(model.file(files.CLASSIFIER))
        self._embed = Embedder(model.file(files.ENCODER), parallel=True)
        self._lessons = read_lessons(model) or Lessons.none(self._encoder, self._embed.width)

    def teach(
        self, pictures: Sequence[Picture], sources: list[str], predictor: Predictor, carried: Model | None
    ) -> Taught:
        """Refits with the pictures, and with the lessons of `carried` too. `sources` names the pictures' origin.

        `predictor` is the model's detector at the least confidence.
        """
        if len(pictures) > MOST_PICTURES:
            raise InputError(
                f"{len(pictures)} pictures are over a lesson's limit of {MOST_PICTURES}. "
                "Pick those that matter with `firesight collect`, or train with them as negatives=."
            )
        earlier = self._lessons + self._lessons_of(carried) if carried else self._lessons
        looks = self._look_at(pictures, predictor)
        _require_consistent(pictures, looks)
        listed = [Lesson(time.strftime("%Y-%m-%dT%H:%M:%S%z"), sources, *_counts(looks.burning))] if pictures else []
        seen = SeenImages.of_paths([picture.path for picture in pictures]) if pictures else SeenImages()
        lesson = Lessons(listed, Examples.taught(looks.vectors, looks.burning[looks.pictures]), self._encoder, seen)
        whole = self._refit(earlier + lesson, pictures, looks, narrowed=False)
        if whole.effect.is_harmless:
            return whole
        return self._refit(earlier + self._narrowed(lesson, looks), pictures, looks, narrowed=True)

    def _narrowed(self, lesson: Lessons, looks: Looks) -> Lessons:
        """With next to no weight on crops that are far from an alarm: hundreds of them pull faint fires down too."""
        crops = lesson.examples
        is_near = looks.crop_scores(self._classifier(looks.vectors)) >= NEAR_AN_ALARM * self._operating.threshold
        return lesson.reweighted(np.where(is_near | crops.fire, crops.weights, PASSING_WEIGHT))

    def _refit(self, lessons: Lessons, pictures: Sequence[Picture], looks: Looks, narrowed: bool) -> Taught:
        """`lessons` end with the crops of `looks`."""
        if len(lessons.examples) > MOST_CROPS:
            raise InputError(
                f"With this lesson the model would hold {len(lessons.examples)} taught crops, over the limit of "
                f"{MOST_CROPS}. Train it again with the pictures as negatives=."
            )
        everything = self._train + lessons.examples
        classifier = Classifier.fit(everything)
        own_folds = _folds(looks.burning)[looks.pictures]
        folds = np.concatenate([np.full(len(everything) - len(own_folds), -1), own_folds])
        held_out = held_out_likeness(everything, folds)[folds >= 0]
        effect = self._effect(pictures, looks, classifier, held_out, narrowed)
        scores = self._val.scores(classifier(self._val.vectors))
        combined = operating_at(self._operating.threshold, scores, self._val.burning)
        record = replace(self._record, combined=combined, left_out=None, lessons=lessons.listed)
        return Taught(effect, classifier, lessons, record)

    def _lessons_of(self, other: Model) -> Lessons:
        lessons = read_lessons(other)
        if lessons is None:
            raise InputError(f"lessons= names {other.folder}, which was never taught. Give a model that `teach` wrote.")
        if lessons.encoder != self._encoder:
            raise InputError(f"{other.folder} was taught with another encoder. Teach its pictures again instead.")
        return lessons

    def _look_at(self, pictures: Sequence[Picture], predictor: Predictor) -> Looks:
        """Every crop of a fire-free picture is no fire, but of a fire's only the likeliest is known to be one."""
        alarming = np.isin(self._model.names, self._record.classes)

        def candidates(at: int) -> tuple[Array, Boxes]:
            frame = read_image(pictures[at].path)
            boxes = pictures[at].boxes
            if boxes is None:
                found = predictor([frame])[0]
                boxes = found[alarming[found.classes]]
            return frame, boxes

        looks = look_at(candidates, np.array([picture.fire for picture in pictures], bool), self._embed, "Teaching")
        looks = looks.from_confidence(self._record.candidate_confidence)
        scores = looks.crop_scores(self._classifier(looks.vectors))
        likeliest = (scores > 0) & (scores == looks.best(scores)[looks.pictures])
        return looks[likeliest | ~looks.burning[looks.pictures]]

    def _flagged_before(self, looks: Looks) -> Array:
        if self._record.kept:
            return looks.scores(self._classifier(looks.vectors)) >= self._operating.threshold
        return looks.best(looks.confidence) >= self._record.alone.threshold

    def _effect(
        self, pictures: Sequence[Picture], looks: Looks, classifier: Classifier, held_out: Array, narrowed: bool
    ) -> Effect:
        threshold = self._operating.threshold
        val = self._val
        before, val_before = self._flagged_before(looks), self._flagged_before(val)
        after = looks.scores(classifier(looks.vectors)) >= threshold
        val_after = val.scores(classifier(val.vectors)) >= threshold
        unseen = looks.scores(held_out) >= threshold

        likeness = looks.best(self._classifier(looks.vectors))
        suspect = ~looks.burning & (likeness > PLAINLY_FIRE)
        lost = (val.burning & val_before & ~val_after)[val.pictures]
        not_fire = looks[~looks.burning[looks.pictures]]
        if lost.any() and len(not_fire.pictures) and not suspect.any():  # then those nearest to the fires that went
            suspect[not_fire.pictures[(val.vectors[lost] @ not_fire.vectors.T).argmax(axis=1)]] = True
        undetected = looks.burning & (looks.best(looks.confidence) == 0)
        return Effect(
            narrowed=narrowed,
            not_fire=Change.among(~looks.burning, before, after),
            not_fire_held_out=Change.among(~looks.burning, before, unseen),
            fire=Change.among(looks.burning, before, after),
            fire_held_out=Change.among(looks.burning, before, unseen),
            val_fires=Change.among(val.burning, val_before, val_after),
            val_fire_free=Change.among(~val.burning, val_before, val_after),
            like_fire=[pictures[at].path for at in np.argsort(-likeness, kind="stable") if suspect[at]],
            still_wrong=[pictures[at].path for at in np.flatnonzero((after != looks.burning) & ~undetected).tolist()],
            undetected=[pictures[at].path for at in np.flatnonzero(undetected).tolist()],
        )

    def write(self, taught: Taught, out: Path) -> None:
        source = self._model
        lessons = taught.lessons
        copy = source.copy_to(out)
        write_classifier(out / files.CLASSIFIER, taught.classifier)
        write_lessons(out, lessons)
        write_record(out, taught.record)
        portable = source.manifest.portable if (source.folder / PORTABLE).is_file() else None
        if portable:  # the detector and its box thresholds are the same
            (out / PORTABLE).parent.mkdir(exist_ok=True)
            shutil.copyfile(source.folder / PORTABLE, out / PORTABLE)
        if source.seen is None:  # a record of the taught pictures alone would pass for a whole one
            log.warning("This model has no record of its training images, so leak checks won't know the taught ones.")
        copy.save(seen=None if source.seen is None else source.seen | lessons.seen, portable=portable)


def _counts(burning: Array) -> tuple[int, int]:
    return int((~burning).sum()), int(burning.sum())


def _folds(burning: Array) -> Array:
    """(pictures,) runs of neighbours, since a video's next frame would give a held-out one away."""
    folds = np.zeros(len(burning), int)
    for kind in (burning, ~burning):
        folds[kind] = np.linspace(0, FOLDS, kind.sum(), endpoint=False)
    return folds


def _require_consistent(pictures: Sequence[Picture], looks: Looks) -> None:
    fire = looks.burning[looks.pictures]
    both = (looks.vectors[fire] @ looks.vectors[~fire].T > SAME_CROP).any(axis=1)
    if both.any():
        paths = [pictures[at].path for at in np.unique(looks.pictures[fire][both])]
        raise InputError(f"{examples(paths)}: the same picture is given as fire and as no fire. Keep it in one.")
