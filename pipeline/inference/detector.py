"""The detector: one letterbox and one decoder around whichever runtime suits the machine."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.boxes import Array, Boxes
from pipeline.data.classes import name_key, require_classes
from pipeline.errors import InputError
from pipeline.inference import model as files
from pipeline.inference.decoding import Decoder, load_box_branch
from pipeline.inference.letterbox import Letterbox
from pipeline.inference.model import Model
from pipeline.inference.runtimes import OnnxRuntime, OpenVinoRuntime, Runtime, half_precision
from pipeline.machine import ordered_map
from pipeline.metrics.operating import DEFAULT_CONFIDENCE
from pipeline.yolo.devices import resolve_device

Item = TypeVar("Item")
GPU_RUNTIMES = ("torch-fp16", "tensorrt")
RUNTIMES = ("auto", "openvino-fp32", "openvino-16bit", "openvino-int8", "onnx", "torch-fp32", *GPU_RUNTIMES)
_FIRST_CALL = threading.Lock()


class Detector:
    """Finds boxes in BGR frames. Safe to call from several threads.

    `conf` is one threshold or one per class name; by default, those stored with the model, or else 0.25.
    """

    def __init__(
        self,
        model: str | Path | Model,
        *,
        imgsz: int | None = None,
        conf: float | Mapping[str, float] | None = None,
        iou: float = 0.7,
        max_det: int = 300,
        device: str = "auto",
        runtime: str = "auto",
    ) -> None:
        self.model = model if isinstance(model, Model) else Model.open(model)
        self.names, strides = self.model.names, self.model.manifest["strides"]
        self.stride = max(strides)
        self.imgsz = -(-(imgsz or self.model.manifest["imgsz"]) // self.stride) * self.stride
        self.thresholds = self._thresholds(conf)
        self.runtime_name, self.device = self._choose(runtime, str(device))
        whole = self.runtime_name.startswith(("torch", "tensorrt"))
        branches = [[]] * len(strides) if whole else load_box_branch(self.model.file(files.BOX_BRANCH), len(strides))
        self._decode = Decoder(strides, branches, self.thresholds, iou, max_det)
        self._runtimes: dict[bool, Runtime] = {}
        self._warm: set[bool] = set()

    def __call__(self, frame: Array) -> Boxes:
        """One (height, width, 3) uint8 frame, as soon as possible. Boxes are in its pixels, best first."""
        return self.detect([frame], parallel=False)[0]

    def stream(self, frames: Iterable[Array]) -> Iterator[tuple[Array, Boxes]]:
        """Each frame with its boxes, in order, at the highest rate: several frames are worked on at once."""
        return ((frame, boxes) for _, frame, boxes in self.map(frames, lambda frame: frame))  # type: ignore[misc]

    def map(
        self, items: Iterable[Item], load: Callable[[Item], Array | None]
    ) -> Generator[tuple[Item, Array | None, Boxes], None, None]:
        """As `stream`, with `load` run on the worker threads too. Where it gives None, the frame stays None."""
        runtime, remaining = self.runtime(parallel=True), iter(items)

        def work(batch: list[Item]) -> list[tuple[Item, Array | None, Boxes]]:
            frames = [load(item) for item in batch]
            found = iter(self.detect([frame for frame in frames if frame is not None], parallel=True))
            return [(item, frame, Boxes() if frame is None else next(found)) for item, frame in zip(batch, frames)]

        batches = iter(lambda: list(islice(remaining, runtime.batch)), [])
        # Our threads fill the cores, and those that BLAS keeps for the decoder's small products would only spin.
        with threadpool_limits(1, "blas"), closing(ordered_map(work, batches, runtime.threads)) as results:
            for batch in results:
                yield from batch

    def detect(self, frames: Sequence[Array], parallel: bool) -> list[Boxes]:
        """Neighbouring frames of one shape run as a batch."""
        results, fitted = [], [(frame, self.letterbox(frame)) for frame in frames]
        for _, group in groupby(fitted, key=lambda pair: pair[1].padded):
            pixels, letterboxes = zip(*group)
            canvases = [letterbox.apply(frame) for frame, letterbox in zip(pixels, letterboxes)]
            outputs = self._infer(np.stack(canvases) if len(canvases) > 1 else canvases[0][None], parallel)
            for index, letterbox in enumerate(letterboxes):
                try:
                    xyxy, classes, scores = self._decode([output[index] for output in outputs])
                except FloatingPointError:
                    raise InputError(f"{self.model.weights} gives NaN, so it can't detect. Train it again.") from None
                results.append(Boxes(letterbox.undo(xyxy), classes, scores))
        return results

    def _infer(self, images: Array, parallel: bool) -> list[Array]:
        if parallel in self._warm:
            return self.runtime(parallel)(images)
        # OpenVINO sets up its NumPy bindings on first use, and deadlocks if two threads get there together.
        with _FIRST_CALL:
            outputs = self.runtime(parallel)(images)
            self._warm.add(parallel)
        return outputs

    def letterbox(self, frame: Array) -> Letterbox:
        if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            given = f"{frame.shape} {frame.dtype}" if isinstance(frame, np.ndarray) else type(frame).__name__
            raise ValueError(f"a frame must be a (height, width, 3) uint8 array in BGR order, not {given}")
        return Letterbox.fit(frame.shape[0], frame.shape[1], self.imgsz, self.stride)

    def expect(self, frame: Array, parallel: bool) -> None:
        """Get ready for many frames of this one's size."""
        if isinstance(runtime := self.runtime(parallel), OpenVinoRuntime):
            runtime.expect((1, *self.letterbox(frame).padded, 3))

    def runtime(self, parallel: bool) -> Runtime:
        if parallel not in self._runtimes:
            self._runtimes.setdefault(parallel, self._start(parallel))
        return self._runtimes[parallel]

    def _start(self, parallel: bool) -> Runtime:
        name = self.runtime_name
        if name.startswith("torch"):
            from pipeline.yolo.network import TorchRuntime

            return TorchRuntime(self.model.weights, self.device, half=name == "torch-fp16")
        if name == "tensorrt":
            return OnnxRuntime(self.model.file(files.ONNX_FOR_GPU), parallel, int(self.device.split(",")[0]))
        if name == "onnx":
            return OnnxRuntime(self.model.file(files.ONNX), parallel)
        path = self.model.file(files.OPENVINO_INT8 if name == "openvino-int8" else files.OPENVINO)
        return OpenVinoRuntime(path, (half_precision() or "f32") if name == "openvino-16bit" else "f32", parallel)

    def _choose(self, runtime: str, device: str) -> tuple[str, str]:
        """An export's measured choice where the device allows it. Anything unmeasured runs in full precision."""
        if runtime not in RUNTIMES:
            raise InputError(f"runtime={runtime} is unknown. Choose from {', '.join(RUNTIMES)}.")
        measured = self.model.manifest.get("runtime")
        wanted = measured if runtime == "auto" else runtime
        if wanted and not wanted.startswith(("torch", "tensorrt")) and (device in ("auto", "cpu") or runtime != "auto"):
            if device not in ("auto", "cpu"):
                raise InputError(f"runtime={runtime} runs on the CPU, not on device={device}.")
            return wanted, "cpu"
        device = resolve_device(device)
        on_cuda = device not in ("cpu", "mps")
        if runtime in GPU_RUNTIMES and not on_cuda:
            raise InputError(f"runtime={runtime} needs a CUDA device.")
        if runtime != "auto" or (measured in GPU_RUNTIMES and on_cuda):
            return wanted or runtime, device
        return (self.model.manifest.get("cpu_runtime", "openvino-fp32") if device == "cpu" else "torch-fp32"), device

    def _thresholds(self, conf: float | Mapping[str, float] | None) -> Array:
        if isinstance(conf, int | float):
            return np.full(len(self.names), float(conf))
        require_classes(conf or {}, self.names, "conf")
        stored = (self.model.manifest.get("thresholds") or {}).get("per_class", {})
        chosen = {name_key(name): value for name, value in (*stored.items(), *(conf or {}).items())}
        return np.array([chosen.get(name_key(name), DEFAULT_CONFIDENCE) for name in self.names])
