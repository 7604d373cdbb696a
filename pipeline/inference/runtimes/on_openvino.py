"""The shortened network on a CPU, through OpenVINO."""

import threading
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pipeline.boxes import Array, Boxes
from pipeline.inference.letterbox import Letterbox, canvases
from pipeline.inference.libraries import import_openvino
from pipeline.inference.model import BOX_BRANCH, Model
from pipeline.inference.runtimes.backend import Cutoffs
from pipeline.inference.runtimes.compiled import compile_once
from pipeline.inference.runtimes.decoding import Decoder
from pipeline.machine import cpu_count

# A network compiled for one shape is faster than one that takes any, but compiling costs the time of many frames.
FRAMES_BEFORE_COMPILING = 100
MOST_SHAPES = 8
Shape = tuple[int, ...]
_FIRST_CALL = threading.Lock()


def start(file: str, half: bool, model: Model, device: str, imgsz: int, parallel: bool) -> "OpenVino":
    precision = native_16_bits() if half else None
    return OpenVino(model, file, precision or "f32", parallel)


def has_16_bits() -> bool:
    return native_16_bits() is not None


def native_16_bits() -> str | None:
    """The 16-bit format that this CPU computes natively, in OpenVINO's spelling."""
    abilities = import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return next((name.lower().replace("fp", "f") for name in ("BF16", "FP16") if name in abilities), None)


class OpenVino:
    batch = 1

    def __init__(self, model: Model, file: str, precision: str, parallel: bool) -> None:
        self.threads = cpu_count() if parallel else 1
        self._core = import_openvino().Core()
        with model.reading(file) as self._path:
            self._network = self._core.read_model(self._path)
        with model.reading(BOX_BRANCH) as path:
            self._decode = Decoder(model.manifest.strides, path)
        self._settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": str(self.threads),
            "INFERENCE_NUM_THREADS": cpu_count(),
            "ENABLE_CPU_PINNING": False,  # decoding and encoding share these cores
        }
        self._compiled: dict[Shape | None, Any] = {}
        self._seen: Counter[Shape] = Counter()
        self._lock = threading.Lock()
        self._local = threading.local()
        self._has_run = False

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        return self._decode(self.forward(canvases(frames, letterboxes)), cutoffs)

    def expect(self, canvas: tuple[int, int]) -> None:
        with self._lock:
            self._seen[1, *canvas, 3] += FRAMES_BEFORE_COMPILING

    def forward(self, canvases: Array) -> Sequence[Array]:
        """The outputs stay valid until this thread's next call."""
        if self._has_run:
            return self._infer(canvases)
        # OpenVINO sets up its NumPy bindings on first use, and deadlocks if two threads get there together.
        with _FIRST_CALL:
            outputs = self._infer(canvases)
            self._has_run = True
        return outputs

    def _infer(self, canvases: Array) -> Sequence[Array]:
        with self._lock:
            self._seen[canvases.shape] += 1
            key = self._compile_for(canvases.shape)
        requests = vars(self._local).setdefault("requests", {})
        if key not in requests:
            requests[key] = self._compiled[key].create_infer_request()
        return requests[key].infer(canvases, share_inputs=True, share_outputs=True).to_tuple()

    def _compile_for(self, shape: Shape) -> Shape | None:
        """The key of the compiled network to use: this shape, or None for the one that takes any."""
        worthwhile = self._seen[shape] >= FRAMES_BEFORE_COMPILING and len(self._compiled) < MOST_SHAPES
        key = shape if worthwhile or shape in self._compiled else None
        if key not in self._compiled:
            self._compiled[key] = self._compile(key)
        return key

    def _compile(self, shape: Shape | None) -> Any:
        if shape is None:
            return compile_once(self._core, self._network, self._path, self._settings)
        network = self._network.clone()
        network.reshape(list(shape))
        return self._core.compile_model(network, "CPU", self._settings)
