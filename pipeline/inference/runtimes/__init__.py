"""The table of runtimes, and the choice among them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pipeline.errors import InputError
from pipeline.inference.model import OPENVINO, OPENVINO_INT8, Model
from pipeline.inference.runtimes import on_onnx, on_openvino, on_tensorrt, on_torch
from pipeline.inference.runtimes.backend import Backend
from pipeline.yolo.devices import device_kind, resolve_device

CPU, CUDA, ANY = ("cpu",), ("cuda",), ("cpu", "cuda", "mps")


@dataclass(frozen=True)
class Runtime:
    name: str
    start: Callable[[Model, str, int, bool], Backend]  # from a model, a device, imgsz, and `parallel`
    runs_on: tuple[str, ...]  # kinds of device
    tried_on: tuple[str, ...]  # those on which `export` measures it
    is_available: Callable[[], bool] = lambda: True  # whether `export` finds what it needs on this machine
    write: Callable[[Model], None] = lambda model: None  # adds its own file to an export folder


RUNTIMES = {
    runtime.name: runtime
    for runtime in (
        Runtime("openvino-fp32", partial(on_openvino.start, OPENVINO, False), CPU, CPU),
        Runtime("openvino-16bit", partial(on_openvino.start, OPENVINO, True), CPU, CPU, on_openvino.has_16_bits),
        Runtime("openvino-int8", partial(on_openvino.start, OPENVINO_INT8, False), CPU, CPU),
        Runtime("onnx", on_onnx.start, CPU, CPU),
        Runtime("torch-fp32", partial(on_torch.start, half=False), ANY, ("mps",)),
        Runtime("torch-fp16", partial(on_torch.start, half=True), CUDA, CUDA),
        Runtime("torch-graph", on_torch.start_graphed, ("cpu", "cuda"), ()),
        Runtime("tensorrt", on_tensorrt.start, CUDA, CUDA, on_tensorrt.is_available, on_tensorrt.write),
    )
}
EXACT_ON_CPU, EXACT_IN_TORCH, FOR_STANDARD_ONNX = "openvino-fp32", "torch-fp32", "onnx"


def choose_runtime(model: Model, name: str, device: str) -> tuple[Runtime, str]:
    """The runtime and resolved device for `runtime=` and `device=`.

    `auto` is the export's measured choice where the device allows it. Anything unmeasured runs in full precision.
    """
    if name != "auto" and name not in RUNTIMES:
        raise InputError(f"runtime={name} is unknown. Choose from auto, {', '.join(RUNTIMES)}.")
    if model.is_standard_onnx:
        if name not in ("auto", FOR_STANDARD_ONNX):
            raise InputError(f"{model.weights} is an ONNX file, which runs only with runtime={FOR_STANDARD_ONNX}.")
        name = FOR_STANDARD_ONNX
    wanted = RUNTIMES.get(model.manifest.runtime or "") if name == "auto" else RUNTIMES[name]
    if wanted and wanted.runs_on == CPU and device == "auto":
        return wanted, "cpu"  # without importing torch to look for a GPU
    device = resolve_device(device)
    kind = device_kind(device)
    if name != "auto":
        if kind not in RUNTIMES[name].runs_on:
            raise InputError(f"runtime={name} runs on {' or '.join(RUNTIMES[name].runs_on)}, not on device={device}.")
        return RUNTIMES[name], device
    if wanted and kind in wanted.tried_on:
        return wanted, device
    if kind == "cpu":
        return RUNTIMES.get(model.manifest.cpu_runtime or "", RUNTIMES[EXACT_ON_CPU]), device
    return RUNTIMES[EXACT_IN_TORCH], device
