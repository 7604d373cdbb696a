"""`collect` beside `detect` on one fixed camera: their speed, and what `collect` picks and holds as footage grows."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

from common import FIRESIGHT, run, table


def measured(*words):
    """A command's seconds, and its peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen([*FIRESIGHT, *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{words} failed")
    return time.perf_counter() - start, round(usage.ru_maxrss / 1024)


def repeated(video, minutes, path):
    run(["ffmpeg", "-stream_loop", -1, "-i", video, "-t", minutes * 60, "-an", "-c", "copy", path])
    return path


def main(scratch, model, video, minutes):
    short = repeated(video, minutes[0], scratch / "short.mp4")
    jobs = [("detect", short, minutes[0], "save=false"), ("collect", short, minutes[0], "every=1")]
    jobs += [
        ("collect", repeated(video, length, scratch / f"{length}.mp4"), length, "every=null") for length in minutes
    ]
    rows = []
    for number, (command, source, length, key) in enumerate(jobs):
        out = scratch / str(number)
        seconds, memory = measured(command, f"model={model}", f"source={source}", key, f"out={out}")
        record = json.loads((out / f"{command}.json").read_text())
        looked_at = record["frames" if command == "detect" else "looked_at"]
        name = f"{command} {key}".removesuffix(" every=null")
        picked = len(record["picked"]) if command == "collect" else ""
        rows.append([name, length, looked_at, picked, seconds, round(length * 60 / seconds), memory])
    header = ["Command", "Minutes of footage", "Frames looked at", "Picked", "Seconds", "Times real time", "Peak MB"]
    table(f"{video.name}, repeated", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="an export folder")
    parser.add_argument("--video", type=Path, required=True, help="from a fixed camera")
    parser.add_argument("--minutes", type=float, nargs="+", default=[2.0, 60.0], help="detect runs on the first only")
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), **vars(parser.parse_args()))
