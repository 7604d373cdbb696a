"""The live page and the health endpoint."""

import hmac
import ipaddress
import re
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs, urlsplit

from pipeline.alarm.monitor import Monitor
from pipeline.errors import InputError
from pipeline.files import encode_json

DEFAULT_PORT, SHORTEST_TOKEN = 8420, 12


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def require_token(host: str, token: str | None) -> None:
    if not is_loopback(host) and len(token or "") < SHORTEST_TOKEN:
        raise InputError(
            f"host={host} shows the cameras to the network, so give a token= of {SHORTEST_TOKEN} or more characters."
        )


class LivePage(ThreadingHTTPServer):
    def __init__(self, monitor: Monitor, host: str, port: int | None, token: str | None) -> None:
        require_token(host, token)
        self.monitor, self.token, self.local = monitor, token, is_loopback(host)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        for choice in (DEFAULT_PORT, 0) if port is None else (port,):
            with suppress(OSError):
                super().__init__((host, choice), _Handler)
                break
        else:
            raise InputError(f"The live page can't listen on {host}, port {port}. Choose another host= or port=.")
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that goes away is no news."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: LivePage
    timeout = 10

    def do_GET(self) -> None:
        url, posts = urlsplit(self.path), self.server.monitor.posts
        given = (
            self.headers.get("Authorization", "").removeprefix("Bearer ") or parse_qs(url.query).get("token", [""])[0]
        )
        camera = re.fullmatch(r"/camera/(\d{1,4})\.jpg", url.path)
        # Another site can point its own name at 127.0.0.1, but the browser then sends that name.
        if self.server.local and not is_loopback(urlsplit(f"//{self.headers.get('Host', '')}").hostname):
            self._send(403, "text/plain", b"Open this page as localhost.")
        elif self.server.token and not hmac.compare_digest(given.encode(), self.server.token.encode()):
            self._send(401, "text/plain", b"Add ?token=... to the address.")
        elif url.path == "/":
            self._send(200, "text/html; charset=utf-8", files("pipeline.alarm").joinpath("live.html").read_bytes())
        elif url.path in ("/state", "/health"):
            cameras = [post.status() for post in posts]
            healthy = all(one["state"] in ("watching", "alarm") for one in cameras)
            events = {"events": list(self.server.monitor.log.recent)} if url.path == "/state" else {}
            status = 200 if healthy or events else 503
            self._send(status, "application/json", encode_json({"healthy": healthy, "cameras": cameras, **events}))
        elif camera and int(camera[1]) < len(posts) and (picture := posts[int(camera[1])].jpeg):
            self._send(200, "image/jpeg", picture)
        else:
            self._send(404, "text/plain", b"Not found.")

    def _send(self, status: int, kind: str, content: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")  # no other site may embed the pictures
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        """Request lines would hold the token."""
