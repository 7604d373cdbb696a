"""`export`: measure every form of a model, and keep the fastest that stays accurate as its default."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.hints import Location, Share
from pipeline.config.keys import (
    CommonKeys,
    RenameKeys,
    ThresholdKeys,
)
from pipeline.config.model_keys import ModelKeys
from pipeline.errors import InputError
from pipeline.runs import Result, Run

if TYPE_CHECKING:
    from pipeline.boxes import Array
    from pipeline.inference import Detector
    from pipeline.inference.model import Model

CALIBRATION_IMAGES, TIMED_IMAGES, TIMED_SECONDS = 200, 32, 1.0


@dataclass(frozen=True, kw_only=True)
class Config(ModelKeys, RenameKeys, ThresholdKeys, CommonKeys):
    data: Location
    max_map_loss: Share
    max_map50_loss: Share


def main(config: Config, run: Run) -> Result:
    export(config, run.out)
    return Result(out=run.out)


def export(config: Config, folder: Path) -> None:
    import numpy as np

    from pipeline.data.images import read_image
    from pipeline.data.opening import Data
    from pipeline.data.predictions.joining import Predictions, join
    from pipeline.evaluation.thresholds import Rule, relabelled
    from pipeline.inference import Detector
    from pipeline.inference.predicting import LEAST_CONFIDENCE, predict
    from pipeline.inference.quantize import write_int8
    from pipeline.metrics import evaluate
    from pipeline.report.tables import print_table
    from pipeline.yolo.devices import resolve_device

    rule = Rule(config.target_recall, config.false_alarm_budget, config.fire_classes)
    device, data, source = resolve_device(config.device), Data.open(config.data), config.open_model()
    val, train = data.read("val"), data.read("train").image_paths()
    if not len(val.boxes):
        raise InputError(f"{data.path}: val has no boxes, so accuracy can't be checked.")
    imgsz = Detector(source, imgsz=config.imgsz, device="cpu").imgsz
    model = source.copy_to(folder)
    print("Calibrating INT8 on the training split.")
    write_int8(
        model, [train[at] for at in np.random.default_rng(0).permutation(len(train))[:CALIBRATION_IMAGES]], imgsz
    )

    # Timed on one frame shape, as a camera gives.
    shape = Counter(map(tuple, val.sizes.tolist())).most_common(1)[0][0]
    frames = [
        read_image(val.image_paths()[at]) for at in np.flatnonzero((val.sizes == shape).all(axis=1))[:TIMED_IMAGES]
    ]
    variants: dict[str, dict[str, Any]] = {}
    found = {}
    for runtime, on in _candidates(model, device):
        scorer = Detector(model, imgsz=imgsz, conf=LEAST_CONFIDENCE, runtime=runtime, device=on)
        predictions = Predictions(predict(scorer, val.image_paths(), runtime), model.names)
        labels, found[runtime] = join(val, predictions, config.renames)
        figures = evaluate(labels.boxes, found[runtime], labels.names, ["coco"])["coco"].figures
        exact = variants.get("openvino-fp32", figures)
        accurate = (
            exact["map"] - figures["map"] <= config.max_map_loss
            and exact["map50"] - figures["map50"] <= config.max_map50_loss
        )
        rates = _rates(Detector(model, imgsz=imgsz, runtime=runtime, device=on), frames)
        variants[runtime] = {
            "device": on,
            "map50": figures["map50"],
            "map": figures["map"],
            **rates,
            "accurate": accurate,
        }

    ranked = sorted(
        (name for name, row in variants.items() if row["accurate"]), key=lambda name: -variants[name]["fps"]
    )
    thresholds = rule.choose(labels, found[ranked[0]], "val")
    own = relabelled(thresholds["per_class"], model.names, labels.names, config.renames, back=True)
    model.save(
        imgsz=imgsz,
        runtime=ranked[0],
        cpu_runtime=next(name for name in ranked if variants[name]["device"] == "cpu"),
        variants=variants,
        thresholds=thresholds | {"per_class": own},
    )
    verdicts = {name: "" if row["accurate"] else "loses too much" for name, row in variants.items()} | {
        ranked[0]: "chosen"
    }
    rows = [
        [name, row["map50"], row["map"], round(row["fps"]), round(row["network_fps"]), verdicts[name]]
        for name, row in variants.items()
    ]
    print_table(["runtime", "val mAP50", "mAP50-95", "fps", "bare network fps", ""], rows)


def _candidates(model: Model, device: str) -> Iterator[tuple[str, str]]:
    from pipeline.inference.runtimes import RUNTIMES
    from pipeline.yolo.devices import device_kind

    for runtime in RUNTIMES.values():
        for on in dict.fromkeys(["cpu", device]):
            if device_kind(on) in runtime.tried_on and runtime.is_available():
                runtime.write(model)
                yield runtime.name, on


def _rates(detector: Detector, frames: list[Array]) -> dict[str, float]:
    detector.predictor(parallel=True).warm_up(frames[0])
    fps = _per_second(lambda: detector.stream(cycle(frames)), 1)
    return {"fps": fps, "network_fps": fps}


def _per_second(start: Callable[[], Iterator[object]], batch: int) -> float:
    results, done = start(), 0
    list(islice(results, 4 * batch))
    began = time.perf_counter()
    while time.perf_counter() - began < TIMED_SECONDS:
        done += len(list(islice(results, 4 * batch)))
    return done / (time.perf_counter() - began)
