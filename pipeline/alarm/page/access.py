"""Who may see the page, and who may change anything through it."""

import hmac
import ipaddress
from typing import TYPE_CHECKING
from urllib.parse import unquote, unquote_plus, urlsplit

from pipeline.errors import InputError

if TYPE_CHECKING:
    from flask import Request

SHORTEST_TOKEN = 12


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_token(host: str, token: str | None) -> None:
    """An empty token is most often a variable that was never filled in, and must not open the page to all."""
    if token is not None and not token.strip():
        raise InputError("token= is empty. Give the page's password, or leave token= out.")
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        raise InputError(
            f"host={host} shows the cameras to the network, so give a token= of {SHORTEST_TOKEN} or more characters."
        )


def has_token(request: "Request", token: str) -> bool:
    """A proxy may add an Authorization of its own, and a + typed into an address is no space."""
    given = [request.headers.get("Authorization", "").removeprefix("Bearer ")]
    for part in request.query_string.decode(errors="replace").split("&"):
        if part.startswith("token="):
            given += [decode(part.removeprefix("token=")) for decode in (unquote, unquote_plus)]
    return any(hmac.compare_digest(one.encode(), token.encode()) for one in given)


def is_addressed_locally(request: "Request") -> bool:
    """Another site can point its own name at 127.0.0.1, but the browser then sends that name."""
    try:
        return is_loopback(urlsplit(f"//{request.headers.get('Host', '')}").hostname)
    except ValueError:
        return False


def is_from_the_page(request: "Request") -> bool:
    """A browser lets no other site add a header without asking us. The page's names its origin, proxy or not."""
    own = request.headers.get("X-Firesight-Origin")
    same_origin = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    return bool(own) and request.headers.get("Origin", own) == own and same_origin
