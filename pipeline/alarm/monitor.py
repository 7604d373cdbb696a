"""Several cameras on one detector: the frames that have waited longest go first, so none is starved."""

import threading
import time
from collections.abc import Sequence

import numpy as np

from pipeline.alarm.post import Post, Station
from pipeline.alarm.scanner import find_boxes
from pipeline.alarm.sentry import CameraSetup
from pipeline.machine import cpu_count
from pipeline.video.camera import Arrival, Camera

STOP_PATIENCE = 5.0
STUCK_SECONDS = 30.0  # for one call of the detector


class Monitor:
    """The cameras' threads, and the workers that take their frames to the network."""

    def __init__(self, setups: Sequence[CameraSetup], station: Station) -> None:
        self._station = station
        self._predictor = setups[0].predictor  # the cameras' differ only in their tiles
        self._changed = threading.Condition()
        self._stopping = False
        self._failure: Exception | None = None
        decoders = min(max(cpu_count() // len(setups) // 2, 1), 4)
        self.posts = [
            Post(number, one, Camera(one.source, one.fps, self._changed, decoders, one.blind_after), station)
            for number, one in enumerate(setups)
        ]
        count = min(self._predictor.threads, len(setups))
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]

    def start(self) -> None:
        """Call on the main thread, where a Mac's webcam must first be opened."""
        for worker in self._workers:
            worker.start()
        for post in self.posts:
            post.camera.start()

    def check(self) -> bool:
        """Reports cameras that went down, blind or came back. False once every source has ended."""
        if self._failure:
            raise self._failure
        done = all(post.is_done() for post in self.posts)
        stuck = any(post.busy and time.monotonic() - post.served > STUCK_SECONDS for post in self.posts)
        for post in self.posts:
            post.check("The detector has stopped answering." if stuck else None)
        return not done

    def stop(self) -> None:
        """Closes the alarms that stand, and their clips."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        for post in self.posts:
            post.camera.stop()
        for post in self.posts:
            post.close()

    def join(self) -> None:
        """A thread that is still inside FFmpeg or a runtime would abort the process at exit."""
        for worker in self._workers:
            if worker.is_alive():
                worker.join(STOP_PATIENCE)
        for post in self.posts:
            post.join(STOP_PATIENCE)

    def _work(self) -> None:
        try:
            while batch := self._next():
                self._infer(batch)
        except Exception as error:  # a watch that has stopped looking must not seem alive
            self._failure = error

    def _next(self) -> list[tuple[Post, Arrival]]:
        """As many waiting frames as the runtime gains from. It never waits to fill a batch."""
        with self._changed:
            while not self._stopping:
                ready = [(post, post.camera.newest) for post in self.posts if post.camera.newest and not post.busy]
                batch = sorted(ready, key=lambda job: job[0].served)[: self._predictor.batch]
                for post, _ in batch:
                    post.served = time.monotonic()
                    post.busy = True
                    post.camera.newest = None
                if batch:
                    return batch
                self._changed.wait()
        return []

    def _infer(self, batch: list[tuple[Post, Arrival]]) -> None:
        scanners = [post.sentry.scanner for post, _ in batch]
        scans = [one.choose(frame.at - self._station.began, frame.pixels) for one, (_, frame) in zip(scanners, batch)]
        start = time.perf_counter()
        found = find_boxes(self._predictor, list(zip(scanners, scans)))
        seconds = (time.perf_counter() - start) / max(sum(scan.is_needed for scan in scans), 1)
        for (post, frame), scan, boxes in zip(batch, scans, found):
            is_first = not post.inferred
            post.take(scan, boxes, seconds if scan.is_needed else 0.0)
            if is_first:
                post.sentry.setup.predictor.warm_up(frame.pixels)
            post.busy = False


def compile_network(setup: CameraSetup) -> None:
    """The first call is slow, which must not count against a camera."""
    setup.predictor.whole([np.zeros((9, 16, 3), np.uint8)])
