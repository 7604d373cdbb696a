"""`export` alone, the folder that it writes, and ONNX files in the standard form."""

import ast
import resource
import shutil

import cv2
import numpy as np
import pytest
from helpers import lines, load, snapshot, write, write_image

import pipeline
from pipeline.boxes import Merging
from pipeline.data.scenes import film
from pipeline.errors import InputError, describe
from pipeline.inference import Detector, quantize, timing
from pipeline.inference.libraries import import_openvino, save_openvino
from pipeline.inference.model import OPENVINO, OPENVINO_INT8

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def frame():
    return list(film(4, 320, 240, 0))[-1]


@pytest.fixture(scope="module")
def exported(demo, tmp_path_factory):
    """With an INT8 form that is by far the fastest, because it is blind."""

    def write_blind(model, paths):
        openvino = import_openvino()
        network = openvino.Core().read_model(model.file(OPENVINO))
        images = openvino.opset13.parameter(network.input().partial_shape, np.uint8)
        corner = openvino.opset13.convert(openvino.opset13.slice(images, [0] * 3, [1] * 3, [1] * 3, [1, 2, 3]), "f32")
        outputs = [openvino.opset13.clamp(corner, -31, -30) for _ in network.outputs]
        openvino.save_model(openvino.Model(outputs, [images]), model.folder / OPENVINO_INT8)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quantize, "write_int8", write_blind)
        patch.setattr(timing, "TIMED_SECONDS", 0.1)
        out = tmp_path_factory.mktemp("export") / "é 1"
        return pipeline.export(model=demo.weights, data=demo.data, device="cpu", second_look=False, out=out)


def test_an_inaccurate_form_is_rejected_however_fast(exported):
    blind = exported.variants["openvino-int8"]
    assert blind.map50 == 0 and not blind.accurate
    assert exported.runtime != "openvino-int8" and exported.map50 > 0.9
    assert Detector(exported.out).runtime_name == exported.runtime


def test_the_result_is_what_the_folder_holds(exported, demo):
    manifest, detector = load(exported.out / "model.json"), Detector(exported.out)
    assert manifest["variants"][exported.runtime]["map"] == exported.map
    assert dict(zip(detector.names, detector.thresholds)) == exported.thresholds.per_class
    assert detector.merging == exported.merging and len(detector.model.seen)
    assert load(exported.out / "second_look.json")["alone"]["threshold"] == exported.second_look.alone.threshold


def test_the_demos_export_picks_the_fastest_accurate_runtime_and_stands_alone(demo, tmp_path, frame, monkeypatch):
    manifest = load(demo.model / "model.json")
    variants, base = manifest["variants"], manifest["variants"]["openvino-fp32"]
    allowed = [
        name
        for name, row in variants.items()
        if row["map"] >= base["map"] - 0.01 and row["map50"] >= base["map50"] - 0.015
    ]
    assert {"onnx", "openvino-int8"} <= set(variants)
    assert manifest["runtime"] == max(allowed, key=lambda name: variants[name]["fps"])
    monkeypatch.setenv("FIRESIGHT_CACHE", str(write(tmp_path / "no folder", "")))
    detector = Detector(shutil.copytree(demo.model, tmp_path / "moved é"), device="cpu")
    for size in ((320, 240), (240, 320)):
        assert 0 in detector(cv2.resize(frame, size)).classes


def test_what_cannot_be_exported_is_refused_before_anything_is_written(cli, demo, exported):
    for words, keys in (
        ("needs the .pt checkpoint", {"model": exported.portable}),
        ("no class 'blaze'", {"model": demo.weights, "fire_classes": "[blaze]"}),
        ("no class 'blaze'", {"model": demo.weights, "rename": "{blaze:fire}"}),
    ):
        result = cli("export", data=demo.data, code=2, **keys)
        assert words in result.error and not result.out.exists()


def zero_the_end(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def cut_short(path):
    path.write_bytes(path.read_bytes()[:1000])


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        ("network.bin", "openvino-fp32"),
        ("network.xml", "openvino-fp32"),
        ("box_branch.npz", "openvino-fp32"),
        ("network.onnx", "onnx"),
        ("weights.pt", "torch-fp32"),
    ],
)
def test_a_damaged_folder_gives_a_sentence(cli, exported, frame, tmp_path, name, runtime):
    folder = shutil.copytree(exported.out, tmp_path / "model")
    keys = {"model": folder, "source": write_image(tmp_path / "a.png", frame), "runtime": runtime, "code": 2}
    zero_the_end(folder / name)
    assert f"is damaged: {name} has changed" in cli("detect", **keys).error
    # Version 1 has no digests.
    write(folder / "model.json", load(folder / "model.json") | {"version": 1, "digests": {}})
    cut_short(folder / name)
    assert "is damaged" in cli("detect", **keys).error
    (folder / name).unlink()
    assert f"has no {name}" in cli("detect", **keys).error


@pytest.fixture(scope="module")
def square(exported, frame):
    """A frame that needs no letterbox, and its boxes by plain NMS."""
    pixels = cv2.resize(frame, (exported.imgsz, exported.imgsz))
    boxes = Detector(exported.out, conf=0.25, iou=0.7, runtime="openvino-fp32")(pixels)
    assert len(boxes)
    return pixels, boxes


def ultralytics_model(path):
    from pipeline.yolo import patches  # noqa: F401, I001
    from ultralytics import YOLO

    return YOLO(path)


def test_ultralytics_loads_the_portable_file(exported, square):
    pixels, expected = square
    result = ultralytics_model(exported.portable).predict(pixels, device="cpu")[0]
    assert result.names == {0: "fire", 1: "smoke"} and result.boxes.cls.tolist() == expected.classes.tolist()
    np.testing.assert_allclose(result.boxes.xyxy, expected.xyxy, atol=0.05)
    np.testing.assert_allclose(result.boxes.conf, expected.scores, atol=1e-3)


def test_opencv_loads_the_portable_file(exported, square):
    pixels, expected = square
    network = cv2.dnn.readNetFromONNX(np.fromfile(exported.portable, np.uint8))
    network.setInput(cv2.dnn.blobFromImage(pixels, 1 / 255, swapRB=True))
    cells = network.forward()[0].T
    x, y, width, height, *scores = cells[cells[:, 4:].max(axis=1).argmax()]
    assert [x - width / 2, y - height / 2, x + width / 2, y + height / 2] == pytest.approx(expected.xyxy[0], abs=0.05)
    assert scores[expected.classes[0]] == pytest.approx(expected.scores[0], abs=1e-3)
    assert exported.portable.with_name("labels.txt").read_text() == "fire\nsmoke\n"


def test_the_portable_file_alone_is_a_model_with_its_thresholds(cli, demo, exported, frame, tmp_path):
    shipped = shutil.copy(exported.portable, write(tmp_path / "shipped" / "fire.ONNX", b""))
    before, detector = snapshot(tmp_path / "shipped"), Detector(shipped)
    assert dict(zip(detector.names, detector.thresholds)) == exported.thresholds.per_class
    assert (detector.imgsz, detector.merging) == (exported.imgsz, exported.merging)
    out = cli("detect", model=shipped, source=write_image(tmp_path / "a.png", frame)).out
    assert "fire" in lines(out / "predictions.jsonl")[0]["classes"]
    scored = cli("evaluate", model=shipped, data=demo.data, split="val", report="false").out
    assert load(scored / "metrics.json")["protocols"]["coco"]["map"] == pytest.approx(exported.portable_score.map)
    assert exported.portable_score.map == pytest.approx(exported.variants["openvino-fp32"].map, abs=0.02)
    assert snapshot(tmp_path / "shipped") == before
    for keys, words in (({"imgsz": 640}, "takes only imgsz"), ({"runtime": "openvino-int8"}, "only with runtime=onnx")):
        with pytest.raises(InputError, match=words):
            Detector(shipped, **keys)


@pytest.mark.parametrize("options", [{"dynamic": True}, {"nms": True, "batch": 2, "imgsz": [160, 192]}])
def test_ultralytics_own_exports_are_models(demo, frame, tmp_path, options):
    path = ultralytics_model(shutil.copy(demo.weights, tmp_path)).export(
        format="onnx", simplify=False, device="cpu", **{"imgsz": 192} | options
    )
    ours = Detector(path, conf=0.25)(frame)
    expected = Detector(demo.weights, imgsz=192, conf=0.25, iou=0.7, device="cpu")(frame)
    assert len(ours) and ours.classes.tolist() == expected.classes.tolist()
    np.testing.assert_allclose(ours.xyxy, expected.xyxy, atol=0.05)


def with_notes(source, target, **changes):
    import onnx

    document = onnx.load(source)
    notes = {note.key: note.value for note in document.metadata_props} | changes
    onnx.helper.set_model_props(document, {key: value for key, value in notes.items() if value is not None})
    onnx.save(document, target)
    return target


def test_onnx_files_of_another_kind_are_named(exported, tmp_path):
    cases = {
        "can't be loaded as ONNX": write(tmp_path / "cut.onnx", exported.portable.read_bytes()[:5000]),
        "Firesight's own network": exported.out / "network.onnx",
        "trained to segment": with_notes(exported.portable, tmp_path / "a.onnx", task="segment"),
        "standard YOLO form is": with_notes(exported.portable, tmp_path / "b.onnx", names="{0: 'fire'}"),
        "metadata `names`": with_notes(exported.portable, tmp_path / "c.onnx", names="open('x')"),
    }
    for words, path in cases.items():
        with pytest.raises(InputError, match=words):
            Detector(path)


def test_a_file_without_metadata_has_numbered_classes_and_says_so(exported, tmp_path, caplog):
    import onnx

    notes = {note.key: note.value for note in onnx.load(exported.portable).metadata_props}
    assert ast.literal_eval(notes["imgsz"]) == [exported.imgsz] * 2
    bare = with_notes(exported.portable, tmp_path / "bare.onnx", **dict.fromkeys(notes))
    for _ in ("converted", "cached"):
        caplog.clear()
        detector = Detector(bare)
        assert detector.names == ["0", "1"] and "no names for its classes" in caplog.text
    assert (detector.imgsz, detector.merging, detector.thresholds.tolist()) == (exported.imgsz, Merging(), [0.25] * 2)


def test_a_full_disk_under_openvino_is_a_sentence(exported, tmp_path):
    network = import_openvino().Core().read_model(exported.out / OPENVINO)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            save_openvino(network, tmp_path / "network.xml")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "disk is full" in describe(caught.value)
