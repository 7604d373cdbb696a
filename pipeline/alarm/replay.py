"""Runs videos through a camera's own steps, as fast as they decode."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.alarm.events import EventLog
from pipeline.alarm.folder import Event
from pipeline.alarm.recorder import MediaStore
from pipeline.alarm.rule import Alarm
from pipeline.alarm.scanner import find_boxes
from pipeline.alarm.sentry import CameraSetup, Sentry
from pipeline.boxes import Array
from pipeline.video.camera import Pacer
from pipeline.video.opening import open_video
from pipeline.video.sources import Source


@dataclass
class Replay:
    source: str
    seconds: float = 0.0
    alarms: list[Event] = field(default_factory=list)
    ends: dict[str, float] = field(default_factory=dict)  # when each cleared, by id; absent if it never did
    checked: int = 0  # frames
    inferred: int = 0
    inference_seconds: float = 0.0


def replay_all(setups: Sequence[CameraSetup], out: Path, disk_mb: float) -> list[Replay]:
    """Writes each alarm's event and pictures to `out`, as a live watch does."""
    events = EventLog(out, replaying=True)
    with closing(MediaStore(out, disk_mb * 1e6)) as store:
        replays = [_Player(number, setup, events, store).play() for number, setup in enumerate(setups)]
    events.open()
    return replays


def end_before(source: Source, time: float) -> float | None:
    """The video's length, if `time` is past its end. A header may understate that, so it is then decoded."""
    end = 0.0
    with open_video(source) as video:
        if video.length and time < video.length / video.rate:
            return None
        for position in video.positions():
            end = position + 1 / float(video.rate)
            if time < end:
                return None
    return end


class _Player:
    def __init__(self, number: int, setup: CameraSetup, events: EventLog, store: MediaStore) -> None:
        self._number = number
        self._setup = setup
        self._events = events
        self._store = store
        self._sentry = Sentry(setup)
        self._standing: dict[Alarm, str] = {}
        self._replay = Replay(setup.source.name)

    def play(self) -> Replay:
        pacer = Pacer(self._setup.fps)
        with open_video(self._setup.source) as video:
            for position in video.positions():
                self._replay.seconds = position + 1 / float(video.rate)
                if pacer.due(position):
                    self._check(position, video.pixels())
        return self._replay

    def _check(self, now: float, pixels: Array) -> None:
        sentry = self._sentry
        replay = self._replay
        predictor = self._setup.predictor
        if not replay.checked:
            predictor.warm_up(pixels)
        scan = sentry.scanner.choose(now, pixels)
        start = time.perf_counter()
        boxes = find_boxes(predictor, [(sentry.scanner, scan)])[0]
        replay.inference_seconds += time.perf_counter() - start
        replay.checked += 1
        replay.inferred += scan.is_needed
        for alarm in sentry.observe(scan, boxes):
            key = self._standing.pop(alarm)
            replay.ends[key] = now
            self._events.add("cleared", replay.source, now, alarm=key, standing=len(self._standing))
        if sighting := sentry.sighting(scan):
            for raised in sentry.settle(sighting, sentry.vet(sighting)):
                pictures = self._store.pictures(self._number, pixels, raised.boxes, predictor.names)
                replay.alarms.append(self._events.alarm(replay.source, now, raised, pictures, len(self._standing) + 1))
                self._standing[raised.alarm] = replay.alarms[-1].id
