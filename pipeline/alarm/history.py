"""What a watch remembers across restarts: its alarms with their marks, and the zones drawn on the page."""

import logging
import threading
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from pipeline.alarm.folder import (
    MARKS,
    Corners,
    Event,
    Mark,
    StoredAlarm,
    Verdict,
    append_line,
    is_watch_folder,
    read_alarms,
)
from pipeline.alarm.zones import read_drawn, write_drawn
from pipeline.errors import InputError, describe
from pipeline.runs import read_record

log = logging.getLogger(__name__)


class History:
    """Safe to use from several threads."""

    def __init__(self, out: Path, cameras: Collection[str], with_siblings: bool = False) -> None:
        """A watch without `out=` gets a new folder at each start. `with_siblings` reads the earlier ones too."""
        self.out = out
        self.revision = 0  # rises with each change
        self.zones: dict[str, list[Corners]] = {}  # by camera
        self._alarms: dict[str, StoredAlarm] = {}  # by id, oldest first
        self._lock = threading.Lock()
        for folder in sorted(out.parent.glob("watch-*")) if with_siblings else ():
            try:
                if folder != out and is_watch_folder(folder) and not read_record(folder).config.get("fires"):
                    self._alarms |= {one.event.id: one for one in read_alarms(folder) if one.event.source in cameras}
                    self.zones |= {name: zones for name, zones in read_drawn(folder).items() if name in cameras}
            except (InputError, OSError) as error:
                log.warning("%s Its alarms and zones are left out.", describe(error))
        if is_watch_folder(out):
            self._alarms |= {alarm.event.id: alarm for alarm in read_alarms(out)}
        self.zones |= read_drawn(out)

    def alarms(self) -> list[StoredAlarm]:
        """Oldest first."""
        with self._lock:
            return list(self._alarms.values())

    def get(self, key: str) -> StoredAlarm | None:
        return self._alarms.get(key)

    def standing(self) -> list[StoredAlarm]:
        """This folder's alarms that have not been closed, oldest first."""
        return [one for one in self.alarms() if one.event.standing and not one.ending and one.folder == self.out]

    def marked_frames(self) -> list[Path]:
        """Silences and `teach` need these."""
        return [alarm.folder / alarm.event.frame for alarm in self.alarms() if alarm.verdict and alarm.event.frame]

    def note(self, event: Event, picture: bytes | None = None) -> None:
        """Listens to the event log."""
        with self._lock:
            if event.event == "alarm":
                self._alarms[event.id] = StoredAlarm(self.out, event)
            elif event.alarm in self._alarms:
                self._alarms[event.alarm] = replace(self._alarms[event.alarm], ending=event)
            self.revision += 1

    def mark(self, key: str, verdict: Verdict | None) -> StoredAlarm:
        """Acknowledges an alarm and sets its verdict, in the folder that it belongs to."""
        timestamp = datetime.now().astimezone().isoformat(timespec="seconds")
        with self._lock:
            append_line(self._alarms[key].folder / MARKS, Mark(key, timestamp, True, verdict))
            self._alarms[key] = replace(self._alarms[key], acknowledged=True, verdict=verdict)
            self.revision += 1
            return self._alarms[key]

    def set_zones(self, camera: str, zones: list[Corners]) -> None:
        with self._lock:
            write_drawn(self.out, self.zones | {camera: zones})
            self.zones[camera] = zones
