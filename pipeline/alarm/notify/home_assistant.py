"""Home Assistant's MQTT discovery: each camera as a device with a fire sensor, a problem sensor and a picture."""

import hashlib
import re
from collections.abc import Sequence

import msgspec

from pipeline import __version__
from pipeline.alarm.status import CameraStatus


def identifier(name: str) -> str:
    """The name, in the letters that topics and ids allow. Where any were lost, a digest keeps two names apart."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")
    return name if plain == name else f"{plain[:40]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


class Discovery:
    def __init__(self, prefix: str, topic: str) -> None:
        self._prefix = prefix.strip("/")
        self._topic = topic
        self._node = identifier(topic)
        self.configs = f"{self._prefix}/+/{self._node}/+/config"  # matches all that this watch has ever announced

    def picture_topic(self, camera: str) -> str:
        return f"{self._topic}/camera/{identifier(camera)}/picture"

    def messages(self, cameras: Sequence[CameraStatus]) -> dict[str, bytes]:
        """The messages to retain, by topic: what each entity is, and its state now."""
        messages: dict[str, bytes] = {}
        for camera in cameras:
            own = f"{self._topic}/camera/{identifier(camera.source)}"
            fire = {"name": "Fire", "device_class": "smoke", "state_topic": f"{own}/fire"}
            problem = {"name": "Camera", "device_class": "problem", "state_topic": f"{own}/problem"}
            picture = {"name": "Last alarm", "image_topic": f"{own}/picture", "content_type": "image/jpeg"}
            messages |= self._config(camera.source, "binary_sensor", "fire", fire)
            messages |= self._config(camera.source, "binary_sensor", "problem", problem)
            messages |= self._config(camera.source, "image", "picture", picture)
            messages[f"{own}/fire"] = _fire_state(camera)
            messages[f"{own}/problem"] = b"ON" if camera.problem else b"OFF"
        return messages

    def _config(self, camera: str, component: str, entity: str, fields: dict[str, str]) -> dict[str, bytes]:
        device = f"firesight_{self._node}_{identifier(camera)}"
        shared = {
            "unique_id": f"{device}_{entity}",
            "availability_topic": f"{self._topic}/availability",
            "device": {"identifiers": [device], "name": camera, "manufacturer": "Firesight", "sw_version": __version__},
        }
        topic = f"{self._prefix}/{component}/{self._node}/{identifier(camera)}_{entity}/config"
        return {topic: msgspec.json.encode(fields | shared)}


def _fire_state(camera: CameraStatus) -> bytes:
    """A camera that gives no frames can't say that there is no fire. Home Assistant shows `None` as unknown."""
    if camera.alarm:
        return b"ON"
    return b"OFF" if camera.state in ("watching", "blind") else b"None"
