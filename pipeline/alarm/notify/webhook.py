"""`webhook=`: each event as a POST of JSON."""

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from pipeline.alarm.folder import Event
from pipeline.alarm.notify.channel import (
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    MESSAGE_REFUSED,
    Channel,
    Refused,
    Unanswered,
    Undelivered,
    parse_url,
)
from pipeline.stored import encode


class Webhook(Channel):
    def __init__(self, url: str, answer_seconds: float = ANSWER_SECONDS) -> None:
        self.address = url
        self.name = f"the webhook at {parse_url(url, 'webhook', ('http', 'https')).hostname}"
        self._timeouts = (CONNECT_SECONDS, answer_seconds)

    def send(self, event: Event, picture: bytes | None) -> None:
        headers = {"Content-Type": "application/json", "Idempotency-Key": event.id}
        try:
            # A followed redirect would turn into a GET, and lose the event.
            with requests.post(
                self.address, encode(event), headers=headers, timeout=self._timeouts, allow_redirects=False, stream=True
            ) as response:
                status = response.status_code
        except requests.ReadTimeout:
            raise Unanswered(f"no answer in {self._timeouts[1]:g} s") from None
        except requests.exceptions.SSLError:
            raise Undelivered("no secure connection; is its certificate trusted?") from None
        except requests.RequestException:  # its text holds the URL
            raise Undelivered("no connection") from None
        if status in MESSAGE_REFUSED:
            raise Refused(f"it answered {status}")
        if not 200 <= status < 300:
            raise Undelivered(f"it answered {status}", _seconds(response.headers.get("Retry-After", "0")))


def _seconds(retry_after: str) -> float:
    """The header is seconds or a date. Discord's seconds have decimals, which the standard doesn't allow."""
    try:
        return float(retry_after)
    except ValueError:
        try:
            return Retry().parse_retry_after(retry_after)
        except InvalidHeader:
            return 0.0
