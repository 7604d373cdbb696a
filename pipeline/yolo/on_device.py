"""Runs the decoded network with torch, and picks the boxes that reach their threshold before anything is copied."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pipeline.boxes import Array
from pipeline.errors import InputError
from pipeline.yolo.devices import device_kind, first_gpu
from pipeline.yolo.gpu import is_out_of_memory
from pipeline.yolo.network import Network

CALLS_BEFORE_CAPTURE = 3
MOST_GRAPHS = 8
# Two threads on MPS can abort the process, and a CUDA graph has one set of buffers.
_ONE_AT_A_TIME = threading.RLock()


def _torch_device(device: str) -> torch.device:
    return torch.device("cuda", first_gpu(device)) if device_kind(device) == "cuda" else torch.device(device)


class DeviceNetwork:
    """Safe to call from several threads."""

    def __init__(self, weights: Path, device: str, half: bool, exclusive: bool = False) -> None:
        self.device = _torch_device(device)
        alone = exclusive or device_kind(device) == "mps"
        self._turn: AbstractContextManager = _ONE_AT_A_TIME if alone else nullcontext()
        network = Network(weights).decoded()
        dtype = torch.half if half else torch.float
        with self._using_device():
            self._network = network.to(self.device, dtype, memory_format=torch.channels_last)

    @contextmanager
    def _using_device(self) -> Iterator[None]:
        current = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        try:
            with self._turn, current, torch.no_grad():
                yield
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"The GPU ({self.device}) is out of memory. Close other programs that use it, lower imgsz=, "
                "or give device=cpu. What was written before is kept."
            ) from None

    def survivors(self, canvases: Array, thresholds: Array) -> list[Array]:
        """(batch, height, width, 3) uint8 -> each canvas's (boxes, 6) corners, score and class. NaN survives too."""
        with self._using_device():
            return self._pick(self._run(torch.from_numpy(canvases).to(self.device)), thresholds)

    def forward(self, canvases: Array) -> None:
        """The network alone, to its end."""
        with self._using_device():
            self._run(torch.from_numpy(canvases).to(self.device))[0, 0, 0].item()

    def _run(self, canvases: Tensor) -> Tensor:
        return self._network(canvases)

    def _pick(self, tables: Tensor, thresholds: Array) -> list[Array]:
        # A hair lower, since the device compares in float32. The caller applies the exact thresholds.
        least = torch.from_numpy((thresholds - 1e-6).astype(np.float32)).to(self.device)
        too_low = tables[..., 4] < least[tables[..., 5].long()]
        images, cells = torch.nonzero(~too_low, as_tuple=True)
        rows = torch.cat([tables[images, cells], images[:, None].float()], 1).cpu().numpy()
        return [rows[rows[:, 6] == image, :6] for image in range(len(tables))]


@dataclass(frozen=True)
class _Graph:
    graph: "torch.cuda.CUDAGraph"
    canvases: Tensor  # what it reads
    tables: Tensor  # and what it writes


class GraphedNetwork(DeviceNetwork):
    """On CUDA: FP16, pinned memory, and a graph for each shape that recurs. On a CPU the same steps run plainly."""

    def __init__(self, weights: Path, device: str) -> None:
        self._on_cuda = device_kind(device) == "cuda"
        super().__init__(weights, device, half=self._on_cuda, exclusive=True)
        self._staging = torch.empty(0, dtype=torch.uint8)
        self._graphs: dict[torch.Size, _Graph] = {}
        self._seen: Counter[torch.Size] = Counter()

    def survivors_of_frames(
        self,
        frames: Sequence[Array],
        places: Sequence[tuple[int, ...]],
        canvas: tuple[int, int],
        padding: int,
        thresholds: Array,
    ) -> list[Array]:
        """As `survivors`, with each frame resized on the device to its place: left, top, width and height."""
        with self._using_device():
            canvases = torch.full((len(frames), *canvas, 3), padding, dtype=torch.uint8, device=self.device)
            for target, pixels, (left, top, width, height) in zip(canvases, self._upload(frames), places):
                if pixels.shape[:2] != (height, width):
                    planes = pixels.permute(2, 0, 1)[None].float()
                    resized = torch.nn.functional.interpolate(planes, (height, width), mode="bilinear")
                    pixels = resized[0].permute(1, 2, 0).round()
                target[top : top + height, left : left + width] = pixels
            return self._pick(self._run(canvases), thresholds)

    def _upload(self, frames: Sequence[Array]) -> list[Tensor]:
        """In one copy. The staging buffer is free again once `_pick` has waited for the device."""
        sizes = [frame.size for frame in frames]
        if len(self._staging) < sum(sizes):
            self._staging = torch.empty(sum(sizes), dtype=torch.uint8, pin_memory=self._on_cuda)
        staged = self._staging[: sum(sizes)]
        for part, frame in zip(staged.split(sizes), frames):
            np.copyto(part.numpy().reshape(frame.shape), frame)
        uploaded = staged.to(self.device, non_blocking=True)
        return [part.view(frame.shape) for part, frame in zip(uploaded.split(sizes), frames)]

    def _run(self, canvases: Tensor) -> Tensor:
        shape = canvases.shape
        self._seen[shape] += 1
        worthwhile = self._seen[shape] >= CALLS_BEFORE_CAPTURE and len(self._graphs) < MOST_GRAPHS
        if self._on_cuda and worthwhile and shape not in self._graphs:
            self._graphs[shape] = self._capture(canvases.clone())
        if shape not in self._graphs:
            return self._network(canvases)
        captured = self._graphs[shape]
        captured.canvases.copy_(canvases)
        captured.graph.replay()
        return captured.tables

    def _capture(self, canvases: Tensor) -> _Graph:
        # cuDNN must set itself up for this thread and stream before the capture, in which it can't allocate.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._network(canvases)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            tables = self._network(canvases)
        return _Graph(graph, canvases, tables)
