"""How a watch is doing: for the page, /health, watch.json and the result."""

from typing import Literal

import msgspec

from pipeline.stored import Stored

State = Literal["starting", "watching", "alarm", "blind", "down", "ended", "stopped"]


class CameraStatus(msgspec.Struct, frozen=True):
    source: str  # its name
    state: State
    alarm: bool  # true while any alarm stands, also if the camera has gone down since
    fps: float  # frames checked a second, lately
    frames: int  # decoded
    inferred: int  # of those, the ones that the network saw
    dropped: int  # and the rest
    latency_ms_p95: float | None  # from an inferred frame's decoding to its result
    skipped: int = 0  # of the dropped, those checked and found not to need inference
    inference_seconds: float = 0.0
    second_looks: int = 0
    problem: str | None = None  # why it is down or blind

    @property
    def healthy(self) -> bool:
        return self.state in ("watching", "alarm") and self.problem is None


class NotifierStatus(msgspec.Struct, frozen=True):
    name: str  # safe to show
    waiting: int  # events not yet delivered
    delivered: int
    refused: int  # events that it will never take
    problem: str | None  # None while it works


class WatchRecord(Stored, frozen=True, tag=1):
    """watch.json."""

    cameras: list[CameraStatus]
    notifiers: list[NotifierStatus] = msgspec.field(default_factory=list)
