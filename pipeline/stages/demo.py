"""`demo`: the whole pipeline on drawn scenes, offline."""

from dataclasses import dataclass
from fractions import Fraction

from pipeline.config.hints import Count, Seed, Side
from pipeline.config.keys import (
    CommonKeys,
    DeviceKeys,
)
from pipeline.config.request import defaults
from pipeline.runs import Result, Run
from pipeline.stages import detect
from pipeline.stages import run as pipeline

# From random weights, in a few hundred steps.
OPTIONS = {"lr0": 0.003, "nbs": 16, "warmup_epochs": 1, "lrf": 0.05, "mosaic": 0.0, "scale": 0.2}
FRAMES, RATE = 100, Fraction(25)


@dataclass(frozen=True, kw_only=True)
class Config(DeviceKeys, CommonKeys):
    images: Count
    epochs: Count
    imgsz: Side
    seed: Seed


def main(config: Config, run: Run) -> Result:
    from pipeline.data.scenes import film, write_scenes
    from pipeline.video.writer import VideoWriter

    print("== Draw scenes")
    held_out = max(config.images // 6, 4)
    data = write_scenes(
        run.out / "scenes", {"train": config.images, "val": held_out, "test": held_out}, 256, config.seed
    )
    video = run.out / "scenes" / "fire.mp4"
    with VideoWriter(video, RATE) as writer:
        for frame in film(FRAMES, 480, 360, config.seed):
            writer.write(frame)
    sizes = {"epochs": config.epochs, "imgsz": config.imgsz, "seed": config.seed, "device": config.device}
    pipeline.main(
        defaults(
            "run",
            pipeline.Config,
            data=[str(data)],
            model="yolov8n.yaml",
            options=OPTIONS,
            second_look="false",
            **sizes,
        ),
        run,
    )
    print("\n== Detect")
    found = run.inside("detect")
    settings = defaults("detect", detect.Config, model=run.out, source=str(video), device=config.device)
    detect.main(settings, found)
    print(f"Annotated video: {found.out / detect.ANNOTATED / video.name}")
    print("\nThis model learned from drawings, and is no use on real fires. For real data:")
    print("  firesight run data=dfire preset=gpu\n  firesight run data=fire8 resplit=true preset=laptop")
    return Result(out=run.out)
