"""Runs a model on a dataset's split and on negatives. Whatever can be refused is refused before it runs."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.data.audit.fingerprints import fingerprint
from pipeline.data.classes import ClassMap, Renames
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.data.predictions import lines as jsonl
from pipeline.data.predictions.joining import Predictions, join, join_lines
from pipeline.errors import InputError, examples
from pipeline.evaluation import judging
from pipeline.evaluation.document import ModelFacts, Way
from pipeline.evaluation.inputs import Inputs, Means, in_classes
from pipeline.evaluation.rates import Decisions
from pipeline.evaluation.scored import Negatives
from pipeline.evaluation.thresholds import SCORED_IMAGES, Rule, choose_thresholds, for_dataset, for_model
from pipeline.inference import Detector
from pipeline.inference.detector import input_size
from pipeline.inference.predicting import predict
from pipeline.inference.second_look import Judge
from pipeline.inference.second_look.record import RECORD
from pipeline.metrics.operating import Thresholds, images_with
from pipeline.stored import write_document

COPY = "model"  # the folder for the model with new thresholds
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choices:
    """What the user asked of the model's alarms."""

    rule: Rule
    alarming: Array  # by the dataset's classes, as are the thresholds
    given_thresholds: Mapping[str, float]
    alarm_threshold: float | None
    second_look: str


def joined_labels(labels: LabelSet, model_names: Sequence[str], renames: Renames) -> LabelSet:
    """The labels over the classes that they will share with the model's boxes, or a refusal."""
    return join(labels, Predictions(Boxes([[0, 0, 0, 0]], [0]), model_names), renames)[0]


class Trial:
    """`data` is None, and `labels` has no images, where only negatives are scored."""

    def __init__(
        self, detector: Detector, data: Data | None, split: str, labels: LabelSet, renames: Renames, choices: Choices
    ) -> None:
        self.detector = detector
        self.model = detector.model
        self.data = data
        self.split = split
        self.labels = labels
        self.renames = renames
        self.choices = choices
        self.names = joined_labels(labels, self.model.names, renames).names
        self.val = None
        if data and "val" in data.splits and self._chooses_anew():
            self.val = labels if split == "val" else data.read("val")
        if data is None and not choices.rule.is_default:
            raise InputError("target_recall= and false_alarm_budget= choose on a dataset's val split. Give data=.")
        basis = joined_labels(self.val or labels, self.model.names, renames)
        choices.rule.check(basis, "val" if self.val else SCORED_IMAGES)

        places = ClassMap.between(self.model.names, self.names, renames).places
        given = for_model(Thresholds("", None, dict(choices.given_thresholds)), self.model.names, self.names, renames)
        alarming = choices.alarming[places] & (places >= 0)  # by the model's classes
        self.judge = Judge(self.model, alarming, choices.second_look, given.per_class)
        if choices.alarm_threshold is not None and self.judge.record is None:
            raise InputError("This model has no alarm threshold, and goes by its boxes. Give conf= instead.")
        prints = fingerprint(labels.image_paths())
        if unreadable := [labels.where(image) for image in np.flatnonzero(~prints.readable)]:
            fix = "Remove such files, or use the clean copy that `firesight prepare` makes."
            raise InputError(f"{examples(unreadable)}: cut short, or not an image. {fix}")
        self.digest = labels.digest(prints.digests) if data else None

    def run(self, model_path: Path, negatives: Negatives, shards: Sequence[Path], out: Path) -> Inputs:
        """`shards` are the files of predictions that a launcher's jobs wrote, if any did."""
        own_names = self.model.names
        labels = self.labels
        if shards:
            found = join_lines(list(shards), labels)
            boxes = ClassMap.between(found.names, own_names).apply(found.boxes)
        else:
            boxes = predict(self.detector, labels.image_paths())
        negative_paths = [path for path in negatives.paths if path]
        on_negatives = predict(self.detector, negative_paths, "Negatives")
        if labels:
            write_predictions(labels, boxes, own_names, out)

        ways = judging.ways_of(self.judge)
        thresholds, notes = self._stored_thresholds()
        if self.val or (self._chooses_anew() and labels) or self.choices.alarm_threshold is not None:
            thresholds, ways = self._choose(boxes, thresholds, ways, out)
            notes = []
        together = Boxes.concatenate([boxes, replace(on_negatives, images=on_negatives.images + len(labels))])
        paths = [*labels.image_paths(), *negative_paths]
        joined, predictions = join(labels, Predictions(boxes, own_names), self.renames)
        detector = self.detector
        return Inputs(
            labels=joined,
            predictions=predictions,
            negatives=replace(negatives, predictions=in_classes(on_negatives, own_names, self.names, self.renames)),
            thresholds=thresholds,
            alarms={way: self._decide(judge, paths, together) for way, judge in ways.items()},
            left_out=self.judge.left_out if self.judge.record else "This model has no second look.",
            model=ModelFacts(
                path=str(model_path),
                sha256=self.model.manifest.sha256,
                runtime=detector.runtime_name,
                imgsz=detector.imgsz,
                merging=str(detector.merging),
                tiles=detector.tiles,
                lessons=len(self.judge.record.lessons) if self.judge.record else 0,
            ),
            data_digest=self.digest,
            notes=notes,
        )

    def means(self) -> Means:
        splits = self.data.splits if self.data else ()
        basis = self.labels
        if self.data and "val" in splits:
            try:
                basis = self.val or self.data.read("val")
            except InputError:  # val played no part in this evaluation, so it mustn't stop the report
                basis = basis.take(np.arange(0))
                splits = ()
        burning = self._burning(basis)
        record = self.judge.record
        checkpoint = not self.model.is_standard_onnx
        return Means(
            has_train="train" in splits,
            has_val="val" in splits,
            takes_budget=not burning.all(),
            takes_recall=bool(burning.any()),
            checkpoint=self.model.weights.absolute() if checkpoint else None,
            resizable=self.model.manifest.canvas is None,
            can_export=checkpoint and "train" in splits and "val" in splits,
            teachable=bool(record and record.teachable),
        )

    def _burning(self, labels: LabelSet) -> Array:
        boxes = in_classes(labels.boxes, labels.names, self.names, self.renames)
        return images_with(boxes, len(labels), self.choices.alarming)

    def _suits_stored(self) -> bool:
        return self.detector.imgsz == input_size(self.model, None)

    def _chooses_anew(self) -> bool:
        asked = not self.choices.rule.is_default or self.choices.alarm_threshold is not None
        return asked or self.model.manifest.thresholds is None or not self._suits_stored()

    def _stored_thresholds(self) -> tuple[Thresholds, list[str]]:
        """By the dataset's classes, with a note if they may not suit."""
        stored = self.model.manifest.thresholds or Thresholds("the default", None, {})
        per_class = for_dataset(stored.per_class, self.model.names, self.names, self.renames)
        notes = []
        if not self._suits_stored():
            notes.append(
                f"The thresholds were chosen at imgsz={self.model.manifest.imgsz}, and may not suit this size. "
                "With data= they are chosen anew."
            )
        return Thresholds(stored.rule, stored.chosen_on, per_class), notes

    def _choose(
        self, scored_boxes: Boxes, thresholds: Thresholds, ways: dict[Way, Judge], out: Path
    ) -> tuple[Thresholds, dict[Way, Judge]]:
        """New thresholds, on val if there is one. Unless they flatter, a copy of the model is written with them."""
        rule = self.choices.rule
        given = self.choices.alarm_threshold
        model = self.model
        labels = self.val or self.labels
        boxes = scored_boxes
        if labels is not self.labels:
            boxes = predict(self.detector, labels.image_paths(), "Val")
        if labels and (given is None or not self._suits_stored()):
            joined = join(labels, Predictions(boxes, model.names), self.renames)
            thresholds = choose_thresholds(*joined, rule, "val" if self.val else SCORED_IMAGES)
        record = self.judge.record
        if record:
            scores = {way: judging.decide(judge, labels.image_paths(), boxes).scores for way, judge in ways.items()}
            record = judging.with_new_thresholds(record, scores, self._burning(labels), rule, given)
            chosen = {"second_look": record.combined or record.alone, "detector": record.alone}
            ways = {way: judge.with_threshold(chosen[way].threshold) for way, judge in ways.items()}
        if self.val or given is not None:
            copy = model.copy_to(out / COPY)
            if record:
                write_document(copy.folder / RECORD, record)
            own = for_model(thresholds, model.names, self.names, self.renames)
            copy.save(thresholds=own, imgsz=self.detector.imgsz, merging=self.detector.merging)
            log.info("To detect or watch with the thresholds chosen here, give model=%s", copy.folder)
        return thresholds, ways

    def _decide(self, judge: Judge, paths: Sequence[Path], boxes: Boxes) -> Decisions:
        """With `boxes` counted as they are once the classes that `rename=` drops are gone."""
        decisions = judging.decide(judge, paths, boxes)
        kept = ClassMap.between(self.model.names, self.names, self.renames).places[boxes.classes] >= 0
        rows = np.append(np.cumsum(kept) - 1, -1)[decisions.boxes]
        by_score_alone = not self.choices.given_thresholds and np.array_equal(
            decisions.flagged, decisions.scores >= (judge.threshold or 0)
        )
        return replace(decisions, boxes=rows, threshold=judge.threshold if by_score_alone else None)


def write_predictions(labels: LabelSet, boxes: Boxes, names: Sequence[str], out: Path) -> None:
    with (out / jsonl.FILE_NAME).open("wb") as file:
        for name, (width, height), rows in zip(labels.files, labels.sizes.tolist(), boxes.rows_by_image(len(labels))):
            file.write(jsonl.encode_line(name, width, height, boxes[rows], names))
