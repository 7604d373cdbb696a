"""Delivers one target's events in order and at least once, on a thread of its own, through outages and restarts."""

import hashlib
import logging
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.alarm.folder import Event
from pipeline.alarm.notify.channel import Channel, Refused, Unanswered, Undelivered
from pipeline.alarm.status import NotifierStatus
from pipeline.errors import InputError, describe
from pipeline.files import state_folder, write_whole
from pipeline.stored import encode, read_document

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15.0
FIRST_REPEAT, LONGEST_WAIT = 60.0, 3600.0  # for an event that got no answer, and for Retry-After
log = logging.getLogger(__name__)


@dataclass(eq=False)
class Letter:
    event: Event
    path: Path | None = None  # its copy on disk; a picture lies beside it
    picture: bytes | None = None  # held here only if it isn't on disk
    repeats: int = 0
    not_before: float = 0.0  # time.monotonic()


def folder_for(address: str) -> Path:
    """Where a target's events wait. Its password is left out, so that correcting a wrong one delivers them."""
    target = re.sub(r"(?<=://)([^:/@]*):[^/]*@", r"\1@", address, count=1)
    return state_folder("outbox") / hashlib.sha256(target.encode(errors="replace")).hexdigest()[:16]


class Outbox:
    """Waiting events are also files, outside the run's folder, where the next watch with this target finds them."""

    def __init__(self, channel: Channel, lasting: bool = True) -> None:
        """Without `lasting`, nothing is kept on disk or taken from it. Nothing is sent before `start`."""
        self.channel = channel
        self._waiting: list[Letter] = []
        self._folder: Path | None = None
        self._problem: str | None = None
        self._delivered = self._refused = self._number = 0
        self._changed = threading.Condition()
        self._closing = threading.Event()
        if lasting:
            self._take_stored()

    def _take_stored(self) -> None:
        try:
            self._folder = folder_for(self.channel.address)
        except OSError as error:
            log.error("%s Undelivered events won't outlast a restart. Set FIRESIGHT_STATE.", describe(error))
            return
        for path in sorted(self._folder.glob("*.json")):
            try:
                self._waiting.append(Letter(read_document(path, Event), path))
            except (InputError, OSError) as error:
                log.error("An event for %s can't be sent: %s", self.channel.name, describe(error))

    def start(self) -> None:
        self.channel.open()
        threading.Thread(target=self._deliver, daemon=True).start()

    def add(self, event: Event, picture: bytes | None = None) -> bool:
        """Returns whether the event is safe on disk. On a full one it still goes out from memory."""
        letter = Letter(event, picture=picture if self.channel.takes_pictures else None)
        self._number = max(self._number + 1, time.time_ns())
        if self._folder:
            path = self._folder / f"{self._number:020}.json"
            with suppress(OSError):
                write_whole(path, encode(event))
                letter.path = path
                if letter.picture:
                    write_whole(path.with_suffix(".jpg"), letter.picture)
                    letter.picture = None
        with self._changed:
            self._waiting.append(letter)
            self._changed.notify_all()
        return letter.path is not None

    def status(self) -> NotifierStatus:
        with self._changed:
            problem = self.channel.trouble() or self._problem
            return NotifierStatus(self.channel.name, len(self._waiting), self._delivered, self._refused, problem)

    def _deliver(self) -> None:
        pause = FIRST_PAUSE
        while letter := self._next():
            try:
                self.channel.send(letter.event, self._picture(letter))
            except Refused as error:
                log.error("An event was refused by %s: %s.", self.channel.name, error)
                self._finish(letter, str(error))
            except Unanswered as error:
                letter.not_before = time.monotonic() + min(FIRST_REPEAT * 2**letter.repeats, LONGEST_WAIT)
                letter.repeats = min(letter.repeats + 1, 10)
                self._fail(str(error))
            except Undelivered as error:
                self._fail(str(error))
                self._closing.wait(max(pause, min(error.retry_after, LONGEST_WAIT)))
                pause = min(2 * pause, LONGEST_PAUSE)
            except Exception as error:  # a library's bug must not end delivery, and its text may hold the address
                self._fail(type(error).__name__)
                self._closing.wait(LONGEST_PAUSE)
            else:
                pause = FIRST_PAUSE
                self._finish(letter, None)

    def _next(self) -> Letter | None:
        with self._changed:
            while not self._closing.is_set():
                now = time.monotonic()
                if letter := next((one for one in self._waiting if one.not_before <= now), None):
                    return letter
                self._changed.wait(1.0)
        return None

    def _picture(self, letter: Letter) -> bytes | None:
        if letter.path and not letter.picture:
            with suppress(OSError):
                return letter.path.with_suffix(".jpg").read_bytes()
        return letter.picture

    def _fail(self, problem: str) -> None:
        if problem != self._problem:
            log.error("Can't deliver to %s (%s). Events are kept, and tried again.", self.channel.name, problem)
        with self._changed:
            self._problem = problem
            self._changed.notify_all()

    def _finish(self, letter: Letter, refusal: str | None) -> None:
        if letter.path:
            with suppress(OSError):
                letter.path.with_suffix(".jpg").unlink(missing_ok=True)
                letter.path.unlink()
        with self._changed:
            if refusal:
                self._refused += 1
            else:
                self._delivered += 1
            self._problem = refusal
            self._waiting.remove(letter)
            self._changed.notify_all()

    def drain(self, if_failing: float, if_slow: float) -> None:
        """Waits for the events to go, until one of these two times of time.monotonic()."""
        with self._changed:
            while self._waiting:
                left = (if_failing if self._problem else if_slow) - time.monotonic()
                if left <= 0:
                    return
                self._changed.wait(left)

    def close(self) -> None:
        self._closing.set()
        with self._changed:
            self._changed.notify_all()
        self.channel.close()
