"""`notify=`: a message for people, with the alarm's picture, through any service that Apprise knows."""

import re

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.attachment.memory import AttachMemory

from pipeline.alarm.events import title
from pipeline.alarm.folder import Event
from pipeline.alarm.notify.channel import ANSWER_SECONDS, MESSAGE_REFUSED, Channel, Refused, Undelivered
from pipeline.errors import InputError

TOO_MANY_REQUESTS, RATE_LIMIT_SECONDS = 429, 30.0  # Apprise doesn't pass Retry-After on


class AppriseTarget(Channel):
    def __init__(self, url: str, number: int) -> None:
        """`number` is its place in `notify=`, from 1. Any part of an Apprise URL may be a token, so none is shown."""
        # With no icon's address, a phone fetches nothing from a third party.
        asset = AppriseAsset(
            app_id="Firesight", app_desc="Firesight", app_url="", image_url_mask="", image_url_logo="", async_mode=False
        )
        service = Apprise.instantiate(url, asset)
        if service is None:
            raise InputError(
                f"notify=: target {number} is not a URL that Apprise can use. Write it as ntfy://topic or "
                "tgram://bot_token/chat_id, for example; https://github.com/caronc/apprise lists the services."
            )
        service.socket_read_timeout = max(service.socket_read_timeout, ANSWER_SECONDS)
        self.address = url
        self.name = f"{service.service_name} (notify target {number})"
        self.takes_pictures = bool(service.attachment_support)
        self._apprise = Apprise(service, asset=asset)

    def send(self, event: Event, picture: bytes | None) -> None:
        sent, status = self._notify(event, picture)
        if not sent and picture and status != TOO_MANY_REQUESTS:
            # Some servers take no attachments, and the words must still get through.
            sent, status = self._notify(event, None)
        if sent:
            return
        if status in MESSAGE_REFUSED:
            raise Refused(f"it answered {status}")
        why = f"it answered {status}" if status else "no connection, or it refused the login"
        raise Undelivered(why, RATE_LIMIT_SECONDS if status == TOO_MANY_REQUESTS else 0.0)

    def _notify(self, event: Event, picture: bytes | None) -> tuple[bool, int | None]:
        """Whether it went, and otherwise the HTTP status, which is all of Apprise's log that is safe to show."""
        attachment = AttachMemory(content=picture, name="alarm.jpg", mimetype="image/jpeg") if picture else None
        heading = f"{title(event)}: {event.source}"
        with self._apprise.notify(event.text, heading, _level(event), NotifyFormat.TEXT, attach=attachment) as result:
            status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
            return bool(result), int(status[1]) if status else None


def _level(event: Event) -> NotifyType:
    if event.event == "alarm":
        return NotifyType.FAILURE
    if event.reason or event.standing:
        return NotifyType.WARNING
    return NotifyType.SUCCESS
