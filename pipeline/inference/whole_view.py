"""The plain Predictor: each frame is shrunk to fit the network, and its candidates are merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from pipeline.boxes import Array, Boxes, Merging
from pipeline.errors import InputError
from pipeline.inference.letterbox import Letterbox
from pipeline.inference.merging import candidate_thresholds, merge
from pipeline.inference.model import Model
from pipeline.inference.predictor import require_frame
from pipeline.inference.runtimes.backend import NO_BOXES, Backend, Cutoffs, NotANumber


@dataclass
class WholeView:
    model: Model
    backend: Backend
    imgsz: int
    thresholds: Array  # (classes,)
    merging: Merging
    max_det: int

    def __post_init__(self) -> None:
        self.names = self.model.names
        self.batch = self.backend.batch
        self.threads = self.backend.threads
        self._cutoffs = Cutoffs(self.thresholds, candidate_thresholds(self.thresholds, self.merging))

    def __call__(self, frames: Sequence[Array]) -> list[Boxes]:
        """Neighbouring frames with one canvas size run as a batch."""
        fitted = [(frame, self.letterbox(frame)) for frame in frames]
        results: list[Boxes] = []
        for _, group in groupby(fitted, key=lambda pair: pair[1].padded):
            alike = list(group)
            for start in range(0, len(alike), self.batch):
                pixels, letterboxes = zip(*alike[start : start + self.batch])
                try:
                    found = self.backend(pixels, letterboxes, self._cutoffs)
                except NotANumber:
                    raise InputError(f"{self.model.weights} gives NaN, so it can't detect. Train it again.") from None
                results += map(self._deliver, found, letterboxes)
        return results

    def _deliver(self, candidates: Boxes, letterbox: Letterbox) -> Boxes:
        if not len(candidates):
            return NO_BOXES
        boxes = merge(candidates, self.merging, self.thresholds, self.max_det)
        return Boxes(letterbox.undo(boxes.xyxy), boxes.classes, boxes.scores) if len(boxes) else NO_BOXES

    def warm_up(self, frame: Array) -> None:
        self.backend.expect(self.letterbox(frame).padded)
        self([frame])

    def letterbox(self, frame: Array) -> Letterbox:
        """How this frame fits the network. A ValueError if it is not a BGR frame."""
        require_frame(frame)
        manifest = self.model.manifest
        if manifest.canvas:
            return Letterbox.within(frame.shape[0], frame.shape[1], manifest.canvas)
        return Letterbox.fit(frame.shape[0], frame.shape[1], self.imgsz, max(manifest.strides))
