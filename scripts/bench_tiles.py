"""Tiles on 4K frames: distant fires found and stray boxes, then frames a second beside SAHI.

Fire photos are shrunk and pasted at random places in fire-free pictures that were enlarged to 4K. A photo counts as
found if a `fire` box lies mostly within it. Every box on a picture without a photo is a stray.
"""

import argparse
import json
import sys
import tempfile
import time
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
from common import peer_environment, table, worker

WIDTH, HEIGHT = 3840, 2160
CONFIDENCE = 0.25


def spread(items, count):
    return [items[at] for at in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def background(path):
    return cv2.resize(cv2.imread(str(path)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def paste(frame, path, side, rng):
    """Returns the photo's corners in the frame."""
    photo = cv2.imread(str(path))
    gain = side / max(photo.shape[:2])
    photo = cv2.resize(photo, None, fx=gain, fy=gain, interpolation=cv2.INTER_AREA)
    height, width = photo.shape[:2]
    left, top = rng.integers(WIDTH - width), rng.integers(HEIGHT - height)
    frame[top : top + height, left : left + width] = photo
    return np.array([left, top, left + width, top + height])


def accuracy(model, photos, scenes, side):
    from pipeline.boxes import area, intersection
    from pipeline.inference import Detector

    predictor = Detector(model).predictor(parallel=True)
    fire = predictor.names.index("fire")
    rng = np.random.default_rng(0)
    strays, found = np.zeros(2), np.zeros(2)
    for number, scene in enumerate(scenes):
        empty = background(scene)
        tiles = predictor.plan(empty)
        whole = predictor.whole([empty])[0]
        strays += len(whole), len(predictor.merge(whole, predictor.look(empty, tiles)))
        for photo in photos[number :: len(scenes)]:
            frame = empty.copy()
            place = paste(frame, photo, side, rng)
            whole = predictor.whole([frame])[0]
            # The other tiles are as they were on the empty picture.
            tiled = predictor.merge(whole, predictor.look(frame, tiles[intersection(tiles, place) > 0]))
            for column, boxes in enumerate((whole, tiled)):
                flames = boxes.xyxy[boxes.classes == fire]
                found[column] += (intersection(flames, place) > area(flames) / 2).any()
    rows = [
        [name, f"{count:.0f} of {len(photos)} ({count / len(photos):.0%})", stray / len(scenes)]
        for name, count, stray in zip(("tiles=false", "tiles=auto"), found, strays)
    ]
    table(f"Photos at {side} px in {len(scenes)} pictures", ["", "found", "stray boxes a frame"], rows)


def rate(detect, folder, count):
    """Frames a second from pixels to merged boxes, after one frame of warming."""
    frames = [cv2.imread(str(path)) for path in sorted(Path(folder).iterdir())]
    detect(frames[:1])
    start = time.perf_counter()
    detect(list(islice(cycle(frames), int(count))))
    print(json.dumps(int(count) / (time.perf_counter() - start)))


def own_rate(model, runtime, folder, count):
    from pipeline.inference import Detector

    detector = Detector(model, conf=CONFIDENCE, runtime=runtime, device="cpu")
    rate(lambda frames: list(detector.stream(frames)), folder, count)


def peer_rate(weights, imgsz, threads, folder, count):
    import torch
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    side = int(imgsz)
    model = AutoDetectionModel.from_pretrained(
        "ultralytics", model_path=weights, confidence_threshold=CONFIDENCE, device="cpu", image_size=side
    )
    tiles = {"slice_height": side, "slice_width": side, "overlap_height_ratio": 0.2, "overlap_width_ratio": 0.2}

    def detect(frames):
        for frame in frames:
            get_sliced_prediction(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), model, verbose=0, **tiles)
        if int(threads):  # only now, since Ultralytics sets its own number on the first frame
            torch.set_num_threads(int(threads))

    rate(detect, folder, count)


def speed(model, photos, scenes, count, scratch):
    from pipeline.inference.model import Model
    from pipeline.machine import cpu_count

    folder, rng = scratch / "frames", np.random.default_rng(0)
    folder.mkdir()
    for number, (photo, scene) in enumerate(zip(spread(photos, count), spread(scenes, count))):
        frame = background(scene)
        paste(frame, photo, 160, rng)
        cv2.imwrite(str(folder / f"{number}.bmp"), frame)
    opened = Model.open(model)
    jobs = {
        "Firesight, export folder": ("own_rate", model, "auto", folder, 3 * count),
        "Firesight, fp32": ("own_rate", model, "openvino-fp32", folder, 3 * count),
    }
    if find_spec("sahi"):
        peer = ("peer_rate", opened.checkpoint(), opened.manifest.imgsz)
        jobs |= {"SAHI": (*peer, 0, folder, count), "SAHI, all cores": (*peer, cpu_count(), folder, count)}
    else:
        print("\nSAHI is left out. To compare with it: pip install sahi")
    options = {"env": peer_environment(scratch), "cwd": scratch}
    rates = {name: worker(__file__, *job, **options)[1] for name, job in jobs.items()}
    rows = [[name, value, f"{rates['Firesight, export folder'] / value:.1f}x"] for name, value in rates.items()]
    table("Tiled 4K frames a second", ["", "frames a second", "Firesight's lead"], rows)


def main(model, data, split, backgrounds, pictures, side, frames, parts):
    from pipeline.data.opening import Data

    labels = Data.open(str(data)).read(split)
    paths = labels.image_paths()
    photos = [paths[at] for at in np.unique(labels.boxes.images[labels.boxes.classes == labels.names.index("fire")])]
    fire_free = [paths[at] for at in np.setdiff1d(np.arange(len(paths)), labels.boxes.images)]
    scenes = spread(sorted(backgrounds.rglob("*.jpg")) if backgrounds else fire_free, pictures)
    if "accuracy" in parts:
        accuracy(model, photos, scenes, side)
    if "speed" in parts:
        with tempfile.TemporaryDirectory() as scratch:
            speed(model, photos, scenes, frames, Path(scratch))


if __name__ == "__main__":
    if sys.argv[1:2] == ["worker"]:
        globals()[sys.argv[2]](*sys.argv[3:])
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        for name in ("model", "data"):
            parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), required=True)
        parser.add_argument("--split", default="test")
        parser.add_argument("--backgrounds", type=Path, help="fire-free .jpg files; default: the split's own")
        parser.add_argument("--pictures", type=int, default=30, help="how many of them")
        parser.add_argument("--side", type=int, default=160, help="a pasted photo's long side")
        parser.add_argument("--frames", type=int, default=3, help="timed for SAHI; Firesight gets three times as many")
        parser.add_argument("--parts", nargs="+", choices=("accuracy", "speed"), default=("accuracy", "speed"))
        main(**vars(parser.parse_args()))
