"""Scores and times each runtime of a model, for `export` to choose from."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.boxes import Array
from pipeline.data.images import read_image
from pipeline.data.labelset import LabelSet
from pipeline.evaluation.calibration import Validation, ValScore
from pipeline.inference import Detector
from pipeline.inference.manifest import Portable, Variant
from pipeline.inference.model import Model
from pipeline.inference.predicting import LEAST_CONFIDENCE
from pipeline.inference.runtimes import RUNTIMES, Runtime
from pipeline.inference.tiles import wants_tiles
from pipeline.inference.timing import frame_rates
from pipeline.yolo.devices import device_kind

TIMED_IMAGES = 32


@dataclass(frozen=True)
class Measured:
    variants: dict[str, Variant]  # by runtime, the exact one first
    scores: dict[str, ValScore]

    def fastest(self, cpu_only: bool = False) -> str:
        """Among the accurate ones."""
        allowed = {
            name: variant.fps
            for name, variant in self.variants.items()
            if variant.accurate and (variant.device == "cpu" or not cpu_only)
        }
        return max(allowed, key=allowed.__getitem__)


def measure_runtimes(model: Model, val: Validation, device: str, map_loss: float, map50_loss: float) -> Measured:
    """Every runtime that suits the CPU or `device`. One is accurate if it loses no more than this to the first."""
    frames = _frames_of_one_size(val.labels)
    measured = Measured({}, {})
    for runtime, on in _candidates(device):
        runtime.write(model)
        scorer = Detector(model, conf=LEAST_CONFIDENCE, runtime=runtime.name, device=on, tiles=False)
        score = measured.scores[runtime.name] = val.run(scorer, runtime.name)
        exact = next(iter(measured.scores.values()))
        accurate = exact.map - score.map <= map_loss and exact.map50 - score.map50 <= map50_loss
        timed = Detector(model, runtime=runtime.name, device=on).whole_view(parallel=True)
        fps, network_fps = frame_rates(timed, frames, on_gpu=on != "cpu")
        measured.variants[runtime.name] = Variant(on, score.map50, score.map, fps, network_fps, accurate)
    return measured


def delivered_score(model: Model, val: Validation, device: str, untiled: ValScore) -> ValScore:
    """The score with default keys. That is `untiled`, unless val has images that are large enough for tiles."""
    if not any(wants_tiles("auto", size.max(), model.manifest.imgsz) for size in val.labels.sizes):
        return untiled
    return val.run(Detector(model, conf=LEAST_CONFIDENCE, device=device), "With tiles")


def score_portable(path: Path, val: Validation) -> Portable:
    """Of the file alone, as `model=` would open it."""
    score = val.run(Detector(path, conf=LEAST_CONFIDENCE, tiles=False), path.name)
    return Portable(score.map50, score.map)


def _candidates(device: str) -> Iterator[tuple[Runtime, str]]:
    for runtime in RUNTIMES.values():
        on = "cpu" if "cpu" in runtime.tried_on else device
        if device_kind(on) in runtime.tried_on and runtime.is_available():
            yield runtime, on


def _frames_of_one_size(labels: LabelSet) -> list[Array]:
    """Of the commonest size, since a camera gives only one."""
    size = Counter(map(tuple, labels.sizes.tolist())).most_common(1)[0][0]
    paths = labels.image_paths()
    return [read_image(paths[at]) for at in np.flatnonzero((labels.sizes == size).all(axis=1))[:TIMED_IMAGES]]
