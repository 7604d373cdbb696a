"""The engines that run the network without torch."""

import sys
import threading
from collections import Counter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from pipeline.boxes import Array
from pipeline.files import cache_folder
from pipeline.machine import cpu_count
from pipeline.privacy import silence_libraries

# A network compiled for one shape is faster than one that takes any, but compiling costs the time of many frames.
FRAMES_BEFORE_COMPILING, MOST_SHAPES = 100, 8


class Runtime(Protocol):
    batch: int  # frames that it pays to run together
    threads: int  # calls that it pays to make at once

    def __call__(self, images: Array) -> list[Array]:
        """(batch, height, width, 3) uint8 -> outputs that stay valid until this thread's next call."""


def import_openvino() -> ModuleType:
    """With its model converter, which is half of the import's time, put off until it is called."""
    silence_libraries()
    if "openvino" not in sys.modules:
        sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
        try:
            import openvino
        finally:
            del sys.modules["openvino.tools.ovc"]
        openvino.convert_model = lambda *args, **options: import_module("openvino.tools.ovc").convert_model(
            *args, **options
        )
    import openvino

    return openvino


def half_precision() -> str | None:
    """The 16-bit format that this CPU computes natively, in OpenVINO's spelling."""
    abilities = import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return "bf16" if "BF16" in abilities else "f16" if "FP16" in abilities else None


class OpenVinoRuntime:
    def __init__(self, path: Path, precision: str, parallel: bool) -> None:
        """`parallel` gives each core its own frame, for throughput. Otherwise all cores share one, for latency."""
        self._openvino = import_openvino()
        self._core, self._path, cores = self._openvino.Core(), path, cpu_count()
        self.batch, self.threads = 1, cores if parallel else 1
        self._settings = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": str(self.threads),
            "INFERENCE_NUM_THREADS": cores,
            "ENABLE_CPU_PINNING": False,  # decoding and encoding share these cores
        }
        self._compiled: dict[tuple[int, ...] | None, Any] = {}
        self._seen: Counter[tuple[int, ...]] = Counter()
        self._lock, self._local = threading.Lock(), threading.local()

    def expect(self, shape: tuple[int, ...]) -> None:
        """Many frames of this shape are coming."""
        with self._lock:
            self._seen[shape] += FRAMES_BEFORE_COMPILING
            self._choose(shape)

    def _choose(self, shape: tuple[int, ...]) -> tuple[int, ...] | None:
        """The shape of the compiled network to use, or None for the one that takes any."""
        worthwhile = self._seen[shape] >= FRAMES_BEFORE_COMPILING and len(self._compiled) < MOST_SHAPES
        key = shape if worthwhile or shape in self._compiled else None
        if key not in self._compiled:
            model = self._core.read_model(self._path)
            if key:
                model.reshape(list(key))
            self._compiled[key] = self._core.compile_model(model, "CPU", self._settings)
        return key

    def __call__(self, images: Array) -> list[Array]:
        with self._lock:
            self._seen[images.shape] += 1
            key = self._choose(images.shape)
        requests = self._local.__dict__.setdefault("requests", {})
        if key not in requests:
            requests[key] = self._compiled[key].create_infer_request()
        return list(requests[key].infer(images, share_inputs=True, share_outputs=True).to_tuple())


class OnnxRuntime:
    def __init__(self, path: Path, parallel: bool, tensorrt_device: int | None = None) -> None:
        silence_libraries()
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.batch, self.threads = 1, cpu_count() if parallel else 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if parallel else cpu_count()
        providers: list[Any] = ["CPUExecutionProvider"]
        if tensorrt_device is not None:
            engines = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache_folder("tensorrt"))}
            providers = [(TENSORRT, {"device_id": tensorrt_device, "trt_fp16_enable": True, **engines})]
        self._session = onnxruntime.InferenceSession(str(path), options, providers)

    def __call__(self, images: Array) -> list[Array]:
        return self._session.run(None, {"images": images})


TENSORRT = "TensorrtExecutionProvider"


def has_tensorrt() -> bool:
    silence_libraries()
    import onnxruntime

    return TENSORRT in onnxruntime.get_available_providers() and find_spec("tensorrt") is not None
