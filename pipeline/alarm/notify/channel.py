"""What a notifier is, and the ways in which a delivery fails."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from pipeline.alarm.folder import Event
from pipeline.alarm.status import CameraStatus
from pipeline.errors import InputError

CONNECT_SECONDS, ANSWER_SECONDS = 5.0, 30.0
MESSAGE_REFUSED = (400, 413, 415, 422)


class Undelivered(Exception):
    """Worth another try, but not before `retry_after` seconds."""

    def __init__(self, why: str, retry_after: float = 0.0) -> None:
        super().__init__(why)
        self.retry_after = retry_after


class Unanswered(Exception):
    """It was sent, and may well have arrived, so it must not hold up the next."""


class Refused(Exception):
    """This message will never be taken."""


class Channel:
    """One target. Messages of its errors never hold its address, which is a secret."""

    name: str  # safe to show
    address: str
    takes_pictures = False

    def send(self, event: Event, picture: bytes | None) -> None:
        """Returns once the target has taken the event; or raises Undelivered, Unanswered or Refused."""
        raise NotImplementedError

    def open(self) -> None:
        """Connects, if the target needs that."""

    def trouble(self) -> str | None:
        """What is known to be wrong without sending anything."""
        return None

    def show(self, cameras: Sequence[CameraStatus]) -> None:
        """Called often, for a target that shows each camera's state. Never waits."""

    def close(self) -> None:
        """Disconnects."""


def parse_url(url: str, key: str, schemes: tuple[str, str]) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts
    raise InputError(
        f"{key}= must be a URL that starts with {schemes[0]}:// or {schemes[1]}://. Percent-encode any password."
    )
