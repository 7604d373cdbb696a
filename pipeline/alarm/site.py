"""A live watch as a whole: its cameras, its history and its notifiers, and what an owner can do to them."""

import logging
import threading
import time
from collections.abc import Sequence

from pipeline.alarm.events import EventLog
from pipeline.alarm.folder import Corners, Verdict
from pipeline.alarm.history import History
from pipeline.alarm.monitor import Monitor, compile_network
from pipeline.alarm.notify.targets import Notifiers
from pipeline.alarm.pictures import mosaic
from pipeline.alarm.post import Post, Station
from pipeline.alarm.recorder import MediaStore
from pipeline.alarm.sentry import CameraSetup
from pipeline.alarm.status import CameraStatus, WatchRecord
from pipeline.errors import InputError
from pipeline.video.window import Window

CHECK_SECONDS, SHOW_SECONDS = 0.1, 0.5
log = logging.getLogger(__name__)


class Site:
    """`run` it on the main thread, and `close` it whatever happens. The rest may be called from any thread."""

    def __init__(
        self,
        setups: Sequence[CameraSetup],
        history: History,
        notifiers: Notifiers,
        clip_before: float = 5.0,
        clip_after: float = 5.0,
        disk_mb: float = 1000.0,
    ) -> None:
        self.history = history
        self.notifiers = notifiers
        self.events = EventLog(history.out, [notifiers.add, history.note])
        compile_network(setups[0])
        store = MediaStore(history.out, disk_mb * 1e6, history.marked_frames)
        self._station = Station(self.events, store, clip_before, clip_after, time.monotonic())
        self._monitor = Monitor(setups, self._station)
        self.posts: dict[str, Post] = {post.name: post for post in self._monitor.posts}
        self._editing = threading.Lock()
        for post in self.posts.values():
            self._restore(post)

    def _restore(self, post: Post) -> None:
        zones = self.history.zones.get(post.name, [])
        post.apply_zones(zones)
        false = [one for one in self.history.alarms() if one.event.source == post.name and one.verdict == "false"]
        for alarm in false:
            post.apply_mark(alarm)
        if zones or false:
            log.info("%s keeps from before: %d drawn zones, %d alarms marked false.", post.name, len(zones), len(false))

    def run(self, duration: float | None = None, window: Window | None = None) -> None:
        """Returns when every video has ended, `duration` seconds have passed, or the window is closed."""
        self.notifiers.show(self.cameras())
        self.notifiers.start()
        self._close_interrupted()
        self._monitor.start()
        self._wait_for_cameras()
        self.events.open()
        end = time.monotonic() + (float("inf") if duration is None else duration)
        shown = float("-inf")
        while self._monitor.check() and time.monotonic() < end:
            if time.monotonic() - shown > SHOW_SECONDS:
                shown = time.monotonic()
                self.notifiers.show(self.cameras())
            if window and not window.show(mosaic([post.view for post in self.posts.values()], self.cameras())):
                return
            time.sleep(CHECK_SECONDS)

    def _wait_for_cameras(self) -> None:
        """If none opens, a notifier is told and they are tried again: after a power cut, cameras may boot last."""
        cameras = [post.camera for post in self._monitor.posts]
        while not any(camera.frames for camera in cameras):
            if all(camera.tried.is_set() and not camera.frames for camera in cameras):
                if self.notifiers.outboxes and not all(one.source.is_file for one in cameras):
                    return
                raise InputError("\n".join(camera.problem or "" for camera in cameras))
            time.sleep(0.02)

    def _close_interrupted(self) -> None:
        """Alarms that a kill or a power cut left open."""
        reason = "Watching was interrupted. If the fire still burns, it will alarm again."
        for alarm in self.history.standing():
            self.events.add("cleared", alarm.event.source, 0, alarm=alarm.event.id, standing=0, reason=reason)

    def close(self) -> WatchRecord:
        self._monitor.stop()
        cameras = self.cameras()
        self._station.store.close()
        record = WatchRecord(cameras, self.notifiers.close())
        self._monitor.join()
        return record

    def broken(self) -> list[str]:
        """Why videos could not be read to their end, or why no camera ever gave a frame."""
        cameras = [post.camera for post in self.posts.values()]
        never = not any(camera.frames for camera in cameras)
        return [camera.problem for camera in cameras if camera.problem and (camera.ended or never)]

    def cameras(self) -> list[CameraStatus]:
        return [post.status() for post in self.posts.values()]

    def mark(self, key: str, verdict: Verdict | None) -> None:
        """Acknowledges an alarm. `false` also silences that thing on its camera, and any other verdict undoes that."""
        with self._editing:
            alarm = self.history.mark(key, verdict)
            if post := self.posts.get(alarm.event.source):
                post.apply_mark(alarm)

    def change_zones(self, camera: str, add: Corners | None = None, remove: Corners | None = None) -> None:
        with self._editing:
            zones = [zone for zone in self.history.zones.get(camera, []) if zone not in (add, remove)]
            if add:
                zones.append(add)
            self.history.set_zones(camera, zones)
            self.posts[camera].apply_zones(zones)
