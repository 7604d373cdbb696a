"""One live camera, and all that is known of it."""

import logging
import threading
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from pipeline.alarm.events import EventLog
from pipeline.alarm.folder import Corners, EventKind, StoredAlarm
from pipeline.alarm.pictures import LiveView
from pipeline.alarm.recorder import MediaStore, Recorder
from pipeline.alarm.rule import Alarm, Region
from pipeline.alarm.scanner import Scan, has_changed
from pipeline.alarm.sentry import CameraSetup, Sentry, Sighting
from pipeline.alarm.status import CameraStatus, State
from pipeline.alarm.vetting import Finding, Silence
from pipeline.alarm.zones import Zones
from pipeline.boxes import Array, Boxes
from pipeline.video import overlay
from pipeline.video.camera import Camera

RATE_SECONDS = 5.0
VETTING_PATIENCE = 8.0  # seconds, after which the detector alone decides
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Station:
    """What all cameras share."""

    events: EventLog
    store: MediaStore
    clip_before: float
    clip_after: float
    began: float  # time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self.began


class Post:
    """Its methods may be called from any thread."""

    def __init__(self, number: int, setup: CameraSetup, camera: Camera, station: Station) -> None:
        self.name = setup.source.name
        self.camera = camera
        self.sentry = Sentry(setup)
        self.busy = False  # a worker has one of its frames; the monitor's lock guards this
        self.served = 0.0  # when a worker last took one, by time.monotonic()
        self.inferred = 0
        self.view: LiveView | None = None
        self.jpeg = b""  # of the view, small
        self.pictures = 0  # rises with each new one
        self.vetting: Sighting | None = None
        self._vetter: threading.Thread | None = None
        self._drawn: Array | None = None  # the thumbnail of the picture's frame
        self._number = number
        self._station = station
        self._recorder = Recorder(station.store, station.clip_before, station.clip_after)
        self._standing: dict[Alarm, str] = {}  # each one's id
        self._condition: EventKind = "camera_up"
        self._problem: str | None = None
        self._outage: str | None = None
        self._failure: Exception | None = None
        self._closed = False
        self._skipped = 0
        self._inference_seconds = 0.0
        self._checked: deque[float] = deque(maxlen=3000)  # when
        self._latencies: deque[float] = deque(maxlen=3000)
        self._lock = threading.RLock()

    def take(self, scan: Scan, boxes: Boxes, inference_seconds: float) -> None:
        """A frame's result."""
        with self._lock:
            if self._closed:
                return
            self._note_condition()
            self._count(scan, inference_seconds)
            for alarm in self.sentry.observe(scan, boxes):
                self._end(alarm, scan.now)
            self._draw(scan)
            self._recorder.add(scan.now, self.jpeg)
            if self.vetting is None and (sighting := self.sentry.sighting(scan)):
                self.vetting = sighting
                self._vetter = threading.Thread(target=self._vet, args=(sighting,), daemon=True)
                self._vetter.start()

    def check(self, outage: str | None) -> None:
        """Reports what no frame will: a camera that is down, a second look that hangs, or the detector's `outage`."""
        if self._failure:
            raise self._failure
        with self._lock:
            self._outage = outage
            self._note_condition()
            if self.vetting and self._station.now() - self.vetting.scan.now > VETTING_PATIENCE:
                log.error("The second look on %s takes too long, so the detector alone decides.", self.name)
                self._settle(self.vetting, self.sentry.vet(self.vetting, in_haste=True))
            if self.is_done():
                self._end_all("The video has ended.")

    def is_done(self) -> bool:
        return self.camera.ended and not self.camera.newest and not self.busy and not self.vetting

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.vetting = None
            self._end_all("Watching has stopped, and the fire may still be burning.")

    def join(self, seconds: float) -> None:
        if self._vetter:
            self._vetter.join(seconds)
        self.camera.join()

    def apply_mark(self, alarm: StoredAlarm) -> None:
        """Silences the thing in an alarm that is marked false, and ends that alarm; any other mark undoes that."""
        frame = alarm.frame if alarm.verdict == "false" else None
        silence = Silence(self.sentry.setup.judge, frame.read_bytes(), alarm.xyxy) if frame else None
        with self._lock:
            self.sentry.silence(alarm.event.id, silence)
            for standing, key in list(self._standing.items()):
                if key == alarm.event.id and alarm.verdict == "false":
                    self.sentry.rule.drop(standing)
                    self._end(standing, self._station.now(), "It was marked false.")

    def apply_zones(self, drawn: list[Corners]) -> None:
        with self._lock:
            for alarm in self.sentry.rule.rezone(Zones([*self.sentry.setup.zones, *drawn])):
                self._end(alarm, self._station.now(), "A zone was drawn over it.")

    def status(self) -> CameraStatus:
        # Without the lock, which an alarm holds while it writes to the disk.
        checked = np.array(self._checked.copy())
        latencies = self._latencies.copy()
        now = self._station.now()
        frames = self.camera.frames
        window = min(RATE_SECONDS, now - checked[0]) if len(checked) else RATE_SECONDS
        return CameraStatus(
            source=self.name,
            state=self._state(),
            alarm=bool(self._standing),
            fps=round(float((checked > now - window).sum() / max(window, 1)), 1),
            frames=frames,
            inferred=self.inferred,
            dropped=frames - self.inferred,
            latency_ms_p95=round(float(np.percentile(latencies, 95)) * 1000, 1) if latencies else None,
            skipped=self._skipped,
            inference_seconds=round(self._inference_seconds, 3),
            second_looks=self.sentry.second_looks,
            problem=self._problem,
        )

    def _state(self) -> State:
        if self._condition == "camera_down":
            return "down"
        if self.camera.ended:
            return "ended"
        if self._closed:
            return "stopped"
        if self._standing:
            return "alarm"
        if self._condition == "camera_blind":
            return "blind"
        return "watching" if self.inferred else "starting"

    def _count(self, scan: Scan, inference_seconds: float) -> None:
        self._checked.append(self._station.now())
        self._inference_seconds += inference_seconds
        if scan.is_needed:
            self.inferred += 1
            self._latencies.append(self._checked[-1] - scan.now)
        else:
            self._skipped += 1

    def _note_condition(self) -> None:
        condition: EventKind = "camera_up"
        if problem := self.camera.trouble() or self._outage:
            condition = "camera_down"
        elif problem := self.camera.blindness():
            condition = "camera_blind"
        self._problem = problem
        if condition == self._condition:
            return
        if "camera_down" in (condition, self._condition):  # a blind camera is still searched: a dark room can burn
            self.sentry.rule.interrupt()
            self._recorder.finish()
        self._condition = condition
        self._station.events.add(condition, self.name, self._station.now(), reason=problem)

    def _draw(self, scan: Scan) -> None:
        """A frame that is the same as the last picture gets none of its own."""
        if not scan.is_needed and not has_changed(self._drawn, scan.thumbnail):
            return
        self._drawn = scan.thumbnail
        self.view = LiveView(scan.pixels, self.sentry.rule.noteworthy(), self._names, bool(self._standing))
        self.jpeg = overlay.jpeg(self.view.drawn())
        self.pictures += 1

    @property
    def _names(self) -> list[str]:
        return self.sentry.setup.predictor.names

    def _vet(self, sighting: Sighting) -> None:
        try:
            self._settle(sighting, self.sentry.vet(sighting))
        except Exception as error:  # a watch that can't raise its alarms must not seem alive
            self._failure = error

    def _settle(self, sighting: Sighting, findings: dict[Region, Finding]) -> None:
        station = self._station
        scan = sighting.scan
        with self._lock:
            if self.vetting is not sighting:  # it came too late
                return
            for raised in self.sentry.settle(sighting, findings):
                pictures = station.store.pictures(self._number, scan.pixels, raised.boxes, self._names)
                self._recorder.begin(scan.now, pictures.clip)
                event = station.events.alarm(self.name, scan.now, raised, pictures, len(self._standing) + 1)
                self._standing[raised.alarm] = event.id
                self._drawn = None
            self.vetting = None

    def _end(self, alarm: Alarm, now: float, reason: str | None = None) -> None:
        key = self._standing.pop(alarm)
        self._drawn = None
        self._station.events.add("cleared", self.name, now, alarm=key, standing=len(self._standing), reason=reason)

    def _end_all(self, reason: str) -> None:
        for alarm in list(self._standing):
            self.sentry.rule.drop(alarm)
            self._end(alarm, self._station.now(), reason)
        self._recorder.finish()
