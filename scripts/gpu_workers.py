"""What check_gpu.py runs in fresh processes. Each prints its result as JSON."""

import json
import sys
import time
from pathlib import Path

import cv2

CONFIDENCE = 0.25
HELD_FRAMES = 200
PEER_BATCH = 16


def peer_train(weights, options):
    from ultralytics import YOLO

    model = YOLO(weights)
    model.train(project=Path("peer-runs").absolute(), **json.loads(options))
    return str(model.trainer.best)


def peer_map(weights, data, imgsz, device):
    from ultralytics import YOLO

    options = {"data": data, "split": "test", "imgsz": int(imgsz), "device": device, "plots": False}
    return float(YOLO(weights).val(project=Path("peer-runs").absolute(), **options).box.map)


def frames_of(video):
    capture = cv2.VideoCapture(video)
    while (frame := capture.read()[1]) is not None:
        yield frame


def rates(one_frame, whole_video, video):
    """Frames a second singly and through the video, each on a second pass. Both end with boxes on the host."""
    held = [frame for frame, _ in zip(frames_of(video), range(HELD_FRAMES))]
    results = []
    for work in (lambda: map(one_frame, held), whole_video):
        list(work())
        began = time.perf_counter()
        count = sum(1 for _ in work())
        results.append(count / (time.perf_counter() - began))
    return results


def peer_rates(weights, video, imgsz, device):
    from ultralytics import YOLO

    model = YOLO(weights)
    options = {"imgsz": int(imgsz), "conf": CONFIDENCE, "device": device, "verbose": False}
    if device != "cpu":
        options["quantize"] = 16

    def whole_video():
        return (result.boxes.cpu() for result in model.predict(video, stream=True, batch=PEER_BATCH, **options))

    return rates(lambda frame: model.predict(frame, **options)[0].boxes.cpu(), whole_video, video)


def own_rates(runtime, weights, video, imgsz, device):
    from pipeline.inference import Detector

    detector = Detector(weights, imgsz=int(imgsz), conf=CONFIDENCE, device=device, runtime=runtime, tiles=False)
    return rates(detector, lambda: (boxes for _, boxes in detector.stream(frames_of(video))), video)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])))
