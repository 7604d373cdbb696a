"""torch, for CUDA and MPS. The network decodes and thresholds on its device, so only boxes come back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from pipeline.boxes import Array, Boxes
from pipeline.inference.letterbox import GREY, Letterbox, canvases
from pipeline.inference.model import Model
from pipeline.inference.runtimes.backend import Cutoffs, from_table

if TYPE_CHECKING:
    from pipeline.yolo.on_device import DeviceNetwork, GraphedNetwork


def start(model: Model, device: str, imgsz: int, parallel: bool, half: bool) -> Torch:
    from pipeline.yolo.on_device import DeviceNetwork

    return Torch(DeviceNetwork(model.checkpoint(), device, half))


def start_graphed(model: Model, device: str, imgsz: int, parallel: bool) -> Graphed:
    from pipeline.yolo.on_device import GraphedNetwork

    return Graphed(GraphedNetwork(model.checkpoint(), device))


class Torch:
    """Frames are letterboxed on the host, and travel as bytes."""

    batch = 8
    threads = 2  # one letterboxes while the other waits

    def __init__(self, network: DeviceNetwork) -> None:
        self._network = network

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        tables = self._network.survivors(canvases(frames, letterboxes), cutoffs.candidate)
        return [from_table(table, cutoffs) for table in tables]

    def expect(self, canvas: tuple[int, int]) -> None:
        """Every shape runs the same way."""

    def forward(self, canvases: Array) -> None:
        self._network.forward(canvases)


class Graphed(Torch):
    """Frames travel through pinned memory, are letterboxed on the device, and replay a CUDA graph."""

    _network: GraphedNetwork

    def __call__(self, frames: Sequence[Array], letterboxes: Sequence[Letterbox], cutoffs: Cutoffs) -> list[Boxes]:
        places = [(*letterbox.corner, *letterbox.resized[::-1]) for letterbox in letterboxes]
        tables = self._network.survivors_of_frames(frames, places, letterboxes[0].padded, GREY, cutoffs.candidate)
        return [from_table(table, cutoffs) for table in tables]
