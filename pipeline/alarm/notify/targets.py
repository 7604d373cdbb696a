"""All of a watch's notifiers, as one."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.alarm.events import EventLog
from pipeline.alarm.folder import Event
from pipeline.alarm.notify.channel import ANSWER_SECONDS, CONNECT_SECONDS, Channel
from pipeline.alarm.notify.outbox import Outbox
from pipeline.alarm.status import CameraStatus, NotifierStatus
from pipeline.video import overlay

FAILING_PATIENCE, SLOW_PATIENCE = 2.0, 9.0  # seconds that a stop waits; Docker kills after 10


def open_channels(
    webhook: str | None, mqtt: str | None, discovery: str | None, notify: Sequence[str], testing: bool = False
) -> list[Channel]:
    """Checks the addresses, and connects to nothing yet. Each library is imported only if it is used."""
    channels: list[Channel] = []
    if webhook is not None:
        from pipeline.alarm.notify.webhook import Webhook

        channels.append(Webhook(webhook))
    if mqtt is not None:
        from pipeline.alarm.notify.mqtt import Mqtt

        channels.append(Mqtt(mqtt, discovery, announce=not testing))
    for number, url in enumerate(dict.fromkeys(notify), 1):
        from pipeline.alarm.notify.phones import AppriseTarget

        channels.append(AppriseTarget(url, number))
    return channels


class Notifiers:
    """Each target has an outbox and a thread of its own, so that one that fails never delays another."""

    def __init__(self, channels: Sequence[Channel], lasting: bool = True) -> None:
        self.outboxes = [Outbox(channel, lasting) for channel in channels]

    def start(self) -> None:
        for outbox in self.outboxes:
            outbox.start()

    def add(self, event: Event, picture: bytes | None) -> None:
        for outbox in self.outboxes:
            outbox.add(event, picture)

    def show(self, cameras: Sequence[CameraStatus]) -> None:
        for outbox in self.outboxes:
            outbox.channel.show(cameras)

    def status(self) -> list[NotifierStatus]:
        return [outbox.status() for outbox in self.outboxes]

    def close(self, patience: float = SLOW_PATIENCE) -> list[NotifierStatus]:
        """Gives waiting events a last chance, and returns how that went."""
        now = time.monotonic()
        for outbox in self.outboxes:
            outbox.drain(now + FAILING_PATIENCE, now + patience)
        status = self.status()
        for outbox in self.outboxes:
            outbox.close()
        return status


def send_test_alarm(channels: Sequence[Channel], out: Path) -> list[NotifierStatus]:
    """An alarm marked `test`, with a picture, to each target."""
    notifiers = Notifiers(channels, lasting=False)
    notifiers.start()
    picture = np.full((360, 640, 3), 90, np.uint8)
    overlay.draw_caption(picture, "TEST. An alarm shows its camera's picture here.")
    EventLog(out, [notifiers.add]).add("alarm", "test", 0, overlay.jpeg(picture), test=True)
    return notifiers.close(CONNECT_SECONDS + ANSWER_SECONDS)
