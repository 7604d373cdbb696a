"""The network with its decoder on an NVIDIA GPU in FP16, through ONNX Runtime's TensorRT provider."""

import logging
from collections.abc import Sequence
from importlib import metadata
from importlib.util import find_spec
from typing import Any

from pipeline.boxes import Array, Boxes
from pipeline.errors import InputError
from pipeline.files import building, cache_folder
from pipeline.inference.letterbox import Letterbox, canvases
from pipeline.inference.libraries import import_onnxruntime
from pipeline.inference.model import DECODED_ONNX, Model
from pipeline.inference.runtimes.backend import Cutoffs, from_table
from pipeline.yolo.devices import first_gpu

PROVIDER = "TensorrtExecutionProvider"
INSTALL = "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu tensorrt"
log = logging.getLogger(__name__)


def obstacle() -> str | None:
    """Why TensorRT can't run here, with the fix; or None."""
    installed = {name for name in ("onnxruntime", "onnxruntime-gpu") if any(metadata.distributions(name=name))}
    if len(installed) > 1:
        return f"onnxruntime and onnxruntime-gpu overwrite each other's files. Keep one: {INSTALL}"
    if find_spec("tensorrt") is None or PROVIDER not in import_onnxruntime().get_available_providers():
        return f"it needs onnxruntime-gpu in place of onnxruntime, and tensorrt: {INSTALL}"
    return None


def is_available() -> bool:
    reason = obstacle()
    if reason:
        log.info("TensorRT is not tried: %s", reason)
    return reason is None


def write(model: Model) -> None:
    from pipeline.yolo.network import Network

    Network(model.checkpoint()).write_decoded(model.folder / DECODED_ONNX)


def provider_options(model: Model, device: str, imgsz: int) -> dict[str, Any]:
    """One engine serves every canvas up to `imgsz`. Without a profile, each new shape would rebuild it for minutes."""
    stride = max(model.manifest.strides)
    wide = round(imgsz * 9 / 16)
    # ONNX Runtime names an engine after its file and tensors, which every model shares.
    engines = cache_folder("tensorrt") / f"{model.manifest.sha256[:24]}-{imgsz}"
    engines.mkdir(exist_ok=True)
    return {
        "device_id": first_gpu(device),
        "trt_fp16_enable": True,
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(engines),
        "trt_profile_min_shapes": f"images:1x{stride}x{stride}x3",
        "trt_profile_opt_shapes": f"images:1x{wide + -wide % stride}x{imgsz}x3",
        "trt_profile_max_shapes": f"images:1x{imgsz}x{imgsz}x3",
    }


def start(model: Model, device: str, imgsz: int, parallel: bool) -> "Decoded":
    if reason := obstacle():
        raise InputError(f"runtime=tensorrt can't run: {reason}")
    if not (model.folder / DECODED_ONNX).is_file():  # a checkpoint, or an export that didn't try TensorRT
        folder = cache_folder("tensorrt") / model.manifest.sha256[:24]
        if not folder.is_dir():
            with building(folder) as draft:
                write(Model(draft, model.weights, model.manifest))
        model = Model(folder, model.weights, model.manifest)
    import tensorrt  # noqa: F401  # loads the libraries that the provider links to

    providers = [(PROVIDER, provider_options(model, device, imgsz)), "CUDAExecutionProvider"]
    session = import_onnxruntime().InferenceSession(str(model.file(DECODED_ONNX)), providers=providers)
    if PROVIDER not in session.get_providers():  # it has fallen back to another provider
        raise InputError("TensorRT didn't start; its version must suit onnxruntime-gpu. Or use runtime=torch-fp16.")
    return Decoded(session, parallel)


class Decoded:
    """A session of the network that gives six numbers for each cell, so that no feature map leaves the GPU."""

    batch = 1

    def __init__(self, session: Any, parallel: bool) -> None:
        self._session = session
        self.threads = 2 if parallel else 1  # one letterboxes while the other waits

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        return [from_table(table, cutoffs) for table in self.forward(canvases(frames, letterboxes))]

    def expect(self, canvas: tuple[int, int]) -> None:
        """The engine's profile covers every canvas."""

    def forward(self, canvases: Array) -> Array:
        return self._session.run(None, {"images": canvases})[0]
