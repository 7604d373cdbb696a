"""A detector that finds coloured rectangles, so that tests of logic need no training and no torch.

Red is fire and blue is smoke, and the brightness is the score:

    frame = draw(blank(), (40, 30, 120, 90), "fire", 0.8)
    Rectangles()([frame])                          # a Predictor, exact at any size
    model = write_model(tmp_path / "model")        # for Detector(model) and cli("detect", model=model, ...)
    running([*FIRESIGHT, "watch", f"model={model}", ...])  # this module's FIRESIGHT, in another process

Through a model, a frame is letterboxed as usual: its boxes are exact if its long side is the model's imgsz.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from pipeline.boxes import Boxes
from pipeline.files import file_digest
from pipeline.inference.letterbox import canvases
from pipeline.inference.manifest import Manifest
from pipeline.inference.model import Model
from pipeline.inference.runtimes import CPU, RUNTIMES, Runtime
from pipeline.metrics.operating import Thresholds

FIRESIGHT = [sys.executable, __file__]
NAMES = ("fire", "smoke")
CHANNELS = (2, 0, 1)  # of the first, second and third class
LEAST_SIDE = 3  # smaller specks are a codec's noise, or too far away to see


def blank(width=320, height=240):
    return np.full((height, width, 3), 90, np.uint8)


def draw(frame, xyxy, name="fire", score=0.9):
    """Paints a rectangle into the frame, and returns the frame. `name` may be a class index. Scores start at 0.1."""
    left, top, right, bottom = map(int, xyxy)
    colour = np.zeros(3, np.uint8)
    colour[CHANNELS[NAMES.index(name) if isinstance(name, str) else name]] = round(255 * score)
    frame[top:bottom, left:right] = colour
    return frame


def find(frame, class_count=2):
    rows = []
    planes = cv2.split(frame)
    for index, channel in enumerate(CHANNELS[:class_count]):
        own = planes[channel]
        others = cv2.max(*(plane for at, plane in enumerate(planes) if at != channel))
        mask = (own >= 20) & (others <= own // 3)
        if not mask.any():
            continue
        _, regions, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        for region, (left, top, width, height, _) in enumerate(stats[1:], 1):
            if min(width, height) >= LEAST_SIDE:
                inside = np.s_[top : top + height, left : left + width]
                score = np.median(own[inside][regions[inside] == region]) / 255
                rows.append((left, top, left + width, top + height, index, score))
    table = np.array(rows, float).reshape(-1, 6)
    return Boxes(table[:, :4], table[:, 4], table[:, 5]).best_first()


class Rectangles:
    """A Predictor. `shapes` lists the height and width of every frame that it was given."""

    def __init__(self, names=NAMES, conf=0.0, batch=1, threads=1):
        self.names = list(names)
        self.conf = conf
        self.batch = batch
        self.threads = threads
        self.shapes = []

    def __call__(self, frames):
        self.shapes += [frame.shape[:2] for frame in frames]
        found = [find(frame, len(self.names)) for frame in frames]
        return [boxes[boxes.scores >= self.conf] for boxes in found]

    def warm_up(self, frame):
        pass


class _Backend:
    batch = 1

    def __init__(self, model, device, imgsz, parallel):
        self.threads = 2 if parallel else 1
        self.class_count = len(model.names)

    def __call__(self, frames, letterboxes, cutoffs):
        found = self.forward(canvases(frames, letterboxes))
        return [boxes[boxes.scores >= cutoffs.candidate[boxes.classes]] for boxes in found]

    def expect(self, canvas):
        pass

    def forward(self, canvases):
        return [find(canvas, self.class_count) for canvas in canvases]


RUNTIMES["scripted"] = Runtime("scripted", _Backend, runs_on=CPU, tried_on=())


def write_model(folder, names=NAMES, imgsz=320, thresholds=None, **more):
    """An export folder that runs on rectangles. `thresholds` is by name; `more` goes to Model.save."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    weights = folder / "weights.pt"
    weights.write_text(f"rectangles of {list(names)}", encoding="utf-8")
    stored = Thresholds("best F1", "val", thresholds) if thresholds else None
    manifest = Manifest(list(names), imgsz, [8, 16, 32], file_digest(weights), stored)
    Model(folder, weights, manifest).save(runtime="scripted", cpu_runtime="scripted", **more)
    return folder


if __name__ == "__main__":
    from pipeline.cli import main

    sys.exit(main(sys.argv[1:]))
