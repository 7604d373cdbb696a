"""How often a thing marked false is recognised again, and how often a fire in front of it is silenced with it."""

import argparse
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from common import table

from pipeline.data.classes import fire_classes
from pipeline.data.images import read_image
from pipeline.data.opening import Data
from pipeline.inference import Detector
from pipeline.inference.second_look import Judge
from pipeline.video.negatives import negative_images

RANDOM = np.random.default_rng(0)


def filmed(frame, exposure=1.0):
    """Another frame of the same view, with a camera's noise and compression."""
    noisy = (frame * exposure + RANDOM.normal(0, 4, frame.shape)).clip(0, 255).astype(np.uint8)
    return cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_COLOR)


def redrawn(box):
    """As a detector's box for one thing varies."""
    return box + RANDOM.uniform(-0.1, 0.1, 4) * np.tile(box[2:] - box[:2], 2)


def moved(frame, box, zoom):
    shift = RANDOM.uniform(-0.05, 0.05, 2) * frame.shape[1::-1] + (1 - zoom) * (box[:2] + box[2:]) / 2
    matrix = np.column_stack([np.eye(2) * zoom, shift])
    view = cv2.warpAffine(frame, matrix, frame.shape[1::-1], borderMode=cv2.BORDER_REFLECT)
    return view, box * zoom + np.tile(shift, 2)


def with_flame(frame, box, flame, share):
    """The flame, with a soft oval edge, over this share of the box."""
    width, height = size = np.maximum((box[2:] - box[:2]) * np.sqrt(share), 2).astype(int)
    left, top = (box[:2] + RANDOM.random(2) * (box[2:] - box[:2] - size)).astype(int).clip(0)
    across, down = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    opacity = (4 * (1.1 - np.hypot(across, down))).clip(0, 1)[..., None]
    frame = frame.copy()
    behind = frame[top : top + height, left : left + width]
    behind[:] = opacity * cv2.resize(flame, (width, height), interpolation=cv2.INTER_AREA) + (1 - opacity) * behind
    return frame


def cases(frame, box, flame):
    yield "same: a later frame", frame, box
    yield "same: 15% brighter or darker", frame * RANDOM.choice([0.85, 1.15]), box
    yield "same: moved in the frame", *moved(frame, box, 1.0)
    yield "same: moved, and 15% nearer", *moved(frame, box, 1.15)
    for share in (0.1, 0.25, 1.0):
        yield f"a flame over {share:.0%} of it", with_flame(frame, box, flame, share), box


def flames_of(data):
    labels = Data.open(data).read("val")
    boxes = labels.boxes[labels.boxes.classes == labels.names.index("fire")]
    boxes = boxes[(boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).min(axis=1) >= 40]
    paths = labels.image_paths()
    for (left, top, right, bottom), image in zip(boxes.xyxy.astype(int), boxes.images):
        yield read_image(paths[image])[top:bottom, left:right]


def main(model, things, data, count):
    detector = Detector(model, conf=0.05)
    with_encoder = Judge(detector.model, fire_classes(detector.names, quiet=True), "true")
    judges = {"pixels alone": with_encoder.without_look(), "with the encoder": with_encoder}
    flames, silenced, tried = list(flames_of(data)), defaultdict(lambda: np.zeros(len(judges), int)), 0
    for frame, found in detector.stream(map(read_image, negative_images([things]))):
        if tried == count:
            break
        if not len(found) or (found.xyxy[0, 2:] - found.xyxy[0, :2]).min() < 12:
            continue
        first = filmed(frame)
        marks = [judge.appearance(first, found.xyxy[0]) for judge in judges.values()]
        for name, view, box in cases(frame, found.xyxy[0], flames[tried % len(flames)]):
            view, box = filmed(view), redrawn(box)
            silenced[name] += [one.same(mark, one.appearance(view, box)) for one, mark in zip(judges.values(), marks)]
        tried += 1
    rows = [[name, *counts] for name, counts in silenced.items()]
    table(f"Silenced, of {tried} things that were marked false", ["what the camera shows next", *judges], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="with a second look")
    parser.add_argument("things", type=Path, help="fire-free pictures, in which the detector's best box is marked")
    parser.add_argument("data", help="a dataset with a class named fire, whose val flames are pasted in")
    parser.add_argument("--count", type=int, default=100)
    main(**vars(parser.parse_args()))
