"""`mqtt=`: events to TOPIC/events. TOPIC/availability is `online`, and the broker makes it `offline` if we die."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import unquote

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from pipeline.alarm.folder import Event
from pipeline.alarm.notify.channel import CONNECT_SECONDS, Channel, Undelivered, parse_url
from pipeline.alarm.notify.home_assistant import Discovery
from pipeline.alarm.status import CameraStatus, State
from pipeline.errors import InputError
from pipeline.stored import encode

KEEPALIVE_SECONDS = LONGEST_PAUSE = 15
NO_CONNECTION = "no connection"


class Mqtt(Channel):
    """Speaks MQTT 5, since a 3.1.1 broker acknowledges a publish that it denies; and 3.1.1 where it must."""

    def __init__(self, url: str, discovery: str | None = None, announce: bool = True) -> None:
        """`discovery` is Home Assistant's prefix. Without `announce`, only events are published."""
        self._parts = parse_url(url, "mqtt", ("mqtt", "mqtts"))
        self.address = url
        self.name = f"the MQTT broker at {self._parts.hostname}"
        self._topic = unquote(self._parts.path).strip("/") or "firesight"
        if {"+", "#"} & set(self._topic + (discovery or "")) or "#" in url.rpartition("@")[2]:
            raise InputError("mqtt= and discovery=: a topic to publish to can't hold + or #.")
        self._announce = announce
        self._discovery = Discovery(discovery, self._topic) if discovery and announce else None
        self.takes_pictures = self._discovery is not None
        self._problem: str | None = None
        self._connected = threading.Event()
        self._denials: dict[int, str] = {}  # by message id
        self._shown: list[tuple[State, bool, bool]] = []
        self._retained: dict[str, bytes] = {}  # as the broker should have them

    def open(self) -> None:
        self._connect(MQTTProtocolVersion.MQTTv5)

    def _connect(self, version: MQTTProtocolVersion) -> None:
        parts = self._parts
        secure = self._parts.scheme == "mqtts"
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=version)
        if parts.username:
            client.username_pw_set(unquote(parts.username), unquote(parts.password or ""))
        if secure:
            client.tls_set()
        if self._announce:
            client.will_set(f"{self._topic}/availability", "offline", 1, retain=True)
        client.on_connect = lambda client, data, flags, reason, properties: self._on_connect(client, reason)
        client.on_connect_fail = lambda client, data: self._on_disconnect(client)
        client.on_disconnect = lambda client, data, flags, reason, properties: self._on_disconnect(client)
        client.on_publish = lambda client, data, number, reason, properties: self._on_publish(number, reason)
        client.on_message = lambda client, data, message: self._on_config(message)
        client.reconnect_delay_set(1, LONGEST_PAUSE)
        client.connect_async(parts.hostname or "", parts.port or (8883 if secure else 1883), KEEPALIVE_SECONDS)
        client.loop_start()

    def _on_connect(self, client: Client, reason: ReasonCode) -> None:
        if reason == "Unsupported protocol version" and client.protocol == MQTTProtocolVersion.MQTTv5:
            client.loop_stop()
            self._connect(MQTTProtocolVersion.MQTTv311)
        elif reason.is_failure:
            self._problem = f"it refused the connection: {reason}"
        else:
            self._problem = None
            self._connected.set()
            for topic, payload in self._retained.items():  # first, or the last run's states would show for a moment
                client.publish(topic, payload, 1, retain=True)
            if self._announce:
                client.publish(f"{self._topic}/availability", "online", 1, retain=True)
            if self._discovery:
                client.subscribe(self._discovery.configs)

    def _on_disconnect(self, client: Client) -> None:
        if client is self._client:
            self._connected.clear()
            self._problem = self._problem or NO_CONNECTION

    def _on_publish(self, number: int, reason: ReasonCode) -> None:
        if reason.is_failure:
            self._denials[number] = str(reason)
        else:
            self._denials.pop(number, None)  # ids come round again

    def _on_config(self, message: MQTTMessage) -> None:
        """Takes cameras that are no longer watched out of Home Assistant."""
        if message.retain and self._retained and message.topic not in self._retained:
            self._client.publish(message.topic, b"", 1, retain=True)

    def trouble(self) -> str | None:
        return self._problem

    def show(self, cameras: Sequence[CameraStatus]) -> None:
        states = [(camera.state, camera.alarm, bool(camera.problem)) for camera in cameras]
        if self._discovery is None or states == self._shown:
            return
        before = self._retained
        self._retained = self._discovery.messages(cameras)
        self._shown = states
        if self._connected.is_set():
            for topic, payload in self._retained.items():
                if before.get(topic) != payload:
                    self._client.publish(topic, payload, 1, retain=True)

    def send(self, event: Event, picture: bytes | None) -> None:
        if self._problem is None:  # the first connection may still be on its way
            self._connected.wait(CONNECT_SECONDS)
        self._publish("events", encode(event))
        if picture and self._discovery:
            self._client.publish(self._discovery.picture_topic(event.source), picture, 0, retain=True)

    def _publish(self, subtopic: str, payload: bytes, retain: bool = False) -> None:
        if not self._connected.is_set():
            raise Undelivered(self._problem or NO_CONNECTION)
        message = self._client.publish(f"{self._topic}/{subtopic}", payload, 1, retain)
        try:
            message.wait_for_publish(CONNECT_SECONDS)
            acknowledged = message.is_published()
        except (RuntimeError, ValueError):
            acknowledged = False
        if not acknowledged:
            raise Undelivered(self._problem or "no answer")
        if denial := self._denials.pop(message.mid, None):
            raise Undelivered(f"it denied the message: {denial}")

    def close(self) -> None:
        if self._announce:
            with suppress(Undelivered):
                self._publish("availability", b"offline", retain=True)
        self._client.disconnect()
        self._client.loop_stop()
