"""The detector: a model, its settings, and the Predictors that run it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from pipeline.boxes import Array, Boxes, Merging
from pipeline.data.classes import name_key, require_classes
from pipeline.errors import InputError
from pipeline.inference.model import Model
from pipeline.inference.runtimes import choose_runtime
from pipeline.inference.streaming import map_frames
from pipeline.inference.tiles import MODES, Tiled, proposal_thresholds
from pipeline.inference.whole_view import WholeView
from pipeline.metrics.operating import DEFAULT_CONFIDENCE

Item = TypeVar("Item")
PROPOSALS = Merging(0.5)  # a tile's boxes only say where to look, so voting would be wasted
log = logging.getLogger(__name__)


class Detector:
    """Finds boxes in frames. Safe to call from several threads.

    A frame is a (height, width, 3) uint8 array in BGR order; anything else raises ValueError. Its `Boxes` are
    x1, y1, x2, y2 in its own pixels, clipped to it, best first, and their `classes` index `names`.

    Args:
        model: A .pt checkpoint, an export folder, a run's folder, or an .onnx file in the standard YOLO form.
        imgsz: The long side of the network's input, rounded up to its stride. By default the model's own.
        conf: The least confidence: one number, or one for each class name. A class that is left out gets the
            threshold stored with the model, or else 0.25.
        iou: Plain NMS at this overlap. By default, the merging stored with the model, or else NMS at 0.7.
        max_det: The most boxes in a frame.
        device: `auto`, `cpu`, `mps` or a CUDA index.
        runtime: `auto` for the one that `export` chose, or a name from docs/export.md.
        tiles: Whether to look at overlapping parts of a frame too: True, False, or `auto` for above 1080p.

    Attributes:
        names: The classes.
        thresholds: (classes,) the least confidence of each.
        model, imgsz, merging, tiles, runtime_name, device: What the arguments came to.

    Raises:
        InputError: The model can't be opened, or an argument doesn't suit it or this machine.
    """

    def __init__(
        self,
        model: str | Path | Model,
        *,
        imgsz: int | None = None,
        conf: float | Mapping[str, float] | None = None,
        iou: float | Merging | None = None,
        max_det: int = 300,
        device: str = "auto",
        runtime: str = "auto",
        tiles: bool | str = "auto",
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.open(model)
        self.names = self.model.names
        self.imgsz = input_size(self.model, imgsz)
        self.thresholds = self._thresholds(conf)
        self.merging = Merging(iou) if isinstance(iou, int | float) else iou or self.model.manifest.merging
        self.tiles = _tile_mode(tiles)
        self._runtime, self.device = choose_runtime(self.model, runtime, str(device))
        self.runtime_name = self._runtime.name
        self._max_det = max_det
        self._views: dict[bool, WholeView] = {}
        self._predictors: dict[tuple[bool, str], Tiled] = {}
        self._lock = threading.Lock()

    def __call__(self, frame: Array) -> Boxes:
        """One frame's boxes, as soon as possible."""
        return self.predictor(parallel=False)([frame])[0]

    def stream(self, frames: Iterable[Array]) -> Iterator[tuple[Array, Boxes]]:
        """Each frame with its boxes, in order, at the highest rate. It reads ahead, so give each its own array."""
        return ((frame, boxes) for frame, _, boxes in self.map(frames, lambda frame: frame))

    def map(
        self, items: Iterable[Item], load: Callable[[Item], Array | None]
    ) -> Generator[tuple[Item, Array | None, Boxes], None, None]:
        """As `stream`, with `load` on the worker threads. Yields item, frame and boxes; a frame may be None."""
        return map_frames(self.predictor(parallel=True), items, load)

    def predictor(self, parallel: bool, tiles: bool | str | None = None) -> Tiled:
        """The Predictor behind these calls, optionally with another `tiles`. All of them share the network.

        `parallel` gives each core its own frame, for throughput. Otherwise all cores share one, for latency.
        """
        mode = self.tiles if tiles is None else _tile_mode(tiles)
        view = self.whole_view(parallel)
        with self._lock:
            if (parallel, mode) not in self._predictors:
                proposer = replace(view, thresholds=proposal_thresholds(self.thresholds), merging=PROPOSALS)
                self._predictors[parallel, mode] = Tiled(view, self.imgsz, mode, self._max_det, proposer)
            return self._predictors[parallel, mode]

    def whole_view(self, parallel: bool) -> WholeView:
        """The Predictor without tiles. The runtime starts on the first call."""
        with self._lock:
            if parallel not in self._views:
                backend = self._runtime.start(self.model, self.device, self.imgsz, parallel)
                view = WholeView(self.model, backend, self.imgsz, self.thresholds, self.merging, self._max_det)
                self._views[parallel] = view
            return self._views[parallel]

    def _thresholds(self, conf: float | Mapping[str, float] | None) -> Array:
        if isinstance(conf, int | float):
            return np.full(len(self.names), float(conf))
        require_classes(conf or {}, self.names, "conf")
        manifest = self.model.manifest
        given = {name_key(name): value for name, value in (conf or {}).items()}
        own = manifest.thresholds.per_class if manifest.thresholds else {}
        stored = {name_key(name): value for name, value in own.items()}
        if stored.keys() - given.keys() and self.imgsz != input_size(self.model, None):
            log.warning(
                f"the model's thresholds were chosen at imgsz={manifest.imgsz}, and may not suit imgsz={self.imgsz}. "
                f"Choose them again with `firesight export imgsz={self.imgsz}`, or give conf=."
            )
        chosen = stored | given
        return np.array([chosen.get(name_key(name), DEFAULT_CONFIDENCE) for name in self.names])


def input_size(model: Model, imgsz: int | None) -> int:
    """The long side that the network will see, for `imgsz=` or by default."""
    manifest = model.manifest
    if manifest.canvas:
        if imgsz not in (None, manifest.imgsz):
            raise InputError(f"{model.weights} takes only imgsz={manifest.imgsz}. Leave imgsz= out.")
        return manifest.imgsz
    size = imgsz or manifest.imgsz
    return size + -size % max(manifest.strides)


def _tile_mode(tiles: bool | str) -> str:
    mode = str(tiles).lower()
    if mode not in MODES:
        raise InputError(f"tiles={tiles} is unknown. Choose from {', '.join(MODES)}.")
    return mode
