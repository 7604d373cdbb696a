"""ONNX Runtime on a CPU: the shortened network, or a file in the standard YOLO form."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.boxes import Array, Boxes
from pipeline.inference.letterbox import Letterbox, canvases
from pipeline.inference.libraries import import_onnxruntime
from pipeline.inference.model import BOX_BRANCH, ONNX, Model
from pipeline.inference.runtimes.backend import Backend, Cutoffs, from_table
from pipeline.inference.runtimes.decoding import Decoder
from pipeline.inference.standard_onnx import as_table, layout_of
from pipeline.machine import cpu_count


def start(model: Model, device: str, imgsz: int, parallel: bool) -> Backend:
    return Standard(model, parallel) if model.is_standard_onnx else Shortened(model, parallel)


class _Session:
    batch = 1

    def __init__(self, path: Path, parallel: bool) -> None:
        onnxruntime = import_onnxruntime()
        self.threads = cpu_count() if parallel else 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if parallel else cpu_count()
        self._session: Any = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])

    def expect(self, canvas: tuple[int, int]) -> None:
        """Every shape runs at the same speed."""


class Shortened(_Session):
    def __init__(self, model: Model, parallel: bool) -> None:
        with model.reading(ONNX) as path:
            super().__init__(path, parallel)
        with model.reading(BOX_BRANCH) as path:
            self._decode = Decoder(model.manifest.strides, path)

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        return self._decode(self.forward(canvases(frames, letterboxes)), cutoffs)

    def forward(self, canvases: Array) -> Sequence[Array]:
        return self._session.run(None, {"images": canvases})


class Standard(_Session):
    def __init__(self, model: Model, parallel: bool) -> None:
        super().__init__(model.checked_weights(), parallel)
        self._layout = layout_of(self._session, model.weights)

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        output = self.forward(canvases(frames, letterboxes))
        return [from_table(as_table(output[0], self._layout), cutoffs)]

    def forward(self, canvases: Array) -> Array:
        layout = self._layout
        planes: Array = np.ascontiguousarray(canvases[..., ::-1].transpose(0, 3, 1, 2), layout.dtype)
        planes /= 255
        if layout.batch > 1:  # the file takes no fewer
            planes = planes.repeat(layout.batch, axis=0)
        return self._session.run(None, {layout.input_name: planes})[0]
