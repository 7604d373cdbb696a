"""A live source on its own thread, which always holds just its newest frame and reconnects by itself."""

import threading
import time
from dataclasses import dataclass
from functools import cache

from pipeline.boxes import Array
from pipeline.video.frames import BrokenVideo, Video
from pipeline.video.opening import open_video
from pipeline.video.sight import Sight
from pipeline.video.sources import Source

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8.0
MOST_POLLS = 4.0  # a second, of an address that gives one picture
CATCHING_UP = 1.05  # a live playlist is played this much faster than it was filmed, so that delays don't add up
LATE_SECONDS = 0.5
JOIN_SECONDS = 6.0


@dataclass(frozen=True)
class Arrival:
    pixels: Array
    at: float  # time.monotonic()


class Pacer:
    """Lets through at most `fps` frames a second, and no fewer on average whatever the camera's own rate."""

    def __init__(self, fps: float) -> None:
        self._step = 1 / fps
        self._next = float("-inf")

    def due(self, now: float) -> bool:
        if now < self._next - 1e-6:
            return False
        self._next = max(self._next, now - self._step) + self._step
        return True


class Camera:
    """`changed` guards `newest`, and is notified whenever it is set. `blind_after` is in seconds; 0 is never."""

    def __init__(
        self, source: Source, fps: float, changed: threading.Condition, decoders: int, blind_after: float = 30.0
    ) -> None:
        self.source = source
        self.newest: Arrival | None = None
        self.frames = 0
        self.problem: str | None = None  # why there are no frames
        self.tried = threading.Event()  # the first attempt has given a frame, or failed
        self.ended = False  # a file has been played to its end
        self._pacer = Pacer(fps)
        self._poll_seconds = 1 / min(fps, MOST_POLLS)
        self._changed = changed
        self._decoders = decoders
        self._sight = Sight(blind_after)
        self._stalls_at = float("inf")
        self._stopped_at = float("inf")
        self._stop = threading.Event()
        self._opened: Video | None = None
        self._thread = threading.Thread(target=self._run, name=source.name, daemon=True)

    def start(self) -> None:
        """Call it on the main thread: macOS can ask for the use of a webcam only there."""
        if not self.source.is_file and not self.source.is_stream:
            try:
                self._opened = open_video(self.source)
            except BrokenVideo as error:
                self.problem = str(error)
        self._thread.start()

    def stop(self) -> None:
        self._stopped_at = time.monotonic()
        self._stop.set()

    def join(self) -> None:
        """After `stop`. A thread that is still inside OpenCV would abort the process at exit."""
        if self._thread.is_alive():
            self._thread.join(min(self._stopped_at + JOIN_SECONDS - time.monotonic(), JOIN_SECONDS))

    def trouble(self) -> str | None:
        """Why the camera counts as down, or None. A read can block for long, so silence is judged from outside."""
        if self.problem or self.ended:
            return self.problem
        return f"{self.source.name} has stalled." if time.monotonic() > self._stalls_at else None

    def blindness(self) -> str | None:
        """Why its frames show nothing of the scene, or None. They keep coming, since a dark room can catch fire."""
        problem = self._sight.problem
        return f"{self.source.name} {problem}." if problem else None

    def _run(self) -> None:
        pause = FIRST_PAUSE
        while not self._stop.is_set():
            began = time.monotonic()
            is_still = self._attempt()
            self.ended = self.source.is_file
            self.tried.set()
            if self.ended:
                return
            lasted = time.monotonic() - began
            pause = FIRST_PAUSE if is_still or lasted > 2 * LONGEST_PAUSE else min(2 * pause, LONGEST_PAUSE)
            if is_still:
                self._stalls_at += self._poll_seconds
                self._stop.wait(self._poll_seconds - lasted)
            else:
                self._sight.restart()
                self._stop.wait(pause)

    def _attempt(self) -> bool:
        """Reads for as long as there are frames. True if the address gave one picture, and is to be asked again."""
        try:
            with self._opened or open_video(self.source, self._decoders) as video:
                self._opened = None
                self._read(video)
            if not (video.still or self.source.is_file or self._stop.is_set()):
                self.problem = f"{self.source.name} has ended."
            return video.still
        except BrokenVideo as error:
            self.problem = str(error)
        except Exception as error:  # whatever it was, the camera is down, and must be seen to be
            self.problem = f"{self.source.name} failed: {type(error).__name__}."  # its text could hold the address
        return False

    def _read(self, video: Video) -> None:
        """Files and playlists, which arrive in bursts, are played at the pace at which they were filmed."""
        speed = CATCHING_UP if video.live else 1
        start = time.monotonic()
        for position in video.positions():
            early = 0 if video.real_time else start + position / speed - time.monotonic()
            if video.live and early < -LATE_SECONDS:  # after a wait for a segment, which must not be rushed through
                start -= early
            if self._stop.wait(early):
                return
            self._take(video)

    def _take(self, video: Video) -> None:
        now = time.monotonic()
        self._stalls_at = now + video.patience
        self.frames += 1
        self.problem = None
        pixels = cache(video.pixels)
        self._sight.see(now, video.is_keyframe(), pixels)
        # A frame that is still waiting for a worker is replaced, so the one inferred is always the newest.
        if self._pacer.due(now) or self.newest:
            arrival = Arrival(pixels(), now)
            with self._changed:
                self.newest = arrival
                self._changed.notify()
        self.tried.set()
