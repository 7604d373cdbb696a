"""`train`: stage the data, then fine-tune."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from pipeline.config.hints import Count, Location, Side
from pipeline.config.keys import (
    DeviceKeys,
)
from pipeline.errors import InputError
from pipeline.files import read_json
from pipeline.runs import Result, Run, is_leader
from pipeline.stages import prepare
from pipeline.yolo.devices import resolve_device
from pipeline.yolo.options import check_options, with_effect
from pipeline.yolo.weights import find_weights


@dataclass(frozen=True, kw_only=True)
class Config(prepare.Config, DeviceKeys):
    model: Location
    epochs: Count
    imgsz: Side
    batch: Count
    hardest: Count | None
    hardest_for: Path | None
    resume: Path | None
    options: dict[str, Any]

    CHANGEABLE_ON_RESUME: ClassVar[tuple[str, ...]] = ("device",)

    def __post_init__(self) -> None:
        check_options(self.options)
        if (self.hardest or self.hardest_for) and not (self.negatives and self.hardest):
            raise InputError("hardest= picks among negatives=, so give both.")
        if self.imgsz < 64:
            raise InputError("Training needs imgsz=64 or more.")


def main(config: Config, run: Run) -> Result:
    device = resolve_device(config.device)
    with_effect(config.options, 1, device)
    weights = "" if (run.out / "last.pt").exists() else run.record.weights or find_weights(config.model)
    if not is_leader():
        while not (run.out / "audit.json").exists():
            time.sleep(0.5)
        _fit(config, run, weights, device)
        return Result(out=run.out)
    _check_start(config, weights)
    run.note(weights=weights or run.record.weights)
    if not (run.out / "audit.json").exists():
        shutil.rmtree(run.out / "dataset", ignore_errors=True)
        prepare.prepare(config, run, _hardest(config, weights) if config.hardest else config.negatives)
    _summarise(_fit(config, run, weights, device), run)
    return Result(out=run.out)


def _check_start(config: Config, weights: str) -> None:
    from pipeline.yolo import checkpoints, trainer

    trainer.check_values(config.options)
    if weights.lower().endswith(".pt"):
        checkpoints.load(weights)


def _fit(config: Config, run: Run, weights: str, device: str) -> list[dict[str, float]]:
    from pipeline.yolo.trainer import train

    class_count = len(read_json(run.out / "audit.json")["classes"])
    sizes = {"epochs": config.epochs, "imgsz": config.imgsz, "batch": config.batch, "seed": config.seed}
    return train(run.out, weights, device, class_count, config.options, **sizes)


def _hardest(config: Config, weights: str) -> list[Path]:
    """The fire-free images on which the model is most sure that it sees fire."""
    import numpy as np

    from pipeline.data.classes import fire_classes
    from pipeline.data.images import find_images
    from pipeline.inference import Detector
    from pipeline.inference.predicting import LEAST_CONFIDENCE, predict
    from pipeline.metrics.operating import top_scores

    assert config.negatives is not None
    detector = Detector(config.hardest_for or weights, conf=LEAST_CONFIDENCE, device=config.device)
    paths = find_images(config.negatives.absolute())
    scores = top_scores(predict(detector, paths), len(paths), fire_classes(detector.names))
    chosen = np.argsort(-scores, kind="stable")[: config.hardest]
    print(f"Picked the {len(chosen)} hardest of {len(paths)} negatives, down to {max(scores[chosen[-1]], 0):.3f}.")
    return [paths[index] for index in sorted(chosen)]


def _summarise(history: list[dict[str, float]], run: Run) -> None:
    from pipeline.report.plots import training_curves
    from pipeline.report.tables import write_csv

    columns = list(history[-1])
    write_csv(run.out / "training.csv", columns, [[row.get(key) for key in columns] for row in history])
    training_curves(history).save(run.out)
    run.note(history=history)
    best = max(reversed(history), key=lambda row: row.get("map", -1))
    print(f"best.pt is epoch {best['epoch']}: val mAP50 {best['map50']:.3f}, mAP50-95 {best['map']:.3f}.")
