"""Several cameras on one detector: the frame that has waited longest goes first, so none is starved."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pipeline.alarm.events import EventLog
from pipeline.alarm.recorder import Recorder
from pipeline.alarm.rule import AlarmRule, as_shares
from pipeline.boxes import Array, Boxes
from pipeline.data.predictions.lines import box_fields
from pipeline.inference import Detector
from pipeline.video import overlay
from pipeline.video.camera import Arrival, Camera

PICTURE_SIDE, RATE_SECONDS = 640, 5.0
RED = (0, 0, 210)


@dataclass
class Post:
    """One camera, and all that is known of it."""

    name: str
    camera: Camera
    rule: AlarmRule
    recorder: Recorder
    down: bool = False
    busy: bool = False
    inferred: int = 0
    picture: Array | None = None
    jpeg: bytes = b""
    results: deque[tuple[float, float]] = field(
        default_factory=lambda: deque(maxlen=3000)
    )  # when, and how long it took
    lock: threading.Lock = field(default_factory=threading.Lock)

    def state(self) -> str:
        if self.down or self.camera.ended:
            return "down" if self.down else "ended"
        return "alarm" if self.rule.alarming else "watching" if self.inferred else "starting"

    def status(self) -> dict[str, Any]:
        with self.lock:
            times, latencies = np.array(self.results).reshape(-1, 2).T
        now = time.monotonic()
        window = min(RATE_SECONDS, now - times[0]) if len(times) else RATE_SECONDS
        return {
            "source": self.name,
            "state": self.state(),
            "alarm": self.rule.alarming,
            "fps": round(float((times > now - window).sum() / max(window, 1)), 1),
            "frames": self.camera.frames,
            "inferred": self.inferred,
            "dropped": self.camera.frames - self.inferred,
            "latency_ms_p95": round(float(np.percentile(latencies, 95)) * 1000, 1) if len(times) else None,
        }


class Monitor:
    def __init__(self, detector: Detector, posts: Sequence[Post], log: EventLog, changed: threading.Condition) -> None:
        self.detector, self.posts, self.log, self._changed = detector, posts, log, changed
        self._parallel, self._stopping = len(posts) > 1, False
        self._failure: Exception | None = None
        count = min(detector.runtime(self._parallel).threads, len(posts))
        self._workers = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]

    def start(self) -> None:
        # The first call compiles the network, which must not count against a camera.
        self.detector.detect([np.zeros((9, 16, 3), np.uint8)], self._parallel)
        self._began = time.monotonic()
        for worker in self._workers:
            worker.start()
        for post in self.posts:
            post.camera.start()

    def check(self) -> bool:
        """Reports cameras that went down or came back. False once every source has ended."""
        if self._failure:
            raise self._failure
        ended = all(post.camera.ended and not post.camera.newest and not post.busy for post in self.posts)
        for post in self.posts:
            with post.lock:
                self._note_state(post)
        return not ended

    def _note_state(self, post: Post) -> None:
        trouble = post.camera.trouble()
        if bool(trouble) != post.down:
            post.down, reason = bool(trouble), {"reason": trouble} if trouble else {}
            post.rule.interrupt()
            post.recorder.finish()
            self.log.add("camera_down" if trouble else "camera_up", post.name, time.monotonic() - self._began, **reason)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        for post in self.posts:
            post.camera.stop()
        for worker in self._workers:
            worker.join() if worker.is_alive() else None
        for post in self.posts:
            post.recorder.finish()

    def _work(self) -> None:
        try:
            while job := self._next():
                post, arrival = job
                boxes = self.detector.detect([arrival.pixels], self._parallel)[0]
                with post.lock:
                    self._judge(post, arrival, boxes)
                if post.inferred == 1:
                    self.detector.expect(arrival.pixels, self._parallel)
                post.busy = False
        except Exception as error:  # a watch that has stopped looking must not seem alive
            self._failure = error

    def _next(self) -> tuple[Post, Arrival] | None:
        with self._changed:
            while not self._stopping:
                if ready := [post for post in self.posts if post.camera.newest and not post.busy]:
                    post = min(ready, key=lambda post: post.results[-1][0] if post.results else 0)
                    post.busy = True
                    arrival, post.camera.newest = post.camera.newest, None
                    assert arrival is not None
                    return post, arrival
                self._changed.wait()
        return None

    def _judge(self, post: Post, arrival: Arrival, boxes: Boxes) -> None:
        self._note_state(post)
        now, pixels, names = arrival.at - self._began, arrival.pixels, self.detector.names
        event = post.rule.update(now, shares := as_shares(boxes, pixels))
        post.results.append((done := time.monotonic(), done - arrival.at))
        post.inferred += 1

        def drawn(canvas: Array) -> Boxes:
            counted = post.rule.considered(shares)
            counted = counted.moved_to(counted.xyxy * (canvas.shape[1::-1] * 2))
            overlay.draw_boxes(canvas, counted, names)
            if post.rule.alarming:
                overlay.draw_caption(canvas, "ALARM", RED)
            return counted

        drawn(picture := overlay.shrunk(pixels, PICTURE_SIDE))
        post.picture, post.jpeg = picture, overlay.jpeg(picture)
        post.recorder.add(now, post.jpeg)
        if event == "alarm":
            details = box_fields(drawn(pixels), names)
            self.log.add(event, post.name, now, **details, **post.recorder.begin(now, pixels))
        elif event:
            self.log.add(event, post.name, now)


def mosaic(posts: Sequence[Post]) -> Array:
    """Every camera in one picture, for the window. A camera that is down shows that, not its last frame."""
    columns, cells = int(np.ceil(np.sqrt(len(posts)))), []
    width = min(PICTURE_SIDE, 1600 // columns)
    height = width * 3 // 4
    for post in posts:
        cell, status = np.zeros((height, width, 3), np.uint8), post.status()
        if post.picture is not None and not post.down:
            picture = overlay.shrunk(
                post.picture, min(width, height * max(post.picture.shape[:2]) // len(post.picture))
            )
            cell[: min(len(picture), height), : picture.shape[1]] = picture[:height]
        trouble = status["state"] in ("alarm", "down")
        overlay.draw_caption(
            cell, f"{status['state'].upper()}  {status['fps']} fps  {post.name}", RED if trouble else overlay.DARK
        )
        cells.append(cell)
    cells += [np.zeros_like(cells[0])] * (-len(cells) % columns)
    return np.vstack([np.hstack(cells[row : row + columns]) for row in range(0, len(cells), columns)])
