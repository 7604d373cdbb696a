"""Serves the page on threads of its own."""

import logging
import socket
import threading
from contextlib import suppress
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from pipeline.alarm.page.access import require_token
from pipeline.alarm.page.app import create_app
from pipeline.alarm.site import Site
from pipeline.errors import InputError

DEFAULT_PORT = 8420
LARGEST_REQUEST = 10_000  # bytes


class LivePage:
    def __init__(self, site: Site, host: str, port: int | None, token: str | None) -> None:
        """With no port it takes the default one, or else any that is free."""
        require_token(host, token)
        listener = _listen(host, port)
        shown = f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{listener.getsockname()[1]}/"
        logging.getLogger("waitress").setLevel(logging.CRITICAL)  # a queue, or a browser that goes away, is no news
        self._sockets: dict[int, Any] = {}
        self._server: Any = create_server(
            create_app(site, token), self._sockets, sockets=[listener], max_request_body_size=LARGEST_REQUEST
        )
        self._thread = threading.Thread(target=self._server.run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.task_dispatcher.shutdown(timeout=1)
        # Its loop ends once it has no sockets, which only its own thread may close.
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._sockets))
        self._thread.join(5)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for choice in (DEFAULT_PORT, 0) if port is None else (port,):
        with suppress(OSError):
            return socket.create_server((host, choice), family=family)
    where = host if port is None else f"{host}, port {port}"
    raise InputError(f"The live page can't listen on {where}. Choose another host= or port=.")
