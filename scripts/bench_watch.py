"""`watch` on 720p RTSP streams over loopback: how many cameras it holds, and the time to notice a stalled one.

With --soak MINUTES, it instead cuts a camera and the webhook again and again, and checks memory and events.
bench_skipping.py measures its inference beside the release's.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
from common import FIRESIGHT, ROOT, run, table

FEED_RATE, HOLDING = 25, 0.9  # a camera is held if it gets this share of its frames and of the rate asked


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(words):
    with subprocess.Popen(
        [str(word) for word in words], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Rig:
    """An RTSP server on loopback, with feeds of one clip."""

    def __init__(self, stack, scratch, model, fire, quiet, fire_seconds):
        self.stack = stack
        self.scratch = scratch
        self.model = model
        self.clip = scratch / "clip.mp4"
        # Some seconds of fire, then sixteen without, as a camera would encode them.
        fit = "scale=1280:720,setsar=1,fps=25"
        graph = f"[1]trim=0:16,{fit}"
        if fire_seconds:
            graph = f"[0]trim=0:{fire_seconds},{fit}[a];{graph}[b];[a][b]concat"
        encoding = ["-an", "-preset", "veryfast", "-bf", 0, "-g", 25, "-b:v", "2M", "-pix_fmt", "yuv420p"]
        run(["ffmpeg", "-v", "error", "-i", fire, "-i", quiet, "-filter_complex", graph, *encoding, self.clip])
        self.address = f"127.0.0.1:{free_port()}"
        settings = {
            "rtspAddress": self.address,
            "rtspTransports": ["tcp"],
            "paths": {"all_others": {}},
            "readTimeout": "60s",
        }
        (scratch / "mediamtx.yml").write_text(
            json.dumps(settings | dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False))
        )
        stack.enter_context(
            running([shutil.which("mediamtx") or ROOT / ".tools/bin/mediamtx", scratch / "mediamtx.yml"])
        )
        time.sleep(1)

    def feed(self, number):
        output = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://{self.address}/{number}"]
        return self.stack.enter_context(
            running(["ffmpeg", "-nostdin", "-re", "-stream_loop", -1, "-i", self.clip, *output])
        )

    def watch(self, name, feeds, *keys):
        """`feeds` has each camera's feed, and may name one many times."""
        time.sleep(2)
        sources = ",".join(f"rtsp://{self.address}/{number}" for number in feeds)
        words = [f"model={self.model}", f"source=[{sources}]", "show=false", "port=0", *keys]
        return running([*FIRESIGHT, "watch", *words, f"out={self.scratch / name}"])

    def events(self, name):
        path = self.scratch / name / "events.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def cameras_of(port):
    try:
        with urlopen(f"http://127.0.0.1:{port}/health", timeout=30) as answer:
            return json.load(answer)["cameras"]
    except HTTPError as unhealthy:
        return json.load(unhealthy)["cameras"]
    except OSError:
        return []


def wait_until_watching(port, count):
    deadline = time.monotonic() + 60
    while sum(camera["inferred"] > 1 for camera in cameras_of(port)) < count and time.monotonic() < deadline:
        time.sleep(0.5)


def load(rig, count, fps, seconds):
    """A row of the table, from the counts at two moments of a steady watch."""
    port = free_port()
    with rig.watch(f"load{count}", [0] * count, f"fps={fps}", f"port={port}") as process:
        wait_until_watching(port, count)
        time.sleep(2)
        own = psutil.Process(process.pid)
        before = cameras_of(port)
        start = time.monotonic()
        used = sum(own.cpu_times()[:2])
        time.sleep(seconds)
        after = cameras_of(port)
        elapsed = time.monotonic() - start
        cores = (sum(own.cpu_times()[:2]) - used) / elapsed
        memory = round(own.memory_info().rss / 1e6)

    def slowest(*keys):
        return min(sum(late[key] - early[key] for key in keys) for early, late in zip(before, after)) / elapsed

    decoded, checked = slowest("frames"), slowest("inferred", "skipped")
    held = decoded >= HOLDING * FEED_RATE and checked >= HOLDING * fps
    latency = max(camera["latency_ms_p95"] or 0 for camera in after)
    return [count, decoded, checked, round(latency), cores, memory, "yes" if held else "no"]


def capacity(rig, counts, fps, seconds):
    feed = rig.feed(0)
    rows = []
    for count in counts:
        rows.append(load(rig, count, fps, seconds))
        if rows[-1][-1] == "no":
            break
    header = ["cameras", "slowest decoded fps", "slowest checked fps", "worst p95, ms", "cores used", "MB", "held"]
    table(f"watch fps={fps:g}, 720p H.264 at {FEED_RATE} fps", header, rows)
    port = free_port()
    with rig.watch("stalled", [0], f"port={port}"):
        wait_until_watching(port, 1)
        feed.send_signal(signal.SIGSTOP)
        start = time.monotonic()
        while time.monotonic() < start + 60 and "camera_down" not in str(rig.events("stalled")):
            time.sleep(0.05)
    print(f"\nA stalled stream was reported after {time.monotonic() - start:.1f} s.")


def soak(rig, minutes):
    received = []
    memory = []
    outage = threading.Event()
    cuts = 0

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            down = outage.is_set()
            if not down:
                received.append(event["id"])
            self.send_response_only(503 if down else 200)
            self.end_headers()

    server = rig.stack.enter_context(HTTPServer(("127.0.0.1", 0), Hook))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    feeds = [rig.feed(number) for number in range(2)]
    keys = [f"webhook=http://127.0.0.1:{server.server_port}/", "fps=5", "clear_after=3", "cooldown=0", "disk_mb=20"]
    with rig.watch("soak", [0, 1], *keys) as process:
        for minute in range(minutes):
            time.sleep(15)
            outage.set()
            feeds[1].kill()
            time.sleep(12)
            outage.clear()
            feeds[1] = rig.feed(1)
            cuts += 1
            time.sleep(33)
            memory.append(round(psutil.Process(process.pid).memory_info().rss / 1e6))
            print(f"minute {minute + 1}: {memory[-1]} MB, {len(received)} events delivered", flush=True)
        process.terminate()
        code = process.wait(30)
    events = rig.events("soak")
    counts = {
        kind: sum(event["event"] == kind for event in events)
        for kind in ("alarm", "cleared", "camera_down", "camera_up")
    }
    lost = len({event["id"] for event in events} - set(received))
    settled = memory[len(memory) // 4 :]
    media = sum(path.stat().st_size for path in (rig.scratch / "soak").glob("*/2*Z-camera*")) / 1e6
    print(f"{counts} after {cuts} cuts; {lost} lost; exit {code}")
    print(f"{min(settled)} to {max(settled)} MB of memory; {media:.1f} MB of media")
    if (
        lost
        or code
        or not counts["alarm"]
        or not counts["camera_down"] == counts["camera_up"] == cuts
        or max(settled) > 1.15 * settled[0]
    ):
        sys.exit("The soak failed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--fire", type=Path, required=True, help="a video with fire from its start, for the soak")
    parser.add_argument("--quiet", type=Path, required=True, help="a fixed camera's video without")
    parser.add_argument("--cameras", type=int, nargs="+", default=[1, 16, 24, 32], help="tried until one isn't held")
    parser.add_argument("--fps", type=float, default=10)
    parser.add_argument("--seconds", type=float, default=8, help="to measure each number of cameras for")
    parser.add_argument("--soak", type=int, metavar="MINUTES")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as processes:
        os.environ["FIRESIGHT_STATE"] = temporary
        made = Rig(processes, Path(temporary), options.model, options.fire, options.quiet, 8 if options.soak else 0)
        if options.soak:
            soak(made, options.soak)
        else:
            capacity(made, options.cameras, options.fps, options.seconds)
