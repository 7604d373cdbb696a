"""A live source on its own thread, which always holds just its newest frame and reconnects by itself."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from pipeline.boxes import Array
from pipeline.video.sources import BrokenVideo, Capture, Source

STALL_SECONDS = 6.0  # a read can block for longer than its own timeout, so silence is also judged from outside
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0


@dataclass(frozen=True)
class Arrival:
    pixels: Array
    at: float  # time.monotonic()


class Pacer:
    """Lets through at most `fps` frames a second, and no fewer on average whatever the camera's own rate."""

    def __init__(self, fps: float) -> None:
        self._step, self._next = 1 / fps, float("-inf")

    def due(self, now: float) -> bool:
        if now < self._next - 1e-6:
            return False
        self._next = max(self._next, now - self._step) + self._step
        return True


class Camera:
    """`changed` guards `newest`, and is notified whenever it is set."""

    def __init__(self, source: Source, fps: float, changed: threading.Condition, decoders: int) -> None:
        self.source, self._pacer, self._changed, self._decoders = source, Pacer(fps), changed, decoders
        self.newest: Arrival | None = None
        self.frames = 0
        self.problem: str | None = None  # why there are no frames
        self.tried = threading.Event()  # the first attempt has given a frame, or failed
        self.ended = False  # a file has been played to its end
        self._last_frame = time.monotonic()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=source.name, daemon=True)

    def start(self) -> None:
        self._last_frame = time.monotonic()
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def join(self, seconds: float) -> None:
        if self._thread.is_alive():
            self._thread.join(seconds)

    def trouble(self) -> str | None:
        """Why the camera counts as down, or None."""
        if self.problem or self.ended or not self.frames:
            return self.problem
        return f"{self.source.name} has stalled." if time.monotonic() - self._last_frame > STALL_SECONDS else None

    def _run(self) -> None:
        pause, is_file = FIRST_PAUSE, isinstance(self.source.address, Path)
        while not self._stop.is_set() and not self.ended:
            began = time.monotonic()
            try:
                with Capture(self.source, self._decoders) as capture:
                    self._read(capture)
            except Exception as error:  # whatever it was, the camera is down, and must be seen to be
                self.problem = str(error) if isinstance(error, BrokenVideo) else f"{self.source.name} failed: {error}"
            self.ended = is_file
            self.tried.set()
            pause = FIRST_PAUSE if time.monotonic() - began > 2 * LONGEST_PAUSE else min(2 * pause, LONGEST_PAUSE)
            self._stop.wait(0 if self.ended else pause)

    def _read(self, capture: Capture) -> None:
        start = time.monotonic()
        for position in capture.positions():
            if self._stop.wait(0 if capture.live else start + position - time.monotonic()):
                return
            self._last_frame = now = time.monotonic()
            self.frames, self.problem = self.frames + 1, None
            # A frame that is still waiting for a worker is replaced, so the one inferred is always the newest.
            if self._pacer.due(now) or self.newest:
                arrival = Arrival(capture.pixels(), now)
                with self._changed:
                    self.newest = arrival
                    self._changed.notify()
            self.tried.set()
        if not isinstance(self.source.address, Path):
            raise BrokenVideo(f"{self.source.name} has ended.")
