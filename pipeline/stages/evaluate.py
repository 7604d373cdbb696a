"""`evaluate`: score saved predictions or a model, and write the report."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import to_builtins

from pipeline import metrics
from pipeline.boxes import Boxes
from pipeline.config.hints import Location, Overlap
from pipeline.config.keys import (
    CommonKeys,
    MinimumKeys,
    RenameKeys,
    ShardKeys,
    SplitKeys,
    ThresholdKeys,
)
from pipeline.config.model_keys import DetectorKeys
from pipeline.data.classes import class_places, fire_classes, require_classes
from pipeline.data.labelset import describe_findings
from pipeline.data.opening import Data
from pipeline.errors import CheckFailed, InputError, examples
from pipeline.evaluation import summary
from pipeline.evaluation.inputs import from_files, from_model, predict_shard
from pipeline.evaluation.leaks import Kinship, find_kinship
from pipeline.evaluation.scored import Scored
from pipeline.evaluation.thresholds import AT_IOU_50, Rule, relabelled
from pipeline.files import write_json
from pipeline.metrics.matching import match
from pipeline.metrics.operating import DEFAULT_CONFIDENCE
from pipeline.metrics.protocols import Averaged, ProtocolName, named_protocol
from pipeline.report import tables, verdict
from pipeline.runs import Result, Run

FILE_NAME = "metrics.json"
HIGH_CUT = 0.05


@dataclass(frozen=True, kw_only=True)
class Config(DetectorKeys, SplitKeys, RenameKeys, ThresholdKeys, MinimumKeys, ShardKeys, CommonKeys):
    labels: Location | None
    predictions: Path | None
    data: Location | None
    protocols: list[ProtocolName]
    iou: Overlap
    inclusive_pixels: bool
    classes: Averaged
    class_offset: int | None
    negatives: Path | None
    table: str | None
    leaks: bool
    report: bool

    def __post_init__(self) -> None:
        if bool(self.labels) == bool(self.data) or bool(self.predictions) == bool(self.model):
            raise InputError("Give labels= and predictions=, or model= and data=. See firesight evaluate --help.")
        if not self.protocols:
            raise InputError("protocols= needs at least one of voc11, voc, area, coco and ultralytics.")
        if self.shards > 1 and not self.model:
            raise InputError("shards= splits the running of model=. Saved predictions are scored at once.")
        if self.negatives and not self.negatives.exists():
            raise InputError(f"negatives={self.negatives} doesn't exist.")


def main(config: Config, run: Run) -> Result:
    if document := evaluate(config, run):
        require_minimum(document, config.min_map, config.min_map50)
    return Result(out=run.out)


def evaluate(config: Config, run: Run, crosscheck: dict[str, Any] | None = None) -> dict[str, Any] | None:
    rule = Rule(config.target_recall, config.false_alarm_budget, config.fire_classes)
    data = Data.open(config.data or config.labels or "", with_images=bool(config.model))
    split = data.choose(config.split)
    labels = data.read(split)
    if config.shard is not None:
        predict_shard(config, labels, run.out)
        return None
    inputs = from_model(config, data, split, labels, rule, run.out) if config.model else from_files(config, labels)
    kinship = find_kinship(data, split, labels, config.report) if config.leaks else Kinship.unknown(labels)
    kinship = kinship.including(inputs.trained)
    scored, names = Scored(inputs.labels, inputs.predictions, kinship.groups), inputs.labels.names
    require_classes([config.table] if config.table else [], names, "table")
    alarming = fire_classes(names, config.fire_classes)

    def score(truth: Boxes, found: Boxes) -> dict[str, metrics.Score]:
        needs_coco = config.report or config.min_map is not None or config.min_map50 is not None
        protocols = dict.fromkeys([*config.protocols, *["coco"] * needs_coco])
        options: dict[str, Any] = {"iou": config.iou, "inclusive_pixels": config.inclusive_pixels}
        return metrics.evaluate(truth, found, names, protocols, classes=config.classes, **options)

    truth = scored.labels.boxes
    scores = score(truth, scored.predictions)
    matches = scores["coco"].matches if "coco" in scores else match(truth, scored.predictions, len(names), AT_IOU_50)
    thresholds = _thresholds(
        config, inputs.thresholds or rule.choose(scored.labels, scored.predictions, "", matches), names
    )
    per_class = np.array([thresholds["per_class"].get(name, DEFAULT_CONFIDENCE) for name in names])
    document = {
        "protocols": {name: one.as_dict() for name, one in scores.items()},
        "split": split or None,
        "images": len(labels),
        "labels": len(truth),
        "predictions": len(scored.predictions),
        "classes": config.classes,
        **inputs.facts,
        "notes": _notes(config, scored),
        "leaks": summary.leak_summary(scored, kinship.leaked, score),
        "thresholds": thresholds,
        "operating_point": summary.operating_point(scored, matches, per_class, alarming, inputs.negatives),
    }
    if scored.labels.in_shares:
        _forget_sizes(document)
    if config.table:
        single = next(
            (scores[name] for name in ("voc11", "voc", "area") if name in scores), next(iter(scores.values()))
        )
        tables.write_worked_table(scored, single.matches, class_places([config.table], list(names))[0], run.out)
    scored.save(run.out)
    if config.report:
        _report(config, run, document, scored, scores, inputs.negatives, crosscheck)
    write_json(run.out / FILE_NAME, document)
    tables.print_scores(document)
    print("\n".join(verdict.sentences(document)))
    return document


def _thresholds(config: Config, chosen: dict[str, Any], names: list[str]) -> dict[str, Any]:
    given = config.thresholds(names)
    require_classes(given, names, "class_conf")
    given = relabelled(given, list(given), names, {})
    rule = {"rule": "as given", "chosen_on": None} if given else {}
    return chosen | rule | {"per_class": chosen["per_class"] | given}


def _notes(config: Config, scored: Scored) -> list[str]:
    notes, scores, names = describe_findings(scored.labels), scored.predictions.scores, scored.labels.names
    if not config.model and len(scores) and scores.min() >= HIGH_CUT:
        notes.append(
            f"The predictions look cut at confidence {scores.min():.2f}, which lowers AP. Save them with conf=0.001."
        )
    if len(scores) and (scores.min() < 0 or scores.max() > 1):
        notes.append("Some confidences are outside 0 to 1. AP holds, but figures against confidence don't.")
    unlabelled = np.setdiff1d(np.flatnonzero(np.bincount(scored.predictions.classes)), scored.labels.boxes.classes)
    if len(unlabelled):
        treatment = "counted as 0" if config.classes == "all" else "left out of the mean; classes=all counts them as 0"
        notes.append(f"Predicted but never labelled: {examples([names[index] for index in unlabelled])} ({treatment}).")
    return notes


def _forget_sizes(document: dict[str, Any]) -> None:
    """Boxes known only as shares of their image have no size in pixels."""
    for coco in filter(None, [document["protocols"].get("coco")]):
        for figures in (coco, *coco["per_class"].values()):
            figures |= {key: None for key in figures if key.endswith(("_small", "_medium", "_large"))}


def _report(
    config: Config,
    run: Run,
    document: dict[str, Any],
    scored: Scored,
    scores: dict[str, metrics.Score],
    negatives: tuple[Boxes, int] | None,
    crosscheck: dict[str, Any] | None,
) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from pipeline.metrics.errors import find_mistakes
    from pipeline.metrics.explain import walk

    labels, coco = scored.labels, scores["coco"]
    with ThreadPoolExecutor(1) as pool:  # NumPy's work, while matplotlib's holds the interpreter
        bounds = pool.submit(summary.intervals, scored, coco)
        voc = named_protocol("voc", config.iou, config.inclusive_pixels)
        steps = pool.submit(walk, labels.boxes, scored.predictions, labels.names, None, voc, config.classes)
        from pipeline.report.evaluation_page import EvaluationPage

        mistakes = find_mistakes(labels.boxes, scored.predictions, coco.matches)
        document["mistakes"] = {
            kind: {"count": count, "map50_cost": mistakes.costs[kind]} for kind, count in mistakes.counts.items()
        }
        run.note()
        page = EvaluationPage(document, scored, coco, mistakes, negatives, to_builtins(run.record), run.out)
        document["intervals"] = bounds.result()
        document["walk"] = {name: [asdict(step) for step in path] for name, path in steps.result().items()}
    page.write(crosscheck)


def require_minimum(document: dict[str, Any], min_map: float | None, min_map50: float | None) -> None:
    for key, title, least in (("map", "mAP50-95", min_map), ("map50", "mAP50", min_map50)):
        if least is not None and (value := document["protocols"]["coco"][key] or 0) < least:
            raise CheckFailed(f"{title} is {value:.4f}, below min_{key}={least}.")
