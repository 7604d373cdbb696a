"""`export`: measure every form of a model, and keep the fastest that stays accurate as its default."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.hints import Location, Share
from pipeline.config.keys import CommonKeys, RenameKeys, SecondLookKeys, ThresholdKeys
from pipeline.config.model_keys import ModelKeys
from pipeline.runs import Result, Run

if TYPE_CHECKING:
    from pipeline.boxes import Merging
    from pipeline.inference.manifest import Portable, Variant
    from pipeline.inference.second_look.record import SecondLookRecord
    from pipeline.metrics.operating import Thresholds

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(ModelKeys, RenameKeys, ThresholdKeys, SecondLookKeys, CommonKeys):
    data: Location
    max_map_loss: Share
    max_map50_loss: Share


@dataclass(frozen=True, kw_only=True)
class ExportResult(Result):
    """`out` is the export folder, which `model=` and `Detector` accept. Scores are COCO's, on val."""

    runtime: str  # the fastest accurate one, and the folder's default
    map50: float  # of that runtime
    map: float
    fps: float
    variants: dict[str, Variant]  # every runtime that was tried
    imgsz: int
    merging: Merging
    thresholds: Thresholds
    second_look: SecondLookRecord | None  # with the alarm threshold; None if val has no fire
    portable: Path  # the ONNX file for other programs
    portable_score: Portable

    def figures(self) -> dict[str, float | None]:
        return {"val mAP50-95": self.map, "val mAP50": self.map50, "fps": self.fps}


def main(config: Config, run: Run) -> ExportResult:
    return export(config, run.out)


def export(config: Config, folder: Path) -> ExportResult:
    """Into `folder`, which becomes a model only at the very end."""
    from pipeline.data.opening import Data
    from pipeline.evaluation.alarm_calibration import calibrate_alarms
    from pipeline.evaluation.calibration import Validation, calibrate
    from pipeline.evaluation.thresholds import Rule
    from pipeline.evaluation.variants import delivered_score, measure_runtimes, score_portable
    from pipeline.inference.detector import input_size
    from pipeline.inference.portable import write_portable
    from pipeline.inference.quantize import write_int8
    from pipeline.inference.runtimes import EXACT_ON_CPU
    from pipeline.inference.second_look.encoders import find_for
    from pipeline.yolo.devices import resolve_device

    rule = Rule(config.target_recall, config.false_alarm_budget, config.fire_classes)
    device = resolve_device(config.device)
    data = Data.open(config.data)
    source = config.open_model()
    source.checkpoint()  # refuses an ONNX file
    val = Validation(data.read("val"), source.names, config.renames)
    val.check(rule, data.path)
    train = data.read("train")
    encoder = find_for(config.second_look)

    model = source.copy_to(folder).changed(imgsz=input_size(source, config.imgsz))
    calibration = calibrate(model, val, EXACT_ON_CPU, "cpu")
    model = model.changed(merging=calibration.merging, thresholds=calibration.thresholds)
    log.info("Calibrating INT8 on the training split.")
    write_int8(model, train.image_paths())
    measured = measure_runtimes(model, val, device, config.max_map_loss, config.max_map50_loss)
    runtime = measured.fastest()
    chosen = measured.variants[runtime]
    model = model.changed(runtime=runtime, cpu_runtime=measured.fastest(cpu_only=True), variants=measured.variants)
    thresholds = val.thresholds(delivered_score(model, val, chosen.device, measured.scores[runtime]), rule)
    model = model.changed(thresholds=thresholds)
    second_look, seen = calibrate_alarms(model, chosen.device, encoder, train, val, rule)
    portable = write_portable(model)
    portable_score = score_portable(portable, val)
    model.save(seen, portable=portable_score)
    return ExportResult(
        out=folder,
        runtime=runtime,
        map50=chosen.map50,
        map=chosen.map,
        fps=chosen.fps,
        variants=measured.variants,
        imgsz=model.manifest.imgsz,
        merging=calibration.merging,
        thresholds=thresholds,
        second_look=second_look,
        portable=portable,
        portable_score=portable_score,
    )
