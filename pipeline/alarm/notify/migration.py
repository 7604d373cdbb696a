"""Moves events that Firesight 0.1 left undelivered in the cache to their target's outbox."""

import hashlib
import logging
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from pipeline.alarm.folder import Event
from pipeline.alarm.notify.outbox import Outbox
from pipeline.errors import InputError
from pipeline.files import cache_folder
from pipeline.privacy import redact
from pipeline.stored import read_document
from pipeline.video.sources import Source

log = logging.getLogger(__name__)


def take_cached_events(outbox: Outbox, sources: Sequence[Source]) -> None:
    """Their folder is named after the target and the cameras, as that version showed them."""
    plain = [_as_shown(one.address) if one.is_stream else one.name for one in sources]
    names = [f"{name} ({index})" if plain.count(name) > 1 else name for index, name in enumerate(plain)]
    key = f"{_as_shown(outbox.channel.address)} {' '.join(names)}"
    with suppress(OSError):
        folder = cache_folder("outbox") / hashlib.sha256(key.encode(errors="replace")).hexdigest()[:16]
        for path in sorted(folder.glob("*.json")):
            try:
                event = read_document(path, Event)
            except InputError as error:
                log.error("An event for %s can't be sent: %s", outbox.channel.name, error)
                continue
            # That version let some passwords through.
            text, reason = redact(event.text), event.reason and redact(event.reason)
            if outbox.add(replace(event, source=redact(event.source), text=text, content=text, reason=reason)):
                path.unlink()


def _as_shown(url: object) -> str:
    text = re.sub(r"(?<=://)(?:(?!://).)*@", "***@", str(url))
    return re.sub(r"(?i)((?:pass(?:word|wd)?|pwd?|token|secret|key|auth|sig(?:nature)?)=)[^&\s'\"]+", r"\1***", text)
