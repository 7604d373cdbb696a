"""`evaluate`: score saved predictions or a model, and write the report."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.boxes import Boxes
from pipeline.config.hints import Location, Overlap, Share
from pipeline.config.keys import (
    CommonKeys,
    MinimumKeys,
    PredictionKeys,
    RenameKeys,
    SecondLookKeys,
    ShardKeys,
    SplitKeys,
    ThresholdKeys,
)
from pipeline.config.model_keys import DetectorKeys
from pipeline.config.request import compose_config
from pipeline.config.values import recorded
from pipeline.data.classes import class_index, fire_classes, require_classes
from pipeline.data.labelset import LabelSet
from pipeline.data.opening import Data
from pipeline.data.predictions import lines as jsonl
from pipeline.data.predictions.joining import read_and_join
from pipeline.data.predictions.reading import Reading
from pipeline.errors import InputError
from pipeline.evaluation.crosscheck import read_crosscheck
from pipeline.evaluation.document import FILE_NAME, Metrics
from pipeline.evaluation.inputs import Inputs, Means, from_saved
from pipeline.evaluation.leaks import Leaks, find_leaks
from pipeline.evaluation.scoring import Settings, assess
from pipeline.evaluation.thresholds import Rule, for_dataset
from pipeline.metrics.operating import images_with
from pipeline.metrics.protocols import Averaged, ProtocolName
from pipeline.report.evaluation_tables import WorkedTable, worked_table
from pipeline.report.verdict import Aims
from pipeline.runs import Result, Run
from pipeline.stored import read_document, write_document

if TYPE_CHECKING:
    from pipeline.data.audit.seen import SeenImages
    from pipeline.report.advice import Advice, Context

REPORT = "report.html"
WORKED_TABLE = "worked_table.csv"
NOT_REPEATED = ("out", "config", "shards", "shard", "min_map", "min_map50", "table")


@dataclass(frozen=True, kw_only=True)
class Config(
    DetectorKeys,
    PredictionKeys,
    SplitKeys,
    RenameKeys,
    ThresholdKeys,
    SecondLookKeys,
    MinimumKeys,
    ShardKeys,
    CommonKeys,
):
    labels: Location | None
    predictions: Path | None
    data: Location | None
    negatives: list[Path]
    alarm_threshold: Share | None
    protocols: list[ProtocolName]
    iou: Overlap
    inclusive_pixels: bool
    classes: Averaged
    table: str | None
    leaks: bool
    report: bool

    def __post_init__(self) -> None:
        has_truth = bool(self.labels) != bool(self.data) or (self.model and self.negatives and not self.dataset)
        if not has_truth or bool(self.predictions) == bool(self.model):
            raise InputError(
                "Give labels= and predictions=, or model= with data= or negatives=. See firesight evaluate --help."
            )
        if self.reading != Reading() and self.model:
            raise InputError("box_format=, class_offset= and the like say how to read predictions=, not model=.")
        if not self.protocols:
            raise InputError("protocols= needs at least one of voc11, voc, area, coco and ultralytics.")
        if self.shards > 1 and not (self.model and self.dataset):
            raise InputError("shards= splits the running of model= on data=. Anything else is scored at once.")
        if not self.dataset and (self.min_map is not None or self.min_map50 is not None):
            raise InputError("min_map= and min_map50= need labels. Give data=.")
        others = self.class_conf or self.conf is not None or not self.rule.is_default
        if self.alarm_threshold is not None and (others or not self.model):
            raise InputError("alarm_threshold= goes with model=, and with no other key that sets a threshold.")

    @property
    def dataset(self) -> str | None:
        return self.data or self.labels

    @property
    def rule(self) -> Rule:
        return Rule(self.target_recall, self.false_alarm_budget, self.fire_classes)


@dataclass(frozen=True, kw_only=True)
class EvaluateResult(Result):
    """`map50`, `map`, `fires_caught` and `false_alarms` leave out the images that leak from training.

    Each is None where it can't be measured. `metrics` is all of metrics.json, the figures on every image included.
    """

    metrics: Metrics
    aims: Aims = field(default_factory=Aims)
    advice: Advice | None = None  # the report's answer and next steps
    worked: WorkedTable | None = None  # for table=
    min_map: float | None = None
    min_map50: float | None = None

    @classmethod
    def load(cls, out: Path, min_map: float | None = None, min_map50: float | None = None) -> EvaluateResult:
        """From the folder of a finished evaluation."""
        return cls(out=out, metrics=read_document(out / FILE_NAME, Metrics), min_map=min_map, min_map50=min_map50)

    @property
    def map50(self) -> float | None:
        """COCO's mAP at IoU 0.5."""
        return self.metrics.clean_figure("map50")

    @property
    def map(self) -> float | None:
        """COCO's mAP50-95."""
        return self.metrics.clean_figure("map")

    @property
    def fires_caught(self) -> float | None:
        """The share of the images with fire that are flagged."""
        share = self.metrics.rates.fires_caught
        return share.share if share else None

    @property
    def false_alarms(self) -> float | None:
        """The share of the fire-free images, negatives included, that are flagged."""
        share = self.metrics.rates.false_alarms
        return share.share if share else None

    @property
    def report(self) -> Path | None:
        return self.out / REPORT if self.metrics.intervals else None

    def check(self) -> None:
        self.metrics.require("map", self.min_map)
        self.metrics.require("map50", self.min_map50)

    def figures(self) -> dict[str, float | None]:
        clean = self.metrics.clean_protocols
        names = sorted(self.metrics.protocols, key=lambda name: name != "coco")
        return {name: clean[name].map if clean else None for name in names}


@dataclass(frozen=True)
class _Gathered:
    inputs: Inputs
    split: str
    leaks: Leaks
    settings: Settings
    means: Callable[[], Means]  # only a report needs them


def main(config: Config, run: Run, leave_out: Collection[Path] = ()) -> EvaluateResult | Result:
    """`leave_out` names negatives that the caller has already set aside. A shard gives a bare Result."""
    gathered = _from_model(config, run.out, leave_out) if config.model else _from_files(config)
    if gathered is None:
        return Result(out=run.out)
    evaluation = assess(gathered.inputs, gathered.leaks, gathered.split, gathered.settings)
    evaluation.scored.save(run.out)
    worked, advice = None, None
    if config.table:
        worked = worked_table(evaluation, class_index(config.table, gathered.inputs.labels.names) or 0)
        worked.table.write_csv(run.out / WORKED_TABLE)
    if config.report:
        from pipeline.report.making import make_report

        context = _context(config, run, gathered.means())
        evaluation, advice = make_report(evaluation, config.protocols, worked, context, run.out / REPORT)
    write_document(run.out / FILE_NAME, evaluation.metrics)
    return EvaluateResult(
        out=run.out,
        metrics=evaluation.metrics,
        aims=Aims.of(config.rule),
        advice=advice,
        worked=worked,
        min_map=config.min_map,
        min_map50=config.min_map50,
    )


def _from_files(config: Config) -> _Gathered:
    assert config.dataset and config.predictions
    data = Data.open(config.dataset, with_images=False)
    split = data.choose(config.split)
    labels, boxes = read_and_join(config.predictions, data.read(split), config.reading, config.renames)
    if labels.is_normalised and config.inclusive_pixels:
        raise InputError("inclusive_pixels needs the images' sizes. Put the images beside the labels.")
    settings = _settings(config, labels.names)
    inputs = from_saved(labels, boxes, config.negatives, config.renames)
    burning = images_with(labels.boxes, len(labels), settings.alarming)
    means = partial(
        Means, has_train="train" in data.splits, takes_budget=not burning.all(), takes_recall=bool(burning.any())
    )
    return _Gathered(inputs, split, _leaks(config, data, split, labels, None), settings, means)


def _from_model(config: Config, out: Path, leave_out: Collection[Path]) -> _Gathered | None:
    from pipeline.evaluation.negatives import unseen_negatives
    from pipeline.evaluation.trial import Choices, Trial, joined_labels, write_predictions
    from pipeline.inference.predicting import LEAST_CONFIDENCE, predict

    assert config.model
    data = Data.open(config.dataset) if config.dataset else None
    split = data.choose(config.split) if data else ""
    labels = data.read(split) if data else LabelSet([], [], np.zeros((0, 2), np.int64), [], Boxes())
    detector = config.detector(LEAST_CONFIDENCE)
    settings = _settings(config, joined_labels(labels, detector.names, config.renames).names)
    negatives, notes = unseen_negatives(config.negatives, detector.model, config.model, leave_out, not config.leaks)
    if config.shard is not None:
        part = labels.take(np.arange(config.shard, len(labels), config.shards))
        write_predictions(part, predict(detector, part.image_paths()), detector.names, out)
        return None
    choices = Choices(
        config.rule, settings.alarming, settings.given_thresholds, config.alarm_threshold, config.second_look
    )
    trial = Trial(detector, data, split, labels, config.renames, choices)
    leaks = _leaks(config, data, split, labels, detector.model.seen)
    shards = [out / "shards" / str(shard) / jsonl.FILE_NAME for shard in range(config.shards) if config.shards > 1]
    inputs = trial.run(config.model, negatives, shards, out)
    return _Gathered(replace(inputs, notes=inputs.notes + notes), split, leaks, settings, trial.means)


def _settings(config: Config, names: Sequence[str]) -> Settings:
    """Refuses a key that names a class that isn't there."""
    require_classes([config.table] if config.table else [], names, "table")
    given = config.thresholds(list(names))
    require_classes(given, names, "class_conf")
    protocols: list[str] = list(config.protocols)
    if config.report or config.min_map is not None or config.min_map50 is not None:
        protocols.append("coco")
    return Settings(
        protocols=list(dict.fromkeys(protocols)),
        iou=config.iou,
        inclusive_pixels=config.inclusive_pixels,
        classes=config.classes,
        rule=config.rule,
        given_thresholds=for_dataset(given, list(given), names, {}),
        alarming=fire_classes(names, config.fire_classes, strict=False),
    )


def _leaks(config: Config, data: Data | None, split: str, labels: LabelSet, seen: SeenImages | None) -> Leaks:
    if data is None:
        return Leaks.unchecked(labels, "there is no dataset")
    if not config.leaks:
        return Leaks.unchecked(labels)
    return find_leaks(data, split, labels, seen, config.model, groups_needed=config.report)


def _context(config: Config, run: Run, means: Means) -> Context:
    from pipeline.report.advice import Context
    from pipeline.report.commands import Asked

    defaults = compose_config("evaluate")
    keys = recorded(config, Config, {})
    asked = Asked({key: value for key, value in keys.items() if key not in NOT_REPEATED and value != defaults[key]})
    run.note()  # the versions of what has been loaded since
    return Context(run.out, asked, means, run.record, read_crosscheck(run.out))
