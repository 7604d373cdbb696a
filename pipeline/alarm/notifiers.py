"""Delivers events in order and at least once, on a thread of its own, through outages and restarts."""

import hashlib
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from urllib.parse import SplitResult, unquote, urlsplit

import requests

from pipeline.alarm.events import warn
from pipeline.errors import InputError
from pipeline.files import cache_folder, write_whole
from pipeline.privacy import redact

TIMEOUT, FIRST_PAUSE, LONGEST_PAUSE = 5.0, 0.5, 15.0
MESSAGE_REFUSED = (400, 413, 415, 422)


class Undelivered(Exception):
    """Worth another try."""


class Refused(Exception):
    """This message will never be taken, and must not hold up the next."""


class Channel(Protocol):
    name: str  # safe to show
    address: str

    def send(self, payload: bytes) -> None: ...

    def close(self) -> None: ...


def _parse(url: str, key: str, schemes: tuple[str, ...]) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts
    raise InputError(
        f"{key}= must be a URL that starts with {schemes[0]}:// or {schemes[1]}://. Percent-encode any password."
    )


class Webhook:
    def __init__(self, url: str) -> None:
        self.address, self.name = url, f"the webhook at {_parse(url, 'webhook', ('http', 'https')).hostname}"

    def send(self, payload: bytes) -> None:
        try:
            # A followed redirect would turn into a GET, and lose the event.
            headers = {"Content-Type": "application/json"}
            with requests.post(
                self.address, payload, headers=headers, timeout=TIMEOUT, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
        except requests.RequestException as error:
            raise Undelivered(type(error).__name__) from None  # its text holds the URL
        if not 200 <= status < 300:
            raise (Refused if status in MESSAGE_REFUSED else Undelivered)(f"it answered {status}")

    def close(self) -> None:
        pass


class Mqtt:
    """Events go to TOPIC/events. TOPIC/availability is `online`, and the broker makes it `offline` if we die."""

    def __init__(self, url: str, announce: bool = True) -> None:
        parts = _parse(url, "mqtt", ("mqtt", "mqtts"))
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError:
            raise InputError('mqtt= needs an extra. In the Firesight folder, run: pip install ".[mqtt]"') from None
        self.address, self.name = url, f"the MQTT broker at {parts.hostname}"
        self._topic, self._announce = unquote(parts.path).strip("/") or "firesight", announce
        if "+" in self._topic or "#" in url.rpartition("@")[2]:
            raise InputError("mqtt=: a topic to publish to can't hold + or #.")
        self._client, self._problem = Client(CallbackAPIVersion.VERSION2), "not connected"
        if parts.username:
            self._client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if parts.scheme == "mqtts":
            self._client.tls_set()
        if announce:
            self._client.will_set(f"{self._topic}/availability", "offline", 1, retain=True)
        self._client.on_connect = lambda client, data, flags, reason, properties: self._connected(reason)
        self._client.reconnect_delay_set(1, int(LONGEST_PAUSE))
        self._client.connect_async(parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883), 15)
        self._client.loop_start()

    def _connected(self, reason: object) -> None:
        self._problem = "not connected" if reason == 0 else str(reason)
        if reason == 0 and self._announce:
            self._client.publish(f"{self._topic}/availability", "online", 1, retain=True)

    def send(self, payload: bytes) -> None:
        self._publish("events", payload)

    def _publish(self, subtopic: str, payload: bytes, retain: bool = False) -> None:
        if self._client.is_connected():
            message = self._client.publish(f"{self._topic}/{subtopic}", payload, 1, retain)
            with suppress(RuntimeError, ValueError):
                message.wait_for_publish(TIMEOUT)
                if message.is_published():
                    return
        raise Undelivered(self._problem)

    def close(self) -> None:
        if self._announce:
            with suppress(Undelivered):
                self._publish("availability", b"offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()


class Outbox:
    """Waiting events are also files, outside the run's folder, so that the same command finds them after a restart."""

    def __init__(self, channel: Channel, sender: str | None) -> None:
        """`sender` tells this watch from others that use the channel. With None, nothing is kept on disk."""
        self.channel, self.problem, self.refused = channel, "no answer", 0
        key = hashlib.sha256(f"{redact(channel.address)} {sender}".encode(errors="replace")).hexdigest()[:16]
        self._folder = None if sender is None else cache_folder("outbox") / key
        stored = sorted(self._folder.glob("*.json")) if self._folder else []
        self._waiting: deque[tuple[Path | None, bytes]] = deque((path, path.read_bytes()) for path in stored)
        self._number = int(stored[-1].stem) if stored else 0
        self._changed, self._closing = threading.Condition(), threading.Event()
        threading.Thread(target=self._deliver, daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, payload: bytes) -> None:
        self._number += 1
        path = self._folder and self._folder / f"{self._number:012}.json"
        if path:
            with suppress(OSError):  # on a full disk it still goes out from memory
                write_whole(path, payload)
        with self._changed:
            self._waiting.append((path, payload))
            self._changed.notify_all()

    def _deliver(self) -> None:
        pause = FIRST_PAUSE
        while not self._closing.is_set():
            with self._changed:
                if not self._changed.wait_for(lambda: self._waiting, 0.5):
                    continue
                path, payload = self._waiting[0]
            try:
                self.channel.send(payload)
            except Refused as error:
                self.problem, self.refused = str(error), self.refused + 1
                warn(f"An event was refused by {self.channel.name}: {error}.")
            except Undelivered as error:
                self.problem = str(error)
                if pause == 2 * FIRST_PAUSE:
                    warn(f"Can't deliver to {self.channel.name} ({error}). Events are kept, and tried again.")
                self._closing.wait(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
                continue
            pause = FIRST_PAUSE
            with suppress(OSError):
                path.unlink() if path else None
            with self._changed:
                self._waiting.popleft()
                self._changed.notify_all()

    def close(self, patience: float = 3.0) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, patience)
        self._closing.set()
        self.channel.close()
