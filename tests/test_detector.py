"""The detector's keys, its model folder and its choice of runtime, on scripted rectangles."""

import itertools
import json
import shutil
import sys
import threading
import time

import numpy as np
import pytest
from helpers import lines, load, write, write_image
from scripted import Rectangles, blank, draw, write_model

from pipeline.boxes import Merging
from pipeline.data.audit.seen import SeenImages
from pipeline.errors import InputError
from pipeline.inference import Detector, runtimes, timing
from pipeline.inference.model import Model
from pipeline.inference.runtimes import choose_runtime, on_tensorrt
from pipeline.inference.streaming import map_frames
from pipeline.model_paths import find_model
from pipeline.yolo.devices import resolve_device

STORED = {"fire": 0.5, "smoke": 0.3}


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "model", thresholds=STORED)


def ladder():
    frame = blank()
    for at, score in enumerate((0.8, 0.6, 0.4, 0.2)):
        draw(frame, (10 + 40 * at, 10, 40 + 40 * at, 40), "fire", score)
        draw(frame, (10 + 40 * at, 100, 40 + 40 * at, 130), "smoke", score)
    return frame


def nested():
    """A ring, and a block within it. Their IoU is 0.64."""
    frame = draw(blank(), (50, 50, 150, 150), score=0.8)
    frame[55:145, 55:145] = 90
    return draw(frame, (60, 60, 140, 140), score=0.6)


def detected(cli, model, frame, **keys):
    source = write_image(model.parent / "frame.png", frame)
    return lines(cli("detect", model=model, source=source, save=False, **keys).out / "predictions.jsonl")[0]


@pytest.mark.parametrize(
    ("keys", "fires", "smokes"),
    [
        ({}, 2, 3),
        ({"conf": 0.7}, 1, 1),
        ({"class_conf": "{Fire:0.1}"}, 4, 3),
        ({"conf": 0.7, "class_conf": "{smoke:0.1}"}, 1, 4),
        ({"max_det": 2}, 1, 1),
    ],
)
def test_thresholds_and_max_det(cli, model, keys, fires, smokes):
    line = detected(cli, model, ladder(), **keys)
    assert (line["classes"].count("fire"), line["classes"].count("smoke")) == (fires, smokes)
    assert line["scores"] == sorted(line["scores"], reverse=True)


@pytest.mark.parametrize(
    ("value", "words"), [("{flame:0.1}", "no class 'flame'"), ("{fire:2}", "0 to 1"), ("{fire:high}", "'high'")]
)
def test_a_wrong_class_conf_is_refused(cli, model, tmp_path, value, words):
    source = write_image(tmp_path / "a.png", blank())
    assert words in cli("detect", model=model, source=source, class_conf=value, code=2).error


def test_nms_iou_replaces_the_stored_merging(cli, model, tmp_path):
    assert len(detected(cli, model, nested())["boxes"]) == 2
    assert detected(cli, model, nested(), nms_iou=0.6)["boxes"] == [[50, 50, 150, 150]]
    voting = write_model(tmp_path / "voting", thresholds=STORED, merging=Merging(0.5, voting=True))
    (box,) = detected(cli, voting, nested())["boxes"]
    assert box[0] == pytest.approx((0.8 * 50 + 0.6 * 0.64 * 60) / (0.8 + 0.6 * 0.64), abs=0.01)
    assert detected(cli, voting, nested(), nms_iou=0.7)["boxes"] == [[50, 50, 150, 150], [60, 60, 140, 140]]


def test_thresholds_are_not_reused_silently_at_another_size(cli, model, tmp_path):
    def says(**keys):
        source = write_image(tmp_path / "a.png", blank())
        return "chosen at imgsz=320" in cli("detect", model=model, source=source, save=False, **keys).text

    assert says(imgsz=640) and says(imgsz=640, class_conf="{fire:0.3}")
    assert not says() and not says(imgsz=310) and not says(imgsz=640, conf=0.3)


def test_frames_of_another_kind_are_refused(model):
    for wrong in (blank()[..., 0], blank() / 255, blank()[:0], None):
        with pytest.raises(ValueError, match="uint8 array in BGR"):
            Detector(model)(wrong)


@pytest.mark.parametrize(("batch", "threads"), [(1, 1), (3, 2)])
def test_streaming_keeps_order_and_holds_few_frames(batch, threads):
    def load(number):
        return None if number % 5 == 0 else draw(blank(64, 64), (0, 0, 3 + number, 10))

    taken = itertools.count()
    results = map_frames(Rectangles(batch=batch, threads=threads), taken, load)
    for expected, (number, frame, boxes) in zip(range(30), results):
        assert number == expected and (frame is None) == (number % 5 == 0)
        assert boxes.xyxy[:, 2].tolist() == ([] if frame is None else [3 + number])
    assert next(taken) <= 30 + batch * (2 * threads + 2)


def test_every_way_to_name_a_model(model, tmp_path):
    run = tmp_path / "run"
    best = write(run / "best.pt", b"weights")
    assert find_model(run).weights == find_model(best).weights == best
    export = write_model(run / "export")
    for path in (run, export, export / "model.json"):
        assert (find_model(path).folder, find_model(path).weights) == (export, export / "weights.pt")
    assert not find_model(write(tmp_path / "a.ONNX", b"")).is_checkpoint
    for path, words in ((tmp_path / "absent", "doesn't exist"), (write(tmp_path / "a.txt", ""), "is not a model")):
        with pytest.raises(InputError, match=words):
            Model.open(path)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.unlink(), "has no model.json"),
        (lambda path: path.write_text(path.read_text()[:40]), "is damaged"),
        (lambda path: write(path, load(path) | {"names": None}), "is damaged"),
        (lambda path: write(path, load(path) | {"strides": []}), "is damaged"),
        (lambda path: write(path, load(path) | {"imgsz": 0}), "is damaged"),
        (lambda path: write(path, load(path) | {"version": 99}), "Upgrade Firesight"),
    ],
)
def test_a_damaged_manifest_gives_a_sentence(cli, model, tmp_path, damage, words):
    damage(model / "model.json")
    assert words in cli("detect", model=model, source=write_image(tmp_path / "a.png", blank()), code=2).error


def test_a_manifest_of_the_first_version_merges_as_it_did(tmp_path):
    fields = {"version": 1, "names": ["fire"], "imgsz": 320, "strides": [8], "thresholds": None, "sha256": "0"}
    write(tmp_path / "model.json", "\ufeff" + json.dumps(fields | {"trained_on": "00000000000a 00000000000b"}))
    model = Model.open(tmp_path)
    assert model.manifest.merging == Merging(0.7, voting=False) and len(model.seen) == 2


def test_a_copy_keeps_what_the_model_has_seen_and_its_second_look(tmp_path):
    assert Model.open(write_model(tmp_path / "foreign")).seen is None
    write(tmp_path / "own" / "second_look_classifier.npz", b"numbers")
    source = Model.open(write_model(tmp_path / "own", seen=SeenImages.of_frames([ladder(), nested()])))
    copy = source.copy_to(tmp_path / "copy")
    assert find_model(copy.folder) is None  # until it is saved
    copy = copy.save(imgsz=64)
    assert len(copy.seen) == 2 and copy.file("second_look_classifier.npz").read_bytes() == b"numbers"
    (copy.folder / "seen.npz").unlink()
    with pytest.raises(InputError, match=r"has no seen\.npz"):
        _ = Model.open(copy.folder).seen


@pytest.mark.parametrize(
    ("measured", "runtime", "device", "machine", "expected"),
    [
        (None, "auto", "auto", "cpu", ("openvino-fp32", "cpu")),
        (None, "auto", "auto", "0", ("torch-fp32", "0")),
        ("openvino-int8", "auto", "auto", "0", ("openvino-int8", "cpu")),
        ("openvino-int8", "auto", "0", "0", ("torch-fp32", "0")),
        ("tensorrt", "auto", "auto", "0", ("tensorrt", "0")),
        ("tensorrt", "auto", "auto", "mps", ("torch-fp32", "mps")),
        ("torch-fp16", "auto", "auto", "cpu", ("onnx", "cpu")),
        ("torch-fp32", "auto", "cpu", "mps", ("onnx", "cpu")),
        (None, "torch-graph", "auto", "0", ("torch-graph", "0")),
        (None, "torch-fp16", "auto", "cpu", "runs on cuda"),
        (None, "onnx", "0", "0", "runs on cpu"),
        (None, "fast", "auto", "cpu", "unknown"),
    ],
)
def test_the_choice_of_runtime(model, monkeypatch, measured, runtime, device, machine, expected):
    monkeypatch.setattr(runtimes, "resolve_device", lambda asked: machine if asked == "auto" else asked)
    opened = Model.open(model).changed(runtime=measured, cpu_runtime=measured and "onnx")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            choose_runtime(opened, runtime, device)
    else:
        chosen, on = choose_runtime(opened, runtime, device)
        assert (chosen.name, on) == expected


def test_without_torch_a_gpu_machine_runs_on_its_cpu(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert resolve_device("auto") == "cpu"


def test_tensorrt_engines_are_kept_by_weights_and_cover_every_canvas(model, tmp_path):
    one, other = Model.open(model), Model.open(write_model(tmp_path / "other", names=["flame"]))
    options = [on_tensorrt.provider_options(*given) for given in ((one, "1", 640), (other, "1", 640), (one, "1", 320))]
    assert len({each["trt_engine_cache_path"] for each in options}) == 3
    shapes = [options[0][f"trt_profile_{end}_shapes"] for end in ("min", "opt", "max")]
    assert shapes == ["images:1x32x32x3", "images:1x384x640x3", "images:1x640x640x3"]


def test_two_onnxruntimes_are_named_with_the_fix(tmp_path, monkeypatch):
    write(tmp_path / "onnxruntime_gpu-1.0.dist-info" / "METADATA", "Name: onnxruntime-gpu\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "overwrite each other" in on_tensorrt.obstacle() and "pip uninstall" in on_tensorrt.obstacle()


def test_a_gpu_is_warm_before_it_is_timed(model, monkeypatch):
    """On a clock of its own: a frame takes 50 ms for the first second and a half, and then 5 ms."""
    view, clock, turn = Detector(model).whole_view(parallel=False), [0.0], threading.Lock()

    def forward(canvases):
        with turn:
            clock[0] += 0.05 if clock[0] < 1.5 else 0.005
        return Rectangles()(canvases[:, :4, :4])

    monkeypatch.setattr(view.backend, "forward", forward)
    monkeypatch.setattr(timing, "time", type(time)("clock"))
    timing.time.perf_counter = lambda: clock[0]
    assert timing.frame_rates(view, [blank()], on_gpu=True) == pytest.approx((200, 200), rel=0.05)
    clock[0] = 0
    assert timing.frame_rates(view, [blank()], on_gpu=False)[0] < 30


def test_boxes_are_indexed_by_rows_and_stay_a_table():
    boxes = Rectangles()([ladder()])[0]
    assert boxes[::2].xyxy.flags.c_contiguous and len(boxes[np.array([0, 0])]) == 2
    with pytest.raises(ValueError, match="slice, a mask or a list"):
        boxes[0]
