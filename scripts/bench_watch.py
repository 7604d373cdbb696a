"""`watch` on 720p RTSP streams over loopback: latency, eight cameras, and the time to notice a frozen one.

With --soak MINUTES, it instead cuts a camera and the webhook again and again, and checks memory and events.
"""

import argparse
import json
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

import psutil
from common import FIRESIGHT, ROOT, run, table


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
    def __init__(self, stack, scratch, model, fire, quiet):
        self.stack, self.scratch, self.model, self.clip = stack, scratch, model, scratch / "clip.mp4"
        # Eight seconds of fire, then sixteen without, as a camera would encode them.
        fit = "scale=1280:720,setsar=1,fps=25"
        graph = f"[0]trim=0:8,{fit}[a];[1]trim=0:16,{fit}[b];[a][b]concat"
        encoding = ["-an", "-preset", "veryfast", "-bf", 0, "-g", 25, "-b:v", "2M", "-pix_fmt", "yuv420p"]
        run(["ffmpeg", "-v", "error", "-i", fire, "-i", quiet, "-filter_complex", graph, *encoding, self.clip])
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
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

    def watch(self, name, cameras, *keys):
        time.sleep(2)
        sources = ",".join(f"rtsp://{self.address}/{number}" for number in range(cameras))
        words = [f"model={self.model}", f"source=[{sources}]", "imgsz=640", "show=false", "port=0", *keys]
        return running([*FIRESIGHT, "watch", *words, f"out={self.scratch / name}"])

    def events(self, name):
        path = self.scratch / name / "events.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def load(rig, seconds=40):
    rows, feeds = [], []
    for cameras, fps in ((1, 25), (8, 5)):
        feeds += [rig.feed(number) for number in range(len(feeds), cameras)]
        with rig.watch(str(cameras), cameras, f"fps={fps}", f"duration={seconds}") as process:
            time.sleep(seconds - 1)
            busy = sum(psutil.Process(process.pid).cpu_times()[:2]) / (seconds - 1)
            process.wait()
        found = json.loads((rig.scratch / str(cameras) / "watch.json").read_text())["cameras"]
        rows.append([cameras, fps, min(one["fps"] for one in found), max(one["latency_ms_p95"] for one in found), busy])
    table(
        "watch, 720p H.264 at 25 fps",
        ["cameras", "fps asked", "slowest camera's fps", "worst p95, ms", "cores used"],
        rows,
    )
    with rig.watch("frozen", 1):
        time.sleep(6)
        feeds[0].send_signal(signal.SIGSTOP)
        start = time.monotonic()
        while time.monotonic() < start + 60 and "camera_down" not in str(rig.events("frozen")):
            time.sleep(0.05)
    print(f"\nA frozen stream was reported after {time.monotonic() - start:.1f} s.")


def soak(rig, minutes):
    received, outage, memory, cuts = [], threading.Event(), [], 0

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            event, down = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), outage.is_set()
            received.extend([] if down else [event["id"]])
            self.send_response_only(503 if down else 200)
            self.end_headers()

    server = rig.stack.enter_context(HTTPServer(("127.0.0.1", 0), Hook))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    feeds = [rig.feed(number) for number in range(2)]
    keys = [f"webhook=http://127.0.0.1:{server.server_port}/", "fps=5", "clear_after=3", "cooldown=0", "disk_mb=20"]
    with rig.watch("soak", 2, *keys) as process:
        for minute in range(minutes):
            time.sleep(15)
            outage.set()
            feeds[1].kill()
            time.sleep(12)
            outage.clear()
            feeds[1], cuts = rig.feed(1), cuts + 1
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
    media = sum(path.stat().st_size for path in (rig.scratch / "soak").glob("alarms/*")) / 1e6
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
    parser.add_argument("--fire", type=Path, required=True, help="a video with fire from its start")
    parser.add_argument("--quiet", type=Path, required=True, help="a video without")
    parser.add_argument("--soak", type=int, metavar="MINUTES")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as processes:
        made = Rig(processes, Path(temporary), options.model, options.fire, options.quiet)
        soak(made, options.soak) if options.soak else load(made)
