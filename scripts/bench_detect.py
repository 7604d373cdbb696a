"""Detection beside Ultralytics, with the same weights at 640 px: decoding, inference and NMS for every frame."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from statistics import median

from common import FIRESIGHT, peer_environment, run, table, worker

CONFIDENCE = 0.25
YOLO = Path(sys.executable).with_name("yolo")


def peer_export(weights, data, shape, folder):
    from ultralytics import YOLO

    Path(folder).mkdir()
    model = YOLO(shutil.copy(weights, Path(folder, "model.pt")))
    print(json.dumps(model.export(format="openvino", quantize=8, data=data, imgsz=json.loads(shape))))


def peer_rate(model, source, shape, threads):
    """Frames a second through its Python API, on a second pass, so that loading and warm-up don't count."""
    import torch
    from ultralytics import YOLO

    model = YOLO(model, task="detect")
    options = {"imgsz": json.loads(shape), "conf": CONFIDENCE, "stream": True, "verbose": False}
    with closing(model.predict(source, **options)) as warm_up:
        list(islice(warm_up, 20))
    if int(threads):
        torch.set_num_threads(int(threads))
    start = time.perf_counter()
    count = sum(1 for _ in model.predict(source, **options))
    print(json.dumps(count / (time.perf_counter() - start)))


def own_rate(model, source, runtime):
    """The same through ours, as docs/python.md shows it."""
    import cv2

    from pipeline.inference import Detector

    def frames():
        capture = cv2.VideoCapture(source)
        while (frame := capture.read()[1]) is not None:
            yield frame

    def results():
        return (
            detector.map(sorted(map(str, Path(source).iterdir())), cv2.imread)
            if os.path.isdir(source)
            else detector.stream(frames())
        )

    detector = Detector(model, imgsz=640, conf=CONFIDENCE, runtime=runtime)
    list(islice(results(), 120))
    start = time.perf_counter()
    count = sum(1 for _ in results())
    print(json.dumps(count / (time.perf_counter() - start)))


def peer_int8(scratch, weights, staged, peer):
    """Ultralytics' own OpenVINO exports: its default square one, and one cut by hand to a video's shape."""
    shapes = {"square": "640", "wide": "[384,640]"}
    return [
        worker(__file__, "peer_export", weights, staged, shape, scratch / name, **peer)[1]
        for name, shape in shapes.items()
    ]


def compare_rates(export, weights, int8, sources, repeats, peer):
    columns = []
    for source in sources:
        jobs = {
            "Firesight, export folder": ("own_rate", export, source, "auto"),
            "Firesight, .pt (fp32)": ("own_rate", weights, source, "auto"),
            "Ultralytics .pt": ("peer_rate", weights, source, "640", 0),
        }
        if int8:
            jobs["Ultralytics .pt, all cores"] = ("peer_rate", weights, source, "640", os.cpu_count())
            jobs["Ultralytics OpenVINO INT8"] = ("peer_rate", int8[0], source, "640", 0)
        if int8 and source.is_file():
            jobs["the same, exported by hand at 384x640"] = ("peer_rate", int8[1], source, "[384,640]", 0)
        rounds = [{name: worker(__file__, *job, **peer)[1] for name, job in jobs.items()} for _ in range(repeats)]
        rates = {name: median(one[name] for one in rounds) for name in jobs}
        ours = rates["Firesight, export folder"]
        columns.append({name: f"{rate:.0f} ({ours / rate:.2f}x)" for name, rate in rates.items()})
    rows = [[name, *(column.get(name, "") for column in columns)] for name in columns[0]]
    table("Python, frames a second (Firesight's lead)", ["", *(source.name for source in sources)], rows)


def compare_commands(export, peer_models, cases, repeats, peer):
    rows = []
    for title, source, save in cases:
        keys = [f"source={source}", "imgsz=640", f"conf={CONFIDENCE}", f"save={save}"]
        predict = [YOLO, "predict", "task=detect", *keys, f"project={peer['cwd'] / 'runs'}"]
        rounds = [
            (
                run([*FIRESIGHT, "detect", f"model={export}", *keys], cwd=peer["cwd"])[0],
                *(run([*predict, f"model={model}"], **peer)[0] for model in peer_models.values()),
            )
            for _ in range(repeats)
        ]
        ours, *theirs = map(median, zip(*rounds))
        rows.append([title, ours, *(f"{seconds:.1f} ({seconds / ours:.1f}x)" for seconds in theirs)])
    table("Whole commands, seconds", ["", "firesight detect", *(f"yolo predict, {name}" for name in peer_models)], rows)


def main(scratch, weights, data, video, repeats, quick):
    peer = {"env": peer_environment(scratch), "cwd": scratch}
    if quick:
        run(["ffmpeg", "-v", "error", "-i", video, "-frames:v", 1, scratch / "frame.jpg"])
        compare_rates(quick, weights, None, [video], 1, peer)
        compare_commands(quick, {".pt": weights}, [("one image", scratch / "frame.jpg", True)], repeats, peer)
        return
    run([*FIRESIGHT, "prepare", f"data={data}", f"out={scratch / 'data'}"])
    staged = scratch / "data" / "data.yaml"
    images = scratch / "data" / "dataset" / "images" / "test"
    export = scratch / "export"
    keys = [f"model={weights}", f"data={staged}", "imgsz=640", "second_look=false", f"out={export}"]
    print(run([*FIRESIGHT, "export", *keys])[1])
    int8 = peer_int8(scratch, weights, staged, peer)
    large = scratch / "1080p.mp4"
    run(["ffmpeg", "-v", "error", "-i", video, "-vf", "scale=1920:1080", "-preset", "veryfast", large])
    compare_rates(export, weights, int8, [video, large, images], repeats, peer)
    cases = [
        ("one image", next(images.iterdir()), True),
        (video.name, video, False),
        (f"{video.name}, saving video", video, True),
        ("1080p, saving video", large, True),
        ("image folder, saving images", images, True),
    ]
    compare_commands(export, {".pt": weights, "INT8": int8[0]}, cases, repeats, peer)


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        globals()[sys.argv[2]](*sys.argv[3:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        for name in ("weights", "data", "video"):
            parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), required=True)
        parser.add_argument("--repeats", type=int, default=3)
        parser.add_argument(
            "--quick",
            type=lambda text: Path(text).resolve(),
            metavar="EXPORT",
            help="time this export of the weights on the video and one image only, in about a minute",
        )
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(temporary), **vars(parser.parse_args()))
