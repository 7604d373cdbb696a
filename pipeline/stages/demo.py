"""`demo`: the whole pipeline on drawn scenes, offline."""

import logging
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from pipeline.config.hints import Count, Seed, Side
from pipeline.config.keys import CommonKeys, DeviceKeys
from pipeline.config.request import defaults
from pipeline.footage.pictures import ANNOTATED
from pipeline.runs import Result, Run
from pipeline.stages import detect
from pipeline.stages import run as pipeline

# From random weights, in a few hundred steps.
OPTIONS = {"lr0": 0.003, "nbs": 16, "warmup_epochs": 1, "lrf": 0.05, "mosaic": 0.0, "scale": 0.2}
VIDEO = "fire.mp4"
FRAMES, RATE = 100, Fraction(25)
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Config(DeviceKeys, CommonKeys):
    images: Count
    epochs: Count
    imgsz: Side
    seed: Seed


@dataclass(frozen=True, kw_only=True)
class DemoResult(Result):
    """`run` is the pipeline on the drawn scenes, and `detection` its model on a drawn video."""

    run: pipeline.RunResult
    detection: detect.DetectResult

    @property
    def video(self) -> Path:
        """With the model's boxes drawn in."""
        return self.detection.out / ANNOTATED / VIDEO

    def check(self) -> None:
        self.run.check()
        self.detection.check()


def main(config: Config, run: Run) -> DemoResult:
    log.info("== Draw scenes")
    data = _draw(config, run.out / "scenes")
    sizes = {"epochs": config.epochs, "imgsz": config.imgsz, "seed": config.seed, "device": config.device}
    keys = {"data": [str(data)], "model": "yolov8n.yaml", "options": OPTIONS, "second_look": "false", **sizes}
    stages = pipeline.run_stages(defaults("run", pipeline.Config, **keys), run)
    run.show(stages)
    log.info("\n== Detect")
    video = _film(config, data.parent / VIDEO)  # only now, or the audit would name it as a file that it didn't use
    settings = defaults("detect", detect.Config, model=run.out, source=str(video), device=config.device)
    return DemoResult(out=run.out, run=stages, detection=detect.main(settings, run.inside("detect")))


def _draw(config: Config, folder: Path) -> Path:
    """Returns the dataset's data.yaml."""
    from pipeline.data.scenes import write_scenes

    held_out = max(config.images // 6, 4)
    return write_scenes(folder, {"train": config.images, "val": held_out, "test": held_out}, 256, config.seed)


def _film(config: Config, path: Path) -> Path:
    from pipeline.data.scenes import film
    from pipeline.video.writer import VideoWriter

    with VideoWriter(path, RATE) as writer:
        for frame in film(FRAMES, 480, 360, config.seed):
            writer.write(frame)
    return path
