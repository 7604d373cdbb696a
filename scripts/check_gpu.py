"""Checks and times everything on a GPU, beside Ultralytics, in a few minutes. It needs no download.

    python scripts/check_gpu.py --weights yolov8n.pt --data data.yaml --video clip.mp4

Without those it uses the demo's model and drawn scenes. A step that fails is named, the rest still run, and the exit
code is 1. To try the script itself: --device cpu --small.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
from common import FIRESIGHT, ROOT, peer_environment, run, table, worker

WORKERS = Path(__file__).with_name("gpu_workers.py")
PARTS = ("commands", "training", "detection")


class Session:
    def __init__(self, scratch, device, small):
        self.scratch = scratch
        self.device = device
        self.small = small
        self.on_cuda = device not in ("cpu", "mps")
        self.imgsz = 128 if small else 640
        self.peer = {"env": peer_environment(scratch), "cwd": scratch}
        self.outcomes = []

    def attempt(self, name, step, *arguments):
        """What the step returns, or None if it fails."""
        print(f"{name}...", file=sys.stderr, flush=True)
        began = time.perf_counter()
        try:
            result, outcome = step(*arguments), "ok"
        except (SystemExit, AssertionError, OSError) as error:
            print(error, file=sys.stderr, flush=True)
            result, outcome = None, "FAILED"
        self.outcomes.append([name, outcome, round(time.perf_counter() - began)])
        return result

    def words(self, command, name, **keys):
        keys = {"device": self.device, "out": self.scratch / name} | keys
        return [*FIRESIGHT, command, *(f"{key}={value}" for key, value in keys.items() if value is not None)]

    def firesight(self, command, name, env=None, **keys):
        run(self.words(command, name, **keys), env=env)
        return self.scratch / name


def load(path):
    return json.loads(path.read_text())


def load_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def draw_scenes(folder, images, side):
    from pipeline.data.scenes import write_scenes

    held_out = max(images // 10, 16)
    return write_scenes(folder, {"train": images, "val": held_out, "test": held_out}, side, 0)


def draw_video(path, frames, width, height):
    from pipeline.data.scenes import film
    from pipeline.video.writer import VideoWriter

    with VideoWriter(path, Fraction(25)) as writer:
        for frame in film(frames, width, height, 0):
            writer.write(frame)
    return path


def check_commands(session, data, start):
    """On drawn scenes, where the right answer is known. `start` must already find drawn fires."""
    scratch = session.scratch
    keys = {"model": start, "data": data, "imgsz": 128, "optimizer": "AdamW", "lr0": 0.0001, "warmup_epochs": 0}
    model = scratch / "run"
    video = draw_video(scratch / "fire.mp4", 150, 480, 360)

    def whole_run():
        session.firesight("run", "run", epochs=1, second_look="false", **keys)
        assert load(model / "metrics.json")["protocols"]["coco"]["map50"] > 0.8, "training lost the model's accuracy"

    def resume():
        out = scratch / "resume"
        with subprocess.Popen(session.words("train", "resume", epochs=4, **keys), stdout=subprocess.DEVNULL) as first:
            while first.poll() is None and not (out / "last.pt").exists():
                time.sleep(0.01)
            first.kill()
        assert not load(out / "run.json")["finished"], "training ended before it could be interrupted"
        session.firesight("train", "resume", resume=out, out=None)
        assert [row["epoch"] for row in load(out / "run.json")["history"]] == [1, 2, 3, 4]

    def export():
        out = session.firesight("export", "export", model=model, data=data, imgsz=session.imgsz, second_look="false")
        variants = load(out / "model.json")["variants"]
        table("export", ["", *next(iter(variants.values()))], [[name, *row.values()] for name, row in variants.items()])
        assert session.device == "cpu" or any(row["device"] != "cpu" for row in variants.values()), "no GPU was tried"

    def crosscheck(name, environment):
        out = session.firesight("crosscheck", name, os.environ | environment, model=model / "best.pt", data=data)
        result = load(out / "crosscheck.json")
        assert abs(result["val"]["map50"] - result["detect"]["map50"]) < 0.05, "detect and val are far apart"

    def best_scores(runtime, device):
        keys = {"model": model, "source": video, "save": "false", "conf": 0.01, "runtime": runtime, "device": device}
        out = session.firesight("detect", f"detect-{runtime}", **keys)
        return np.array([max(line["scores"], default=0) for line in load_lines(out / "predictions.jsonl")])

    def detect(runtime, exact):
        difference = np.abs(best_scores(runtime, session.device) - exact).max()
        assert exact.max() > 0.5 and difference < 0.05, f"scores differ from the CPU's by {difference:.3f}"

    def watch():
        keys = {"source": video, "runtime": runtimes(session)[-1], "page": "false", "show": "false", "persist": 1}
        events = load_lines(session.firesight("watch", "watch", model=model, **keys) / "events.jsonl")
        assert any(event["event"] == "alarm" for event in events), "no alarm"

    session.attempt("run", whole_run)
    session.attempt("resume", resume)
    session.attempt("export", export)
    session.attempt("crosscheck", crosscheck, "crosscheck", {})
    if session.on_cuda:  # if only this one agrees, TF32's rounding is the cause
        session.attempt("crosscheck, TF32 off", crosscheck, "no-tf32", {"NVIDIA_TF32_OVERRIDE": "0"})
    exact = session.attempt("detect, openvino-fp32", best_scores, "openvino-fp32", "cpu")
    for runtime in runtimes(session) if exact is not None else ():
        session.attempt(f"detect, {runtime}", detect, runtime, exact)
    session.attempt("watch", watch)
    if session.on_cuda:
        tests = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", f"--demo={scratch / 'demo'}", ROOT / "tests"]
        session.attempt("pytest -m cuda", run, tests)


def runtimes(session):
    """Those that can use the device, apart from the CPU's own."""
    from pipeline.inference.runtimes import CPU, RUNTIMES
    from pipeline.yolo.devices import device_kind

    usable = [one for one in RUNTIMES.values() if one.runs_on != CPU and device_kind(session.device) in one.runs_on]
    return [one.name for one in usable if one.is_available()]


def time_training(session, weights, data, epochs, batch):
    """Whole commands, with validation. Ultralytics scores every result, on test."""
    sizes = {"imgsz": session.imgsz, "epochs": epochs, "batch": batch}

    def own(name, step):
        seconds, _ = run(session.words("train", name, model=weights, data=data, step=step, **sizes))
        return seconds, session.scratch / name / "best.pt"

    def peer(name, options):
        options = sizes | options | {"data": str(data), "device": session.device, "name": name}
        return worker(WORKERS, "peer_train", weights, json.dumps(options), **session.peer)

    def scored(train, name, setting):
        seconds, best = train(f"{name}-{batch}", setting)
        return seconds, worker(WORKERS, "peer_map", best, data, session.imgsz, session.device, **session.peer)[1]

    jobs = {"Ultralytics": (peer, "defaults", {}), "Ultralytics, cache=ram": (peer, "ram", {"cache": "ram"})}
    if session.on_cuda:
        jobs["Ultralytics, cache=ram compile=True"] = (peer, "compiled", {"cache": "ram", "compile": True})
    for step in ("ordinary", "fixed", "graph") if session.on_cuda else ("ordinary", "fixed"):
        jobs[f"Firesight, step={step}"] = (own, step, step)
    results = {name: session.attempt(f"{name}, batch {batch}", scored, *job) for name, job in jobs.items()}
    base = (results["Ultralytics"] or [np.nan])[0]
    rows = [[name, round(row[0]), f"{base / row[0]:.2f}x", row[1]] for name, row in results.items() if row]
    title = f"Training, batch {batch}, {epochs} epochs (target: 3x, with mAP50-95 within 0.01)"
    table(title, ["", "seconds", "lead", "test mAP50-95"], rows)


def time_detection(session, weights, video):
    def rates(*job):
        return worker(WORKERS, *job, weights, video, session.imgsz, session.device, **session.peer)[1]

    jobs = {"Ultralytics": ["peer_rates"]} | {f"Firesight, {name}": ["own_rates", name] for name in runtimes(session)}
    results = {name: session.attempt(f"{name}, rates", rates, *job) for name, job in jobs.items()}
    base = results["Ultralytics"] or [np.nan, np.nan]
    rows = [
        [name, *(f"{rate:.0f} ({rate / theirs:.2f}x)" for rate, theirs in zip(row, base))]
        for name, row in results.items()
        if row
    ]
    table("Frames a second", ["", "one at a time (target: 3x)", "a video, decoding included (target: 2x)"], rows)


def main(scratch, device, weights, data, video, images, epochs, batches, parts, small, drawn_model):
    session = Session(scratch, device, small)
    if small:
        images, epochs, batches = 32, 1, [16]
    demo = {"images": 32, "epochs": 1, "imgsz": 64} if small else {}
    if "commands" in parts or not (weights or drawn_model):
        session.attempt("demo", lambda: session.firesight("demo", "demo", **demo))
    drawn_model = drawn_model or scratch / "demo" / "best.pt"
    if "commands" in parts:
        check_commands(session, draw_scenes(scratch / "few", 32 if small else 320, 256), drawn_model)
    if "training" in parts:
        source = data or draw_scenes(scratch / "many", images, session.imgsz)
        # Ultralytics writes into a dataset, so both get our staged copy.
        staged = session.firesight("prepare", "staged", data=source, device=None) / "data.yaml"
        for batch in batches:
            time_training(session, weights or drawn_model, staged, epochs, batch)
    if "detection" in parts:
        video = video or draw_video(scratch / "long.mp4", *((40, 320, 180) if small else (600, 1280, 720)))
        time_detection(session, weights or drawn_model, video)
    table(f"Steps on device {device}", ["", "outcome", "seconds"], session.outcomes)
    return any(outcome != "ok" for _, outcome, _ in session.outcomes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="0")
    for name, meaning in {
        "weights": "the checkpoint to time",
        "data": "a dataset of several thousand images, to time training on",
        "video": "to time detection on",
        "drawn-model": "best.pt of an earlier, full demo; --small needs it, since its own demo learns nothing",
    }.items():
        parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), help=meaning)
    parser.add_argument("--images", type=int, default=3000, help="scenes to draw, without --data")
    parser.add_argument("--epochs", type=int, default=2, help="to compare mAP, give 10 or more")
    parser.add_argument("--batches", type=int, nargs="+", default=[16, 64])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--small", action="store_true", help="the least work that takes every step")
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), **vars(parser.parse_args())))
