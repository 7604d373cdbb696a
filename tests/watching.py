"""What the tests of `watch` share: cameras and receivers on loopback, and scenes for the scripted detector."""

import json
import threading
import time
from contextlib import contextmanager
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import cv2
import scripted
from helpers import lines, listening, running, tool, wait_for, write

from pipeline.video.writer import VideoWriter

PASSWORD = "hunter2"
LAMP, FIRE = (30, 30, 90, 90), (200, 130, 280, 210)


def scene(*rectangles):
    frame = scripted.blank()
    for corners in rectangles:
        scripted.draw(frame, corners)
    return frame


def with_flame(frame):
    """A smaller, brighter fire in front of the lamp. The detector's one box stays the lamp's."""
    frame = frame.copy()
    frame[55:85, 45:75] = (0, 70, 255)
    return frame


def write_video(path, picture_at, seconds, rate=10):
    with VideoWriter(path, Fraction(rate)) as writer:
        for index in range(round(seconds * rate)):
            writer.write(picture_at(index / rate))
    return path


@contextmanager
def serving(answer):
    """`answer(request)` gives a status, headers and a body. Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PUT = do_GET

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_):
            """Tests kill its clients."""

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def still_camera(frame=None):
    """A camera that gives its `frame` as a JPEG, and fails while that is None."""
    camera = SimpleNamespace(frame=frame)

    def answer(request):
        if (frame := camera.frame) is None:
            return 503, {}, b""
        return 200, {"Content-Type": "image/jpeg"}, cv2.imencode(".jpg", frame)[1].tobytes()

    with serving(answer) as address:
        camera.url = f"{address}/snapshot.jpg?user=admin&loginpas={PASSWORD}"
        yield camera


@contextmanager
def receiver():
    """A webhook. It answers with `status` and `headers`, once `gate` is open; `tries` has every request."""
    hook = SimpleNamespace(status=200, headers={}, gate=threading.Event(), tries=[], received=[])
    hook.gate.set()

    def answer(request):
        status, event = hook.status, json.loads(request.body)
        hook.tries.append(SimpleNamespace(event=event, at=time.monotonic()))
        hook.gate.wait(60)
        if status == 200:
            hook.received.append(event)
        return status, hook.headers, b""

    with serving(answer) as address:
        hook.url = f"{address}/{PASSWORD}"
        yield hook
        hook.gate.set()


@contextmanager
def server(words, port):
    with running(words) as process:
        wait_for(lambda: listening(port))
        yield process


def broker(folder, port, access=None):
    """`access` is the text of an ACL file."""
    settings = f"user root\nlistener {port} 127.0.0.1\nallow_anonymous true\n"
    if access:
        settings += f"acl_file {write(folder / 'acl', access)}\n"
    return server([tool("mosquitto"), "-c", write(folder / "mosquitto.conf", settings)], port)


@contextmanager
def subscribed(port):
    """Every topic and payload that the broker passes on."""
    from paho.mqtt import client as mqtt

    client, messages, ready = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), [], threading.Event()
    client.on_message = lambda _, __, message: messages.append((message.topic, message.payload))
    client.on_subscribe = lambda *_: ready.set()
    client.connect("127.0.0.1", port)
    client.subscribe("#", 1)
    client.loop_start()
    assert ready.wait(30)
    yield messages
    client.disconnect()
    client.loop_stop()


def watching(folder, *words, **options):
    """`watch` on the scripted detector in another process, quick to alarm. It prints to folder/log."""
    model = folder / "model"
    if not model.exists():
        scripted.write_model(model)
    command = [*scripted.FIRESIGHT, "watch", f"model={model}", "persist=0.4", "clear_after=0.8", "cooldown=0", *words]
    return running(command, folder / "log", cwd=folder, **options)


def kinds(out, source=""):
    return [event["event"] for event in lines(out / "events.jsonl") if event["source"].endswith(source)]


def alarms(out):
    return [event for event in lines(out / "events.jsonl") if event["event"] == "alarm"]
